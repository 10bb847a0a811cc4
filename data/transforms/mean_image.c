#include "data/transforms/mean_image.h"

#include "base/file.h"
#include "formats/caffe_blob.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool mean_image_read(const char *path, Shape *shape, float **values, Error *error) {
    FileContent file;
    if (!file_read(path, TENSOR_MAX_ELEMENTS, &file, error))
        return false;
    const bool ok = caffe_mean_parse(file.data, file.size, shape, values, error);
    free(file.data);
    return ok || fail_within(error, "%s", path);
}

static size_t count_digits(Shape shape) {
    return divide_up(32 * shape_size(shape), 6);
}

char *mean_image_text(Shape shape, const float *values) {
    enum { SHAPE_BYTES = 64 };
    char *const text = malloc(SHAPE_BYTES + count_digits(shape) + 1);
    if (!text)
        return NULL;
    char *out = text + snprintf(text, SHAPE_BYTES, "%zux%zux%zu:", shape.c, shape.h, shape.w);
    uint32_t bits = 0, held = 0;
    for (size_t i = 0; i < shape_size(shape) * sizeof *values; i++) {
        bits = bits << 8 | ((const uint8_t *)values)[i];
        for (held += 8; held >= 6; held -= 6)
            *out++ = digits[bits >> (held - 6) & 63];
    }
    if (held)
        *out++ = digits[bits << (6 - held) & 63];
    *out = '\0';
    return text;
}

// Returns what follows the shape, or NULL.
static const char *parse_shape(const char *text, Shape *shape) {
    size_t sides[3], room = MEAN_IMAGE_MAX_VALUES;
    for (size_t i = 0; i < LENGTH(sides); i++) {
        char *end = NULL;
        sides[i] = strtoul(text, &end, 10);
        if (!sides[i] || sides[i] > room || *end != "xx:"[i])
            return NULL;
        room /= sides[i];
        text = end + 1;
    }
    *shape = (Shape){sides[0], sides[1], sides[2]};
    return text;
}

static bool fail_damaged(Error *error) {
    return fail_input(error, "the checkpoint's mean image is damaged; use another checkpoint, or copy this one again");
}

bool mean_image_parse(const char *text, Shape *shape, float **values, Error *error) {
    const char *in = parse_shape(text, shape);
    if (!in || strspn(in, digits) != count_digits(*shape) || in[count_digits(*shape)])
        return fail_damaged(error);
    *values = calloc(shape_size(*shape), sizeof **values);
    if (!*values)
        return fail_memory(error);
    uint8_t *out = (uint8_t *)*values;
    for (uint32_t bits = 0, held = 0; *in; in++) {
        bits = bits << 6 | (uint32_t)(strchr(digits, *in) - digits);
        held += 6;
        if (held >= 8) {
            held -= 8;
            *out++ = (uint8_t)(bits >> held);
        }
    }
    for (size_t i = 0; i < shape_size(*shape); i++)
        if (!isfinite((*values)[i]))
            return fail_damaged(error);
    return true;
}
