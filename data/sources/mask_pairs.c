#include "data/sources/mask_pairs.h"

#include "base/file.h"
#include "base/folder_walk.h"
#include "data/sources/found_files.h"
#include "data/sources/mask_names.h"
#include "data/sources/name_list.h"

typedef struct {
    ImageList *list;
    const char *endings, *name_ending;
    PathText apart[3]; // relative to the root, each with a last slash; or empty
    Strays unread;
} Finder;

// Where `other` lies within `path`.
static PathText find_within(const char *path, const char *other) {
    char outer[PATH_MAX], inner[PATH_MAX];
    if (!other || !realpath(path, outer) || !realpath(other, inner))
        return (PathText){""};
    const size_t length = strlen(outer);
    return strncmp(inner, outer, length) == 0 && inner[length] == '/' ? path_with_ending(inner + length + 1, "/", "/")
                                                                      : (PathText){""};
}

static bool add_file(void *context, const char *name, bool folder) {
    (void)folder;
    Finder *const finder = context;
    for (const PathText *apart = finder->apart; apart < finder->apart + LENGTH(finder->apart); apart++)
        if (*apart->text && strncmp(name, apart->text, strlen(apart->text)) == 0)
            return true;
    const FoundKind kind =
        strstr(name, "__MACOSX/") ? FOUND_OTHER : found_file_kind(finder->list->root, name, finder->endings);
    if (kind == FOUND_UNREAD_IMAGE)
        strays_add(&finder->unread, name);
    return kind != FOUND_IMAGE || (finder->name_ending && !mask_name_ends_with(name, finder->name_ending)) ||
           image_list_add(finder->list, name);
}

static bool start_list(ImageList *list, const char *path, Error *error) {
    *list = (ImageList){.path = path, .root = strdup(path)};
    for (size_t end = strlen(path); list->root && end > 1 && path[end - 1] == '/';)
        list->root[--end] = '\0';
    return list->root || fail_memory(error);
}

static bool list_files(const PairRequest *request, bool of_masks, ImageList *list, Error *error) {
    const char *const path = of_masks ? request->masks : request->images;
    const bool shared = path_is_same(request->images, request->masks);
    Finder finder = {list, of_masks || shared ? NULL : request->endings, of_masks ? request->mask_ending : NULL,
                     .apart = {find_within(path, of_masks ? request->images : request->masks),
                               find_within(path, request->apart[0]), find_within(path, request->apart[1])}};
    if (!start_list(list, path, error) || !folder_walk(&(FolderWalk){path, "", true, add_file, &finder}, error))
        return false;
    strays_warn(path, &finder.unread, "file", "of a format that ctrain does not read");
    image_list_sort(list);
    if (!list->count && finder.name_ending)
        return fail_input(error, "%s: no mask's name ends with `%s`; check the path and `mask_ending`", path,
                          finder.name_ending);
    return list->count ||
           fail_input(error, "%s: holds no %s in JPEG, PNG, BMP, TIFF, WebP, GIF or PNM; check the path%s", path,
                      of_masks ? "masks" : "images", finder.endings ? " and `endings`" : "");
}

static bool is_jpeg_name(const char *name) {
    static const char *const endings[] = {".jpg", ".jpeg", ".jpe", ".jfif"};
    return path_ends_with_any(name, endings, LENGTH(endings));
}

// In a folder of both, the masks are those with `mask_ending`, or else with a word such as `_mask`. Without any, the
// images are those that `endings` selects, or the JPEGs.
static bool part_files(const PairRequest *request, const ImageList *all, ImageList *images, ImageList *masks,
                       Error *error) {
    size_t marked = 0;
    for (size_t i = 0; i < all->count; i++)
        marked += mask_name_is_marked(image_list_name(all, i));
    for (size_t i = 0; i < all->count; i++) {
        const char *const name = image_list_name(all, i);
        const bool selected = !request->endings || found_file_kind(all->root, name, request->endings) == FOUND_IMAGE;
        const bool is_mask = request->mask_ending            ? mask_name_ends_with(name, request->mask_ending)
                             : marked && marked < all->count ? mask_name_is_marked(name)
                             : request->endings              ? !selected
                                                             : !is_jpeg_name(name);
        if ((is_mask || selected) && !image_list_add(is_mask ? masks : images, name))
            return fail_memory(error);
    }
    return (images->count && masks->count) ||
           fail_input(error,
                      "%s: is to hold both images and masks, but no name tells them apart; set `mask_ending` in [data] "
                      "to how the masks' names end, or give them a folder of their own",
                      all->path);
}

static bool list_both(const PairRequest *request, ImageList *images, ImageList *masks, Error *error) {
    if (!path_is_same(request->images, request->masks))
        return list_files(request, false, images, error) && list_files(request, true, masks, error);
    ImageList all = {0};
    const bool ok = list_files(request, false, &all, error) && start_list(images, request->images, error) &&
                    start_list(masks, request->masks, error) && part_files(request, &all, images, masks, error);
    image_list_free(&all);
    return ok;
}

// All the files in the folders.
typedef struct {
    ImageList images, masks;
    MaskMatch *matches; // for each image
    bool *picked;       // whether an image is in the set
    bool *used;         // whether a mask has an image
} Pairing;

static bool check_matches(const Pairing *pairing, const Strays *spare, Error *error) {
    const ImageList *const images = &pairing->images, *const masks = &pairing->masks;
    const MaskMatch *const matches = pairing->matches;
    Strays bare = {0};
    size_t picked = 0;
    for (size_t i = 0; i < images->count; i++) {
        if (!pairing->picked[i])
            continue;
        picked++;
        const char *const name = image_list_name(images, i);
        if (matches[i].mask == NO_MASK)
            strays_add(&bare, name);
        else if (matches[i].twin != NO_MASK)
            return fail_input(error, "%s: the mask %s fits both %s and %s; remove or rename one of these images",
                              images->root, image_list_name(masks, matches[i].mask),
                              image_list_name(images, matches[i].twin), name);
        else if (matches[i].rival != NO_MASK)
            return fail_input(error,
                              "%s: both %s and %s could be the mask of %s; keep one, or set `mask_ending` in [data] to "
                              "how the names of the right ones end",
                              masks->root, image_list_name(masks, matches[i].mask),
                              image_list_name(masks, matches[i].rival), name);
    }
    return !bare.count ||
           fail_input(error,
                      "%s: %zu of its %zu images %s no mask in %s: %s; give each a mask with its name, which may end "
                      "with `_mask`, or remove the image, or name a list of those to take%s%s",
                      images->root, bare.count, picked, bare.count == 1 ? "has" : "have", masks->root,
                      strays_text(&bare).text, spare->count ? ". Masks without an image: " : "",
                      strays_text(spare).text);
}

static bool match_all(const PairRequest *request, Pairing *pairing, Error *error) {
    const size_t count = pairing->images.count;
    pairing->matches = calloc(count, sizeof *pairing->matches);
    pairing->picked = calloc(count, sizeof *pairing->picked);
    pairing->used = calloc(pairing->masks.count, sizeof *pairing->used);
    if (!pairing->matches || !pairing->picked || !pairing->used ||
        !mask_names_match(&pairing->images, &pairing->masks, pairing->matches))
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        pairing->picked[i] = true;
        if (pairing->matches[i].mask != NO_MASK)
            pairing->used[pairing->matches[i].mask] = true;
    }
    return !request->list || name_list_pick(request->list, &pairing->images, pairing->picked, error);
}

static bool take_pairs(const PairRequest *request, const Pairing *pairing, ImageList *images, ImageList *masks,
                       Error *error) {
    Strays spare = {0};
    for (size_t i = 0; i < pairing->masks.count; i++)
        if (!pairing->used[i])
            strays_add(&spare, image_list_name(&pairing->masks, i));
    if (!check_matches(pairing, &spare, error) || !start_list(images, request->images, error) ||
        !start_list(masks, request->masks, error))
        return false;
    if (!request->list)
        strays_warn(masks->root, &spare, "mask", "without an image");
    for (size_t i = 0; i < pairing->images.count; i++)
        if (pairing->picked[i] && !(image_list_add(images, image_list_name(&pairing->images, i)) &&
                                    image_list_add(masks, image_list_name(&pairing->masks, pairing->matches[i].mask))))
            return fail_memory(error);
    return true;
}

bool mask_pairs_find(const PairRequest *request, ImageList *images, ImageList *masks, Error *error) {
    Pairing pairing = {0};
    const bool ok = list_both(request, &pairing.images, &pairing.masks, error) && match_all(request, &pairing, error) &&
                    take_pairs(request, &pairing, images, masks, error);
    free(pairing.matches);
    free(pairing.picked);
    free(pairing.used);
    image_list_free(&pairing.images);
    image_list_free(&pairing.masks);
    return ok;
}
