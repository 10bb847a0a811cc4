// Every kind of image file, as a picture and as a mask. The last byte also chooses the request.
#include "formats/image.h"
#include "test/fuzz/fuzz.h"

enum { MOST_DECODED_PIXELS = 1 << 12 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ImageHeader header;
    Error error;
    if (!accepted(image_parse_header(data, size, &header, &error), &error) ||
        header.size.h * header.size.w > MOST_DECODED_PIXELS)
        return 0;
    const unsigned choice = data[size - 1];
    const ImageRequest request = {.channels = choice & 1 ? 1 : 3,
                                  .style = {choice & 2, (AlphaRule)(choice >> 2 & 3), choice & 16,
                                            choice & 32 ? 4095 : 0, choice & 64 ? 255 : 0}};
    Image image = {0};
    if (accepted(image_decode(data, size, &header, &request, &image, &error), &error)) {
        require(shape_equal(image.shape, (Shape){request.channels, header.size.h, header.size.w}));
        require(image.floats == (request.style.white > 0));
        require(image.pixels.size >= shape_size(image.shape) * (image.floats ? sizeof(float) : 1));
    }
    if (accepted(image_decode_mask(data, size, &header, &image, &error), &error)) {
        require(shape_equal(image.shape, (Shape){1, header.size.h, header.size.w}));
        require(image.pixels.size >= shape_size(image.shape) * sizeof(MaskValue));
        for (size_t i = 0; image.palette_size && i < shape_size(image.shape); i++)
            require((size_t)((const MaskValue *)image.pixels.data)[i] < PALETTE_COLOURS);
    }
    image_free(&image);
    return 0;
}
