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

// Each may also have an `s` at its end. Beside the hand-drawn masks of retinas, `mask` is only the field of view.
static const char *const image_words[] = {"image", "img", "jpegimage", "imgdir", "input", "leftimgbit", NULL};
static const char *const mask_words[] = {
    "stmanual",          "mask",   "label",  "annotation", "annot", "ann", "gt", "groundtruth", "segmentation",
    "segmentationclass", "trimap", "anndir", "gtfine",     NULL};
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
static Meaning meaning_of_letters(const char *name) {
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

// A name with a role may also end in its part, as `Skin2018_Training_Input` does. nnU-Net has `imagesTr` and
// `labelsTs`.
static Meaning meaning_of(const char *name) {
    const Meaning whole = meaning_of_letters(name);
    const size_t length = strlen(name);
    const char *last = strrchr(name, '_');
    char word[NAME_MAX + 1] = "";
    SetRole role = whole.role;
    if (whole.part == PART_UNNAMED && last) {
        snprintf(word, sizeof word, "%s", last);
    } else if (length > 2 && (strcmp(name + length - 2, "Tr") == 0 || strcmp(name + length - 2, "Ts") == 0)) {
        snprintf(word, sizeof word, "%.*s", (int)length - 2, name);
        role = name[length - 1] == 'r' ? SET_ROLE_TRAINING : SET_ROLE_TEST;
    }
    const Meaning end = meaning_of_letters(word);
    return end.part == PART_IMAGES || end.part == PART_MASKS ? (Meaning){role, end.part, end.rank} : whole;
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

typedef struct {
    size_t images;
    size_t marked, suffixed; // of those, named as masks in any way, and with `_mask` at the end
    bool has_table;
} FileCounts;

static bool count_file(void *context, const char *name, bool folder) {
    FileCounts *counts = context;
    const bool is_image = !folder && image_name_is_known(name);
    counts->images += is_image;
    counts->marked += is_image && mask_name_is_marked(name);
    counts->suffixed += is_image && strcasestr(name, "_mask.");
    counts->has_table |= !folder && is_named_as_table(name);
    return true;
}

// Whether its images lie beside about as many masks, as 7.png beside 7_mask.png. A table may have labels for pictures
// of masks, so beside one only that very ending counts.
static bool holds_both(const char *path) {
    FileCounts counts = {0};
    (void)folder_walk(&(FolderWalk){path, "", false, count_file, &counts}, &(Error){0});
    const size_t masks = counts.has_table ? counts.suffixed : counts.marked;
    return 3 * masks > counts.images && 3 * masks < 2 * counts.images;
}

typedef struct {
    const char *path;
    size_t folders;
} Cases;

static bool is_case(void *context, const char *name, bool folder) {
    Cases *cases = context;
    cases->folders += folder;
    return !folder || holds_both(path_below(cases->path, name).text);
}

// The same, or each of its folders does, as with one for each patient.
static bool holds_pairs(const char *path) {
    Cases cases = {path, 0};
    return holds_both(path) ||
           (folder_walk(&(FolderWalk){path, "", false, is_case, &cases}, &(Error){0}) && cases.folders);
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
    else if (!mask_set_is_whole(&sets[SET_ROLE_NONE]) && holds_pairs(path))
        sets[SET_ROLE_NONE].images = sets[SET_ROLE_NONE].masks = path_below("", path);
    for (MaskSet *set = sets; set < sets + SET_ROLE_COUNT; set++)
        if (*set->images.text && !*set->masks.text && holds_both(set->images.text))
            set->masks = set->images;
}
