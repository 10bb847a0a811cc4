#include "net/builder.h"

static bool expand(Builder *builder, const void *values) {
    (void)values;
    return fail_key(builder, "type", "`conv_transpose` is not written yet");
}

const LayerType conv_transpose_type = {.name = "conv_transpose", .help = "Not written yet.", .expand = expand};
