// Data.class_counts holds the number of records, then each class's count, and its note is those numbers as text.
#include "data/training_counts.h"

#include "base/file.h"
#include "data/setup/setup.h"
#include "data/sources/whole_set.h"

#include <math.h>

static void add_label(Data *data, uint64_t number, const float *label) {
    double *const counts = data->class_counts.data;
    if (overlap_leaves_out(&data->overlap, number))
        return;
    counts[0]++;
    for (size_t i = 0; i < label_width(&data->pipeline.targets); i++)
        counts[1 + i] += label[i];
}

static bool add_record(void *data, const Record *record) {
    if (record->bytes)
        add_label(data, record->number, record->targets[0]);
    return true;
}

// A table's labels are in memory, so its images need not be read.
static bool add_table(Data *data, const Source *train, Error *error) {
    float *const label = calloc(label_width(&train->targets), sizeof *label);
    if (!label)
        return fail_memory(error);
    for (uint64_t number = 0; number < train->all_records; number++) {
        if (!source_has(train, number))
            continue;
        table_label(train->table, number, train->scheme->units, label);
        add_label(data, number, label);
    }
    free(label);
    return true;
}

static void add_pixels(const MaskMap *map, size_t classes, double *counts) {
    for (size_t i = 0; i < map->shades.count; i++) {
        const ShadeTally *const tally = mask_map_tally(map, i);
        if ((size_t)tally->label < classes) {
            counts[0] += (double)tally->pixels;
            counts[1 + tally->label] += (double)tally->pixels;
        }
    }
}

static bool count_training_set(Data *data, size_t classes, Error *error) {
    Source *const train = data->sources[SET_TRAIN];
    const bool numbered = has_class_numbers(&train->targets);
    classes = numbered || train->mask_map ? classes : label_width(&train->targets);
    double *const counts = bytes_resize(&data->class_counts, (1 + classes) * sizeof *counts);
    if (!counts)
        return fail_memory(error);
    memset(counts, 0, data->class_counts.size);
    if (train->mask_map) {
        add_pixels(train->mask_map, classes, counts);
        return true;
    }
    if (!numbered)
        return train->table ? add_table(data, train, error)
                            : source_visit_records(train, "counting the classes", add_record, data, error);
    const int32_t *const labels = source_all_labels(train, error);
    for (uint64_t number = 0; labels && number < train->all_records; number++) {
        const size_t label = (size_t)label_mapped(&train->map, labels[number]);
        if (source_has(train, number) && !overlap_leaves_out(&data->overlap, number) && label < classes) {
            counts[0]++;
            counts[1 + label]++;
        }
    }
    return labels != NULL;
}

static bool parse_note(Data *data, const char *note, Error *error) {
    char *end = NULL;
    for (const char *at = note; *at; at = end) {
        const double count = strtod(at, &end);
        if (end == at || !isfinite(count))
            return fail_input(error, "the checkpoint's class counts, `%.100s`, are damaged; use another checkpoint",
                              note);
        if (!bytes_append(&data->class_counts, &count, sizeof count))
            return fail_memory(error);
    }
    return true;
}

static bool write_note(Data *data, Error *error) {
    size_t size = 0;
    FILE *const out = open_memstream(&data->counts_note, &size);
    if (!out)
        return fail_memory(error);
    for (size_t i = 0; i < data->class_counts.size / sizeof(double); i++)
        fprintf(out, "%s%.17g", i ? " " : "", ((const double *)data->class_counts.data)[i]);
    return memstream_finish(out, &data->counts_note) || fail_memory(error);
}

bool data_count_classes(Data *data, const char *note, size_t classes, TrainingCounts *counts, Error *error) {
    const bool reads =
        data->request.use == DATA_FOR_TRAIN && !data->pipeline.type->chunked && (data->request.starts_run || !note);
    *counts = (TrainingCounts){0};
    if (reads ? !count_training_set(data, classes, error) : note && !parse_note(data, note, error))
        return false;
    if (!data->class_counts.size)
        return true;
    const double *const values = data->class_counts.data;
    *counts = (TrainingCounts){values[0], values + 1, data->class_counts.size / sizeof *values - 1};
    return write_note(data, error);
}

bool data_is_balanced(const Data *data) {
    return data->pipeline.settings.balance;
}
