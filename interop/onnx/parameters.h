// ONNX does not say which constants are learnt. These tell it from an exporter's notes, or else from where a constant
// comes from and where it is used.
#pragma once

#include "interop/onnx/draft.h"

// Whether an exporter made the name up, as it does for what it has computed: "val_12", "onnx::Conv_193", "bn[2]".
bool name_is_made_up(const char *name);

// Call it before the others.
void parameters_survey(Importer *importer);
// An initializer. If the exporter made it of one parameter, it gets that one's name.
const Constant *parameter_stored(Importer *importer, const OnnxTensor *tensor);
// Whether an input of Importer.node is known as a parameter, wherever it is used.
bool parameter_is_named(const Importer *importer, const Constant *constant);
// For a constant that multiplies the layer's output, or is added to it.
bool parameter_is_learnt(const Importer *importer, const Constant *constant, const Draft *layer);
// A norm's gamma or beta, or NULL if it is absent or only the `neutral` value that stands in for none.
const Constant *parameter_of_norm(Importer *importer, const Constant *constant, double neutral);
