#include "data/sources/mask_map.h"

#include <stdio.h>

bool mask_map_apply(const MaskMap *map, const Image *mask, Error *error) {
    MaskValue *pixel = mask->pixels.data;
    for (const MaskValue *const end = pixel + shape_pixels(mask->shape); pixel < end;) {
        const MaskValue stored = *pixel;
        const size_t number = key_table_find(&map->shades, shade_key(mask_shade(mask, stored)));
        if (number == KEY_ABSENT)
            return fail_input(error,
                              "it now holds %s, which no mask held when they were checked; run the command again",
                              mask_value_text(stored).text);
        for (const MaskLabel label = mask_map_tally(map, number)->label; pixel < end && *pixel == stored;)
            *pixel++ = label;
    }
    return true;
}

MaskValueText mask_value_text(MaskValue value) {
    MaskValueText result;
    if (value >= MASK_COLOUR)
        snprintf(result.text, sizeof result.text, "%d,%d,%d", value >> 16 & 255, value >> 8 & 255, value & 255);
    else
        snprintf(result.text, sizeof result.text, "%d", value);
    return result;
}

MaskValueText mask_colour_text(MaskValue value) {
    return mask_value_text((size_t)value <= UINT8_MAX ? MASK_COLOUR | value * 0x010101 : value);
}
