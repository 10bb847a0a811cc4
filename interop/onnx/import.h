// An ONNX model as a config and its weights. The stages are:
//   graph.c       checks the graph, then reads its nodes in order through operators_*.c
//                 constants are folded (fold.c), axes are tracked (view.c), and spellings are recognised (patterns.c)
//   sections.c    drops unread layers, merges the others into sections, and names them
//   print_*.c     write the config
#pragma once

#include "interop/format.h"

char *onnx_import(const ImportJob *job, Error *error);
