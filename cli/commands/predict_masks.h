// `predict` for a segmenter: whole images in, and a mask for each.
#pragma once

#include "cli/setup/setup.h"

// Whether its output has the height and width of its input, and so can be read as a mask.
bool net_gives_map(const Net *net);
// `setup` is open, but not its runner.
bool predict_masks(Setup *setup, Error *error);
