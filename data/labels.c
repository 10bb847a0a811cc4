#include "data/labels.h"

#include "data/setup/setup.h"

LabelKind data_label_kind(const Data *data) {
    return has_class_numbers(&data->pipeline.targets) ? LABELS_ONE_CLASS : data->scheme.kind;
}

size_t data_label_count(const Data *data) {
    if (data->scheme.kind == LABELS_MASK)
        return data->masks.classes;
    if (!has_class_numbers(&data->pipeline.targets))
        return label_width(&data->pipeline.targets);
    if (data->names.count)
        return data->names.count;
    int32_t highest = -1;
    for (size_t set = 0; set < SET_COUNT; set++) {
        const LabelSummary summary = census_summary(&data->censuses[set], &data->pipeline);
        if (summary.distinct && summary.highest > highest)
            highest = summary.highest;
    }
    return highest < 0 ? 0 : (size_t)highest + 1;
}

LabelUnits data_label_units(const Data *data, size_t index) {
    return data->scheme.units && index < data->scheme.names.count ? data->scheme.units[index] : (LabelUnits){0, 1};
}

bool data_labels_are_standardised(const Data *data) {
    for (size_t i = 0; i < data->scheme.names.count; i++)
        if (data_label_units(data, i).offset != 0 || data_label_units(data, i).factor != 1)
            return true;
    return false;
}

bool data_is_table(const Data *data) {
    const Source *const train = data->sources[SET_TRAIN];
    return train && train->table && train->table->is_csv;
}
