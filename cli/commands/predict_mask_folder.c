#include "cli/commands/predict_mask_folder.h"

#include "formats/image.h"

#include <string.h>
#include <sys/stat.h>

#define WRITER "predict's mask"

PathText mask_folder_path(const char *folder, const char *name) {
    const char *const dot = strrchr(path_name(name), '.');
    return path_with_ending(path_below(folder, name).text, dot && dot != path_name(name) ? dot : "", ".png");
}

// What is checked for each image: its path, and that of its mask.
typedef bool ImageCheck(void *context, const char *image, const char *mask, Error *error);

static bool check_each(const Flags *flags, Inputs *inputs, ImageCheck *check, void *context, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < inputs->count; i++) {
        char *image = NULL;
        ok = inputs_next(inputs, &image, error) &&
             check(context, image, mask_folder_path(flags->out, inputs_short_name(inputs, image)).text, error);
        free(image);
    }
    inputs_rewind(inputs);
    return ok;
}

typedef struct {
    const Flags *flags;
    const Config *config;
    KeyTable masks;  // by path: the identity of the image
    KeyTable images; // by identity
} Survey;

// The same for all paths that lead to one file; 0 if there is none.
static uint64_t identity(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? digest_bytes(status.st_dev, &status.st_ino, sizeof status.st_ino) : 0;
}

static bool check_name(void *context, const char *image, const char *mask, Error *error) {
    Survey *const survey = context;
    const uint64_t own = identity(image);
    if (!own) // it will be named as unreadable
        return true;
    const uint64_t *const first =
        key_table_value(&survey->masks, digest_bytes(0, mask, strlen(mask)), &own, sizeof own);
    if (!first || key_table_add(&survey->images, own) == KEY_ABSENT)
        return fail_memory(error);
    return *first == own ||
           fail_input(error,
                      "%s: would be the mask of %s and of an earlier image; rename one, or name the folder above both",
                      mask, image);
}

static const char *const image_keys[] = {"train", "test", "root", "test_root", NULL};
static const char *const mask_keys[] = {"train_labels", "test_labels", NULL};

// The first of these keys of [data] whose folder is the path or lies above it; or NULL.
static const char *key_around(const Config *config, const char *const *keys, const char *path) {
    char *const whole = path_resolve(path);
    const char *found = NULL;
    for (; whole && !found && *keys; keys++) {
        const char *const set = config_value(config_section(config, "data"), *keys);
        char folder[PATH_MAX];
        if (set && realpath(set, folder) && path_is_within(whole, folder))
            found = *keys;
    }
    free(whole);
    return found;
}

// The net's own data is an input too.
static bool spares_sets(const Config *config, const char *mask, Error *error) {
    const char *key = key_around(config, mask_keys, path_above(mask).text);
    key = key ? key : key_around(config, image_keys, path_above(mask).text);
    return !key || fail_input(error, "%s: writing it would replace a file of `%s`; give another folder", mask, key);
}

// The next run would take the masks for images.
static bool stays_out_of_sets(const Flags *flags, const Config *config, Error *error) {
    const char *const key = flags->force ? NULL : key_around(config, image_keys, flags->out);
    return !key ||
           fail_input(error, "%s: the masks would lie among the images of `%s`; give another folder, or add --force",
                      flags->out, key);
}

static bool check_replacing(void *context, const char *image, const char *mask, Error *error) {
    (void)image;
    const Survey *const survey = context;
    const uint64_t existing = identity(mask);
    if (!existing)
        return true;
    if (key_table_find(&survey->images, existing) != KEY_ABSENT)
        return fail_input(error, "%s: writing it would replace one of the images; give another folder", mask);
    return spares_sets(survey->config, mask, error) &&
           output_file_check(&(OutputFile){mask, WRITER, survey->flags->force}, error);
}

bool mask_folder_prepare(const Flags *flags, const Config *config, Inputs *inputs, Error *error) {
    if (path_exists(flags->out) ? !path_is_folder(flags->out) : image_name_is_known(flags->out))
        return fail_input(error, "%s: must be a folder, into which each mask goes under its image's name", flags->out);
    Survey survey = {flags, config, .masks = {0}};
    const bool ok = check_each(flags, inputs, check_name, &survey, error) &&
                    check_each(flags, inputs, check_replacing, &survey, error) &&
                    stays_out_of_sets(flags, config, error);
    key_table_free(&survey.masks);
    key_table_free(&survey.images);
    return ok && folder_make(flags->out, error);
}

bool mask_folder_write(const char *path, const ClassMap *map, Error *error) {
    AtomicFile file = {0};
    if (!folder_make(path_above(path).text, error) || !output_file_open(&file, path, error))
        return false;
    // A failed write is left to the commit, which names its cause.
    if (!class_map_write_png(map, file.stream, error) && !ferror(file.stream)) {
        atomic_file_abandon(&file);
        return fail_within(error, "%s", path);
    }
    if (!atomic_file_commit(&file, error))
        return false;
    output_file_sign(&(OutputFile){path, WRITER, false});
    return true;
}
