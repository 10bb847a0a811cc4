#pragma once

#include "config/options.h"

// A Markdown table of keys, defaults and help, as the docs hold it.
void options_print(FILE *out, const Option *options);
