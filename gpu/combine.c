// Launches the kernels for two tensors that broadcast.
#include "gpu/columns.h"

static Repeated repeated(const void *tensor, Shape shape, float factor) {
    return (Repeated){tensor,
                      (uint32_t)shape_size(shape),
                      (uint32_t)(shape.h == 1 ? 0 : shape.w * shape.c),
                      (uint32_t)(shape.w == 1 ? 0 : shape.c),
                      shape.c == 1,
                      factor};
}

void gpu_combine(Device *device, const CombineOp *op) {
    const CombineShape *s = &op->shape;
    const CombineArguments arguments = {extent_of(s->batch, s->out), s->kind, repeated(op->a, s->a, s->a_factor),
                                        repeated(op->b, s->b, s->b_factor), op->y};
    spread_combine(gpu_of(device), is_wide(s->out.c), arguments.extent.count, &arguments);
}

typedef struct {
    Shape shape;
    const void *tensor;
    float factor;
    void *gradient;
    bool is_a;
} Input;

// One pass over dy gives the gradient of `summed`, and that of `other` if it is asked for and has the output's shape.
static void run_pass(Gpu *gpu, const CombineBackwardOp *op, Input summed, Input other) {
    const CombineShape *s = &op->shape;
    const Shape out = s->out, repeats = {out.c / summed.shape.c, out.h / summed.shape.h, out.w / summed.shape.w};
    const bool wide = is_wide(out.c), whole = shape_equal(other.shape, out);
    void *dother = whole ? other.gradient : NULL;
    const bool reads_summed = s->kind == COMBINE_MAX || (s->kind == COMBINE_PRODUCT && dother);
    const bool reads_other = s->kind != COMBINE_SUM;
    const CombineGradients gradients = {s->kind,
                                        summed.is_a,
                                        repeated(reads_summed ? summed.tensor : NULL, summed.shape, summed.factor),
                                        repeated(reads_other ? other.tensor : NULL, other.shape, other.factor),
                                        op->dy,
                                        summed.gradient,
                                        dother};
    if (whole && shape_pixels(summed.shape) == 1 && shape_pixels(out) > 1 && repeats.c == 1) {
        const Columns columns = columns_for(gpu, KERNEL_combine_sums_fp32, s->batch, shape_pixels(out), out.c);
        launch_combine_sums(gpu, wide, grid_blocks(columns),
                            &(CombineSumsArguments){columns, summing_in(gpu, op->scratch, columns), gradients});
        return;
    }
    const size_t width = wide ? PACK : 1, elements = s->batch * shape_size(summed.shape);
    const size_t team = summed.shape.c == 1 ? team_for_packs(shape_size(repeats) / width, BLOCK_THREADS) : 1;
    const CombineBackwardArguments arguments = {extent_of(s->batch, summed.shape), extent_of(1, repeats), out,
                                                (uint32_t)team, gradients};
    spread_combine_backward(gpu, wide, summed.shape.c == 1 ? elements * team * width : elements, &arguments);
}

void gpu_combine_backward(Device *device, const CombineBackwardOp *op) {
    const CombineShape *s = &op->shape;
    const Input a = {s->a, op->a, s->a_factor, op->da, true}, b = {s->b, op->b, s->b_factor, op->db, false};
    const bool a_is_larger = shape_size(s->a) >= shape_size(s->b);
    const Input larger = a_is_larger ? a : b, smaller = a_is_larger ? b : a;
    if (smaller.gradient)
        run_pass(gpu_of(device), op, smaller, larger);
    if (larger.gradient && !(smaller.gradient && shape_equal(larger.shape, s->out)))
        run_pass(gpu_of(device), op, larger, smaller);
}
