#include "formats/image_types.h"

#include <math.h>

void sample_range_add(SampleRange *range, SampleRange other) {
    *range = (SampleRange){fminf(range->least, other.least), fmaxf(range->most, other.most),
                           range->fractions || other.fractions, range->own_low_byte || other.own_low_byte};
}

float sample_range_white(SampleRange range) {
    const double largest = fmaxf(range.most, -range.least);
    if (range.fractions && largest < 2) // filters overshoot a little
        return 1;
    if (!range.fractions && !range.own_low_byte && largest > 0)
        return UINT16_MAX;
    double levels = UINT8_MAX + 1;
    while (levels < largest + 0.5 && levels < 1e37)
        levels *= 4;
    return (float)(levels - 1);
}
