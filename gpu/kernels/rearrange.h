// Permutations of axes, and padding.
#pragma once

#include "device/padding.h"
#include "gpu/kernels/packs.h"

// Where an index over the axes lies in x and in y.
typedef struct {
    uint32_t x, y;
} Offsets;

// Unrolled, since an array of arguments with a varying index would be copied to the stack.
DEVICE_FUNCTION Offsets offsets_of(uint32_t index, const Axes *axes) {
    Offsets offsets = {0, 0};
    UNROLL
    for (uint32_t axis = 0; axis < PERMUTE_MAX_AXES; axis++) {
        if (axis == axes->rank)
            break;
        const uint32_t place = split_off(&index, axes->sizes[axis]);
        offsets.x += place * axes->x_steps[axis];
        offsets.y += place * axes->y_steps[axis];
    }
    return offsets;
}

// Each thread gathers a pack of y.
DEVICE_FUNCTION void permute_kernel(const PermuteArguments *a, Lanes lanes) {
    EACH_ITEM(uint32_t, index, a->count, lanes.width) {
        Pack y = pack_of(0.0F);
        if (a->whole_packs)
            y = load(a->x, offsets_of(index, &a->axes).x, lanes);
        else
            EACH_LANE(i, lanes)
                y.at[i] = load_one(a->x, offsets_of(index + i, &a->axes).x, lanes.bf16);
        store(a->y, index, y, lanes);
    }
}

// A block turns a tile in shared memory, so that it both reads and writes along the memory.
DEVICE_FUNCTION void transpose_kernel(const TransposeArguments *a) {
    enum { STEP = BLOCK_THREADS / TILE_SIDE };
    BLOCK_SHARED float tile[TILE_SIDE][TILE_SIDE + 1]; // the padding spreads a column over the banks
    const uint32_t along = thread_index() % TILE_SIDE, first = thread_index() / TILE_SIDE;
    for (uint32_t index = block_index(); index < a->tiles; index += block_count()) {
        uint32_t matrix = index;
        const uint32_t column = split_off(&matrix, a->column_tiles) * TILE_SIDE;
        const uint32_t row = split_off(&matrix, a->row_tiles) * TILE_SIDE;
        const Offsets origin = offsets_of(matrix, &a->matrices);
        float values[TILE_SIDE / STEP];
        UNROLL
        for (uint32_t i = 0; i < TILE_SIDE / STEP; i++) {
            const uint32_t own = row + first + i * STEP;
            const bool inside = own < a->rows && column + along < a->columns;
            values[i] = inside ? load_one(a->x, origin.x + own * a->x_step + column + along, a->bf16) : 0.0F;
        }
        UNROLL
        for (uint32_t i = 0; i < TILE_SIDE / STEP; i++)
            tile[first + i * STEP][along] = values[i];
        barrier();
        for (uint32_t i = first; i < TILE_SIDE && column + i < a->columns && row + along < a->rows; i += STEP)
            store_one(a->y, origin.y + (column + i) * a->y_step + row + along, tile[along][i], a->bf16);
        barrier();
    }
}

DEVICE_FUNCTION void pad_kernel(const PadArguments *a, Lanes lanes) {
    const PadShape *s = &a->shape;
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Place out = place_of(index, &a->extent);
        const int32_t y = pad_source(pad_rows(s), (int32_t)out.y), x = pad_source(pad_columns(s), (int32_t)out.x);
        const uint32_t source = index_in(s->in, out.n, (uint32_t)y, (uint32_t)x, out.c);
        store(a->to, index, y < 0 || x < 0 ? pack_of(s->value) : load(a->from, source, lanes), lanes);
    }
}

// Adds the outputs of one row that show the input.
DEVICE_FUNCTION void add_readers(const PadArguments *a, Place in, uint32_t row, Pack *sum, Lanes lanes) {
    for (int region = 0; region < PAD_REGIONS; region++) {
        const PadRun columns = pad_readers(pad_columns(&a->shape), (int32_t)in.x, region);
        for (int32_t x = columns.first; x < columns.end; x++) {
            const Pack dy = load(a->from, index_in(a->shape.out, in.n, row, (uint32_t)x, in.c), lanes);
            EACH_LANE(i, lanes)
                sum->at[i] += dy.at[i];
        }
    }
}

DEVICE_FUNCTION void pad_backward_kernel(const PadArguments *a, Lanes lanes) {
    EACH_ITEM(uint32_t, index, a->extent.count, lanes.width) {
        const Place in = place_of(index, &a->extent);
        Pack sum = pack_of(0.0F);
        for (int region = 0; region < PAD_REGIONS; region++) {
            const PadRun rows = pad_readers(pad_rows(&a->shape), (int32_t)in.y, region);
            for (int32_t y = rows.first; y < rows.end; y++)
                add_readers(a, in, (uint32_t)y, &sum, lanes);
        }
        store(a->to, index, sum, lanes);
    }
}
