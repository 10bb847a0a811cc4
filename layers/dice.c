#include "net/builder.h"

static bool expand(Builder *builder, const void *values) {
    (void)values;
    return fail_key(builder, "type", "`dice_loss` is not written yet");
}

const LayerType dice_loss_type = {.name = "dice_loss", .help = "Not written yet.", .expand = expand};
