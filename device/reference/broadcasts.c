// Operations that repeat an operand over a tensor: sums, products and maxima of two tensors, and scales by channel.
#include "device/reference/places.h"
#include "device/reference/reference.h"

#include <math.h>

static double repeated(const void *tensor, Shape shape, Place out) {
    return ((const float *)tensor)[index_of(shape, (Place){out.n, out.y % shape.h, out.x % shape.w, out.c % shape.c})];
}

static bool b_is_larger(double a, double b) {
    return b > a || (isnan(b) && !isnan(a));
}

void reference_combine(Device *device, const CombineOp *op) {
    (void)device;
    const CombineShape *s = &op->shape;
    float *y = op->y;
    for (size_t i = 0; i < s->batch * shape_size(s->out); i++) {
        const Place out = place_of(s->out, i);
        const double a = repeated(op->a, s->a, out), b = repeated(op->b, s->b, out);
        y[i] = (float)(s->kind == COMBINE_SUM       ? s->a_factor * a + s->b_factor * b
                       : s->kind == COMBINE_PRODUCT ? a * b
                       : b_is_larger(a, b)          ? b
                                                    : a);
    }
}

// What one output adds to the gradient of a or of b.
static double combine_term(const CombineBackwardOp *op, bool of_b, Place out) {
    const CombineShape *s = &op->shape;
    const double dy = repeated(op->dy, s->out, out);
    if (s->kind == COMBINE_SUM)
        return dy * (of_b ? s->b_factor : s->a_factor);
    if (s->kind == COMBINE_PRODUCT)
        return dy * (of_b ? repeated(op->a, s->a, out) : repeated(op->b, s->b, out));
    return b_is_larger(repeated(op->a, s->a, out), repeated(op->b, s->b, out)) == of_b ? dy : 0;
}

static void combine_gradient(const CombineBackwardOp *op, bool of_b) {
    const Shape out = op->shape.out, shape = of_b ? op->shape.b : op->shape.a;
    const Shape repeats = {out.c / shape.c, out.h / shape.h, out.w / shape.w};
    float *gradient = of_b ? op->db : op->da;
    for (size_t i = 0; gradient && i < op->shape.batch * shape_size(shape); i++) {
        const Place at = place_of(shape, i);
        double sum = 0;
        for (size_t j = 0; j < shape_size(repeats); j++) {
            const Place step = place_of(repeats, j);
            sum += combine_term(op, of_b, (Place){at.n, at.y + step.y, at.x + step.x, at.c + step.c});
        }
        gradient[i] = (float)sum;
    }
}

void reference_combine_backward(Device *device, const CombineBackwardOp *op) {
    (void)device;
    const bool b_first = op->da == op->dy;
    combine_gradient(op, b_first);
    combine_gradient(op, !b_first);
}

static size_t scale_count(const ScaleShape *s) {
    return s->shared ? 1 : s->shape.c;
}

// The factor on element i.
static double scale_factor(const ScaleShape *s, const float *x, const float *weight, size_t i) {
    return !weight || (s->negative_only && x[i] > 0) ? 1 : weight[i % scale_count(s)];
}

void reference_scale(Device *device, const ScaleOp *op) {
    (void)device;
    const ScaleShape *s = &op->shape;
    const float *x = op->x;
    float *y = op->y;
    for (size_t i = 0; i < s->batch * shape_size(s->shape); i++)
        y[i] = (float)(x[i] * scale_factor(s, x, op->weight, i) + (op->bias ? op->bias[i % scale_count(s)] : 0));
}

void reference_scale_backward(Device *device, const ScaleBackwardOp *op) {
    (void)device;
    const ScaleShape *s = &op->shape;
    const size_t count = s->batch * shape_size(s->shape);
    const float *x = op->x, *dy = op->dy;
    for (size_t c = 0; c < scale_count(s); c++) {
        double dweight = 0, dbias = 0;
        for (size_t i = c; i < count; i += scale_count(s)) {
            dweight += !op->dweight || (s->negative_only && x[i] > 0) ? 0 : (double)dy[i] * x[i];
            dbias += dy[i];
        }
        if (op->dweight)
            op->dweight[c] = (float)(dweight + (op->accumulate ? op->dweight[c] : 0));
        if (op->dbias)
            op->dbias[c] = (float)(dbias + (op->accumulate ? op->dbias[c] : 0));
    }
    for (size_t i = 0; op->dx && i < count; i++)
        ((float *)op->dx)[i] = (float)(dy[i] * scale_factor(s, x, op->weight, i));
}
