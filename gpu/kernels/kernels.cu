// The only file that nvcc compiles: the few words that the kernels take from CUDA, and their entry points.
// The kernels themselves are plain C over these words, so that the tests can run them on the host.
#include <stdint.h>

#define DEVICE_FUNCTION static __device__ __forceinline__
#define BLOCK_SHARED __shared__
#define UNROLL _Pragma("unroll")

// GPUs before Ampere never run in bf16, so their bf16 kernels stay empty and cost no time to compile.
#define HAS_BF16 (__CUDA_ARCH__ >= 800)

// Rounds two floats to bf16. This is __floats2bfloat162_rn without its header, which is slow to compile.
DEVICE_FUNCTION uint32_t narrow_pair(float low, float high) {
    uint32_t pair = 0;
#if HAS_BF16
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
#endif
    return pair;
}

// Gives each of `team` neighbouring threads their sum. The team is a power of two up to 32, and all threads take part.
DEVICE_FUNCTION float sum_in_warp(float value, uint32_t team) {
    for (uint32_t distance = team / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(0xffffffffU, value, (int)distance);
    return value;
}

// Likewise their largest value.
DEVICE_FUNCTION float largest_in_warp(float value, uint32_t team) {
    for (uint32_t distance = team / 2; distance > 0; distance /= 2)
        value = fmaxf(value, __shfl_xor_sync(0xffffffffU, value, (int)distance));
    return value;
}

#define thread_index() threadIdx.x
#define block_index() blockIdx.x
#define block_count() gridDim.x
#define barrier __syncthreads
#define float_of_bits __uint_as_float
#define bits_of_float __float_as_uint
#define multiply_high __umulhi
#define fast_power __powf
#define count_round atomicInc // to 0 after the given number; returns the old value
#define fence __threadfence
#define load_fresh __ldcg // past the L1 cache, for what another block has written

#include "gpu/kernels/kernels.h"

// Three blocks a multiprocessor leave each thread 80 registers, and two 128; left to itself, ptxas spills to reach 64.
#define ENTRY(symbol, Arguments, blocks) \
    extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, blocks) symbol(const Arguments arguments)

#define VARIANT_ENTRY(blocks, name, suffix, Arguments, bf16, width) \
    ENTRY(ctrain_##name##suffix, Arguments, blocks) {               \
        const Lanes lanes = {bf16, width};                          \
        if (HAS_BF16 || !(bf16))                                    \
            name##_kernel(&arguments, lanes);                       \
    }
#define DEEP_ENTRY(...) VARIANT_ENTRY(2, __VA_ARGS__)
#define LIGHT_ENTRY(...) VARIANT_ENTRY(3, __VA_ARGS__)
#define DEEP_ENTRIES(name, Arguments) KERNEL_VARIANTS(DEEP_ENTRY, name, Arguments)
#define LIGHT_ENTRIES(name, Arguments) KERNEL_VARIANTS(LIGHT_ENTRY, name, Arguments)
#define PLAIN_ENTRY(name, Arguments)     \
    ENTRY(ctrain_##name, Arguments, 3) { \
        name##_kernel(&arguments);       \
    }

DEEP_KERNELS(DEEP_ENTRIES)
LIGHT_KERNELS(LIGHT_ENTRIES)
PLAIN_KERNELS(PLAIN_ENTRY)
