// Protocol Buffers' text format, as Caffe's .prototxt files use it, without a schema.
#pragma once

#include "base/error.h"

// Fields lie in the file's order, each message followed by all that it holds. `a: [1, 2]` is two fields named a.
typedef struct {
    const char *name;
    const char *value; // without quotes and escapes; NULL for a message
    const char *file;  // for messages
    size_t line;
    size_t descendants;
    bool quoted;
    bool used; // for the caller, to find what it has not understood
} TextField;

typedef struct {
    TextField *root; // a message that holds the whole file
    char *strings;
} Prototxt;

// Keeps `file`, which names the text in messages. After a failure there is nothing to free.
bool prototxt_parse(const char *text, size_t size, const char *file, Prototxt *parsed, Error *error);
void prototxt_free(Prototxt *parsed);

// The message's next field of this name (of any name, if that is NULL) after `previous`, or its first if that is NULL.
// NULL if there is none, or no message.
TextField *prototxt_next(TextField *message, const char *name, TextField *previous);

// Each is false if the value is not of that kind, as protobuf spells it: 0x1f and 010 are integers, 1e4 is not.
bool prototxt_integer(const TextField *field, int64_t *value);
bool prototxt_real(const TextField *field, double *value);
bool prototxt_bool(const TextField *field, bool *value);
