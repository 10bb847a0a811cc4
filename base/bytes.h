// Bytes that grow on demand and keep their memory for the next use. Zeroed, they are empty.
#pragma once

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    void *data;
    size_t size, capacity;
} Bytes;

// Sets the size, keeping the content. Returns the data, or NULL if memory ran out.
static inline void *bytes_resize(Bytes *bytes, size_t size) {
    if (size > bytes->capacity || !bytes->data) {
        const size_t capacity = max_size(max_size(size, 64), bytes->capacity + bytes->capacity / 2);
        void *const data = realloc(bytes->data, capacity);
        if (!data)
            return NULL;
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->size = size;
    return bytes->data;
}

static inline bool bytes_append(Bytes *bytes, const void *data, size_t size) {
    const size_t used = bytes->size;
    if (!bytes_resize(bytes, used + size))
        return false;
    if (size)
        memcpy((char *)bytes->data + used, data, size);
    return true;
}

static inline void bytes_free(Bytes *bytes) {
    free(bytes->data);
    *bytes = (Bytes){0};
}
