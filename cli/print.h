// What several commands need to print their results.
#pragma once

#include "net/net.h"

#include <jansson.h>

// Prints the value as one line of standard output, and takes over the reference. NULL means that memory ran out.
bool print_json_line(json_t *value, Error *error);
// The width of a table's column of layer names.
int layer_name_width(const Net *net);
// And of their types.
int layer_type_width(const Net *net);
