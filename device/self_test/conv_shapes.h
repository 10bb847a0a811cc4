// Each draws a shape, and adds it to the trial's description.
#pragma once

#include "device/self_test/trial.h"

ConvShape draw_conv_shape(Trial *trial);
// A 1×1 or depthwise one that the CPU fuses its neighbours into.
ConvShape draw_fused_shape(Trial *trial);
// One whose data gradient is a transposed convolution that segmenters use. Cases go through so many kinds in turn.
enum { TRANSPOSED_SHAPES = 6 };
ConvShape draw_transposed_shape(Trial *trial);
