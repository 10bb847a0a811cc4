// The file of --weights: matching it to the net and to the data's order of colours, and reading its tensors.
#pragma once

#include "cli/flags.h"
#include "cli/setup/weights_match.h"
#include "interop/channel_swap.h"
#include "trainer/session.h"

// Zeroed, it is closed. It must not move while open.
typedef struct {
    const Flags *flags;
    const Session *session;
    Weights weights;
    WeightsMatch match;
    ChannelSwap swap; // zeroed unless the weights take the other order of colours
} WeightsFile;

bool weights_file_open(WeightsFile *file, const Session *session, const Flags *flags, Error *error);
// Reports which tensors match, refuses a file that does not suit the net, and plans `swap`.
bool weights_file_check(WeightsFile *file, Error *error);
// Reads each tensor that matches (with --average, the averaged one), and closes the file. The values go to the plan's
// BLOCK_WEIGHTS, and to `block` in file order at their offsets. Either may be NULL.
bool weights_file_read(WeightsFile *file, Plan *plan, float *block, Error *error);
void weights_file_close(WeightsFile *file);
