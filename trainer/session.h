// From flags to a config, its data, a net, a device, a plan and weights: the steps that the commands share.
#pragma once

#include "cli/flags.h"
#include "interop/channel_swap.h"
#include "interop/weights.h"
#include "trainer/checkpoint.h"
#include "trainer/train_options.h"

// Start from a zeroed Session, do not move it, and call session_close whatever happened.
typedef struct {
    const Flags *flags;
    DataUse use;
    Checkpoint checkpoint; // open if a run resumes or --weights names one
    bool resuming;         // the caller sets this and opens `checkpoint`; --weights is then ignored
    Config config;         // with the flags applied, paths absolute and the data's shape written in
    Config stored;         // the checkpoint's
    char *replaced_keys;   // for resumed_flags_save
    bool order_given;      // --config or --set gives `channel_order`
    Weights weights;       // open from session_open until they are read
    ChannelSwap swap;      // zeroed unless the weights take the other order of colours
    TrainOptions train;
    double rate_factor;     // by which --batch-size changed the learning rate
    RateScaling lr_scaling; // its rule
    Data *data;
    Net net;
    Device *device;
    Plan *plan;
} Session;

// The config (from --config, or else from the checkpoint), the data, the net, and which weights fit it; no device yet.
bool session_open(Session *session, const Flags *flags, DataUse use, Error *error);
void session_close(Session *session);

// True for `train` before a run's first checkpoint, and for `check`. Only then is every mistake in the config
// refused, so that whatever has been trained still opens.
bool session_starts_run(const Session *session);
// True for test, predict and export with --config beside a checkpoint.
bool session_evaluates_with_config(const Session *session);

// Refuses a net that has no loss to train by.
bool session_check_loss(const Session *session, Error *error);
// Of a column of the layers' names.
int session_name_width(const Session *session);

// Holds the data's labels to the net's losses and metrics. Call it before any loader opens.
bool session_expect_labels(Session *session, Error *error);

// Plans on `device` under the flags' memory cap, which fills in the request's limits, seed and `deterministic`.
// `host_bytes` is the host memory that the caller will take for batches.
bool session_plan(Session *session, PlanRequest request, size_t host_bytes, Error *error);

// Hands over each tensor of the net that --weights has (with --average, the averaged one), in file order, and closes
// the file. Needs no device. Only train, check and time may leave a tensor fresh.
typedef void TensorSink(void *context, const NetTensor *tensor, const float *values);
bool session_read_weights(Session *session, TensorSink *sink, void *context, Error *error);
// The same, into the plan's BLOCK_WEIGHTS.
bool session_load_weights(Session *session, Error *error);

// Parts of session_open. `channels` gets the result of weights_match_channels.
bool session_settle_config(Session *session, Error *error);
bool session_open_weights(Session *session, size_t *channels, Error *error);
bool session_check_weights(Session *session, Error *error);
