#include "gpu/columns.h"

enum {
    MAX_BLOCK_COLUMNS = BLOCK_THREADS / PACK, // so that a block has a thread for each of its channels
    MIN_THREAD_ROWS = 4,
    SECTOR_BYTES = 32, // the least that a load takes from memory
};

static size_t packs_of(size_t channels) {
    return is_wide(channels) ? channels / PACK : channels;
}

static Columns columns_within(size_t sets, size_t rows, size_t channels, size_t most_columns, size_t blocks) {
    const size_t column_blocks = divide_up(packs_of(channels), most_columns);
    const size_t block_columns = divide_up(packs_of(channels), column_blocks);
    const size_t block_rows = BLOCK_THREADS / block_columns;
    const size_t row_blocks = min_size(divide_up(rows, block_rows * MIN_THREAD_ROWS), blocks / (sets * column_blocks));
    return (Columns){(uint32_t)sets,
                     (uint32_t)rows,
                     (uint32_t)channels,
                     (uint32_t)block_columns,
                     (uint32_t)block_rows,
                     (uint32_t)column_blocks,
                     (uint32_t)max_size(row_blocks, 1)};
}

Columns columns_for(const Gpu *gpu, KernelId first_variant, size_t sets, size_t rows, size_t channels) {
    const Kernel *kernel = &gpu->kernels[kernel_variant(gpu, first_variant, is_wide(channels))];
    return columns_within(sets, rows, channels, MAX_BLOCK_COLUMNS,
                          min_size(kernel->resident_blocks, summing_blocks(gpu)));
}

// Blocks get narrower until there are two for each multiprocessor.
Columns columns_in_blocks(const Gpu *gpu, size_t sets, size_t rows, size_t channels) {
    const size_t least = SECTOR_BYTES / (channels / packs_of(channels) * gpu->device.element_bytes);
    size_t most_columns = MAX_BLOCK_COLUMNS;
    while (most_columns > least && sets * divide_up(packs_of(channels), most_columns) < 2 * gpu->card.multiprocessors)
        most_columns /= 2;
    return columns_within(sets, rows, channels, most_columns, 0);
}

size_t summing_bytes(const Gpu *gpu, size_t sets, size_t rows, size_t channels) {
    const Columns most = columns_within(sets, rows, channels, MAX_BLOCK_COLUMNS, summing_blocks(gpu));
    return sets * (1 + tree_places(most.row_blocks)) * 2 * channels * sizeof(float);
}

Summing summing_in(const Gpu *gpu, void *scratch, Columns columns) {
    return (Summing){scratch ? (float *)scratch + (size_t)columns.sets * 2 * columns.channels : NULL, gpu->arrivals};
}
