#include "cpu/kernels/product.h"

INLINE Vec broadcast(const float *element) {
    return splat(*element);
}

INLINE Vec add_product(Vec a, Vec b, Vec sum) {
    return multiply_add(a, b, sum);
}

#include "cpu/kernels/product_tiles.h"

void multiply_fp32(const Product *product) {
    multiply_tiles(product);
}
