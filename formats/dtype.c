#include "formats/dtype.h"

#include <math.h>
#include <string.h>

size_t dtype_bytes(Dtype dtype) {
    static const size_t bytes[DTYPE_OTHER] = {[DTYPE_F32] = 4, [DTYPE_F16] = 2, [DTYPE_BF16] = 2, [DTYPE_F64] = 8,
                                              [DTYPE_I64] = 8, [DTYPE_I32] = 4, [DTYPE_U8] = 1};
    return bytes[dtype];
}

static float half_to_float(uint16_t bits) {
    const int exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    float size = fraction ? NAN : INFINITY;
    if (exponent < 0x1f)
        size = exponent ? ldexpf((float)(fraction + 0x400), exponent - 25) : ldexpf((float)fraction, -24);
    return bits & 0x8000 ? -size : size;
}

double dtype_value(Dtype dtype, const void *bytes) {
    union {
        uint64_t bits;
        int64_t i64;
        double f64;
        float f32;
    } value = {0};
    memcpy(&value, bytes, dtype_bytes(dtype));
    switch (dtype) {
    case DTYPE_F32:
        return value.f32;
    case DTYPE_F16:
        return half_to_float((uint16_t)value.bits);
    case DTYPE_BF16:
        value.bits <<= 16;
        return value.f32;
    case DTYPE_F64:
        return value.f64;
    case DTYPE_I32:
        return (int32_t)value.bits;
    default:
        return (double)value.i64;
    }
}
