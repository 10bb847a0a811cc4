// A net from a few lines of text, planned on a device with one made-up batch.
#pragma once

#include "plan/plan.h"
#include "test/support/testing.h"

enum { RIG_CLASSES = 3 };

// Zeroed members take the defaults in brackets.
typedef struct {
    Device *device;                // a host; the caller keeps it [a reference device of the rig's own]
    Shape shape;                   // [3x5x4]
    size_t records;                // [5]
    size_t mask_classes;           // `label` is a mask with this many classes [a class number]
    bool test_only;                // no training is planned
    const LayerRegistry *registry; // [the product's]
    PlanRequest request;           // the rig sets its layouts
} RigOptions;

typedef struct {
    Config config;
    Net net;
    Device *device, *own_device;
    BatchLayout layout;
    Plan *plan;
    void *batch; // normal values as `data`, classes in turn as `label`, and RIG_CLASSES probabilities as `policy`
    ClassLabel *labels;
    MaskLabel *mask; // in place of `labels`: random classes
    size_t mask_classes;
    Tally tallies[MAX_HEADS]; // of the last batch
    Error error;
} Rig;

// `text` is INI with | for line ends. On failure see Rig.error. Either way, rig_close comes next.
bool rig_try(Rig *rig, const char *text, RigOptions options);
// Makes the batch and the weights. Biases, gammas and statistics get random values, so that none hides a fault.
void rig_start(Rig *rig);
// Both of these; a failure fails the test.
void rig_open(Rig *rig, const char *text, RigOptions options);
void rig_close(Rig *rig);

// Each runs the batch once, and returns the weighted sum of the losses.
double rig_train(Rig *rig);
double rig_infer(Rig *rig);

size_t rig_layer(const Rig *rig, const char *name);
// Where a tensor lies in a block, in the device's order.
float *rig_tensor(const Rig *rig, Block block, const char *name);

// Holds each trainable tensor's gradient to finite differences, at up to `samples` of its values.
void rig_check_gradients(Rig *rig, size_t samples);
// Compares the tensors of two nets in a block, to `tolerance` of the block's largest value; 0 asks for the same bits.
void rig_assert_same(const Rig *a, const Rig *b, Block block, double tolerance);
// Both run a test batch, a training batch, and a test batch with the statistics that have moved.
void rig_assert_same_results(Rig *a, Rig *b, double tolerance);

// A group's setup and teardown, which give each test a CPU with one thread as its state.
int rig_open_cpu(void **state);
int rig_close_cpu(void **state);

// Between these two, standard error goes to a string, which lasts until the next capture.
void capture_messages(void);
const char *captured_messages(void);
