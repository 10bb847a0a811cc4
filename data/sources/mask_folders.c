#include "data/sources/mask_folders.h"

#include "base/folder_walk.h"
#include "data/sources/mask_names.h"
#include "formats/image.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static const char *const image_words[] = {"images", "image", "imgs", "img"};
static const char *const mask_words[] = {"masks", "mask", "labels", "label", "annotations", "annot", "ann", "gt"};

// Replaces `length` bytes at `start`, and keeps a first capital.
static bool try_mask_words(const char *images, size_t start, size_t length, PathText *masks) {
    for (size_t i = 0; i < LENGTH(mask_words); i++) {
        const int first = isupper((unsigned char)images[start]) ? toupper(*mask_words[i]) : *mask_words[i];
        snprintf(masks->text, sizeof masks->text, "%.*s%c%s%s", (int)start, images, first, mask_words[i] + 1,
                 images + start + length);
        if (path_is_folder(masks->text))
            return true;
    }
    return false;
}

// As `val_labels` or `valannot` for `val`.
static bool try_added_words(const char *images, PathText *masks) {
    static const char *const joints[] = {"_", "-", ""};
    for (size_t i = 0; i < LENGTH(joints); i++) {
        const PathText start = path_with_ending(images, "/", joints[i]);
        if (try_mask_words(start.text, strlen(start.text), 0, masks))
            return true;
    }
    return false;
}

bool mask_folder_beside(const char *images, PathText *masks) {
    for (size_t start = strlen(images); start-- > 0;) {
        for (size_t i = 0; i < LENGTH(image_words); i++) {
            const size_t length = strlen(image_words[i]);
            if (strncasecmp(images + start, image_words[i], length) == 0 &&
                try_mask_words(images, start, length, masks))
                return true;
        }
    }
    return try_added_words(images, masks);
}

typedef struct {
    const char *ending;
    bool found;
} Search;

// It stops the walk by failing.
static bool is_no_mask(void *context, const char *name, bool folder) {
    (void)folder;
    Search *const search = context;
    search->found = image_name_is_known(name) &&
                    (search->ending ? mask_name_ends_with(name, search->ending) : mask_name_is_marked(name));
    return !search->found;
}

bool mask_folder_has_marked(const char *path, const char *ending) {
    Search search = {ending, false};
    (void)folder_walk(&(FolderWalk){path, "", true, is_no_mask, &search}, &(Error){0});
    return search.found;
}

bool mask_folders_within(const char *path, PathText *images, PathText *masks) {
    for (size_t i = 0; i < 2 * LENGTH(image_words); i++) {
        const size_t length = strlen(image_words[i / 2]);
        *images = path_below(path, image_words[i / 2]);
        const size_t start = strlen(images->text) - length;
        if (i % 2)
            images->text[start] = (char)toupper(images->text[start]);
        if (path_is_folder(images->text) && try_mask_words(images->text, start, length, masks))
            return true;
    }
    return false;
}
