#include "data/sources/flag_labels.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/log.h"
#include "data/sources/idx.h"
#include "data/sources/mask_folders.h"

// Tries the name with `.gz` added or removed, and with the `idx3` of MNIST's names changed to `idx1`.
static bool find_spelling(char *path) {
    char *const rank = strstr(path_name(path), "idx");
    for (size_t attempt = 0; attempt < 4; attempt++) {
        if (attempt == 2 && rank && rank[3] >= '2' && rank[3] <= '4')
            rank[3] = '1';
        if (file_type(path).kind == KIND_IDX)
            return true;
        const size_t length = strlen(path);
        if (path_ends_with(path, ".gz"))
            path[length - 3] = '\0';
        else
            memcpy(path + length, ".gz", 4);
    }
    return false;
}

// `labels` has room for PATH_MAX bytes.
static bool find_labels(const char *images, char *labels) {
    static const char *const words[][2] = {{"images", "labels"}, {"image", "label"}, {"Images", "Labels"},
                                           {"imgs", "labels"},   {"img", "lbl"},     {"data", "labels"},
                                           {"data", "label"}};
    const size_t room = PATH_MAX - sizeof ".gz";
    for (size_t i = 0; i < LENGTH(words); i++) {
        const char *const word = strstr(path_name(images), words[i][0]);
        if (word &&
            (size_t)snprintf(labels, room, "%.*s%s%s", (int)(word - images), images, words[i][1],
                             word + strlen(words[i][0])) < room &&
            find_spelling(labels))
            return true;
    }
    return false;
}

// A path from the config file is relative to that file's folder, and one from a flag to the working folder.
static PathText resolve(const ConfigSection *section, const ConfigEntry *entry) {
    return path_below(path_above(entry->line ? section->file : "").text, entry->value);
}

static bool follow_folder(Config *config, DataSet set, const char *folder, Error *error) {
    PathText images, masks;
    const bool within = mask_folders_within(folder, &images, &masks);
    if (!within && !mask_folder_beside(folder, &masks)) {
        if (!mask_folder_has_marked(folder, config_value(config_section(config, "data"), "mask_ending")))
            return fail_input(error, "%s: no masks lie in or beside it; name their folder with --set data.%s=FOLDER",
                              folder, label_keys[set]);
        masks = path_below("", folder);
    }
    log_info("%s: taking the masks in %s", folder, masks.text);
    return (!within || config_set(config, "data", set_keys[set], images.text, error)) &&
           config_set(config, "data", label_keys[set], masks.text, error);
}

static bool follow_set(Config *config, DataSet set, bool folders, Error *error) {
    const ConfigSection *const section = config_section(config, "data");
    const ConfigEntry *const images = config_entry(section, set_keys[set]);
    const ConfigEntry *const old = config_entry(section, label_keys[set]);
    // Whatever is wrong with the images themselves is told when they are opened.
    if (!images || images->line || (old && !old->line) || !(folders ? path_is_folder : idx_holds_images)(images->value))
        return true;
    const DataSet other = set == SET_TRAIN ? SET_TEST : SET_TRAIN;
    const ConfigEntry *const other_images = config_entry(section, set_keys[other]);
    const ConfigEntry *const other_labels = config_entry(section, label_keys[other]);
    PathText labels;
    if (other_images && other_labels && path_is_same(images->value, resolve(section, other_images).text) &&
        (other_images->line || !other_labels->line))
        labels = resolve(section, other_labels);
    else if (folders)
        return follow_folder(config, set, images->value, error);
    else if (!find_labels(images->value, labels.text))
        return fail_input(
            error,
            "%s: no file of labels that belongs to these images lies beside them; name it with --set data.%s=FILE",
            images->value, label_keys[set]);
    log_info("%s: taking the labels in %s", images->value, labels.text);
    return config_set(config, "data", label_keys[set], labels.text, error);
}

bool data_follow_labels(Config *config, Error *error) {
    const ConfigSection *const section = config_section(config, "data");
    bool masks = config_chooses(config, "data", "label_kind", "mask");
    for (size_t set = 0; set < SET_COUNT; set++) {
        const char *const labels = config_value(section, label_keys[set]);
        masks |= labels && *labels;
    }
    const bool folders = masks && config_chooses(config, "data", "format", "folder");
    return (!folders && !config_chooses(config, "data", "format", "idx")) ||
           (follow_set(config, SET_TRAIN, folders, error) && follow_set(config, SET_TEST, folders, error));
}
