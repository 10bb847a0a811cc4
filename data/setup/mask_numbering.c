// One class number for each value in the masks. The training set settles the scheme, which then binds every set.
#include "base/file.h"
#include "base/log.h"
#include "data/setup/mask_palettes.h"
#include "data/setup/set_masks.h"

enum { MOST_PROPOSED = 256, PICTURE_COLOURS = 1000 };
enum { LEVEL_GAP = 8, LOWEST_TOP_LEVEL = 32 }; // greys that are meant to be seen, unlike class numbers

static bool fail_at(const SetMasks *set, uint64_t number, Error *error) {
    set->source->type->locate_mask(set->source, number, error);
    return false;
}

// Few numbers, far apart.
static bool are_grey_levels(const Data *data, const SetMasks *set) {
    MaskValue last = -LEVEL_GAP;
    for (const ValueTally *item = set->values.items; item < set->values.items + set->values.count; item++) {
        if (!is_class_number(data, item->value))
            continue;
        if (item->value - last < LEVEL_GAP)
            return false;
        last = item->value;
    }
    return last >= LOWEST_TOP_LEVEL && set->source->images;
}

static bool fail_lossy(const SetMasks *set, Error *error) {
    error_set(
        error, STATUS_INPUT,
        "JPEG and lossy WebP change a mask's values, which only masks of black and white survive; export the masks "
        "again from their source, as PNG");
    return fail_at(set, set->census->first_lossy, error);
}

static bool fail_blended(const SetMasks *set, Error *error) {
    const ValueTally *blend = set->values.items;
    for (const ValueTally *item = blend; item < set->values.items + set->values.count; item++)
        if (!item->flat && (blend->flat || item->pixels > blend->pixels))
            blend = item;
    error_set(error, STATUS_INPUT,
              "the masks hold %zu different values, most of them only along edges, such as %s here; they were "
              "smoothed, were once JPEG, or are pictures. Export masks without anti-aliasing, and resize them by the "
              "nearest pixel",
              set->values.count, mask_value_text(blend->value).text);
    return fail_at(set, blend->first, error);
}

// Taken for class numbers, such masks would have their objects for the pixels to leave out.
static bool check_no_stray(const Data *data, const SetMasks *set, Error *error) {
    const ValueTally *const stray = mask_values_stray(&set->values);
    if (!stray || is_ignored(data, UINT8_MAX) || is_ignored(data, stray->value))
        return true;
    error_set(error, STATUS_INPUT,
              "it holds %s, while nearly all masks hold only black and white; correct the mask, or give `classes` in "
              "[data] a file with a line for each value, such as `background 0`, and `object 255` or `ignore 255`",
              mask_value_text(stray->value).text);
    return fail_at(set, stray->first, error);
}

// Black first, then the commonest.
static int compare_shares(const void *a, const void *b) {
    const ValueTally *const one = a, *const other = b;
    if (one->value && other->value && one->pixels != other->pixels)
        return one->pixels > other->pixels ? -1 : 1;
    return (one->value > other->value) - (one->value < other->value);
}

// Makes up the `classes` file that the set lacks, and reads the set by it.
static bool propose_list(Data *data, const SetMasks *set, Error *error) {
    ValueTally order[MOST_PROPOSED];
    const size_t count = set->values.count;
    const bool colours = top_value(set) >= MASK_COLOUR;
    memcpy(order, set->values.items, count * sizeof *order);
    if (colours)
        qsort(order, count, sizeof *order, compare_shares);
    size_t size = 0;
    FILE *const out = open_memstream(&data->proposed_classes, &size);
    bool ok = out != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        const MaskValue value = order[i].value;
        fprintf(out, "class_%zu %s\n", i, (colours ? mask_colour_text : mask_value_text)(value).text);
        ok = mask_list_add(&data->masks.list, (MaskEntry){value, (MaskLabel)i});
    }
    data->masks.meaning = MASKS_ARE_LISTED;
    data->masks.classes = count;
    return (out && memstream_finish(out, &data->proposed_classes) && ok) || fail_memory(error);
}

static bool ask_for_list(Data *data, const SetMasks *set, Error *error) {
    if (data->request.proposes_classes && !data->names.count && set->values.count <= MOST_PROPOSED)
        return propose_list(data, set, error);
    const ValueTally *const top = &set->values.items[set->values.count - 1];
    if (set->values.count > PICTURE_COLOURS && top->value >= MASK_COLOUR) {
        error_set(error, STATUS_INPUT,
                  "the masks hold %zu colours, as pictures do; see that `%s` names the images and `%s` their masks, or "
                  "list every colour in `classes`",
                  set->values.count, set_keys[set->source->set], label_keys[set->source->set]);
        return fail_at(set, top->first, error);
    }
    error_set(error, STATUS_INPUT,
              "the masks hold %s, not class numbers: %s; give `classes` in [data] a file with a name and a value on "
              "each line, such as "
              "`road %s`, or `ignore %s` for pixels to leave out",
              top->value >= MASK_COLOUR ? "colours" : "grey levels", mask_values_text(&set->values).text,
              mask_value_text(top->value).text, mask_value_text(top->value).text);
    return fail_at(set, top->first, error);
}

// A list of colours may come with masks of class numbers, and then gives only the names.
static bool is_list_meant(const Data *data, const SetMasks *set) {
    const MaskList *const list = &data->masks.list;
    return list->entries.count && (!mask_list_has_colours(list) || top_value(set) >= MASK_COLOUR ||
                                   list->entries.count != data->names.count || are_grey_levels(data, set));
}

static bool choose_meaning(Data *data, const SetMasks *set, Error *error) {
    MaskScheme *const scheme = &data->masks;
    scheme->by_index = set->by_index;
    scheme->meaning = MASKS_ARE_LISTED;
    scheme->classes = data->names.count;
    if (!mask_palettes_keep(scheme, set->census, error))
        return false;
    if (is_list_meant(data, set))
        return true;
    if (scheme->list.odd_line)
        return fail_input(error,
                          "%s:%zu: the masks hold class numbers, but this line's `id` is not its place in the table; "
                          "sort the lines by `id`, from 0",
                          data->pipeline.settings.classes, scheme->list.odd_line);
    mask_list_free(&scheme->list);
    if (mask_values_are_black_and_white(&set->values) ||
        (set->source->images && mask_values_are_blurred_white(&set->values))) {
        scheme->meaning = MASKS_ARE_BLACK_AND_WHITE;
        scheme->classes = max_size(scheme->classes, 2);
        return true;
    }
    scheme->meaning = MASKS_ARE_NUMBERS;
    if (set->values.lossy)
        return fail_lossy(set, error);
    if (!check_no_stray(data, set, error))
        return false;
    const bool all_named = top_value(set) < (MaskValue)data->names.count;
    if (!all_named && set->source->images && mask_values_are_blended(&set->values))
        return fail_blended(set, error);
    return (top_value(set) < MASK_COLOUR && (all_named || !are_grey_levels(data, set))) ||
           ask_for_list(data, set, error);
}

// Whether the scheme knows only black and white, so that greys between them can be rounded.
static bool is_two_toned(const MaskScheme *scheme) {
    return scheme->meaning == MASKS_ARE_BLACK_AND_WHITE ||
           (scheme->list.entries.count == 2 && mask_list_find(&scheme->list, 0) != MASK_UNLISTED &&
            (mask_list_find(&scheme->list, UINT8_MAX) != MASK_UNLISTED ||
             mask_list_find(&scheme->list, ANY_OTHER_VALUE) != MASK_UNLISTED));
}

static MaskLabel find_label(const Data *data, const SetMasks *set, Shade shade, bool rounds) {
    const MaskScheme *const scheme = &data->masks;
    const MaskValue stored = shade_value(shade, set->by_index);
    const MaskValue value = !rounds ? stored : stored < MID_GREY ? 0 : UINT8_MAX;
    if (scheme->meaning == MASKS_ARE_NUMBERS)
        return value < MASK_COLOUR ? value : MASK_UNLISTED;
    if (scheme->meaning == MASKS_ARE_BLACK_AND_WHITE) // masks of 0 and 1 mean the same
        return !value ? 0 : is_void_label(value) || (value == 1 && top_value(set) == 1) ? 1 : MASK_UNLISTED;
    const MaskLabel label = mask_list_find(&scheme->list, value);
    if (label != MASK_UNLISTED)
        return label;
    return is_ignored(data, shade_value(shade, true)) ? MASK_PADDING : mask_list_find(&scheme->list, ANY_OTHER_VALUE);
}

static MaskValue example_value(const MaskList *list) {
    MaskValue example = 0;
    for (size_t i = 0; i < list->entries.count; i++)
        if (mask_list_entry(list, i)->value != ANY_OTHER_VALUE && mask_list_entry(list, i)->value > example)
            example = mask_list_entry(list, i)->value;
    return example;
}

static bool fail_unknown(const Data *data, const SetMasks *set, const ShadeTally *tally, Error *error) {
    const MaskValue value = shade_value(tally->shade, set->by_index);
    const char *const kind = value >= MASK_COLOUR ? "the colour" : "the value";
    const MaskValueText text = mask_value_text(value);
    if (mask_values_are_blended(&set->values))
        return fail_blended(set, error);
    if (data->masks.meaning != MASKS_ARE_LISTED)
        error_set(error, STATUS_INPUT, "it holds %s %s, but the training masks hold %s; save all masks alike", kind,
                  text.text, data->masks.meaning == MASKS_ARE_NUMBERS ? "class numbers" : "only black and white");
    else if (data->request.starts_run)
        error_set(
            error, STATUS_INPUT,
            "it holds %s %s, which `classes` does not list; correct the mask, or add a line such as `road %s`, or "
            "`ignore %s` for pixels to leave out",
            kind, text.text, text.text, text.text);
    else
        error_set(error, STATUS_INPUT,
                  "it holds %s %s, which the net's `classes` did not list when it was trained; save the mask with the "
                  "values of the training masks, such as %s",
                  kind, text.text, mask_value_text(example_value(&data->masks.list)).text);
    return fail_at(set, tally->first, error);
}

// `ignore_label` counts in class numbers, so it would miss a value that `classes` gives another number.
static bool check_ignoring(const Data *data, const SetMasks *set, const ShadeTally *tally, Error *error) {
    const MaskValue stored = shade_value(tally->shade, true);
    if (data->masks.meaning != MASKS_ARE_LISTED || !data->request.starts_run || !is_ignored(data, stored) ||
        tally->label == MASK_PADDING || tally->label == stored || (size_t)tally->label >= data->names.count)
        return true;
    error_set(error, STATUS_INPUT,
              "it holds %d, which is the `ignore_label`, but `classes` makes that class %d, `%.200s`; remove "
              "`ignore_label`, and in `classes` give the name `ignore` to what is to be left out",
              stored, tally->label, data->names.names[tally->label]);
    return fail_at(set, tally->first, error);
}

static bool number_set(Data *data, const SetMasks *set, Error *error) {
    const bool rounds = is_two_toned(&data->masks) && mask_values_are_blurred_white(&set->values);
    if (set->values.lossy && !rounds && top_value(set) != 0)
        return fail_lossy(set, error);
    if (rounds && set->census->dim) {
        error_set(
            error, STATUS_INPUT,
            "it holds only small numbers or dark greys, but other masks are black and white; save all masks alike");
        return fail_at(set, set->census->first_dim, error);
    }
    if (rounds && data->request.starts_run && !mask_values_are_black_and_white(&set->values))
        log_info("%s: its masks have greys along their edges, so values from %d count as white", set->source->path,
                 MID_GREY);
    for (size_t i = 0; i < set->census->map.shades.count; i++) {
        ShadeTally *const tally = mask_map_tally(&set->census->map, i);
        if ((tally->label = find_label(data, set, tally->shade, rounds)) == MASK_UNLISTED)
            return fail_unknown(data, set, tally, error);
        if (!check_ignoring(data, set, tally, error))
            return false;
    }
    set->source->mask_map = &set->census->map;
    return true;
}

// Without names, the classes reach to the highest number in either set.
static bool count_classes(Data *data, const SetMasks *set, Error *error) {
    MaskScheme *const scheme = &data->masks;
    if (scheme->meaning != MASKS_ARE_NUMBERS || data->names.count)
        return true;
    for (const ValueTally *item = set->values.items; item < set->values.items + set->values.count; item++) {
        if (!is_class_number(data, item->value))
            continue;
        if (item->value >= MASK_MAX_CLASSES) {
            error_set(error, STATUS_INPUT,
                      "it holds %d, but class numbers end at %d; give `classes` in [data] a file with a line for each "
                      "value, such as `road %d`",
                      item->value, MASK_MAX_CLASSES - 1, item->value);
            return fail_at(set, item->first, error);
        }
        scheme->classes = max_size(scheme->classes, (size_t)item->value + 1);
    }
    scheme->classes = max_size(scheme->classes, 2);
    return true;
}

static bool settle_set(Data *data, DataSet which, bool is_bound, Error *error) {
    SetMasks set = {data->sources[which], &data->censuses[which].masks, .values = {0}};
    if (!set.source)
        return true;
    const bool ok = mask_census_take(set.census, set.source, error) &&
                    mask_palettes_judge(&data->masks, set.census, set.source, &set.by_index, error) &&
                    mask_values_gather(set.census, set.by_index, &set.values, error) &&
                    (data->masks.meaning || choose_meaning(data, &set, error)) && number_set(data, &set, error) &&
                    (is_bound || count_classes(data, &set, error));
    if (ok && data->request.starts_run)
        set_masks_warn(data, &set);
    free(set.values.items);
    return ok;
}

static bool read_classes_file(Data *data, Error *error) {
    const char *const path = data->pipeline.settings.classes;
    class_names_free(&data->names);
    if (!path || (data->request.use == DATA_FOR_SHAPES && !path_exists(path)))
        return true;
    if ((data->section && !require_path(data->section, "classes", path, error)) ||
        !mask_list_read(path, &data->names, &data->masks.list, error))
        return false;
    data->masks.classes = data->names.count;
    return data->names.count <= MASK_MAX_CLASSES ||
           fail_input(error, "%s: names %zu classes, and the limit is %d; merge some", path, data->names.count,
                      MASK_MAX_CLASSES);
}

// The checkpoint's values hold, whatever became of the `classes` file. That may only name classes that have no names.
static bool follow_checkpoint(Data *data, Error *error) {
    const DataNotes *const notes = &data->request.notes;
    const char *const path = data->pipeline.settings.classes;
    if (!mask_scheme_parse(notes->learnt_classes, &data->masks, error) ||
        !class_names_set(&data->names, notes->class_names, error))
        return false;
    MaskList unused = {0};
    const bool ok = data->names.count || !path || data->masks.meaning == MASKS_ARE_LISTED ||
                    mask_list_read(path, &data->names, &unused, error);
    mask_list_free(&unused);
    return ok;
}

bool masks_settle(Data *data, Error *error) {
    const DataRequest *const request = &data->request;
    const bool is_bound = !request->starts_run && mask_scheme_is_in(request->notes.learnt_classes);
    if (!(is_bound ? follow_checkpoint : read_classes_file)(data, error))
        return false;
    const bool reads = request->use >= DATA_FOR_TEST || !data->masks.classes;
    if (reads && (!settle_set(data, SET_TRAIN, is_bound, error) || !settle_set(data, SET_TEST, is_bound, error)))
        return false;
    free(data->class_note);
    data->class_note = NULL;
    return !data->masks.meaning || (data->class_note = mask_scheme_text(&data->masks)) || fail_memory(error);
}
