#include "data/checks/mask_labels.h"

enum { FEWEST_OBJECTS = 12 };

void mask_labels_summarise(const MaskCensus *census, const Pipeline *pipeline, LabelSummary *summary) {
    uint8_t seen[MASK_MAX_CLASSES / 8] = {0};
    summary->complete = true;
    for (size_t i = 0; i < census->map.shades.count; i++) {
        const MaskLabel label = mask_map_tally(&census->map, i)->label;
        const bool is_class = (size_t)label < MASK_MAX_CLASSES;
        if (label == MASK_PADDING || pipeline_ignores(pipeline, label) ||
            (is_class && seen[label / 8] >> label % 8 & 1))
            continue;
        if (is_class)
            seen[label / 8] |= (uint8_t)(1U << label % 8);
        summary->lowest = !summary->distinct || label < summary->lowest ? label : summary->lowest;
        summary->highest = !summary->distinct || label > summary->highest ? label : summary->highest;
        summary->distinct++;
    }
}

// Of those that are no void labels.
static MaskLabel highest_label(const MaskCensus *census) {
    MaskLabel highest = 0;
    for (size_t i = 0; i < census->map.shades.count; i++) {
        const MaskLabel label = mask_map_tally(&census->map, i)->label;
        highest = label > highest && !is_void_label(label) ? label : highest;
    }
    return highest;
}

// Masks of classes skip the classes that are absent, or else most of them hold all.
bool mask_labels_count_objects(const MaskCensus *census, const Source *source) {
    return highest_label(census) >= FEWEST_OBJECTS && 4 * census->counting >= 3 * source->records &&
           3 * census->full <= source->records;
}

bool mask_labels_mix_1_and_255(const MaskCensus *census) {
    bool white = false;
    for (size_t i = 0; i < census->map.shades.count; i++)
        white |= mask_map_tally(&census->map, i)->label == UINT8_MAX;
    return white && highest_label(census) <= 1 && !census->has_one_and_255;
}

static const LabelRule *find_refusing_rule(const Pipeline *pipeline, MaskLabel label) {
    for (const LabelRule *rule = pipeline->rules; rule < pipeline->rules + pipeline->rule_count; rule++)
        if ((size_t)label >= rule->classes && !(rule->ignores && label == rule->ignore_label))
            return rule;
    return NULL;
}

// `rule` is NULL if it is a name that the label lacks.
static void explain(const MaskCensus *census, const Source *source, MaskLabel label, const LabelRule *rule,
                    size_t names, Error *error) {
    const size_t classes = rule ? rule->classes : names;
    const MaskLabel highest = highest_label(census);
    const bool is_void = rule && (label < 0 || (is_void_label(label) && (size_t)highest < classes));
    if (is_void && label == UINT8_MAX && classes <= 2 && mask_labels_mix_1_and_255(census))
        error_set(
            error, STATUS_INPUT,
            "it holds 255, while other masks hold 1; if both mark the object, give `classes` in [data] a file with "
            "the lines `background 0` and `object *`, and if 255 marks pixels to leave out, set `ignore_label = "
            "255` in [%s]",
            rule->layer);
    else if (is_void)
        error_set(error, STATUS_INPUT,
                  "it holds %d, but the classes are numbered 0 to %zu; if that marks pixels to leave out, set "
                  "`ignore_label = %d` in [%s]",
                  label, classes - 1, label, rule->layer);
    else if (mask_labels_count_objects(census, source) || (size_t)highest > 16 * classes)
        error_set(error, STATUS_INPUT,
                  "the masks hold numbers up to %d, for %zu classes; if each object has a number of its own, give "
                  "`classes` in [data] a file with the lines `background 0` and `object *`, or else list there which "
                  "value is which class",
                  highest, classes);
    else if (rule)
        error_set(error, STATUS_INPUT,
                  "it holds %d, but [%s] has %zu classes, numbered 0 to %zu; correct the mask, give the net `filters = "
                  "classes`, or set `ignore_label = %d` there",
                  label, rule->layer, classes, classes - 1, label);
    else
        error_set(
            error, STATUS_INPUT,
            "it holds class %d, but the %zu names in `classes` stand for 0 to %zu; correct the mask, or name every "
            "class, the background's 0 first, or put each name's value after it, as in `road %d`",
            label, classes, classes - 1, label);
}

bool mask_labels_check(const MaskCensus *census, Source *source, const Pipeline *pipeline, size_t names, Error *error) {
    for (size_t i = 0; pipeline->rule_count && i < census->map.shades.count; i++) {
        const ShadeTally *const tally = mask_map_tally(&census->map, i);
        if (tally->label == MASK_PADDING)
            continue;
        const LabelRule *rule = find_refusing_rule(pipeline, tally->label);
        const bool unnamed = names && source->starts_run && (size_t)tally->label >= names &&
                             !pipeline_rules_ignoring(pipeline, tally->label);
        if (!rule && !unnamed)
            continue;
        if (unnamed && rule && rule->classes == names && tally->label > 0 && !is_void_label(tally->label))
            rule = NULL;
        explain(census, source, tally->label, rule, names, error);
        source->type->locate_mask(source, tally->first, error);
        return false;
    }
    return true;
}
