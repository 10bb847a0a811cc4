// Folders of images and of their masks, which are known by their names.
#pragma once

#include "base/file.h"
#include "data/sources/set_names.h"

// A path is empty where there is no such folder.
typedef struct {
    PathText images, masks;
} MaskSet;

// What the folder holds for each role: images and masks, train/images and train/masks, images/train and masks/train,
// or train_images and train_masks. A folder of images is itself a set, of no role, if its masks lie beside it.
// Masks that are named as such may also lie among their images.
void mask_sets_find(const char *path, MaskSet sets[SET_ROLE_COUNT]);

static inline bool mask_set_is_whole(const MaskSet *set) {
    return *set->images.text && *set->masks.text;
}
