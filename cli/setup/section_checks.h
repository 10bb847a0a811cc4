// What can be said of a config's sections before the data is opened.
#pragma once

#include "config/config.h"

// Refuses a section that is neither settings, a layer nor part of a block; otherwise a misspelt [train] would show up
// as missing keys. Warns of a block that the user defined but never used.
bool sections_check(const Config *config, Error *error);
