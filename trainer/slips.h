// Slips of the user's whose first error would point elsewhere.
#pragma once

#include "config/config.h"

// Refuses a section that is neither settings nor a layer, before the keys that it was meant to hold are missed.
bool slips_check_sections(const Config *config, Error *error);
