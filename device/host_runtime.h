// Memory and ordering for devices that compute in host memory, where every call finishes before it returns.
#pragma once

#include "device/device.h"

// Its `close` frees the Device.
extern const DeviceRuntime host_runtime;
