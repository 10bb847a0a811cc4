// The layers of a segmenter in the config that `ctrain init` writes.
#pragma once

#include "cli/init/draft.h"

// A new U-Net, or a decoder for the recipe's encoder, without the head.
void unet_print_layers(FILE *out, const ConfigDraft *draft);
// The losses and metrics of any segmenter.
void unet_print_judges(FILE *out, const ConfigDraft *draft);
