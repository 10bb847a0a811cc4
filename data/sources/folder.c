// Image files, from class folders or a list. The names stay in memory, and an epoch is one round.
#include "data/sources/folder.h"

#include "base/file.h"
#include "data/sources/source.h"

enum { SMALL_IMAGES = 2048 };

bool image_list_read(ImageList *list, const char *path, const char *root, const ListRules *rules, Error *error) {
    static const ListRules new_training_set = {.is_new = true};
    *list = (ImageList){.path = path};
    rules = rules ? rules : &new_training_set;
    return path_is_folder(path) ? class_folders_read(list, rules, error) : list_file_read(list, root, rules, error);
}

static bool folder_open(Source *source, const ConfigSection *section, Error *error) {
    ImageList *const list = source->state;
    const bool own_root = source->set == SET_TEST && source->settings->test_root;
    const char *const root = own_root ? source->settings->test_root : source->settings->root;
    const ListRules rules = {.other_set = source->other_set,
                             .endings = source->settings->endings,
                             .is_test = source->set == SET_TEST,
                             .is_new = source->starts_run,
                             .names_test_root = own_root || (source->set == SET_TEST && root)};
    if (!require_path(section, set_keys[source->set], source->path, error) ||
        !image_list_read(list, source->path, root, &rules, error))
        return false;
    source->images = list;
    source->records = list->count;
    source->labels = list->labels.data;
    source->small = list->count <= SMALL_IMAGES;
    source->class_names = list->class_names;
    size_t classes = 0;
    for (const char *at = list->class_names; at && *at; at++)
        classes += *at == '\n';
    char of_classes[48] = "";
    if (classes)
        snprintf(of_classes, sizeof of_classes, " of %zu classes", classes);
    snprintf(source->summary, sizeof source->summary, "%zu images%s in %s", list->count, of_classes, source->path);
    return true;
}

static void folder_close(Source *source) {
    image_list_free(source->state);
}

static ReadResult folder_read(Source *source, const Round *round, size_t item, RecordMemory *memory, Record *record,
                              Error *error) {
    (void)round;
    const ImageList *const list = source->state;
    if (!image_file_read(list->root, image_list_name(list, item), &memory->stored, error))
        return error->status == STATUS_INPUT ? READ_SKIPPED : READ_FAILED;
    return record_from_image(record, memory->stored.data, memory->stored.size, error);
}

static void folder_locate(Source *source, uint64_t number, Error *error) {
    image_list_locate(source->state, number, error);
}

static bool folder_peek_class_names(const DataSettings *settings, ClassNames *names, Error *error) {
    return !path_is_folder(settings->train) || class_names_of_folder(settings->train, settings->test, names, error);
}

const SourceType folder_source = {.targets = {1, {{"label", .classes = true, .shape = {1, 1, 1}}}},
                                  .keys = (const char *const[]){"root", "test_root", NULL},
                                  .state_size = sizeof(ImageList),
                                  .image_files = true,
                                  .open = folder_open,
                                  .close = folder_close,
                                  .read = folder_read,
                                  .locate = folder_locate,
                                  .peek_class_names = folder_peek_class_names};
