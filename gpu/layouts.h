// The forms in which a convolution can be handed to a library. Operands that a form changes are staged in the
// workspace.
#pragma once

#include "gpu/product.h"

typedef struct {
    const char *name; // of its algorithms: "cudnn-padded"
    bool by_cublas;
    bool frugal;     // it stages the least of cuDNN's forms
    bool stages_dx;  // only so as to add to the old dx itself, where cuDNN will not
    ConvShape plain; // as the layer has it
    Product product; // as the library sees it
    Pair fold;       // pixels of x that become one, by space-to-depth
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
