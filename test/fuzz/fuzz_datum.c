// Caffe's Datum, and the header of the image that it may hold.
#include "formats/datum.h"
#include "formats/image.h"
#include "test/fuzz/fuzz.h"

enum { MOST_DECODED_PIXELS = 1 << 12 };

static void decode(const Datum *datum) {
    ImageHeader header;
    Error error;
    if (!accepted(image_parse_header(datum->data, datum->size, &header, &error), &error) ||
        header.size.h * header.size.w > MOST_DECODED_PIXELS)
        return;
    const uint32_t choice = (uint32_t)datum->label;
    ImageRequest request = {.channels = choice & 1 ? 1 : 3, .style.bgr = choice & 2, .shrink = choice >> 2 & 7};
    if (choice & 32)
        request.region = (Rectangle){header.size.h / 2, header.size.w / 2, (header.size.h + 1) / 2, 1};
    Image image = {0};
    if (accepted(image_decode(datum->data, datum->size, &header, &request, &image, &error), &error))
        require(image.shape.c == request.channels && shape_size(image.shape) > 0);
    image_free(&image);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Datum datum;
    Error error;
    if (!accepted(datum_parse(data, size, &datum, &error), &error))
        return 0;
    if (datum.kind == DATUM_FLOATS) {
        float *values = floats_for(shape_size(datum.shape), size);
        datum_floats(&datum, values);
        free(values);
        return 0;
    }
    require(datum.data >= data && datum.size <= (size_t)(data + size - datum.data));
    if (datum.kind == DATUM_BYTES)
        require(datum.size == shape_size(datum.shape));
    else
        decode(&datum);
    return 0;
}
