// A folder with a folder for each class: which of its files count, and whether it is the level that was meant.
#include "data/sources/class_folders.h"
#include "base/file.h"
#include "base/file_kind.h"
#include "base/folder_walk.h"
#include "base/log.h"
#include "data/sources/found_files.h"
#include "data/sources/mask_folders.h"
#include "data/sources/set_names.h"

typedef struct {
    ImageList *list;
    const char *endings;
    PathText apart; // where the other set lies, relative to the root; or ""
    size_t images_apart;
    ImageList unread;
    Strays loose, others, broken_links;
} Finder;

typedef struct {
    size_t images, nested; // the latter lie in folders within the class's
    size_t inner_folders;
} ClassContent;

static bool add_class_folder(void *context, const char *name, bool folder) {
    return !folder || strcmp(name, "__MACOSX") == 0 || image_list_add(context, name);
}

// Where `other` lies within `path`, or which of its class folders is a link to it; "" if neither.
static PathText find_apart(const char *path, const ImageList *folders, const char *other) {
    char outer[PATH_MAX], inner[PATH_MAX];
    if (!other || !path_is_folder(other) || !realpath(path, outer) || !realpath(other, inner) ||
        strcmp(inner, outer) == 0)
        return (PathText){""};
    const char *found = path_is_within(inner, outer) ? inner + strlen(outer) + 1 : "";
    for (size_t i = 0; !*found && i < folders->count; i++)
        if (path_is_same(path_below(path, image_list_name(folders, i)).text, other))
            found = image_list_name(folders, i);
    return path_below("", found);
}

// The folder that holds the other set is no class. *names is "" if there are none.
static bool list_classes(const char *path, const char *other_set, char **names, PathText *apart, Error *error) {
    ImageList folders = {0};
    Bytes text = {0};
    bool ok = folder_walk(&(FolderWalk){path, "", false, add_class_folder, &folders}, error);
    image_list_sort(&folders);
    *apart = find_apart(path, &folders, other_set);
    for (size_t i = 0; ok && i < folders.count; i++) {
        const char *const name = image_list_name(&folders, i);
        if (strchr(name, '\n'))
            ok = fail_input(error, "%s: a class folder's name holds a line break; rename it", path);
        else if (!path_is_within(apart->text, name))
            ok = (bytes_append(&text, name, strlen(name)) && bytes_append(&text, "\n", 1)) || fail_memory(error);
    }
    image_list_free(&folders);
    ok = ok && (bytes_append(&text, "", 1) || fail_memory(error));
    if (!ok)
        bytes_free(&text);
    *names = text.data;
    return ok;
}

bool class_names_of_folder(const char *path, const char *other_set, ClassNames *names, Error *error) {
    char *text = NULL;
    const bool ok = list_classes(path, other_set, &text, &(PathText){""}, error) && class_names_set(names, text, error);
    free(text);
    return ok;
}

static bool add_file(void *context, const char *name, bool folder) {
    (void)folder;
    Finder *const finder = context;
    const FoundKind kind = found_file_kind(finder->list->root, name, finder->endings);
    if (kind == FOUND_BROKEN_LINK)
        strays_add(&finder->broken_links, name);
    const bool picture = kind == FOUND_IMAGE || kind == FOUND_UNREAD_IMAGE;
    const size_t top = strcspn(name, "/");
    if (path_is_within(name, finder->apart.text))
        finder->images_apart += picture;
    else if (!picture)
        strays_add(&finder->others, name);
    else if (!name[top] || path_is_within(name, "__MACOSX") || strncmp(name, finder->apart.text, top + 1) == 0)
        strays_add(&finder->loose, name);
    else
        return image_list_add(kind == FOUND_IMAGE ? finder->list : &finder->unread, name);
    return true;
}

// Images of unsupported formats join the list, to be counted as skipped, unless a converted copy lies beside them.
static bool add_unread(Finder *finder) {
    KeyTable stems = {0};
    bool ok = true;
    for (size_t i = 0; ok && finder->unread.count && i < finder->list->count; i++)
        ok = key_table_add(&stems, found_stem_key(image_list_name(finder->list, i))) != KEY_ABSENT;
    for (size_t i = 0; ok && i < finder->unread.count; i++) {
        const char *const name = image_list_name(&finder->unread, i);
        if (key_table_find(&stems, found_stem_key(name)) == KEY_ABSENT &&
            key_table_find(&stems, digest_bytes(0, name, strlen(name))) == KEY_ABSENT)
            ok = image_list_add(finder->list, name);
        else
            strays_add(&finder->others, name);
    }
    key_table_free(&stems);
    return ok;
}

static bool label_by_folder(ImageList *list, const ClassNames *classes, ClassContent *contents, Error *error) {
    int32_t *const labels = bytes_resize(&list->labels, list->count * sizeof *labels);
    if (!labels)
        return fail_memory(error);
    for (size_t i = 0; i < list->count; i++) {
        const char *const name = image_list_name(list, i);
        const char *const before = i ? image_list_name(list, i - 1) : "";
        const size_t length = strcspn(name, "/");
        char folder[1024];
        if (i && strncmp(name, before, length + 1) == 0)
            labels[i] = labels[i - 1];
        else if (snprintf(folder, sizeof folder, "%.*s", (int)length, name) < 0 ||
                 (labels[i] = class_names_find(classes, folder)) == NO_CLASS)
            return fail_input(error, "%s: the folder `%s` appeared while it was listed; try again", list->path, folder);
        const char *const inner_end = strchr(name + length + 1, '/');
        ClassContent *const content = &contents[labels[i]];
        content->images++;
        content->nested += inner_end != NULL;
        content->inner_folders += inner_end && strncmp(name, before, (size_t)(inner_end - name) + 1) != 0;
    }
    return true;
}

// Refuses a folder of sets. `train` is taken for a set only beside `test`, or if it is the only folder.
static bool check_not_too_high(const ImageList *list, const ClassNames *classes, const ClassContent *contents,
                               bool is_test, Error *error) {
    size_t filled = 0, sets = 0, last = 0, train = SIZE_MAX, test = SIZE_MAX;
    for (size_t i = 0; i < classes->count; i++) {
        if (!contents[i].images)
            continue;
        filled++;
        last = i;
        const SetRole role = set_role_of_name(classes->names[i]);
        train = role == SET_ROLE_TRAINING ? i : train;
        test = role > SET_ROLE_TRAINING ? i : test;
        sets += role != SET_ROLE_NONE;
    }
    if (train != SIZE_MAX && test != SIZE_MAX &&
        (sets == filled ||
         (contents[train].nested == contents[train].images && contents[train].inner_folders > 1 && filled <= 2 * sets)))
        return fail_input(error, "%s: is one level too high: `%s` and `%s` are sets, not classes; name %s/%s",
                          list->path, classes->names[train], classes->names[test], list->path,
                          classes->names[is_test ? test : train]);
    if (!is_test && filled == 1 &&
        (contents[last].inner_folders > 1 || (train == last && contents[last].inner_folders)))
        return fail_input(error,
                          "%s: is one level too high: all images lie in `%s`, which would be the one class; name %s/%s",
                          list->path, classes->names[last], list->path, classes->names[last]);
    return true;
}

static void warn_of_masks(const ImageList *list, const ClassNames *classes, const ClassContent *contents) {
    PathText images, masks;
    if (!mask_folders_within(list->path, &images, &masks))
        return;
    const int32_t one = class_names_find(classes, path_name(images.text));
    const int32_t other = class_names_find(classes, path_name(masks.text));
    if (one != NO_CLASS && other != NO_CLASS && contents[one].images == contents[other].images &&
        contents[one].images + contents[other].images == list->count)
        log_warning(
            "%s: `%s` and `%s` are taken as two classes; if they hold images and their masks, write a config "
            "with `ctrain init`, or name them as `train` and `train_labels` in [data], as `pack` stores no masks",
            list->path, path_name(images.text), path_name(masks.text));
}

static bool check_not_too_low(const Finder *finder, const ListRules *rules, Error *error) {
    const ImageList *const list = finder->list;
    if (list->count && !(rules->is_new && finder->loose.count > list->count))
        return true;
    PathText masks;
    if (finder->loose.count && !list->count && mask_folder_beside(list->path, &masks))
        return fail_input(
            error,
            "%s: has no class folders; if %s holds its masks, name that as `%s` in [data], with `format = "
            "folder`, since `pack` stores no masks",
            list->path, masks.text, rules->is_test ? "test_labels" : "train_labels");
    if (finder->loose.count)
        return fail_input(
            error,
            "%s: is one level too low, or not sorted into classes: %zu images, such as %s, lie in no "
            "class's folder; name the folder above, put each class in a folder of its name, or name a list file",
            list->path, finder->loose.count, finder->loose.names[0]);
    if (finder->images_apart)
        return fail_input(
            error,
            "%s: is one level too high: all its images lie in `%s`, the other set; name a folder of class folders",
            list->path, finder->apart.text);
    error_set(error, STATUS_INPUT,
              "%s: holds no images%s%s; put each class's images in a folder of its name, or name a list file",
              list->path, finder->others.count ? ", only files such as " : "", finder->others.names[0]);
    return fail_file_kind(error, list->path, KINDS(KIND_FOLDER), "a folder of class folders");
}

static bool find_images(Finder *finder, const ListRules *rules, Error *error) {
    ImageList *const list = finder->list;
    if (!(list->root = strdup(list->path)))
        return fail_memory(error);
    if (!list_classes(list->path, rules->other_set, &list->class_names, &finder->apart, error) ||
        !folder_walk(&(FolderWalk){list->path, "", true, add_file, finder}, error))
        return false;
    if (!add_unread(finder))
        return fail_memory(error);
    image_list_sort(list);
    if (rules->is_new && finder->broken_links.count)
        return fail_input(error,
                          "%s/%s: the link leads nowhere, so a folder of images may be missing; mend or remove it",
                          list->path, finder->broken_links.names[0]);
    if (!list->count && !finder->loose.count && finder->endings && finder->others.count)
        return fail_input(error,
                          "%s: holds no files that end as `endings` asks (%s), only such as %s; add --set "
                          "data.endings= to take all images",
                          list->path, finder->endings, finder->others.names[0]);
    return check_not_too_low(finder, rules, error);
}

bool class_folders_read(ImageList *list, const ListRules *rules, Error *error) {
    Finder finder = {.list = list, .endings = rules->endings};
    ClassNames classes = {0};
    ClassContent *contents = NULL;
    const bool ok = find_images(&finder, rules, error) && class_names_set(&classes, list->class_names, error) &&
                    ((contents = calloc(classes.count + 1, sizeof *contents)) || fail_memory(error)) &&
                    label_by_folder(list, &classes, contents, error) &&
                    (!rules->is_new || check_not_too_high(list, &classes, contents, rules->is_test, error));
    if (ok && rules->is_new)
        warn_of_masks(list, &classes, contents);
    if (ok && *finder.apart.text)
        log_warning("%s: left out %zu images in `%s`, which is the %s set", list->path, finder.images_apart,
                    finder.apart.text, rules->is_test ? "training" : "test");
    if (ok) {
        strays_warn(list->path, &finder.loose, "image", "in no class's folder");
        strays_warn(list->path, &finder.others, "file", "of other kinds");
    }
    free(contents);
    class_names_free(&classes);
    image_list_free(&finder.unread);
    return ok;
}
