// A net's tensors from and to a .caffemodel, matched by layer name.
#pragma once

#include "trainer/interop/model.h"
#include "trainer/interop/weights_source.h"

bool caffe_list_weights(Weights *weights, const CaffeModel *file, const Net *net, Error *error);
bool caffe_export(const Model *model, const char *path, Error *error);
