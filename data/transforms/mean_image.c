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

static bool fail_damaged(Error *error) {
    return fail_input(error, "the checkpoint's mean image is damaged; use another checkpoint, or copy this one again");
}

bool mean_image_parse(const char *text, Shape *shape, float **values, Error *error) {
    int start = 0;
    const bool fits = sscanf(text, "%9zux%9zux%9zu:%n", &shape->c, &shape->h, &shape->w, &start) == 3 && start &&
                      shape->c && shape->h && shape->w &&
                      (double)shape->c * (double)shape->h * (double)shape->w <= MEAN_IMAGE_MAX_VALUES;
    const char *in = text + start;
    if (!fits || strspn(in, digits) != count_digits(*shape) || in[count_digits(*shape)])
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
