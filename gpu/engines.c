// Convolutions through cuDNN's graph API: describes a product, asks the heuristics for engines, and runs one.
#include "gpu/product.h"

#include <stdio.h>

typedef cudnnBackendDescriptor_t Descriptor;

enum { MAX_CONFIGS = 64, MAX_NOTES = 32 };
#define LITTLE_WORKSPACE MIB

static const int64_t operand_ids[OPERAND_COUNT] = {'x', 'w', 'y'};

typedef struct {
    char text[640];
} Cause;

static Cause cause_of(cudnnStatus_t status) {
    char detail[512] = "";
    Cause cause;
    cudnn.cudnnGetLastErrorString(detail, sizeof detail);
    snprintf(cause.text, sizeof cause.text, "%s %s", cudnn.cudnnGetErrorString(status), detail);
    return cause;
}

static bool check(Gpu *gpu, cudnnStatus_t status, const char *call) {
    return status == CUDNN_STATUS_SUCCESS || gpu_fail(gpu, call, cause_of(status).text);
}

#define CUDNN(gpu, function, ...) (!(gpu)->failed && check(gpu, cudnn.function(__VA_ARGS__), #function))

bool engines_open(Gpu *gpu) {
    return CUDNN(gpu, cudnnCreate, &gpu->cudnn) && CUDNN(gpu, cudnnSetStream, gpu->cudnn, gpu->queue);
}

void engines_close(Gpu *gpu) {
    if (gpu->cudnn)
        cudnn.cudnnDestroy(gpu->cudnn);
}

typedef struct {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void *values;
} Attribute;

static void destroy(Descriptor descriptor) {
    if (descriptor)
        cudnn.cudnnBackendDestroyDescriptor(descriptor);
}

static Descriptor create(Gpu *gpu, cudnnBackendDescriptorType_t type) {
    Descriptor descriptor = NULL;
    return CUDNN(gpu, cudnnBackendCreateDescriptor, type, &descriptor) ? descriptor : NULL;
}

// NULL on failure. With `may_refuse`, cuDNN's refusal to finalise is an answer, and no failure of the device.
static Descriptor build(Gpu *gpu, cudnnBackendDescriptorType_t type, const Attribute *attributes, size_t count,
                        bool may_refuse) {
    Descriptor descriptor = create(gpu, type);
    for (const Attribute *a = attributes; a < attributes + count; a++)
        (void)CUDNN(gpu, cudnnBackendSetAttribute, descriptor, a->name, a->type, a->count, a->values);
    if (may_refuse ? !gpu->failed && cudnn.cudnnBackendFinalize(descriptor) == CUDNN_STATUS_SUCCESS
                   : CUDNN(gpu, cudnnBackendFinalize, descriptor))
        return descriptor;
    destroy(descriptor);
    return NULL;
}

// Returns how many values there are, or -1. An engine that does not answer is only left out.
static int64_t get(const Gpu *gpu, Descriptor descriptor, cudnnBackendAttributeName_t name,
                   cudnnBackendAttributeType_t type, int64_t room, void *values) {
    int64_t count = 0;
    const bool answered = !gpu->failed && cudnn.cudnnBackendGetAttribute(descriptor, name, type, room, &count,
                                                                         values) == CUDNN_STATUS_SUCCESS;
    return answered ? count : -1;
}

// Dimensions are always in N,C,H,W order; the strides say NHWC.
static Descriptor describe_tensor(Gpu *gpu, const ConvProduct *product, Operand operand) {
    const ConvShape *s = &product->shape;
    const bool weights = operand == OPERAND_WEIGHTS;
    const Shape filter = {s->in.c / s->groups, s->kernel.h, s->kernel.w};
    const Shape shape = weights ? filter : operand == OPERAND_X ? s->in : s->out;
    const int64_t pixel = (int64_t)shape.c;
    const int64_t dimensions[] = {(int64_t)(weights ? s->out.c : s->batch), (int64_t)shape.c, (int64_t)shape.h,
                                  (int64_t)shape.w};
    const int64_t strides[] = {dimensions[2] * dimensions[3] * pixel, 1, dimensions[3] * pixel, pixel};
    const cudnnDataType_t type = product->bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    const int64_t alignment = 16;
    const Attribute attributes[] = {
        {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, 4, dimensions},
        {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, 4, strides},
        {CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &operand_ids[operand]},
        {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment},
    };
    return build(gpu, CUDNN_BACKEND_TENSOR_DESCRIPTOR, attributes, LENGTH(attributes), false);
}

static Descriptor describe_convolution(Gpu *gpu, const ConvShape *shape) {
    const cudnnDataType_t type = CUDNN_DATA_FLOAT;
    const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    const int64_t axes = 2;
    const int64_t pad[] = {(int64_t)shape->pad.h, (int64_t)shape->pad.w};
    const int64_t pad_end[] = {(int64_t)conv_pad_end(shape).h, (int64_t)conv_pad_end(shape).w};
    const int64_t stride[] = {(int64_t)shape->stride.h, (int64_t)shape->stride.w};
    const int64_t dilation[] = {(int64_t)shape->dilation.h, (int64_t)shape->dilation.w};
    const Attribute attributes[] = {
        {CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type},
        {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode},
        {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &axes},
        {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, axes, pad},
        {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, axes, pad_end},
        {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, axes, stride},
        {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, axes, dilation},
    };
    return build(gpu, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR, attributes, LENGTH(attributes), false);
}

#define OPERATION_NAMES(type, pass, x, weights, y)                                                                \
    {                                                                                                             \
        CUDNN_BACKEND_OPERATION_CONVOLUTION_##type##_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_ALPHA, \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_BETA, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_CONV_DESC,  \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##x, CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##weights,   \
            CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##y                                                         \
    }

static Descriptor describe_operation(Gpu *gpu, ConvPass pass, bool accumulate, const EngineList *list) {
    static const struct {
        cudnnBackendDescriptorType_t type;
        cudnnBackendAttributeName_t alpha, beta, convolution, x, weights, y;
    } names[PASS_COUNT] = {
        [PASS_FORWARD] = OPERATION_NAMES(FORWARD, FORWARD, X, W, Y),
        [PASS_DATA_GRADIENT] = OPERATION_NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY),
        [PASS_WEIGHT_GRADIENT] = OPERATION_NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    };
    const float alpha = 1.0F;
    const float beta = accumulate ? 1.0F : 0.0F;
    const Attribute attributes[] = {
        {names[pass].x, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &list->tensors[OPERAND_X]},
        {names[pass].weights, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &list->tensors[OPERAND_WEIGHTS]},
        {names[pass].y, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &list->tensors[OPERAND_Y]},
        {names[pass].convolution, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &list->convolution},
        {names[pass].alpha, CUDNN_TYPE_FLOAT, 1, &alpha},
        {names[pass].beta, CUDNN_TYPE_FLOAT, 1, &beta},
    };
    return build(gpu, names[pass].type, attributes, LENGTH(attributes), false);
}

static void describe_graph(Gpu *gpu, const ConvProduct *product, bool accumulate, EngineList *list) {
    for (Operand operand = 0; operand < OPERAND_COUNT; operand++)
        list->tensors[operand] = describe_tensor(gpu, product, operand);
    list->convolution = describe_convolution(gpu, &product->shape);
    list->operation = describe_operation(gpu, product->pass, accumulate, list);
    const Attribute attributes[] = {
        {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &list->operation},
        {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->cudnn},
    };
    list->graph = build(gpu, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, attributes, LENGTH(attributes), true);
}

// A set with a bit for each note; all of them if cuDNN does not tell. Both kinds of note are enums, which have the size
// of an int.
static uint64_t notes_of(Gpu *gpu, Descriptor engine, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type) {
    int notes[MAX_NOTES] = {0};
    int64_t count = get(gpu, engine, name, type, 0, NULL);
    if (count > 0)
        count = get(gpu, engine, name, type, count < MAX_NOTES ? count : MAX_NOTES, notes);
    uint64_t set = count < 0 ? UINT64_MAX : 0;
    for (int64_t i = 0; i < count && i < MAX_NOTES; i++)
        set |= notes[i] < 64 ? (uint64_t)1 << notes[i] : 0;
    return set;
}

#define NOTE(name) ((uint64_t)1 << CUDNN_NUMERICAL_NOTE_##name)

// False for an engine that rounds more than the precision allows, or that would first have to be compiled.
static bool judge(Gpu *gpu, Engine *engine) {
    Descriptor descriptor = create(gpu, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    const bool known =
        get(gpu, engine->config, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &descriptor) >= 0 &&
        get(gpu, descriptor, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &engine->index) >= 0;
    const uint64_t notes = notes_of(gpu, descriptor, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
    const uint64_t behaviour = notes_of(gpu, descriptor, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    destroy(descriptor);
    engine->deterministic = !(notes & NOTE(NONDETERMINISTIC));
    engine->transforms = (notes & (NOTE(FFT) | NOTE(WINOGRAD))) != 0;
    const uint64_t banned = NOTE(DOWN_CONVERT_INPUTS) | NOTE(REDUCED_PRECISION_REDUCTION) |
                            (gpu->device.precision == PRECISION_FP32 ? NOTE(TENSOR_CORE) : 0);
    return known && !(notes & banned) && !(behaviour >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1);
}

static bool plan(Gpu *gpu, Engine *engine) {
    const Attribute attributes[] = {
        {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->cudnn},
        {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine->config},
    };
    engine->plan = build(gpu, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, attributes, LENGTH(attributes), true);
    int64_t bytes = 0;
    if (!engine->plan ||
        get(gpu, engine->plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes) < 1)
        return false;
    engine->workspace_bytes = (size_t)bytes;
    return true;
}

static void engine_free(const Engine *engine) {
    destroy(engine->plan);
    destroy(engine->config);
}

// SIZE_MAX if no engine of the list is deterministic.
static size_t least_workspace(const EngineList *list) {
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < list->count; i++)
        if (list->engines[i].deterministic)
            least = min_size(least, list->engines[i].workspace_bytes);
    return least;
}

static bool is_complete(const EngineList *list, size_t wanted, bool frugal) {
    return list->count >= wanted && (!frugal || least_workspace(list) <= LITTLE_WORKSPACE);
}

// The heuristics often put a dozen settings of one engine first. One engine may fill only two thirds of the list,
// so that the tuner has others to time if the heuristics are wrong about it.
static bool is_overrepresented(const EngineList *list, const Engine *engine, size_t wanted) {
    size_t settings = 0;
    for (size_t i = 0; i < list->count; i++)
        settings += list->engines[i].index == engine->index;
    return settings >= wanted - wanted / 3;
}

// Keeps or destroys the config. Beyond `wanted` engines, the list keeps one more: that with the least workspace.
static void consider(Gpu *gpu, Descriptor config, size_t wanted, bool frugal, EngineList *list) {
    Engine engine = {.config = config};
    const bool extra = list->count >= wanted;
    if (is_complete(list, wanted, frugal) || !judge(gpu, &engine) ||
        (extra ? !engine.deterministic : is_overrepresented(list, &engine, wanted)) || !plan(gpu, &engine) ||
        (extra && engine.workspace_bytes >= least_workspace(list))) {
        engine_free(&engine);
        return;
    }
    if (list->count > wanted)
        engine_free(&list->engines[--list->count]);
    list->engines[list->count++] = engine;
}

static bool is_one_engine(const EngineList *list) {
    for (size_t i = 1; i < list->count; i++)
        if (list->engines[i].index != list->engines[0].index)
            return false;
    return list->count > 0;
}

// As `consider`, for the spare, which serves if the listed engine fails: the first other one, preferably deterministic.
static void consider_spare(Gpu *gpu, Descriptor config, EngineList *list) {
    Engine engine = {.config = config};
    const Engine *spare = &list->spare;
    if (spare->deterministic || !judge(gpu, &engine) || engine.index == list->engines[0].index ||
        (spare->plan && !engine.deterministic) || !plan(gpu, &engine)) {
        engine_free(&engine);
        return;
    }
    engine_free(spare);
    list->spare = engine;
}

// With `wanted` 0, it looks for the spare.
// The results are fetched into descriptors that the caller has created. No results is no error.
static void consult(Gpu *gpu, cudnnBackendHeurMode_t mode, size_t wanted, bool frugal, EngineList *list) {
    const Attribute attributes[] = {
        {CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &list->graph},
        {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode},
    };
    Descriptor heuristics = build(gpu, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, attributes, LENGTH(attributes), true);
    if (!heuristics)
        return;
    const cudnnBackendAttributeName_t results = CUDNN_ATTR_ENGINEHEUR_RESULTS;
    const int64_t offered = get(gpu, heuristics, results, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    const int64_t count = offered < MAX_CONFIGS ? offered : MAX_CONFIGS;
    Descriptor configs[MAX_CONFIGS];
    for (int64_t i = 0; i < count; i++)
        configs[i] = create(gpu, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    const int64_t found = count > 0 ? get(gpu, heuristics, results, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, configs) : 0;
    for (int64_t i = 0; i < count; i++) {
        if (i < found && wanted)
            consider(gpu, configs[i], wanted, frugal, list);
        else if (i < found)
            consider_spare(gpu, configs[i], list);
        else
            destroy(configs[i]);
    }
    destroy(heuristics);
}

void engines_list(Gpu *gpu, const ConvProduct *product, bool accumulate, size_t wanted, bool frugal, EngineList *list) {
    *list = (EngineList){0};
    describe_graph(gpu, product, accumulate, list);
    if (!list->graph)
        return;
    consult(gpu, CUDNN_HEUR_MODE_A, wanted, frugal, list);
    // The fallback engines are slow, so they never merely fill the list.
    const size_t enough = min_size(wanted, max_size(list->count, 1));
    if (!is_complete(list, enough, frugal))
        consult(gpu, CUDNN_HEUR_MODE_FALLBACK, enough, frugal, list);
    if (frugal && is_one_engine(list))
        consult(gpu, CUDNN_HEUR_MODE_FALLBACK, 0, frugal, list);
}

void engines_free(EngineList *list) {
    for (size_t i = 0; i < list->count; i++)
        engine_free(&list->engines[i]);
    engine_free(&list->spare);
    destroy(list->graph);
    destroy(list->operation);
    destroy(list->convolution);
    for (Operand operand = 0; operand < OPERAND_COUNT; operand++)
        destroy(list->tensors[operand]);
}

void engine_run(Gpu *gpu, const Engine *engine, void *const operands[OPERAND_COUNT], void *workspace) {
    const Attribute attributes[] = {
        {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1, &workspace},
        {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, OPERAND_COUNT, operands},
        {CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, OPERAND_COUNT, operand_ids},
    };
    Descriptor pack = build(gpu, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, attributes, LENGTH(attributes), false);
    const cudnnStatus_t status =
        pack ? cudnn.cudnnBackendExecute(gpu->cudnn, engine->plan, pack) : CUDNN_STATUS_SUCCESS;
    const bool starved = status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    if (status != CUDNN_STATUS_SUCCESS)
        gpu_refuse(gpu, starved ? ATTEMPT_STARVED : ATTEMPT_REFUSED, "cudnnBackendExecute", cause_of(status).text);
    destroy(pack);
}
