// Which tile sizes suit a convolution.
#include "cpu/kernels/winograd.h"

// Rounding grows about 2.3 times with each point.
static const float TOLERANCES[MAX_POINTS + 1] = {[4] = 1e-5F, 1e-5F, 2e-5F, 4e-5F, 1e-4F, 2.5e-4F, 6e-4F};

enum { LEAST_POINTS = 4, LISTED = 3 };

// What a vector at one point costs in the transforms of an image and of the weights, in products.
static const double IMAGE_COST = 12, WEIGHT_COST = 24;

static double estimate(const Sweep *sweep, size_t points, bool transposed) {
    const Tiling tiling = tiling_of(sweep, points);
    const size_t result_vectors = sweep->groups * divide_up(sweep->columns, LANES);
    const size_t source_vectors =
        sweep->y.stride * (transposed ? sweep->x.stride * sweep->groups * divide_up(sweep->depth, LANES)
                                      : divide_up(sweep->x.stride * sweep->source.c, LANES));
    const size_t products = transposed ? source_vectors * sweep->columns : result_vectors * tiling.depth;
    const double tiles = (double)tiling.tiles;
    return (double)tiling.planes *
           ((tiles + WEIGHT_COST) * (double)products + tiles * IMAGE_COST * (double)(result_vectors + source_vectors));
}

static bool is_strided(const ConvShape *shape) {
    return shape->stride.h * shape->stride.w > 1;
}

static size_t list_variants(const ConvShape *shape, const Sweep *sweep, bool transposed, Variant out[MAX_VARIANTS]) {
    const size_t taps =
        max_size(divide_up(shape->kernel.h, shape->stride.h), divide_up(shape->kernel.w, shape->stride.w));
    if (taps == 1 || shape->dilation.h * shape->dilation.w > 1 || (is_strided(shape) && shape->groups > 1) ||
        conv_is_depthwise(shape))
        return 0;
    // Small kernels gain too little from more than 8 points to be worth the rounding.
    const size_t most_points = taps > 5 ? MAX_POINTS : 8;
    size_t count = 0;
    for (size_t points = max_size(taps + 1, LEAST_POINTS); points <= most_points; points++) {
        const Variant variant = {points, estimate(sweep, points, transposed), TOLERANCES[points]};
        size_t place = count;
        for (; place > 0 && out[place - 1].cost > variant.cost; place--)
            out[place] = out[place - 1];
        out[place] = variant;
        count = min_size(count + 1, LISTED);
    }
    // Those far behind the best would only waste the tuner's time.
    while (count > 1 && out[count - 1].cost > 1.25 * out[0].cost)
        count--;
    return count;
}

static size_t winograd_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    if (pass == PASS_DATA_GRADIENT && is_strided(shape))
        return 0;
    const Sweep sweep = pass == PASS_DATA_GRADIENT ? sweep_backward(shape, 0) : sweep_forward(shape);
    return list_variants(shape, &sweep, false, out);
}

// Tiling dy instead of dx costs extra additions where tiles overlap, so it wins only if dy is the smaller.
static size_t transposed_variants(const ConvShape *shape, ConvPass pass, Variant out[MAX_VARIANTS]) {
    if (pass != PASS_DATA_GRADIENT || shape_pixels(shape->out) >= shape_pixels(shape->in))
        return 0;
    const Sweep sweep = sweep_forward(shape);
    return list_variants(shape, &sweep, true, out);
}

const Family winograd_family = {
    .name = "winograd",
    .variants = winograd_variants,
    .sweep_floats = winograd_sweep_floats,
    .gradient_floats = winograd_gradient_floats,
    .sweep = winograd_sweep,
    .gradient = winograd_gradient,
    .prepared_floats = winograd_prepared_floats,
};

const Family transposed_winograd_family = {
    .name = "winograd-transposed",
    .variants = transposed_variants,
    .sweep_floats = winograd_sweep_floats,
    .sweep = winograd_sweep,
    .transposed = true,
};
