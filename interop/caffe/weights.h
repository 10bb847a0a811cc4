// A net's tensors from and to a .caffemodel, matched by layer name.
#pragma once

#include "interop/model.h"
#include "interop/weights_source.h"

bool caffe_list_weights(Weights *weights, const CaffeModel *file, const Net *net, Error *error);
// "rgb" or "bgr" if the name of a file's net is one that caffe_export gave it; otherwise NULL. Accepts NULL.
const char *caffe_stated_order(const char *net_name);
bool caffe_export(const Model *model, const char *path, Error *error);
