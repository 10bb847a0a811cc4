// How `predict` turns a file into the net's input, in words exact enough for another program to do the same.
#pragma once

#include "data/data.h"

enum { DATA_MAX_FACTS = 12 };

typedef struct {
    const char *key;
    char text[512];
} DataFact;

// The steps before the normalisation, in their order. Returns their number, which is 0 if the net takes no images.
size_t data_describe_input(const Data *data, DataFact facts[DATA_MAX_FACTS]);
