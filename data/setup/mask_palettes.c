#include "data/setup/mask_palettes.h"

enum { CLOSE_GREYS = 8 }; // nobody shows two classes by greys that are nearer than this

typedef struct {
    const ShadeTally *of_index[PALETTE_COLOURS];
    const ShadeTally *clash; // shows an index otherwise than an earlier mask does, or a colour by another index
    const ShadeTally *moved; // shows a colour by another index than the training set does
    bool levels[PALETTE_COLOURS];
    bool used, colours, unknown;       // some palette shows a colour; or anything that the training set's do not
    bool plain_colours, plain_numbers; // other than 0, in masks without a palette
    bool plain_levels;                 // those share a grey with the palettes
} Palettes;

static void see_index(Palettes *palettes, const MaskScheme *scheme, const ShadeTally *tally) {
    const Shade shade = tally->shade;
    for (size_t i = 0; !palettes->clash && i < PALETTE_COLOURS; i++)
        if (palettes->of_index[i] && ((int32_t)i == shade.index || palettes->of_index[i]->shade.value == shade.value))
            palettes->clash = tally;
    palettes->of_index[shade.index] = tally;
    palettes->used = true;
    palettes->colours |= shade.value >= MASK_COLOUR;
    if (shade.value < MASK_COLOUR)
        palettes->levels[shade.value] = true;
    const MaskLabel trained = mask_list_find(&scheme->palette, shade.value);
    palettes->unknown |= trained == MASK_UNLISTED;
    if (trained != MASK_UNLISTED && trained != shade.index && shade.value >= MASK_COLOUR)
        palettes->moved = tally;
}

static void survey_palettes(Palettes *palettes, const MaskScheme *scheme, const MaskMap *map) {
    for (size_t i = 0; i < map->shades.count; i++)
        if (mask_map_tally(map, i)->shade.index != NO_INDEX)
            see_index(palettes, scheme, mask_map_tally(map, i));
    for (size_t i = 0; i < map->shades.count; i++) {
        const Shade shade = mask_map_tally(map, i)->shade;
        if (shade.index != NO_INDEX || !shade.value)
            continue;
        palettes->plain_colours |= shade.value >= MASK_COLOUR;
        palettes->plain_numbers |= shade.value < MASK_COLOUR;
        palettes->plain_levels |= (size_t)shade.value < PALETTE_COLOURS && palettes->levels[shade.value];
    }
}

// Grey palettes stand for their levels, unless they only make few classes easy to see.
static bool greys_go_by_index(const Palettes *palettes, const MaskList *list) {
    bool close = false, between = false, listed = list->entries.count > 0;
    for (int level = 0, last = -CLOSE_GREYS; level < PALETTE_COLOURS; level++) {
        if (!palettes->levels[level])
            continue;
        close |= level - last < CLOSE_GREYS;
        between |= level > 0 && level < UINT8_MAX;
        listed &= mask_list_find(list, level) != MASK_UNLISTED;
        last = level;
    }
    if (palettes->clash || palettes->plain_levels || close || listed)
        return false;
    return between || palettes->plain_numbers || palettes->of_index[UINT8_MAX]; // the last may show 255 as black
}

static bool shows_listed_colour(const MaskList *list, const MaskMap *map) {
    for (size_t i = 0; i < map->shades.count; i++) {
        const MaskValue value = mask_map_tally(map, i)->shade.value;
        if (value >= MASK_COLOUR && mask_list_find(list, value) != MASK_UNLISTED)
            return true;
    }
    return false;
}

bool mask_palettes_judge(const MaskScheme *scheme, const MaskCensus *census, Source *source, bool *by_index,
                         Error *error) {
    Palettes palettes = {0};
    survey_palettes(&palettes, scheme, &census->map);
    const bool lists_numbers = scheme->list.entries.count && !mask_list_has_colours(&scheme->list);
    if (!palettes.used || palettes.plain_colours || shows_listed_colour(&scheme->list, &census->map))
        *by_index = false;
    else if (!palettes.colours && !palettes.unknown && !palettes.clash)
        *by_index = scheme->by_index;
    else
        *by_index = palettes.colours || census->repeats_colours || greys_go_by_index(&palettes, &scheme->list);
    const ShadeTally *const odd = palettes.clash ? palettes.clash : palettes.moved;
    if (!*by_index || !odd || census->repeats_colours || lists_numbers)
        return true;
    error_set(error, STATUS_INPUT,
              "its palette shows index %d as %s, unlike that of another mask, so it cannot be told whether indices or "
              "colours are the classes; give `classes` in [data] a file with lines such as `road 128 64 128` for "
              "colours, or `road 1` for indices",
              odd->shade.index, mask_colour_text(odd->shade.value).text);
    source->type->locate_mask(source, odd->first, error);
    return false;
}

bool mask_palettes_keep(MaskScheme *scheme, const MaskCensus *census, Error *error) {
    for (size_t i = 0; i < census->map.shades.count; i++) {
        const Shade shade = mask_map_tally(&census->map, i)->shade;
        if (shade.index != NO_INDEX && !mask_list_add(&scheme->palette, (MaskEntry){shade.value, shade.index}))
            return fail_memory(error);
    }
    return true;
}
