// Bytes that grow on demand and keep their memory for the next use. A zeroed Buffer is empty.
#pragma once

#include "base/common.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    void *data;
    size_t size, capacity;
} Buffer;

// Sets the size, keeping the content. Returns the data, or NULL if memory ran out.
static inline void *buffer_resize(Buffer *buffer, size_t size) {
    if (size > buffer->capacity || !buffer->data) {
        const size_t capacity = max_size(max_size(size, 64), buffer->capacity + buffer->capacity / 2);
        void *const data = realloc(buffer->data, capacity);
        if (!data)
            return NULL;
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size = size;
    return buffer->data;
}

static inline bool buffer_append(Buffer *buffer, const void *data, size_t size) {
    const size_t used = buffer->size;
    if (!buffer_resize(buffer, used + size))
        return false;
    if (size)
        memcpy((char *)buffer->data + used, data, size);
    return true;
}

static inline void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}
