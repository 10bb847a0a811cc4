// Texts and numbers in JSON objects.
#pragma once

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

// A user's text, which need not be UTF-8. NULL for NULL.
static inline json_t *json_from_text(const char *text) {
    char *valid = text ? text_as_utf8(text) : NULL;
    json_t *result = json_string(valid);
    free(valid);
    return result;
}

static inline json_t *json_real_or_null(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

// NULL if the member is no text.
static inline const char *json_text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

// 0 if the member is no number.
static inline double json_number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
