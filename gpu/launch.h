// Launching our own kernels, with the type of each one's arguments checked.
#pragma once

#include "gpu/context.h"

bool kernels_load(Gpu *gpu);
void kernels_unload(Gpu *gpu);
void kernel_launch(Gpu *gpu, KernelId id, size_t blocks, const void *arguments);

// The variant of the packed kernel whose first variant is given.
static inline KernelId kernel_variant(const Gpu *gpu, KernelId first, bool wide) {
    return (KernelId)(first + 2 * wide + gpu_is_bf16(gpu));
}

// Enough blocks for a thread an item, but no more than run at once: the kernels loop.
static inline size_t kernel_blocks(const Gpu *gpu, KernelId id, size_t items) {
    return min_size(divide_up(items, BLOCK_THREADS), gpu->kernels[id].resident_blocks);
}

// The most blocks of a kernel that sums over rows, which bounds its partial sums and its counters.
static inline size_t summing_blocks(const Gpu *gpu) {
    return 6 * gpu->card.multiprocessors;
}

#define PLAIN_LAUNCHER(name, Arguments)                                                     \
    static inline void launch_##name(Gpu *gpu, size_t blocks, const Arguments *arguments) { \
        kernel_launch(gpu, KERNEL_##name, blocks, arguments);                               \
    }
#define PACKED_LAUNCHER(name, Arguments)                                                                 \
    static inline void launch_##name(Gpu *gpu, bool wide, size_t blocks, const Arguments *arguments) {   \
        kernel_launch(gpu, kernel_variant(gpu, KERNEL_##name##_fp32, wide), blocks, arguments);          \
    }                                                                                                    \
    static inline void spread_##name(Gpu *gpu, bool wide, size_t elements, const Arguments *arguments) { \
        const KernelId id = kernel_variant(gpu, KERNEL_##name##_fp32, wide);                             \
        kernel_launch(gpu, id, kernel_blocks(gpu, id, elements / (wide ? PACK : 1)), arguments);         \
    }

PLAIN_KERNELS(PLAIN_LAUNCHER)
PACKED_KERNELS(PACKED_LAUNCHER)

// Whether runs of this length can be moved in whole packs.
static inline bool is_wide(size_t length) {
    return length % PACK == 0;
}

// The team that leaves each member a few of so many packs. It is a block only if `largest` allows and a warp is far
// too small.
static inline size_t team_for_packs(size_t packs, size_t largest) {
    size_t team = 1;
    while (team < WARP_THREADS && team * MEMBER_PACKS < packs)
        team *= 2;
    return packs >= (size_t)BLOCK_THREADS * MEMBER_PACKS ? largest : team;
}

static inline bool is_aligned(const void *address) {
    return (uintptr_t)address % 16 == 0;
}

static inline Extent extent_of(size_t batch, Shape shape) {
    return (Extent){(uint32_t)(batch * shape_size(shape)), divisor_of(shape.h), divisor_of(shape.w),
                    divisor_of(shape.c)};
}
