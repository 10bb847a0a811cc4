// Finds what the config leaves open from the records: their channels, size and depth, and a mean file's channel order.
#pragma once

#include "data/setup/state.h"

// Call it once the sets are open. Completes the pipeline.
bool input_format_detect(Data *data, Error *error);
