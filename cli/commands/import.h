// `ctrain init` imports an ONNX model as this command does.
#pragma once

#include "cli/flags.h"

extern const Command import_command;

// A damaged model may no longer look like one, and is then known by its name.
bool import_reads_as_onnx(const char *path);
