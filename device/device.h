// What a device offers. cpu/ and gpu/ each fill it; the layers see nothing else of them.
//
// Device memory is opaque: the host does arithmetic on its addresses but never reads through them. Calls queue work in
// order and may return before it is done. They report no errors: the first failure is kept for `synchronize`.
#pragma once

#include "base/error.h"
#include "device/operations.h"

enum {
    DEVICE_ALIGNMENT = 256,   // of every tensor and workspace
    MAX_CONV_ALGORITHMS = 24, // for one shape and pass
    DEVICE_RECORDINGS = 8,
};

// What the factors of a convolution may be rounded to. How activations are stored is Device.element_bytes.
typedef enum { PRECISION_FP32, PRECISION_TF32, PRECISION_BF16 } Precision;

typedef struct Device Device;

// Makes some of a device's calls.
typedef void Enqueue(void *context);

typedef enum {
    ATTEMPT_RAN,
    ATTEMPT_UNRECORDABLE, // it ran, but a step that holds it could not be recorded
    ATTEMPT_REFUSED,      // by a library
    ATTEMPT_STARVED,      // refused for want of memory, which may not last
} Attempt;

// Lists the candidates in the order of a fixed rule, best first, and returns how many there are. At least one is
// deterministic. One needs little workspace, so that a memory cap can be met.
typedef size_t ListAlgorithms(Device *, const ConvShape *, ConvPass, ConvAlgorithm out[MAX_CONV_ALGORITHMS]);
// What is worth fusing into a convolution. If anything is, the lists for its forward pass and its data gradient each
// have an algorithm that `fuses`.
typedef struct {
    bool norms;
    size_t expansion_channels; // the most that an Expansion may start from; 0 for none
} Fusible;
// The same for any batch.
typedef Fusible ConvFusions(const ConvShape *);

static inline Fusible conv_fuses_nothing(const ConvShape *shape) {
    (void)shape;
    return (Fusible){0};
}

// The bytes of scratch for an input of this size.
typedef size_t ScratchBytes(Device *, size_t batch, Shape);

// Each device fills this table from the lists in operations.h, so a function that it lacks fails the link by name.
typedef struct {
    ListAlgorithms *conv_algorithms;
    ConvFusions *conv_fusions;
#define SCRATCH_MEMBER(name) ScratchBytes *name;
    DEVICE_SCRATCHES(SCRATCH_MEMBER)
#define OPERATION_MEMBER(name, Arguments) void (*(name))(Device *, const Arguments *);
    DEVICE_OPERATIONS(OPERATION_MEMBER)
} DeviceOperations;

typedef struct {
    // Aligned to DEVICE_ALIGNMENT, with any content. NULL on failure. Never called inside a step.
    void *(*allocate)(Device *, size_t bytes, Error *);
    void (*release)(Device *, void *memory);
    // Host memory that `send` can copy from while the device works.
    void *(*allocate_host)(Device *, size_t bytes, Error *);
    void (*release_host)(Device *, void *memory);
    // Bytes that the process takes on the device beside its allocations, now and later: context, libraries, graphs.
    size_t (*overhead_bytes)(Device *);
    // Bytes that the process is known to hold on the device now, its allocations included. 0 on a host.
    size_t (*taken_bytes)(Device *);
    // Bytes that could be allocated now.
    size_t (*available_bytes)(Device *);

    void (*zero)(Device *, void *memory, size_t bytes);
    void (*copy)(Device *, void *to, const void *from, size_t bytes);
    // These two wait for the queue and for the copy, so a step never calls them.
    void (*upload)(Device *, void *to, const void *host, size_t bytes);
    void (*download)(Device *, void *host, const void *from, size_t bytes);

    // Copies a batch beside the running work. Callers alternate between slots 0 and 1, each with its own `to`, and
    // queue all work that reads one slot before the next send. The copy waits for the readers of the slot's old
    // content, and work queued later waits for the copy. `host` is in use until wait_sent returns for that slot.
    void (*send)(Device *, size_t slot, void *to, const void *host, size_t bytes);
    void (*wait_sent)(Device *, size_t slot);

    // Queues convolutions on trial. Anywhere else, a library that refuses one is a failure of the device.
    // An algorithm's first run belongs here, so that the memory which its code takes is counted.
    Attempt (*attempt)(Device *, Enqueue *, void *context);
    // As `attempt`, but waits. The seconds for each of `runs` runs in a row as a step would make them; 0 if refused.
    double (*time)(Device *, Enqueue *, void *context, size_t runs);

    // Records calls under `key` (below DEVICE_RECORDINGS) without running them. False if the device will not.
    bool (*record)(Device *, size_t key, Enqueue *, void *context);
    // Queues the calls, or in their place what was recorded under `key`, which must be the same.
    void (*run)(Device *, size_t key, Enqueue *, void *context);
    // Drops all recordings.
    void (*forget)(Device *);
    // Undoes one call of conv_algorithms. Once all are undone, the device may free what it keeps for those algorithms,
    // whose ids then mean nothing.
    void (*release_algorithms)(Device *, const ConvShape *, ConvPass);

    // Waits for all queued work. False if any call since the device was opened has failed.
    bool (*synchronize)(Device *, Error *);
    void (*close)(Device *);
} DeviceRuntime;

struct Device {
    DeviceOperations operations;
    DeviceRuntime runtime;
    char name[128];     // for people: "CPU (AVX-512, 2 threads)"
    char identity[256]; // all that tuning depends on: hardware, threads, precision, library and kernel versions
    Precision precision;
    size_t element_bytes; // of an activation: 2 for bf16, or 4
    size_t total_bytes;   // of the device's memory
    bool is_host;         // device addresses are host addresses and calls finish before they return: no need to `send`
};
