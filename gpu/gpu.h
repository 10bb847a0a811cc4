// An NVIDIA GPU as a device. The driver and libraries are loaded at run time; in a build without the CUDA Toolkit
// these functions exist too, and say why no GPU can be used.
#pragma once

#include "device/device.h"

typedef struct {
    size_t index;         // as in cuda:N
    bool precision_given; // otherwise bf16 on a GPU that has it, else fp32; Device.precision tells which
    Precision precision;
    const char *former; // NULL, or text with a resumed run's Device.identity: a GPU's precision then replaces bf16
} GpuOptions;

// NULL on failure, with the cause and the remedy. Device.total_bytes is the GPU's memory.
Device *gpu_open(const GpuOptions *options, Error *error);

// What an open GPU's results depend on beside this program: its identity, its serial number and the driver.
typedef struct {
    char text[448];
} GpuSignature;

GpuSignature gpu_signature(Device *device);

// Whether this machine has an NVIDIA GPU at all, usable or not: if so, a failed gpu_open deserves a warning.
bool gpu_is_present(void);

// The GPUs that the driver offers; 0 without a driver.
size_t gpu_count(void);

// Sums over ranks through NCCL. One rank makes the id and shares it; then all join, which waits for all of them.
// Join before planning memory: overhead_bytes then counts NCCL's buffers. Closing the device leaves the group.
typedef struct {
    char bytes[128];
} GpuGroupId;

bool gpu_group_id(GpuGroupId *id, Error *error);
bool gpu_group_join(Device *device, const GpuGroupId *id, size_t rank, size_t ranks, Error *error);
// Replaces `count` floats of device memory by their sum over the ranks. Queued like any operation, also inside `run`.
void gpu_all_reduce(Device *device, float *values, size_t count);
// Without waiting: whether a call is known to have failed. The GPU then takes no further part in any sum.
bool gpu_has_failed(Device *device);

// What `ctrain devices` shows. A figure that the driver does not give is 0.
typedef enum { GPU_ECC_UNKNOWN, GPU_ECC_OFF, GPU_ECC_ON } GpuEcc;

typedef struct {
    char name[96];
    int capability; // 90 for 9.0
    size_t multiprocessors;
    size_t total_bytes, free_bytes;
    unsigned clock_mhz, max_clock_mhz; // of the multiprocessors: what applications get, and the GPU's highest
    unsigned memory_clock_mhz, max_memory_clock_mhz;
    unsigned power_limit_watts, default_power_limit_watts;
    GpuEcc ecc;
    bool ecc_takes_memory; // as on GDDR GPUs
    bool has_bf16;
} GpuInfo;

typedef struct {
    const char *name;
    bool loaded, optional;
    char version[32];
    char detail[512]; // its path, or what is wrong and the remedy
} GpuLibrary;

enum { GPU_MAX_CARDS = 16, GPU_MAX_LIBRARIES = 5 };

typedef struct {
    char toolkit[16]; // the CUDA version of this build; empty without the GPU side
    size_t library_count, card_count;
    GpuLibrary libraries[GPU_MAX_LIBRARIES];
    GpuInfo cards[GPU_MAX_CARDS];
} GpuSurvey;

// Reads only; never changes a GPU's settings.
void gpu_survey(GpuSurvey *survey);
