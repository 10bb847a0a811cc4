#include "base/region.h"

#include <stdlib.h>

typedef struct RegionPiece {
    struct RegionPiece *before;
    max_align_t data[];
} RegionPiece;

void *region_allocate(Region *region, size_t count, size_t size) {
    if (size && count > (SIZE_MAX - sizeof(RegionPiece)) / size)
        return NULL;
    const size_t bytes = sizeof(RegionPiece) + count * size;
    RegionPiece *piece = calloc(1, bytes);
    if (!piece)
        return NULL;
    piece->before = region->last;
    *region = (Region){piece, region->bytes + bytes};
    return piece->data;
}

void region_free(Region *region) {
    for (RegionPiece *piece = region->last, *before; piece; piece = before) {
        before = piece->before;
        free(piece);
    }
    *region = (Region){0};
}
