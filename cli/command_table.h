#pragma once

#include "cli/flags.h"

// Every command, in the order of the help. The first is the default. Ends with NULL.
extern const Command *const commands[];
