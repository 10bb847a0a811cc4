// The only file that nvcc compiles: the few words that the kernels take from CUDA, and their entry points.
// The kernels themselves are plain C over these words, so that the tests can run them on the host.
#include <cuda_bf16.h>
#include <stdint.h>

#define DEVICE_FUNCTION static __device__ __forceinline__
#define BLOCK_SHARED __shared__
#define UNROLL _Pragma("unroll")

// Rounds two floats to bf16.
DEVICE_FUNCTION uint32_t narrow_pair(float low, float high) {
    const __nv_bfloat162_raw pair = __floats2bfloat162_rn(low, high);
    return (uint32_t)pair.x | (uint32_t)pair.y << 16;
}

#define thread_index() threadIdx.x
#define block_index() blockIdx.x
#define block_count() gridDim.x
#define barrier __syncthreads
#define float_of_bits __uint_as_float
#define bits_of_float __float_as_uint
#define multiply_high __umulhi
#define fast_power __powf
#define count_up(counter) atomicAdd(counter, 1U)

#include "gpu/kernels/kernels.h"

#define ENTRY(symbol, Arguments) \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) symbol(const Arguments arguments)

#define VARIANT_ENTRY(name, suffix, Arguments, bf16, width) \
    ENTRY(ctrain_##name##suffix, Arguments) {               \
        const Lanes lanes = {bf16, width};                  \
        name##_kernel(&arguments, lanes);                   \
    }
#define PACKED_ENTRIES(name, Arguments) KERNEL_VARIANTS(VARIANT_ENTRY, name, Arguments)
#define PLAIN_ENTRY(name, Arguments)  \
    ENTRY(ctrain_##name, Arguments) { \
        name##_kernel(&arguments);    \
    }

PACKED_KERNELS(PACKED_ENTRIES)
PLAIN_KERNELS(PLAIN_ENTRY)
