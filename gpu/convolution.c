// An algorithm is a form and, for cuDNN, one of its engines. Around the library's product come our own passes:
// staging, the epilogue, batch-norm moments and the bias gradient.
#include "gpu/convolution.h"

#include "gpu/channels.h"
#include "gpu/staging.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_FORM_ENGINES = MAX_ENGINES - 1, LATER_FORM_ENGINES = 4 };

typedef struct {
    const Form *form;
    const Engine *engine; // NULL for cuBLAS
    const Engine *adder;  // used in place of `engine` to add to a result that is not staged
    bool spare;
    size_t narrowing_offset;
} Method;

// All algorithms for one shape and pass. An algorithm's id is its listing's number · MAX_CONV_ALGORITHMS + its place.
typedef struct {
    ConvShape shape;
    ConvPass pass;
    size_t number;
    size_t holders; // calls of gpu_conv_algorithms that have not been released
    size_t form_count, count;
    Form forms[MAX_FORMS];
    EngineList engines[MAX_FORMS], adders[MAX_FORMS];
    Method methods[MAX_CONV_ALGORITHMS];
    ConvAlgorithm algorithms[MAX_CONV_ALGORITHMS];
} Listing;

struct Convolutions {
    size_t count;
    Listing *listings[]; // by number; NULL where one has been released
};

static size_t output_rows(const ConvShape *shape) {
    return shape->batch * shape_pixels(shape->out);
}

static float tolerance_of(const Gpu *gpu, const Engine *engine) {
    if (gpu_is_bf16(gpu))
        return 2e-2F;
    if (gpu->device.precision == PRECISION_TF32)
        return 5e-3F;
    return engine && engine->transforms ? 1e-3F : 1e-4F;
}

// Sums over channels run apart from the product, so their scratch shares the workspace with it.
static void offer(const Gpu *gpu, Listing *listing, Method method, size_t rank) {
    ConvAlgorithm *algorithm = &listing->algorithms[listing->count];
    *algorithm = (ConvAlgorithm){.id = (uint32_t)(listing->number * MAX_CONV_ALGORITHMS + listing->count),
                                 .workspace_bytes = method.form->staged_bytes,
                                 .tolerance = tolerance_of(gpu, method.engine),
                                 .deterministic = true,
                                 .last_resort = method.spare || method.form->stages_dx,
                                 .narrowing_bytes = method.form->narrowing_bytes,
                                 .dy_form = method.form->dy_form};
    if (method.engine) {
        snprintf(algorithm->name, sizeof algorithm->name, "%s-e%d.%zu", method.form->name, (int)method.engine->index,
                 rank);
        algorithm->workspace_bytes += max_size(method.engine->workspace_bytes, method.adder->workspace_bytes);
        algorithm->deterministic = method.engine->deterministic && method.adder->deterministic;
    } else {
        snprintf(algorithm->name, sizeof algorithm->name, "%s", method.form->name);
    }
    if (listing->pass != PASS_DATA_GRADIENT)
        algorithm->workspace_bytes =
            max_size(algorithm->workspace_bytes,
                     channels_scratch_bytes(gpu, output_rows(&listing->shape), listing->shape.out.c));
    method.narrowing_offset = round_up(algorithm->workspace_bytes, DEVICE_ALIGNMENT);
    algorithm->workspace_bytes = method.narrowing_offset + algorithm->narrowing_bytes;
    listing->methods[listing->count++] = method;
}

// cuDNN fixes beta when it plans, so accumulating takes a second list. The heuristics rank both alike.
static void offer_engines(Gpu *gpu, Listing *listing, size_t f, size_t wanted) {
    const Form *form = &listing->forms[f];
    EngineList *engines = &listing->engines[f];
    EngineList *adders = engines;
    engines_list(gpu, &form->product, false, wanted, form->frugal, engines);
    if (listing->pass == PASS_DATA_GRADIENT && !form->staged[OPERAND_X]) {
        adders = &listing->adders[f];
        engines_list(gpu, &form->product, true, wanted, form->frugal, adders);
    }
    for (size_t i = 0; i < engines->count && adders->count; i++) {
        const size_t twin = i + 1 == engines->count ? adders->count - 1 : min_size(i, adders->count - 1);
        offer(gpu, listing, (Method){form, &engines->engines[i], .adder = &adders->engines[twin]}, i);
    }
    if (engines->spare.plan && adders->spare.plan)
        offer(gpu, listing, (Method){form, &engines->spare, .adder = &adders->spare, .spare = true}, engines->count);
}

// A number that no listing has. False if memory ran out.
static bool find_free_number(Gpu *gpu, size_t *number) {
    Convolutions *all = gpu->convolutions;
    for (*number = 0; *number < all->count; ++*number)
        if (!all->listings[*number])
            return true;
    if (!(all = realloc(all, sizeof *all + (all->count + 1) * sizeof(Listing *))))
        return false;
    all->listings[all->count++] = NULL;
    gpu->convolutions = all;
    return true;
}

static Listing *add_listing(Gpu *gpu, const ConvShape *shape, ConvPass pass) {
    size_t number;
    Listing *listing = find_free_number(gpu, &number) ? calloc(1, sizeof *listing) : NULL;
    if (!listing) {
        gpu_fail(gpu, "listing algorithms", "out of host memory");
        return NULL;
    }
    listing->number = number;
    listing->shape = *shape;
    listing->pass = pass;
    listing->form_count = forms_list(gpu, shape, pass, listing->forms);
    const size_t before = memory_watch(gpu);
    size_t wanted = FIRST_FORM_ENGINES;
    for (size_t f = 0; f < listing->form_count; f++) {
        if (listing->forms[f].by_cublas) {
            offer(gpu, listing, (Method){.form = &listing->forms[f]}, 0);
        } else {
            offer_engines(gpu, listing, f, listing->forms[f].stages_dx ? 1 : wanted);
            wanted = LATER_FORM_ENGINES;
        }
    }
    memory_note_growth(gpu, before);
    return gpu->convolutions->listings[number] = listing;
}

// Accepts NULL.
static void free_listing(Listing *listing) {
    for (size_t f = 0; listing && f < listing->form_count; f++) {
        engines_free(&listing->engines[f]);
        engines_free(&listing->adders[f]);
    }
    free(listing);
}

static Listing *find_listing(const Gpu *gpu, const ConvShape *shape, ConvPass pass) {
    for (size_t i = 0; i < gpu->convolutions->count; i++) {
        Listing *known = gpu->convolutions->listings[i];
        if (known && known->pass == pass && memcmp(&known->shape, shape, sizeof *shape) == 0)
            return known;
    }
    return NULL;
}

// A list has at most three cuDNN forms, or two cuDNN and two cuBLAS forms; then the engine with the least workspace,
// and two fallbacks.
_Static_assert(FIRST_FORM_ENGINES + 2 * LATER_FORM_ENGINES + 3 <= MAX_CONV_ALGORITHMS, "a listing holds every engine");

size_t gpu_conv_algorithms(Device *device, const ConvShape *shape, ConvPass pass,
                           ConvAlgorithm out[MAX_CONV_ALGORITHMS]) {
    Gpu *gpu = gpu_of(device);
    Listing *listing = find_listing(gpu, shape, pass);
    listing = listing ? listing : add_listing(gpu, shape, pass);
    if (!listing)
        return 0;
    listing->holders++;
    memcpy(out, listing->algorithms, listing->count * sizeof *out);
    return listing->count;
}

void convolutions_release(Device *device, const ConvShape *shape, ConvPass pass) {
    Gpu *gpu = gpu_of(device);
    Listing *listing = find_listing(gpu, shape, pass);
    if (!listing || --listing->holders)
        return;
    queue_drain(gpu); // an engine may own the code of a kernel that is still queued
    gpu->convolutions->listings[listing->number] = NULL;
    const size_t before = memory_watch(gpu);
    free_listing(listing);
    memory_note_release(gpu, before);
}

static void run_engine(Gpu *gpu, const Form *form, const Engine *engine, void *const operands[OPERAND_COUNT],
                       char *workspace) {
    const ConvProduct *product = &form->product;
    const ConvShape *s = &product->shape;
    const size_t element = product->bf16 ? sizeof(uint16_t) : sizeof(float);
    const size_t bytes[OPERAND_COUNT] = {[OPERAND_X] = s->batch * shape_size(s->in) * element,
                                         [OPERAND_WEIGHTS] = conv_weight_count(s) * element,
                                         [OPERAND_Y] = s->batch * shape_size(s->out) * element};
    for (size_t part = 0; part < product->parts; part++) {
        void *own[OPERAND_COUNT];
        for (Operand operand = 0; operand < OPERAND_COUNT; operand++)
            own[operand] = (char *)operands[operand] + part * bytes[operand];
        engine_run(gpu, engine, own, engine->workspace_bytes ? workspace + form->staged_bytes : NULL);
    }
}

// One call of an algorithm.
typedef struct {
    uint32_t algorithm;
    const void *plain[OPERAND_COUNT]; // the libraries take inputs and result alike as `void *`
    const void *narrow_weights;
    char *workspace;
    bool accumulate;
    bool y_is_staged;    // already, as an input
    bool y_stays_staged; // as the result
} Task;

static const Method *method_of(const Gpu *gpu, uint32_t id) {
    return &gpu->convolutions->listings[id / MAX_CONV_ALGORITHMS]->methods[id % MAX_CONV_ALGORITHMS];
}

// Where the library finds the operand. An input is brought there.
static void *provide(Gpu *gpu, const Task *task, Operand operand) {
    const Method *method = method_of(gpu, task->algorithm);
    const Form *form = method->form;
    const bool narrows = operand == OPERAND_WEIGHTS && form->narrowing_bytes;
    if (narrows && task->narrow_weights)
        return (void *)task->narrow_weights;
    if (!narrows && !form->staged[operand])
        return (void *)task->plain[operand];
    void *staged = task->workspace + (narrows ? method->narrowing_offset : form->offsets[operand]);
    if (operand != pass_result(form->product.pass) && !(operand == OPERAND_Y && task->y_is_staged))
        form_stage(gpu, form, operand, task->plain[operand], staged);
    return staged;
}

static void multiply(Gpu *gpu, const Task *task) {
    const Method *method = method_of(gpu, task->algorithm);
    const Form *form = method->form;
    const Operand result = pass_result(form->product.pass);
    void *operands[OPERAND_COUNT];
    for (Operand operand = 0; operand < OPERAND_COUNT; operand++)
        operands[operand] = provide(gpu, task, operand);
    const bool adds = task->accumulate && !form->staged[result];
    if (form->by_cublas)
        gemm_run(gpu, &form->product, operands, adds);
    else
        run_engine(gpu, form, adds ? method->adder : method->engine, operands, task->workspace);
    if (form->staged[result] && !task->y_stays_staged)
        form_unstage(gpu, form, result, operands[result], (void *)task->plain[result], task->accumulate);
}

// An epilogue joins the groups of a staged result, or drops its padding, on the way.
void gpu_conv_forward(Device *device, const ConvForwardOp *op) {
    Gpu *gpu = gpu_of(device);
    const Form *form = method_of(gpu, op->algorithm)->form;
    const bool has_epilogue = op->scale || op->bias || op->residual || op->activation.kind != ACTIVATION_NONE;
    const bool staged = has_epilogue && form_stages_y_as_is(gpu, form);
    multiply(
        gpu,
        &(Task){
            op->algorithm, {op->x, op->weights, op->y}, op->narrow_weights, op->workspace, .y_stays_staged = staged});
    if (has_epilogue)
        channels_affine(gpu, output_rows(&op->shape), op->shape.out.c,
                        (AffineArguments){.x = staged ? (char *)op->workspace + form->offsets[OPERAND_Y] : op->y,
                                          .x_channels = staged ? (uint32_t)form->product.shape.out.c : 0,
                                          .residual = op->residual,
                                          .scale = op->scale,
                                          .shift = op->bias,
                                          .activation = op->activation,
                                          .preactivation = op->preactivation,
                                          .y = op->y});
    if (op->moments)
        gpu_moments(device, &(MomentsOp){op->shape.batch, op->shape.out, op->y, op->moments, op->workspace});
}

void gpu_conv_data_gradient(Device *device, const ConvDataGradientOp *op) {
    multiply(gpu_of(device), &(Task){op->algorithm,
                                     {op->dx, op->weights, op->dy},
                                     op->narrow_weights,
                                     op->workspace,
                                     op->accumulate,
                                     .y_is_staged = op->dy_is_staged});
}

void gpu_conv_weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    Gpu *gpu = gpu_of(device);
    // First, while the operation that wrote dy has left it in the L2 cache.
    if (op->dbias)
        channels_sum(gpu, output_rows(&op->shape), op->shape.out.c, op->dy, op->dbias, op->accumulate, op->workspace);
    multiply(gpu, &(Task){op->algorithm,
                          {op->x, op->dweights, op->dy},
                          .workspace = op->workspace,
                          .accumulate = op->accumulate});
}

bool convolutions_open(Gpu *gpu) {
    gpu->convolutions = calloc(1, sizeof *gpu->convolutions);
    if (!gpu->convolutions)
        return gpu_fail(gpu, "opening", "out of host memory");
    return gemm_open(gpu) && engines_open(gpu);
}

void convolutions_close(Gpu *gpu) {
    for (size_t i = 0; gpu->convolutions && i < gpu->convolutions->count; i++)
        free_listing(gpu->convolutions->listings[i]);
    free(gpu->convolutions);
    engines_close(gpu);
    gemm_close(gpu);
}
