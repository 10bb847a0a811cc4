#include "cli/init/mask_sets.h"

#include "base/folder_walk.h"
#include "data/sources/mask_names.h"
#include "data/sources/table_file.h"
#include "formats/image.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef enum { PART_UNNAMED, PART_IMAGES, PART_MASKS, PART_OTHER } Part;

// What a folder's name, and that of the folder above, say of it. An earlier word has a lower rank, and wins.
typedef struct {
    SetRole role;
    Part part;
    size_t rank;
} Meaning;

typedef struct {
    MaskSet *sets;
    size_t ranks[SET_ROLE_COUNT][PART_OTHER];
} Finds;

typedef struct {
    Finds *finds;
    const char *path;
    Meaning meaning;
} Search;

// Each may also have an `s` at its end.
static const char *const image_words[] = {"image", "img", "jpegimage", "imgdir", NULL};
static const char *const mask_words[] = {"mask",        "label",        "annotation",        "annot",  "ann",    "gt",
                                         "groundtruth", "segmentation", "segmentationclass", "trimap", "anndir", NULL};
// Of two that start alike, the longer comes first.
static const struct {
    const char *word;
    SetRole role;
} role_words[] = {{"training", SET_ROLE_TRAINING}, {"train", SET_ROLE_TRAINING}, {"validation", SET_ROLE_VALIDATION},
                  {"valid", SET_ROLE_VALIDATION},  {"val", SET_ROLE_VALIDATION}, {"testing", SET_ROLE_TEST},
                  {"test", SET_ROLE_TEST}};

// From 1; 0 if it is none of them.
static size_t rank_among(const char *letters, const char *const *words) {
    for (size_t i = 0; words[i]; i++) {
        const size_t length = strlen(words[i]);
        if (strncmp(letters, words[i], length) == 0 && (!letters[length] || strcmp(letters + length, "s") == 0))
            return i + 1;
    }
    return 0;
}

// Only the letters count, so `Train_Masks`, `masks-train2017` and `trainmasks` are alike.
static Meaning meaning_of(const char *name) {
    char letters[NAME_MAX + 1] = "";
    for (size_t i = 0, count = 0; name[i] && count < NAME_MAX; i++)
        if (isalpha((unsigned char)name[i]) || (unsigned char)name[i] > SCHAR_MAX)
            letters[count++] = (char)tolower((unsigned char)name[i]);
    SetRole role = SET_ROLE_NONE;
    for (size_t i = 0; i < LENGTH(role_words) && role == SET_ROLE_NONE; i++) {
        char *word = strstr(letters, role_words[i].word);
        if (!word)
            continue;
        const char *rest = word + strlen(role_words[i].word);
        memmove(word, rest, strlen(rest) + 1);
        role = role_words[i].role;
    }
    const size_t as_images = rank_among(letters, image_words), as_masks = rank_among(letters, mask_words);
    if (as_images || as_masks)
        return (Meaning){role, as_images ? PART_IMAGES : PART_MASKS, as_images + as_masks};
    role = set_role_of_name(name);
    return (Meaning){role, role == SET_ROLE_NONE ? PART_OTHER : PART_UNNAMED, LENGTH(image_words)};
}

// It stops the walk by failing.
static bool is_no_image(void *found, const char *name, bool folder) {
    *(bool *)found = !folder && image_name_is_known(name);
    return !*(bool *)found;
}

static bool holds_images(const char *path, bool at_any_depth) {
    bool found = false;
    (void)folder_walk(&(FolderWalk){path, "", at_any_depth, is_no_image, &found}, &(Error){0});
    return found;
}

// Counts the image files that are named as masks, and the others. A table stops the walk, since it has the labels.
static bool count_file(void *counts, const char *name, bool folder) {
    if (!folder && image_name_is_known(name))
        ((size_t *)counts)[mask_name_is_marked(name)]++;
    return folder || !is_named_as_table(name);
}

// Whether its images lie beside about as many masks, as 7.png beside 7_mask.png.
static bool holds_both(const char *path) {
    size_t counts[2] = {0};
    return folder_walk(&(FolderWalk){path, "", false, count_file, counts}, &(Error){0}) && 2 * counts[0] > counts[1] &&
           2 * counts[1] > counts[0];
}

// `labels` or `annotations` may be tables or boxes, so a folder counts only with images in it. One that is named only
// as a set holds that set's images, as `train` does beside `train_masks`.
static void offer(Finds *finds, const PathText *path, Meaning meaning) {
    const Part part = meaning.part == PART_MASKS ? PART_MASKS : PART_IMAGES;
    MaskSet *set = &finds->sets[meaning.role];
    PathText *place = part == PART_MASKS ? &set->masks : &set->images;
    size_t *rank = &finds->ranks[meaning.role][part];
    const bool is_better =
        !*place->text || meaning.rank < *rank || (meaning.rank == *rank && strcmp(path->text, place->text) < 0);
    if (is_better && holds_images(path->text, meaning.part != PART_UNNAMED)) {
        *place = *path;
        *rank = meaning.rank;
    }
}

// A role and a part may come from one name, or from a folder and one in it.
static bool note_folder(void *context, const char *name, bool folder) {
    const Search *search = context;
    const Meaning above = search->meaning, own = folder ? meaning_of(name) : (Meaning){.part = PART_OTHER};
    if (own.part == PART_OTHER || (above.part && (own.part || !own.role)) || (above.role && !own.part))
        return true;
    const PathText path = path_below(search->path, name);
    Search inner = {search->finds, path.text, above.part ? above : own};
    inner.meaning.role = above.role ? above.role : own.role;
    offer(search->finds, &path, inner.meaning);
    if (!inner.meaning.role || !inner.meaning.part)
        (void)folder_walk(&(FolderWalk){path.text, "", false, note_folder, &inner}, &(Error){0});
    return true;
}

static void search_in(const char *path, MaskSet sets[SET_ROLE_COUNT]) {
    memset(sets, 0, SET_ROLE_COUNT * sizeof *sets);
    Finds finds = {.sets = sets};
    (void)folder_walk(&(FolderWalk){path, "", false, note_folder, &(Search){.finds = &finds, .path = path}},
                      &(Error){0});
}

// The set whose images these are, as seen from one or two folders above.
static MaskSet set_around(const char *path, MaskSet sets[SET_ROLE_COUNT]) {
    char *absolute = path_resolve(path);
    PathText above = path_below("", absolute ? absolute : path);
    free(absolute);
    for (size_t level = 0; level < 2; level++) {
        above = path_above(above.text);
        search_in(above.text, sets);
        for (const MaskSet *set = sets; set < sets + SET_ROLE_COUNT; set++)
            if (mask_set_is_whole(set) && path_is_same(set->images.text, path))
                return *set;
    }
    return (MaskSet){0};
}

void mask_sets_find(const char *path, MaskSet sets[SET_ROLE_COUNT]) {
    const MaskSet own = holds_images(path, false) ? set_around(path, sets) : (MaskSet){0};
    search_in(path, sets);
    if (mask_set_is_whole(&own))
        sets[SET_ROLE_NONE] = own;
    else if (holds_both(path))
        sets[SET_ROLE_NONE].images = sets[SET_ROLE_NONE].masks = path_below("", path);
    for (MaskSet *set = sets; set < sets + SET_ROLE_COUNT; set++)
        if (*set->images.text && !*set->masks.text && holds_both(set->images.text))
            set->masks = set->images;
}
