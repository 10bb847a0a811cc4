// Launches the kernels of group norm, instance norm and layer norm.
#include "gpu/channels.h"
#include "gpu/columns.h"

// The backward pass keeps two means for each group after the sums.
size_t gpu_record_sums_scratch(Device *device, size_t batch, Shape shape) {
    const Gpu *gpu = gpu_of(device);
    return max_size(summing_bytes(gpu, batch, shape_pixels(shape), shape.c) + 2 * batch * shape.c * sizeof(float),
                    summing_bytes(gpu, 1, batch * shape_pixels(shape), shape.c));
}

typedef struct {
    bool wide;
    uint32_t pixels, team;
    size_t elements; // as the spread_ functions count threads
} PixelTeams;

static PixelTeams pixel_teams(const GroupNormShape *s, const float *gamma, const float *beta) {
    const bool wide = is_wide(s->shape.c) && is_aligned(gamma) && is_aligned(beta);
    const size_t width = wide ? PACK : 1, team = team_for_packs(s->shape.c / width, WARP_THREADS);
    return (PixelTeams){wide, (uint32_t)group_norm_sets(s), (uint32_t)team, group_norm_sets(s) * team * width};
}

void gpu_group_norm(Device *device, const GroupNormOp *op) {
    Gpu *gpu = gpu_of(device);
    const GroupNormShape *s = &op->shape;
    if (s->per_pixel) {
        const PixelTeams teams = pixel_teams(s, op->gamma, op->beta);
        spread_layer_norm(gpu, teams.wide, teams.elements, &(LayerNormArguments){teams.pixels, teams.team, *op});
        return;
    }
    const size_t pixels = shape_pixels(s->shape), channels = s->shape.c, run = channels / s->groups;
    const GroupNormArguments arguments = {columns_for(gpu, KERNEL_group_norm_fp32, s->batch, pixels, channels),
                                          divisor_of(run), (uint32_t)team_for_packs(run, WARP_THREADS), op->scratch,
                                          *op};
    channels_moments(gpu, s->batch, pixels, channels, op->x, op->scratch, op->scratch);
    launch_group_statistics(gpu, kernel_blocks(gpu, KERNEL_group_statistics, group_norm_sets(s) * arguments.team),
                            &arguments);
    launch_group_norm(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

static void sum_gradients(Gpu *gpu, size_t sets, size_t rows, GroupNormBackwardArguments arguments) {
    const size_t channels = arguments.op.shape.shape.c;
    arguments.columns = columns_for(gpu, KERNEL_group_norm_sums_fp32, sets, rows, channels);
    arguments.summing = summing_in(gpu, arguments.op.scratch, arguments.columns);
    launch_group_norm_sums(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}

static void layer_norm_backward(Gpu *gpu, const GroupNormBackwardOp *op) {
    const PixelTeams teams = pixel_teams(&op->shape, op->gamma, NULL);
    if (op->dgamma || op->dbeta)
        sum_gradients(gpu, 1, teams.pixels, (GroupNormBackwardArguments){.op = *op});
    if (op->dx)
        spread_layer_norm_backward(gpu, teams.wide, teams.elements,
                                   &(LayerNormBackwardArguments){teams.pixels, teams.team, *op});
}

void gpu_group_norm_backward(Device *device, const GroupNormBackwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const GroupNormShape *s = &op->shape;
    if (s->per_pixel) {
        layer_norm_backward(gpu, op);
        return;
    }
    const size_t pixels = shape_pixels(s->shape), channels = s->shape.c, run = channels / s->groups;
    const GroupNormBackwardArguments arguments = {
        .columns = columns_for(gpu, KERNEL_group_norm_backward_fp32, s->batch, pixels, channels),
        .run = divisor_of(run),
        .team = (uint32_t)team_for_packs(run, WARP_THREADS),
        .sums = op->scratch,
        .means = (float *)op->scratch + summing_bytes(gpu, s->batch, pixels, channels) / sizeof(float),
        .op = *op};
    sum_gradients(gpu, s->batch, pixels, arguments);
    const size_t threads = max_size(group_norm_sets(s) * arguments.team, 2 * channels * RECORDS_TEAM);
    launch_group_means(gpu, kernel_blocks(gpu, KERNEL_group_means, threads), &arguments);
    if (op->dx)
        launch_group_norm_backward(gpu, is_wide(channels), grid_blocks(arguments.columns), &arguments);
}
