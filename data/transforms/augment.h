// The random changes to training records that happen on the host. Each is a function of its key.
#pragma once

#include "config/options.h"
#include "data/batch_layout.h"
#include "data/transforms/resize.h"

// A box with a uniform share of the area in [min_share, 1], and a width of 3/4 to 4/3 of its height.
Box draw_resized_crop(Pair size, double min_share, uint64_t key);
// Scales brightness, contrast and saturation by factors within 1 ± their strengths, and turns the hue by up to its
// strength of a full circle. The pixels are grey or colour, in H,W,C order, and bytes or floats as the style says.
void jitter_colours(void *values, Shape shape, ImageStyle style, const Numbers *strengths, uint64_t key);

// `view` is the part of the stored record that the net will see.
// Fills 2% to 33% of it with a value for each channel, and returns that part.
Rectangle erase_rectangle(const DataFormat *format, void *record, Rectangle view, const float *fill, uint64_t key);
// Each changes `record` by a share of `other` that is drawn from Beta(alpha, alpha), and returns the share.
float mix_by_blending(const DataFormat *format, void *record, const void *other, double alpha, uint64_t key);
float mix_by_pasting(const DataFormat *format, void *record, const void *other, Rectangle view, double alpha,
                     uint64_t key, Rectangle *pasted);
