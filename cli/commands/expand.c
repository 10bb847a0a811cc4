// ctrain expand: the config as a run would store it, with includes, flags and blocks worked in.
#include "cli/setup/setup.h"

#include <stdlib.h>

static bool command_expand(const Flags *flags, Error *error) {
    Setup setup = {0};
    char *text = setup_open(&setup, flags, DATA_FOR_SHAPES, error)
                     ? allocated_or_fail(config_text(&setup.session.config), error)
                     : NULL;
    const bool ok = text != NULL;
    if (ok)
        fputs(text, stdout);
    free(text);
    setup_close(&setup);
    return ok;
}

const Command expand_command = {.name = "expand",
                                .usage = "-c NET.ini [FLAGS]",
                                .summary = "Print a config as plain layers, without includes and blocks",
                                .flags = NET_FLAGS "data",
                                .run = command_expand};
