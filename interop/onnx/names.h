// Names the sections after the model's modules, so that their tensors keep the names that they had there.
#pragma once

#include "interop/onnx/draft.h"

// The sections that follow the model's layers.
#define LOSS_SECTION "objective"
#define ACCURACY_SECTION "accuracy"
#define IOU_SECTION "iou"

// Each name is unique, and is plain text in a config, whatever bytes the file holds.
bool names_assign(Importer *importer, Draft *const *layers, size_t count);
// Whether it is a SCALE of a parameter that belongs to no module of its own, such as "blocks.0.gamma".
bool has_bare_name(const Draft *layer);

// Any text of the file, shortened, and with _ for whatever could mean something in a config.
typedef struct {
    char text[128];
} PlainName;
PlainName plain_text(const char *text);
