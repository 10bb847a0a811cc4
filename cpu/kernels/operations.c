#include "cpu/kernels/operations.h"

#define SCRATCH_ENTRY(name) .name = (name),
#define OPERATION_ENTRY(name, Arguments) .name = (name),

extern const DeviceOperations operations PER_LEVEL(operations);
const DeviceOperations operations = {conv_algorithms, conv_fusions,
                                     DEVICE_SCRATCHES(SCRATCH_ENTRY) DEVICE_OPERATIONS(OPERATION_ENTRY)};
