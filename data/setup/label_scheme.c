// The kind, names and units of the labels of image files, which the sets and the net must share.
#include "base/file.h"
#include "data/setup/keys.h"
#include "data/setup/setup.h"
#include "data/sources/folder.h"

#include <math.h>
#include <strings.h>

// Without a checkpoint, the training table gives the order of the net's outputs, even to a command that opens no set.
static bool peek_at_training_table(Data *data, Error *error) {
    const DataSettings *const settings = &data->pipeline.settings;
    const DataUse use = data->request.use;
    const bool opens_it = use == DATA_FOR_TRAIN || (use == DATA_FOR_TEST ? !settings->test : !settings->shape.c);
    if (opens_it || !settings->train || path_is_folder(settings->train))
        return true;
    Table table;
    const TableRequest request = {settings, &data->scheme, &(ListRules){0}, settings->root, false};
    const bool ok = table_read(&table, settings->train, &request, error)
                        ? label_scheme_adopt(&data->scheme, &table, error)
                        : error->status == STATUS_INPUT && !table.is_csv;
    table_free(&table);
    return ok;
}

// The net is built after the data, so its losses are read off the config.
static void note_losses(LabelScheme *scheme, const Config *config) {
    bool classes = false, numbers = false;
    for (const ConfigSection *layer = config->sections; layer < config->sections + config->section_count; layer++) {
        const char *const ignored = config_value(layer, "ignore_label"), *const target = config_value(layer, "target");
        const char *const type = config_value(layer, "type");
        if (!type || (target && strcmp(target, "label") != 0))
            continue;
        scheme->ignores_minus_one |= ignored && strtod(ignored, NULL) == -1;
        classes |= strcasecmp(type, "softmax_loss") == 0;
        numbers |= !strcasecmp(type, "mse_loss") || !strcasecmp(type, "huber_loss") || !strcasecmp(type, "l1_loss");
    }
    scheme->loss_kind = classes == numbers ? LABELS_UNNAMED : classes ? LABELS_ONE_CLASS : LABELS_NUMBERS;
}

static void note_ignored_labels(LabelScheme *scheme, const Config *config) {
    for (size_t i = 0; i < config->section_count && scheme->ignored_count < LENGTH(scheme->ignored); i++) {
        const char *const text = config_value(&config->sections[i], "ignore_label");
        const char *const target = config_value(&config->sections[i], "target");
        if (!text || (target && strcmp(target, "label") != 0))
            continue;
        char *end = NULL;
        scheme->ignored[scheme->ignored_count] = strtoll(text, &end, 10);
        scheme->ignored_count += end != text; // not a block's parameter
    }
}

static bool check_label_kind(const Data *data, bool masks, Error *error) {
    const LabelKind kind = data->pipeline.settings.label_kind;
    if (!kind || kind == LABELS_MASK || (data->pipeline.type->image_files && !masks))
        return true;
    return fail_config(error, data->section, "label_kind",
                       "`label_kind = %s` is for a table, but the labels are %s; remove it", label_kind_names[kind],
                       masks ? "a folder of masks" : "in an IDX file");
}

static bool refuse_table_keys(const ConfigSection *section, Error *error) {
    static const char *const keys[] = {"image_column", "label_columns", "label_separator", "decimal_mark",
                                       "label_width"};
    for (size_t i = 0; i < LENGTH(keys); i++)
        if (config_entry(section, keys[i]))
            return fail_config(error, section, keys[i], "`%s` has no meaning with masks; remove it", keys[i]);
    return true;
}

// A fault in the `classes` file is for numbering_settle to name.
bool label_scheme_start(Data *data, const Config *config, Error *error) {
    const DataSettings *const settings = &data->pipeline.settings;
    const DataRequest *const request = &data->request;
    const DataNotes *const notes = &request->notes;
    LabelScheme *const scheme = &data->scheme;
    const bool image_files = data->pipeline.type->image_files;
    const bool masks =
        settings->label_kind == LABELS_MASK || (image_files && (settings->train_labels || settings->test_labels));
    if (!check_label_kind(data, masks, error))
        return false;
    const Config *const layers =
        request->unexpanded && request->unexpanded->section_count ? request->unexpanded : config;
    note_losses(scheme, layers);
    note_ignored_labels(scheme, layers);
    if (masks) {
        scheme->kind = LABELS_MASK;
        return refuse_table_keys(data->section, error);
    }
    if (settings->mask_ending)
        return fail_config(error, data->section, "mask_ending",
                           "`mask_ending` has no meaning without masks; name their folder as `train_labels`");
    if (mask_scheme_is_in(notes->learnt_classes)) // the weights are a segmenter's
        data->request.notes.class_names = data->request.notes.learnt_classes = NULL;
    if (!image_files)
        return true;
    scheme->kind = settings->label_kind;
    scheme->binds = !request->starts_run && (notes->class_names || notes->learnt_classes);
    if (scheme->binds) {
        scheme->kind = scheme->kind ? scheme->kind : LABELS_ONE_CLASS;
        return class_names_set(&scheme->names, notes->class_names, error);
    }
    scheme->binds = settings->classes && class_names_read(settings->classes, &scheme->names, error);
    return (scheme->binds || class_names_set(&scheme->names, notes->class_names, error)) &&
           peek_at_training_table(data, error);
}

// Fills one number of each column from a key's value: one for all, or one for each.
static bool read_units(const Data *data, const char *key, const char *text, float *values, Error *error) {
    const size_t width = data->scheme.names.count;
    NumberList list;
    if (!option_parse_value(&(Option){.name = key, .kind = OPTION_LIST}, text, &list, error))
        return false;
    if (list.count != 1 && list.count != width)
        return fail_config(error, data->section, key, "`%s` has %zu numbers, but a label has %zu; correct or remove it",
                           key, list.count, width);
    number_list_read(list, values);
    for (size_t i = list.count; i < width; i++)
        values[i] = values[0];
    return true;
}

// The means of (x - centres)^power over the training records, for a power of 1 or 2.
static void take_means(const Source *train, const float *centres, int power, double *means) {
    const size_t width = train->table->names.count;
    memset(means, 0, width * sizeof *means);
    for (size_t image = 0; image < train->all_records; image++) {
        const double *const numbers = table_numbers(train->table, image);
        for (size_t i = 0; i < width && source_has(train, image); i++)
            means[i] += power == 1 ? numbers[i] - centres[i] : (numbers[i] - centres[i]) * (numbers[i] - centres[i]);
    }
    for (size_t i = 0; i < width; i++)
        means[i] /= (double)train->records;
}

// A key's value, unless it came from a checkpoint whose numbers were other ones. Else the checkpoint's, if they are the
// same, since its last layer has learnt those units.
static const char *choose_text(const Data *data, NumberList key, const char *stored) {
    const char *const names = data->request.notes.class_names;
    if (!data->request.starts_run || (key.count && !(stored && strcmp(key.text, stored) == 0)))
        return key.count ? key.text : NULL;
    return names && strcmp(names, data->scheme.names.text) == 0 ? stored : NULL;
}

// Weights from another program give numbers in their own units, so only a new run takes the training set's.
static bool find_units(Data *data, Error *error) {
    const DataSettings *const settings = &data->pipeline.settings;
    const size_t width = data->scheme.names.count;
    const char *const mean = choose_text(data, settings->label_mean, data->request.notes.label_mean);
    const char *const std = choose_text(data, settings->label_std, data->request.notes.label_std);
    const Source *const train = data->request.starts_run ? data->sources[SET_TRAIN] : NULL;
    float offsets[TABLE_MAX_NUMBERS] = {0}, factors[TABLE_MAX_NUMBERS];
    double means[TABLE_MAX_NUMBERS] = {0};
    if ((mean && !read_units(data, "label_mean", mean, offsets, error)) ||
        (std && !read_units(data, "label_std", std, factors, error)))
        return false;
    if (train && !mean)
        take_means(train, offsets, 1, means);
    for (size_t i = 0; !mean && i < width; i++)
        offsets[i] = (float)means[i];
    if (train && !std)
        take_means(train, offsets, 2, means);
    for (size_t i = 0; i < width; i++) {
        if (!std)
            factors[i] = isnormal((float)sqrt(means[i])) ? (float)sqrt(means[i]) : 1;
        if (!(factors[i] > 0))
            return fail_config(error, data->section, "label_std",
                               "`label_std` divides, so each number must be above 0");
        data->scheme.units[i] = (LabelUnits){offsets[i], factors[i]};
    }
    data->learnt_units = train != NULL;
    return true;
}

bool label_scheme_finish(Data *data, Error *error) {
    const DataSettings *const settings = &data->pipeline.settings;
    LabelScheme *const scheme = &data->scheme;
    const char *const key = settings->label_mean.count ? "label_mean" : settings->label_std.count ? "label_std" : NULL;
    if (scheme->kind > LABELS_ONE_CLASS && scheme->kind != LABELS_MASK && !scheme->names.count)
        return fail_config(error, data->section, "label_kind",
                           "the labels' names are not known without their table; give it as `train`, or with --data");
    if (scheme->kind != LABELS_NUMBERS)
        return !key || fail_config(error, data->section, key,
                                   "`%s` is for a table of numbers, but these labels are classes; remove it, or set "
                                   "`label_kind = numbers`",
                                   key);
    if (scheme->names.count > TABLE_MAX_NUMBERS)
        return fail_config(error, data->section, "label_kind",
                           "a label has %zu numbers, and the limit is %d; use fewer", scheme->names.count,
                           TABLE_MAX_NUMBERS);
    return (scheme->units = allocated_or_fail(calloc(scheme->names.count, sizeof *scheme->units), error)) &&
           find_units(data, error);
}
