// Image files to and from pixels. Messages name no file: the caller prefixes it. Thread-safe.
#pragma once

#include "formats/image_types.h"

enum { IMAGE_ENDINGS = 15 };
extern const char *const image_endings[IMAGE_ENDINGS]; // with the dot, in small letters

// Whether the name ends as files of a kind that is read do, in any letter case. Reading goes by the content alone.
bool image_name_is_known(const char *name);
// Refuses an absurd size, so that nothing is allocated for it.
bool image_parse_header(const uint8_t *bytes, size_t size, ImageHeader *header, Error *error);
// Whether its orientation swaps height and width.
bool image_is_transposed(const ImageHeader *header);
// Makes the header that of the same file without an orientation tag.
void image_ignore_orientation(ImageHeader *header);
// `header` must come from the same bytes. A damaged image gives STATUS_INPUT. Of an animation, the first frame is read.
bool image_decode(const uint8_t *bytes, size_t size, const ImageHeader *header, const ImageRequest *request,
                  Image *image, Error *error);
// The same for a mask: one channel of MaskValue, as stored.
bool image_decode_mask(const uint8_t *bytes, size_t size, const ImageHeader *header, Image *mask, Error *error);
void image_free(Image *image);

// Replaces the content of `file` by a JPEG for that kind, and by a PNG for any other. The pixels are grey or RGB bytes,
// in H,W,C order.
bool image_encode(ImageKind kind, const uint8_t *pixels, Shape shape, Bytes *file, Error *error);
// With a quality from 1 to 100, on libjpeg's scale.
bool image_encode_jpeg(const uint8_t *pixels, Shape shape, int quality, Bytes *file, Error *error);
