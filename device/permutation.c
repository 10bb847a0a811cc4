#include "device/permutation.h"

Permutation permutation_of(const PermuteOp *op) {
    Permutation p = {.count = 1, .sizes = {1}, .x_steps = {1}};
    size_t steps[PERMUTE_MAX_AXES];
    for (size_t axis = op->rank; axis-- > 0; p.count *= op->sizes[axis])
        steps[axis] = p.count;
    for (size_t i = 0; i < op->rank; i++) {
        const size_t size = op->sizes[op->order[i]], step = steps[op->order[i]];
        if (size == 1)
            continue;
        if (p.rank == 0 || p.x_steps[p.rank - 1] != size * step)
            p.sizes[p.rank++] = 1;
        p.sizes[p.rank - 1] *= size;
        p.x_steps[p.rank - 1] = step;
        p.x_last = step == 1 ? p.rank - 1 : p.x_last;
    }
    p.rank = max_size(p.rank, 1);
    for (size_t axis = p.rank, step = 1; axis-- > 0; step *= p.sizes[axis])
        p.y_steps[axis] = step;
    return p;
}
