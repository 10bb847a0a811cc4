#include "data/setup/set_masks.h"

#include "base/log.h"

enum { FEWEST_MASKS = 4 }; // to call one of them odd

static void warn_at(const SetMasks *set, uint64_t number, Error *warning) {
    set->source->type->locate_mask(set->source, number, warning);
    log_warning("%s", warning->message);
}

// The highest class number, if one mask has it, and it lies apart from numbers that are close together.
static const ValueTally *find_lone_number(const Data *data, const SetMasks *set) {
    const ValueTally *top = NULL, *below = NULL;
    size_t count = 0;
    for (const ValueTally *item = set->values.items; item < set->values.items + set->values.count; item++) {
        if (is_class_number(data, item->value)) {
            below = top;
            top = item;
            count++;
        }
    }
    return below && top->masks == 1 && top->value > below->value + 1 && (size_t)below->value < 2 * count &&
                   set->source->records >= FEWEST_MASKS
               ? top
               : NULL;
}

static void warn_of_class_count(const Data *data, const SetMasks *set) {
    const ValueTally *const lone = find_lone_number(data, set);
    if (lone) {
        Error warning;
        error_set(
            &warning, STATUS_INPUT,
            "only this mask holds %d, and none holds %d, so there are %zu classes; correct it, if that is a mistake",
            lone->value, lone->value - 1, data->masks.classes);
        warn_at(set, lone->first, &warning);
    } else if (mask_labels_count_objects(set->census, set->source)) {
        log_warning(
            "%s: its masks seem to give each object a number of its own, which makes %zu classes; for one class "
            "of objects, give `classes` in [data] a file with the lines `background 0` and `object *`",
            set->source->path, data->masks.classes);
    }
}

static void warn_of_untrained_class(const Data *data, const SetMasks *test) {
    const MaskMap *const train = &data->censuses[SET_TRAIN].masks.map;
    uint8_t trained[MASK_MAX_CLASSES / 8] = {0};
    for (size_t i = 0; i < train->shades.count; i++) {
        const size_t label = (size_t)mask_map_tally(train, i)->label;
        if (label < MASK_MAX_CLASSES)
            trained[label / 8] |= (uint8_t)(1U << label % 8);
    }
    for (size_t i = 0; train->shades.count && i < test->census->map.shades.count; i++) {
        const ShadeTally *const tally = mask_map_tally(&test->census->map, i);
        const size_t label = (size_t)tally->label;
        if (label >= min_size(data->masks.classes, MASK_MAX_CLASSES) || is_ignored(data, tally->label) ||
            trained[label / 8] >> label % 8 & 1)
            continue;
        Error warning;
        error_set(
            &warning, STATUS_INPUT,
            "this test mask holds class %zu, which no training mask does, so the net cannot learn it; correct the "
            "mask, or train on some with that class",
            label);
        warn_at(test, tally->first, &warning);
        return;
    }
}

void set_masks_warn(const Data *data, const SetMasks *set) {
    if (is_ignored(data, UINT8_MAX) && data->masks.classes == 2 && mask_labels_mix_1_and_255(set->census))
        log_warning("%s: some masks hold 1 and others 255, which `ignore_label` leaves out; if both mark the object, "
                    "remove that key and give "
                    "`classes` in [data] a file with the lines `background 0`, `object 1` and `object 255`",
                    set->source->path);
    if (set->source->set == SET_TEST)
        warn_of_untrained_class(data, set);
    else if (set->values.count == 1)
        log_warning("%s: every pixel of every mask is %s, so there is nothing to learn; check how the masks were saved",
                    set->source->path, mask_value_text(top_value(set)).text);
    else if (data->masks.meaning == MASKS_ARE_NUMBERS && !data->names.count)
        warn_of_class_count(data, set);
}
