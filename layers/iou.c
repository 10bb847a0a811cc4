#include "net/builder.h"

static bool expand(Builder *builder, const void *values) {
    (void)values;
    return fail_key(builder, "type", "`iou` is not written yet");
}

const LayerType iou_type = {.name = "iou", .help = "Not written yet.", .expand = expand};
