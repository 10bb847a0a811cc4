#include "net/builder.h"

static bool expand(Builder *builder, const void *values) {
    (void)values;
    return fail_key(builder, "type", "`upsample` is not written yet");
}

const LayerType upsample_type = {.name = "upsample", .help = "Not written yet.", .expand = expand};
