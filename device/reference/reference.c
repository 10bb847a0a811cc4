#include "device/reference/reference.h"

#include "cpu/cpu.h"

#include <stdlib.h>
#include <unistd.h>

static size_t scratch_bytes(Device *device, size_t batch, Shape shape) {
    (void)device;
    (void)batch;
    (void)shape;
    return 0;
}

Device *reference_open(Error *error) {
    Device *device = malloc(sizeof *device);
    if (!device) {
        (void)fail_memory(error);
        return NULL;
    }
    *device = (Device){
        .operations.scratch_bytes = scratch_bytes,
        .runtime = host_runtime,
        .name = "reference",
        .identity = "reference",
        .precision = PRECISION_FP32,
        .element_bytes = sizeof(float),
        .total_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE),
        .is_host = true,
    };
    reference_add_conv(&device->operations);
    reference_add_elementwise(&device->operations);
    reference_add_heads(&device->operations);
    reference_add_norm(&device->operations);
    reference_add_update(&device->operations);
    reference_add_windows(&device->operations);
    return device;
}
