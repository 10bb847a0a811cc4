#include "cpu/kernels/operations.h"

static size_t scratch_bytes(Device *device, size_t batch, Shape shape) {
    const Cpu *cpu = cpu_of(device);
    const size_t floats = max_size(lrn_scratch_floats(cpu, batch, shape), head_scratch_floats(cpu, batch, shape));
    return max_size(floats, norm_scratch_floats(cpu, shape)) * sizeof(float);
}

extern const DeviceOperations operations PER_LEVEL(operations);
const DeviceOperations operations = {
    .conv_algorithms = conv_algorithms,
    .scratch_bytes = scratch_bytes,
    .conv_forward = conv_forward,
    .conv_data_gradient = conv_data_gradient,
    .conv_weight_gradient = conv_weight_gradient,
    .activate = activate,
    .activate_backward = activate_backward,
    .moments = moments,
    .norm_prepare = norm_prepare,
    .norm_apply = norm_apply,
    .norm_backward = norm_backward,
    .pool = pool,
    .pool_backward = pool_backward,
    .lrn = lrn,
    .lrn_backward = lrn_backward,
    .dropout = dropout,
    .add = add,
    .copy_channels = copy_channels,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .loss = loss,
    .accuracy = accuracy,
    .unpack = unpack,
    .update = update,
    .narrow = narrow,
    .squared_norm = squared_norm,
    .blend = blend,
};
