// Between floats and a device's activations, which are floats too or bfloat16. Both work in place.
#pragma once

#include <stdint.h>
#include <string.h>

// Truncates.
static inline void elements_from_floats(float *values, size_t count, size_t element_bytes) {
    for (size_t i = 0; element_bytes != sizeof(float) && i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        const uint16_t half = (uint16_t)(bits >> 16);
        memcpy((char *)values + i * sizeof half, &half, sizeof half);
    }
}

static inline void elements_to_floats(float *values, size_t count, size_t element_bytes) {
    for (size_t i = count; element_bytes != sizeof(float) && i-- > 0;) {
        uint16_t half;
        memcpy(&half, (const char *)values + i * sizeof half, sizeof half);
        const uint32_t bits = (uint32_t)half << 16;
        memcpy(&values[i], &bits, sizeof bits);
    }
}
