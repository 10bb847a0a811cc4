#include "cli/command_table.h"

// Each name stands for the descriptor NAME_command, which cli/commands/NAME.c defines.
// clang-format off
#define COMMANDS(X) \
    X(train) X(init) X(test) X(predict) X(compare) X(time) X(check) X(find_rate) X(expand) X(import) X(export) \
    X(devices) X(pack)
// clang-format on

#define DECLARE(name) extern const Command name##_command;
COMMANDS(DECLARE)

#define ADDRESS(name) &name##_command,
const Command *const commands[] = {COMMANDS(ADDRESS) NULL};
