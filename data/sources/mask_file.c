#include "data/sources/mask_file.h"

// If only the image has an orientation tag, its mask was drawn either on the upright picture or on the stored pixels.
// The sizes tell which, unless the tag keeps them.
static bool align(ImageHeader *mask, ImageHeader image, const DataSettings *settings, Error *error) {
    if (!settings->exif) {
        image_ignore_orientation(mask);
        image_ignore_orientation(&image);
    }
    const Pair turned = {image.size.w, image.size.h};
    const bool size_tells = image_is_transposed(&image) != image_is_transposed(mask) && !pair_equal(image.size, turned);
    if (size_tells && pair_equal(mask->size, turned)) {
        mask->orientation = image.orientation;
        mask->size = image.size;
    }
    if (!pair_equal(mask->size, image.size))
        return fail_input(error,
                          "the mask is %zux%zu, but its image is %zux%zu; save both at one size, and resize a mask by "
                          "the nearest pixel",
                          mask->size.h, mask->size.w, image.size.h, image.size.w);
    return mask->orientation == image.orientation || size_tells || settings->exif_given ||
           fail_input(
               error,
               "the mask has the EXIF orientation %d and its image %d, so it cannot be told how they lie on each "
               "other; set `exif = true` in [data] if they match in a viewer, or `exif = false` if as stored",
               mask->orientation, image.orientation);
}

bool mask_file_read(const char *root, const char *name, const DataSettings *settings, const ImageHeader *image,
                    MaskMemory *memory, Error *error) {
    ImageHeader header;
    if (!image_file_read(root, name, &memory->file, error) ||
        !image_parse_header(memory->file.data, memory->file.size, &header, error) ||
        (image && !align(&header, *image, settings, error)))
        return false;
    memory->lossy = header.lossy;
    return image_decode_mask(memory->file.data, memory->file.size, &header, &memory->image, error);
}
