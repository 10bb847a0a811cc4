// The forms in which a convolution can be handed to a library. Operands that a form changes are staged in the
// workspace.
#pragma once

#include "gpu/product.h"

typedef struct {
    const char *name; // of its algorithms: "cudnn-padded"
    bool by_cublas;
    ConvShape plain; // as the layer has it
    Product product; // as the library sees it
    Pair fold;       // pixels of x that become one, by space-to-depth
    bool staged[OPERAND_COUNT];
    size_t offsets[OPERAND_COUNT]; // in the workspace
    size_t staged_bytes;           // the library's own workspace follows
} Form;

enum { MAX_FORMS = 5 };

// Those that apply, the likeliest to be fastest first.
size_t forms_list(const Gpu *gpu, const ConvShape *shape, ConvPass pass, Form forms[MAX_FORMS]);

void form_stage(Gpu *gpu, const Form *form, Operand operand, const void *plain, void *staged);
void form_unstage(Gpu *gpu, const Form *form, Operand operand, const void *staged, void *plain, bool accumulate);
