#include "data/checks/mask_values.h"

#include <stdio.h>

enum { DARKEST_GREY = 16, LIGHTEST_GREY = 239 }; // compression keeps flat black and white outside
enum { FEWEST_WHITE_MASKS = 3, WHITE_MASKS_PER_STRAY = 10 };
enum { WHITE_PER_FLAT_GREY = 500, FEWEST_BLENDS = 12, NAMED_VALUES = 12 };

static int compare_values(const void *a, const void *b) {
    const ValueTally *const one = a, *const other = b;
    return one->value != other->value ? (one->value > other->value) - (one->value < other->value)
                                      : (one->first > other->first) - (one->first < other->first);
}

bool mask_values_gather(const MaskCensus *census, bool by_index, MaskValues *values, Error *error) {
    const size_t count = census->map.shades.count;
    ValueTally *const items = calloc(count + 1, sizeof *items);
    *values = (MaskValues){items, .lossy = census->lossy > 0};
    if (!items)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        const ShadeTally *const tally = mask_map_tally(&census->map, i);
        items[i] =
            (ValueTally){shade_value(tally->shade, by_index), tally->pixels, tally->flat, tally->first, tally->masks};
    }
    qsort(items, count, sizeof *items, compare_values);
    for (size_t i = 0; i < count; i++) {
        if (!values->count || items[values->count - 1].value != items[i].value) {
            items[values->count++] = items[i];
        } else {
            items[values->count - 1].pixels += items[i].pixels;
            items[values->count - 1].flat += items[i].flat;
            items[values->count - 1].masks += items[i].masks;
        }
    }
    return true;
}

bool mask_values_are_black_and_white(const MaskValues *values) {
    for (const ValueTally *item = values->items; item < values->items + values->count; item++)
        if (item->value && item->value != UINT8_MAX && item->value != UINT16_MAX)
            return false;
    return values->items[values->count - 1].value > 0;
}

const ValueTally *mask_values_stray(const MaskValues *values) {
    const ValueTally *stray = NULL;
    uint64_t white = 0, others = 0; // masks
    for (const ValueTally *item = values->items; item < values->items + values->count; item++) {
        if (item->value == UINT8_MAX || item->value == UINT16_MAX) {
            white += item->masks;
        } else if (item->value) {
            others += item->masks - (stray && item->first == stray->first);
            stray = stray ? stray : item;
        }
    }
    return white >= FEWEST_WHITE_MASKS && (others == 1 || others * WHITE_MASKS_PER_STRAY <= white) ? stray : NULL;
}

// It covers patches, not only edges.
static bool is_solid(const ValueTally *item) {
    return 8 * item->flat > item->pixels;
}

bool mask_values_are_blurred_white(const MaskValues *values) {
    uint64_t all = 0, greys = 0, flat_greys = 0, white = 0, flat_white = 0;
    size_t light_blends = 0; // a single one in the middle may be a class of thin lines
    bool speckled = false;
    for (const ValueTally *item = values->items; item < values->items + values->count; item++) {
        if (item->value < 0 || item->value > UINT8_MAX)
            return false;
        const bool grey = item->value >= DARKEST_GREY && item->value <= LIGHTEST_GREY;
        all += item->pixels;
        greys += grey ? item->pixels : 0;
        flat_greys += grey ? item->flat : 0;
        white += item->value > LIGHTEST_GREY ? item->pixels : 0;
        flat_white += item->value > LIGHTEST_GREY ? item->flat : 0;
        const bool blend = item->value >= MID_GREY - 1 && item->value < UINT8_MAX && !is_solid(item);
        light_blends += blend;
        speckled |= blend && item->value == UINT8_MAX - 1;
    }
    return (values->lossy ? white > 0 : (light_blends > 1 || speckled) && flat_white > 0) && 2 * greys < all &&
           flat_greys * WHITE_PER_FLAT_GREY <= white;
}

bool mask_values_are_blended(const MaskValues *values) {
    size_t solid = 0;
    bool visible = false; // some solid value is no small class number
    for (const ValueTally *item = values->items; item < values->items + values->count; item++) {
        solid += is_solid(item);
        visible |= is_solid(item) && item->value >= 2 * DARKEST_GREY && item->value != UINT8_MAX;
    }
    return visible && values->count >= FEWEST_BLENDS + solid && values->count > 4 * solid;
}

MaskValuesText mask_values_text(const MaskValues *values) {
    MaskValuesText result = {""};
    const bool colours = values->items[values->count - 1].value >= MASK_COLOUR;
    size_t used = 0;
    for (size_t i = 0; i < min_size(values->count, NAMED_VALUES); i++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s",
                                 !i        ? ""
                                 : colours ? " / "
                                           : ", ",
                                 (colours ? mask_colour_text : mask_value_text)(values->items[i].value).text);
    if (values->count > NAMED_VALUES)
        snprintf(result.text + used, sizeof result.text - used, " and %zu more", values->count - NAMED_VALUES);
    return result;
}
