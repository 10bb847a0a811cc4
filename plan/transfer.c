// Tensors, tallies and outputs between a plan's device and the host, in the order that files use.
#include "net/weights.h"
#include "plan/elements.h"
#include "plan/prepared.h"
#include "plan/state.h"

// to[row][j][i] = from[row][i][j], for i < major and j < minor.
static void transpose(float *to, const float *from, size_t rows, size_t major, size_t minor) {
    for (size_t row = 0; row < rows; row++, to += major * minor, from += major * minor)
        for (size_t i = 0; i < major; i++)
            for (size_t j = 0; j < minor; j++)
                to[j * major + i] = from[i * minor + j];
}

static size_t row_floats(const NetTensor *tensor) {
    return tensor->count / tensor->dims[0];
}

// Whole rows that fit half of the staging room.
static size_t piece_floats(const Plan *plan, const NetTensor *tensor, size_t first) {
    const size_t row = row_floats(tensor);
    return min_size(plan->state->staging_floats / 2 / row * row, tensor->count - first);
}

// It uses the first half of the staging room.
static void write_piece(Plan *plan, Block block, const NetTensor *tensor, size_t first, const float *values) {
    const size_t row = row_floats(tensor), count = piece_floats(plan, tensor, first);
    plan->state->narrowed = BLOCK_COUNT;
    if (tensor->pixels > 1) {
        transpose(plan->state->staging, values, count / row, row / tensor->pixels, tensor->pixels);
        values = plan->state->staging;
    }
    plan->device->runtime.upload(plan->device, plan->blocks[block] + tensor->offset + first, values,
                                 count * sizeof(float));
}

void plan_write_tensor(Plan *plan, Block block, const NetTensor *tensor, const float *values) {
    for (size_t first = 0; first < tensor->count; first += piece_floats(plan, tensor, first))
        write_piece(plan, block, tensor, first, values + first);
}

void plan_initialise(Plan *plan, uint64_t seed) {
    float *values = plan->state->staging + plan->state->staging_floats / 2;
    for (const NetTensor *tensor = plan->net->tensors; tensor < plan->net->tensors + plan->net->tensor_count; tensor++)
        for (size_t first = 0; first < tensor->count; first += piece_floats(plan, tensor, first)) {
            net_fill_tensor(tensor, seed, first, piece_floats(plan, tensor, first), values);
            write_piece(plan, BLOCK_WEIGHTS, tensor, first, values);
        }
}

void plan_reset_average(Plan *plan) {
    if (plan->state->narrowed == BLOCK_AVERAGE)
        plan->state->narrowed = BLOCK_COUNT;
    plan->device->runtime.copy(plan->device, plan->blocks[BLOCK_AVERAGE], plan->blocks[BLOCK_WEIGHTS],
                               plan->net->block_floats * sizeof(float));
}

void plan_use_weights(Plan *plan, Block weights) {
    plan = plan->state->lender ? plan->state->lender : plan;
    if (plan->narrow_weights && plan->state->narrowed != weights)
        plan->device->operations.narrow(
            plan->device, &(NarrowOp){plan->net->block_floats, plan->blocks[weights], plan->narrow_weights});
    if (plan->state->narrowed != weights)
        prepared_forget(&plan->state->programs[PHASE_TEST]);
    plan->state->narrowed = weights;
}

void plan_read_tensor(Plan *plan, Block block, const NetTensor *tensor, float *values) {
    const size_t row = row_floats(tensor);
    for (size_t first = 0; first < tensor->count; first += piece_floats(plan, tensor, first)) {
        const size_t count = piece_floats(plan, tensor, first);
        float *to = tensor->pixels > 1 ? plan->state->staging : values + first;
        plan->device->runtime.download(plan->device, to, plan->blocks[block] + tensor->offset + first,
                                       count * sizeof(float));
        if (tensor->pixels > 1)
            transpose(values + first, to, count / row, tensor->pixels, row / tensor->pixels);
    }
}

void plan_read_output(Plan *plan, size_t index, size_t records, float *values) {
    const Output *output = &plan->state->programs[PHASE_TEST].outputs[index];
    const Shape shape = plan->net->layers[output->layer].shape;
    const size_t size = shape_size(shape), element_bytes = plan->device->element_bytes;
    float *staging = plan->state->staging;
    for (size_t first = 0; first < records;) {
        const size_t count = min_size(plan->state->staging_floats / size, records - first);
        plan->device->runtime.download(plan->device, staging, output->values + first * size * element_bytes,
                                       count * size * element_bytes);
        elements_to_floats(staging, count * size, element_bytes);
        transpose(values + first * size, staging, count, shape_pixels(shape), shape.c);
        first += count;
    }
}

void plan_read_pixels(Plan *plan, size_t index, size_t first, size_t count, float *values) {
    const Output *output = &plan->state->programs[PHASE_TEST].outputs[index];
    const size_t channels = plan->net->layers[output->layer].shape.c, element_bytes = plan->device->element_bytes;
    plan->device->runtime.download(plan->device, values, output->values + first * channels * element_bytes,
                                   count * channels * element_bytes);
    elements_to_floats(values, count * channels, element_bytes);
}

static Tally *tallies_of(const Plan *plan, Phase phase) {
    return plan->state->tallies + (size_t)phase * MAX_HEADS;
}

void plan_read_tallies(Plan *plan, Phase phase, Tally tallies[MAX_HEADS]) {
    plan->device->runtime.download(plan->device, tallies, tallies_of(plan, phase), MAX_HEADS * sizeof(Tally));
}

void plan_write_tallies(Plan *plan, Phase phase, const Tally tallies[MAX_HEADS]) {
    plan->device->runtime.upload(plan->device, tallies_of(plan, phase), tallies, MAX_HEADS * sizeof(Tally));
}

void plan_clear_tallies(Plan *plan, Phase phase) {
    plan->device->runtime.zero(plan->device, tallies_of(plan, phase), MAX_HEADS * sizeof(Tally));
}
