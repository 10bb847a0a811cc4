// The fewest permutations that rearrange a record on a device. A config speaks of C,H,W order and a device holds H,W,C,
// so the plain way would be three: into C,H,W order, the transposition itself, and back.
#pragma once

#include "device/operations.h"

enum { ROUTE_MAX_MOVES = 3 };

// The values are seen as an array of these sizes, and axis i of the result is axis order[i] of that array.
typedef struct {
    size_t rank;
    size_t sizes[PERMUTE_MAX_AXES], order[PERMUTE_MAX_AXES];
} Transposition;

typedef struct {
    size_t count;
    Transposition moves[ROUTE_MAX_MOVES]; // of one record; each leaves an axis free for the batch
} Route;

// From a device's `in`, through `transposition` of its C,H,W order, to a device's `out`. All three have one size.
// False if the transposition has PERMUTE_MAX_AXES axes of which none stays beside its neighbour.
bool route_find(Route *route, Shape in, const Transposition *transposition, Shape out);
// The operation that makes a move for a whole batch, or undoes it, without its addresses.
PermuteOp route_operation(const Transposition *move, size_t batch, bool undoes);
