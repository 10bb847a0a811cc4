// Staging: copying a convolution's operands into a layout that a library is fast on, such as padded channels.
// A form is one such choice of layouts. The copies lie in the workspace.
#pragma once

#include "gpu/product.h"

typedef struct {
    const char *name; // of its algorithms: "cudnn-padded"
    bool by_cublas;
    bool frugal;         // of cuDNN's forms, it needs the least workspace for copies
    bool stages_dx;      // dx is staged only because cuDNN cannot add to it in place
    ConvShape plain;     // as the layer has it
    ConvProduct product; // as the library sees it
    Pair fold;           // pixels of x that become one, by space-to-depth
    bool staged[OPERAND_COUNT];
    size_t offsets[OPERAND_COUNT]; // in the workspace
    size_t staged_bytes;           // the library's own workspace follows
    // Weights that need nothing but rounding to bf16 are not `staged`. Unless a call brings them rounded, they take
    // this much at the end of the workspace.
    size_t narrowing_bytes;
    uint32_t dy_form; // as in ConvAlgorithm
} Form;

enum { MAX_FORMS = 5 };

// Those that apply, the likeliest to be fastest first.
size_t forms_list(const Gpu *gpu, const ConvShape *shape, ConvPass pass, Form forms[MAX_FORMS]);

// Whether y is staged in the layer's own element type, so that an epilogue can read it where it lies.
bool form_stages_y_as_is(const Gpu *gpu, const Form *form);

void form_stage(Gpu *gpu, const Form *form, Operand operand, const void *plain, void *staged);
void form_unstage(Gpu *gpu, const Form *form, Operand operand, const void *staged, void *plain, bool accumulate);
