// Image files, from class folders, a list, a table, or a folder with masks. The names stay in memory, and an epoch is
// one round.
#include "data/sources/folder.h"

#include "base/file.h"
#include "data/sources/mask_file.h"
#include "data/sources/mask_pairs.h"

enum { SMALL_IMAGES = 2048 };

bool image_list_read(ImageList *list, const char *path, const char *root, const ListRules *rules, Error *error) {
    Table table;
    const bool ok = table_read(&table, path, &(TableRequest){.rules = rules, .root = root}, error) &&
                    (table.kind == LABELS_ONE_CLASS ||
                     fail_input(error,
                                "%s: its labels are %s, but a database holds one class for each image; train on the "
                                "table itself, with `format = folder`",
                                path, table.kind == LABELS_NUMBERS ? "numbers" : "several classes an image"));
    *list = table.images;
    table.images = (ImageList){0};
    table_free(&table);
    return ok;
}

Targets table_targets(size_t floats) {
    return (Targets){1, {{"label", .shape = {floats, 1, 1}}}};
}

bool label_scheme_adopt(LabelScheme *scheme, const Table *table, Error *error) {
    const bool bound = scheme->binds;
    scheme->kind = table->kind;
    scheme->binds = true;
    return bound ||
           class_names_set(&scheme->names,
                           table->kind == LABELS_ONE_CLASS ? table->images.class_names : table->names.text, error);
}

static void summarise(Source *source, const Table *table) {
    size_t classes = 0;
    for (const char *at = table->images.class_names; at && *at; at++)
        classes += *at == '\n';
    char labels[256] = "", unused[256] = "";
    if (table->kind == LABELS_NUMBERS)
        snprintf(labels, sizeof labels, " with the numbers %s", table->label_columns);
    else if (table->kind == LABELS_SEVERAL_CLASSES)
        snprintf(labels, sizeof labels, " with any of %zu classes", table->names.count);
    else if (classes)
        snprintf(labels, sizeof labels, " of %zu classes", classes);
    if (*table->unused_columns)
        snprintf(unused, sizeof unused, " (not read: %s)", table->unused_columns);
    const size_t size = sizeof source->summary;
    if (snprintf(source->summary, size, "%zu images%s in %s%s", table->images.count, labels, source->path, unused) < 0)
        source->summary[0] = '\0';
}

// A list's images lie in the root, and a test list may share the masks of the training set.
static PairRequest request_pairs(const Source *source) {
    const DataSettings *const settings = source->settings;
    const bool trains = source->set == SET_TRAIN;
    PairRequest request = {source->path,
                           trains ? settings->train_labels : settings->test_labels,
                           {source->other_set, trains ? settings->test_labels : settings->train_labels},
                           settings->endings,
                           settings->mask_ending,
                           NULL};
    if (!path_is_folder(source->path)) {
        const bool own_root = !trains && settings->test_root;
        request.list = source->path;
        request.images = own_root ? settings->test_root : settings->root;
        request.masks = request.masks || own_root ? request.masks : settings->train_labels;
    }
    return request;
}

static bool check_mask_folders(const Source *source, const PairRequest *request, const ConfigSection *section,
                               Error *error) {
    const char *const masks = request->masks;
    const char *const key = set_keys[source->set], *const mask_key = label_keys[source->set];
    if (!require_path(section, key, source->path, error) || !require_path(section, mask_key, masks, error))
        return false;
    if (!masks)
        return fail_config(error, section, key,
                           "the labels are masks, but those of %s are not named; add `%s`, their folder", source->path,
                           mask_key);
    if (!path_is_folder(masks))
        return fail_config(
            error, section, mask_key,
            "%s: is a file, but with format = folder `%s` is a folder of masks; name that, or give a table "
            "of labels as `%s`",
            masks, mask_key, key);
    return request->images ||
           fail_config(error, section, key,
                       "%s: is a file; name the folder of the images instead, or as `root` if this is a list of them",
                       source->path);
}

static bool open_with_masks(Source *source, const ConfigSection *section, Error *error) {
    Table *const table = source->state;
    const PairRequest request = request_pairs(source);
    table->kind = LABELS_MASK;
    if (!check_mask_folders(source, &request, section, error) ||
        !mask_pairs_find(&request, &table->images, &table->masks, error))
        return false;
    source->targets = mask_targets();
    source->images = &table->images;
    source->masks = &table->masks;
    source->records = table->images.count;
    source->small = table->images.count <= SMALL_IMAGES;
    snprintf(source->summary, sizeof source->summary, "%zu images in %s, with masks in %s", table->images.count,
             source->path, request.masks);
    return true;
}

static bool folder_open(Source *source, const ConfigSection *section, Error *error) {
    if (source->scheme->kind == LABELS_MASK)
        return open_with_masks(source, section, error);
    Table *const table = source->state;
    const ImageList *const list = &table->images;
    const bool own_root = source->set == SET_TEST && source->settings->test_root;
    const char *const root = own_root ? source->settings->test_root : source->settings->root;
    const ListRules rules = {.other_set = source->other_set,
                             .endings = source->settings->endings,
                             .is_test = source->set == SET_TEST,
                             .is_new = source->starts_run,
                             .names_test_root = own_root || (source->set == SET_TEST && root)};
    if (!require_path(section, set_keys[source->set], source->path, error) ||
        !table_read(table, source->path, &(TableRequest){source->settings, source->scheme, &rules, root, false}, error))
        return false;
    if (table->kind != LABELS_ONE_CLASS)
        source->targets = table_targets(table->names.count);
    source->table = table;
    source->images = list;
    source->records = list->count;
    source->labels = list->labels.data;
    source->small = list->count <= SMALL_IMAGES;
    source->class_names = list->class_names;
    summarise(source, table);
    return (source->set == SET_TEST && table->kind == LABELS_ONE_CLASS) ||
           label_scheme_adopt(source->scheme, table, error);
}

static void folder_close(Source *source) {
    table_free(source->state);
}

static ReadResult folder_read(Source *source, const Round *round, size_t item, RecordMemory *memory, Record *record,
                              Error *error) {
    (void)round;
    const Table *const table = source->state;
    if (table->kind == LABELS_SEVERAL_CLASSES || table->kind == LABELS_NUMBERS) {
        float *const label =
            allocated_or_fail(bytes_resize(&memory->floats, table->names.count * sizeof *label), error);
        if (!label)
            return READ_FAILED;
        table_label(table, item, source->scheme->units, label);
        record->targets[0] = label;
    }
    if (!image_file_read(table->images.root, image_list_name(&table->images, item), &memory->stored, error))
        return error->status == STATUS_INPUT ? READ_SKIPPED : READ_FAILED;
    return record_from_image(record, memory->stored.data, memory->stored.size, error);
}

static void folder_locate(Source *source, uint64_t number, Error *error) {
    image_list_locate(source->images, number, error);
}

static bool folder_read_mask(Source *source, uint64_t number, const ImageHeader *image, MaskMemory *memory,
                             Error *error) {
    return mask_file_read(source->masks->root, image_list_name(source->masks, number), source->settings, image, memory,
                          error);
}

static void folder_locate_mask(Source *source, uint64_t number, Error *error) {
    image_list_locate(source->masks, number, error);
}

static bool folder_peek_class_names(const DataSettings *settings, ClassNames *names, Error *error) {
    return !path_is_folder(settings->train) || class_names_of_folder(settings->train, settings->test, names, error);
}

const SourceType folder_source = {.targets = {1, {{"label", .classes = true, .shape = {1, 1, 1}}}},
                                  .keys = (const char *const[]){"root", "test_root", "image_column", "label_columns",
                                                                "label_kind", "label_separator", "decimal_mark",
                                                                "label_mean", "label_std", "train_labels",
                                                                "test_labels", "mask_ending", NULL},
                                  .state_size = sizeof(Table),
                                  .image_files = true,
                                  .open = folder_open,
                                  .close = folder_close,
                                  .read = folder_read,
                                  .locate = folder_locate,
                                  .read_mask = folder_read_mask,
                                  .locate_mask = folder_locate_mask,
                                  .peek_class_names = folder_peek_class_names};
