// The sum, the product or the maximum of several inputs, whose sides of 1 are repeated to match the others'.
// A plain sum is one layer, which has TRAIT_SUM. Any other section is a series of layers with two inputs each.
#include "net/builder.h"
#include "net/step.h"

typedef struct {
    Numbers factors;
} CombineOptions;

static const Option add_options[] = {
    {"factors", OPTION_NUMBERS, offsetof(CombineOptions, factors), NULL, -MAX_REAL, MAX_REAL,
     .help = "A factor for each input, such as `1, -1`; without it, all are 1."},
    {0},
};

static bool sides_agree(size_t a, size_t b) {
    return a == b || a == 1 || b == 1;
}

static bool check_shapes(Builder *builder) {
    static const char *const verbs[] = {
        [COMBINE_SUM] = "add", [COMBINE_PRODUCT] = "multiply", [COMBINE_MAX] = "compare"};
    for (size_t i = 1; i < builder->input_count; i++)
        for (size_t k = 0; k < i; k++) {
            const Layer *a = &builder->net->layers[builder->inputs[k]], *b = &builder->net->layers[builder->inputs[i]];
            if (!sides_agree(a->shape.c, b->shape.c) || !sides_agree(a->shape.h, b->shape.h) ||
                !sides_agree(a->shape.w, b->shape.w))
                return fail_key(
                    builder, "input",
                    "cannot %s `%s` (" SHAPE_FORMAT ") and `%s` (" SHAPE_FORMAT
                    "), as each side must be equal or 1; give them one shape, for example with a 1x1 `conv`",
                    verbs[builder->type->variant], layer_section_name(a), SHAPE_SIDES(a->shape), layer_section_name(b),
                    SHAPE_SIDES(b->shape));
        }
    return true;
}

static float factor_of(const Numbers *factors, size_t input) {
    return factors->count ? (float)factors->values[input] : 1;
}

static bool is_plain_sum(const Builder *builder, const Numbers *factors) {
    bool plain = builder->type->variant == COMBINE_SUM;
    for (size_t i = 0; i < builder->input_count; i++)
        plain &= factor_of(factors, i) == 1 &&
                 shape_equal(builder_shape(builder, builder->inputs[i]), builder_shape(builder, builder->inputs[0]));
    return plain;
}

static bool add_pair(Builder *builder, const char *suffix, const size_t inputs[2], float a_factor, float b_factor) {
    const Shape a = builder_shape(builder, inputs[0]), b = builder_shape(builder, inputs[1]);
    const Shape out = {max_size(a.c, b.c), max_size(a.h, b.h), max_size(a.w, b.w)};
    const CombineShape shape = {(CombineKind)builder->type->variant, 0, a, b, out, a_factor, b_factor};
    Layer *layer = builder_add(builder, builder->type, suffix, inputs, 2, out);
    if (!layer)
        return false;
    layer->traits &= ~(unsigned)(TRAIT_SUM | (a.c == b.c ? 0 : TRAIT_SYMMETRIC));
    BUILDER_FINGERPRINT(builder, a_factor, b_factor);
    return builder_set_settings(builder, &shape, sizeof shape);
}

static bool expand(Builder *builder, const void *values) {
    const Numbers *factors = &((const CombineOptions *)values)->factors;
    const size_t count = builder->input_count, *inputs = builder->inputs;
    if (factors->count && factors->count != count)
        return fail_key(builder, "factors", "has %zu inputs, but `factors` gives %zu; write one for each input", count,
                        factors->count);
    if (!check_shapes(builder))
        return false;
    if (is_plain_sum(builder, factors))
        return builder_add(builder, builder->type, "", inputs, count, builder_shape(builder, inputs[0])) != NULL;
    for (size_t i = 1; i < count; i++) {
        char suffix[32] = "";
        if (i + 1 < count)
            snprintf(suffix, sizeof suffix, ".part%zu", i);
        const size_t pair[] = {i == 1 ? inputs[0] : builder_last(builder), inputs[i]};
        if (!add_pair(builder, suffix, pair, i == 1 ? factor_of(factors, 0) : 1, factor_of(factors, i)))
            return false;
    }
    return true;
}

static CombineShape shape_of(const Step *step, const Layer *layer) {
    CombineShape shape = *(const CombineShape *)layer->settings;
    shape.batch = step->records;
    return shape;
}

// The buffer, if a tensor of this shape and the layer's output can replace each other.
static Buffer if_whole(const Layer *layer, Shape shape, Buffer buffer) {
    return shape_equal(shape, layer->shape) ? buffer : NO_BUFFER;
}

static Buffer forward(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    Buffer a = step_value(step, layer->inputs[0]);
    if (layer_is(layer, TRAIT_SUM)) {
        for (size_t i = 1; i < layer->input_count; i++)
            a = step_add(step, layer->shape, a, step_value(step, layer->inputs[i]));
        return a;
    }
    const CombineShape shape = shape_of(step, layer);
    const Buffer b = step_value(step, layer->inputs[1]);
    const Buffer y = step_tensor(step, shape.out, if_whole(layer, shape.a, a), if_whole(layer, shape.b, b));
    const CombineOp op = {shape, step_address(step, a), step_address(step, b), step_address(step, y)};
    STEP_CALL(step, combine, &op);
    return y;
}

// Whether the input's gradient is the output's.
static bool passes_gradient(const Layer *layer, size_t input) {
    if (layer_is(layer, TRAIT_SUM))
        return true;
    const CombineShape *shape = layer->settings;
    return shape->kind == COMBINE_SUM && (input ? shape->b_factor : shape->a_factor) == 1 &&
           shape_equal(input ? shape->b : shape->a, shape->out);
}

static bool computes_gradient(const Step *step, const Layer *layer, size_t input) {
    return !passes_gradient(layer, input) && step_needs_gradient(step, layer->inputs[input]);
}

static void compute_gradients(Step *step, const Layer *layer, Buffer dy) {
    const CombineShape shape = shape_of(step, layer);
    const bool needs_da = computes_gradient(step, layer, 0), needs_db = computes_gradient(step, layer, 1);
    const bool compares = shape.kind == COMBINE_MAX, multiplies = shape.kind == COMBINE_PRODUCT;
    const Buffer a = step_value(step, compares || (multiplies && needs_db) ? layer->inputs[0] : NET_NONE);
    const Buffer b = step_value(step, compares || (multiplies && needs_da) ? layer->inputs[1] : NET_NONE);
    const Buffer da = needs_da ? step_tensor(step, shape.a, if_whole(layer, shape.a, dy), NO_BUFFER) : NO_BUFFER;
    const Buffer db = needs_db ? step_tensor(step, shape.b, if_whole(layer, shape.b, dy), NO_BUFFER) : NO_BUFFER;
    const CombineBackwardOp op = {.shape = shape,
                                  .a = step_address(step, a),
                                  .b = step_address(step, b),
                                  .dy = step_address(step, dy),
                                  .da = step_address(step, da),
                                  .db = step_address(step, db),
                                  .scratch =
                                      step_scratch(step, step->device->operations.record_sums_scratch, shape.out)};
    STEP_CALL(step, combine_backward, &op);
    step_give_gradient(step, needs_da ? layer->inputs[0] : NET_NONE, da, false);
    step_give_gradient(step, needs_db ? layer->inputs[1] : NET_NONE, db, false);
}

static void backward(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    if (computes_gradient(step, layer, 0) || computes_gradient(step, layer, 1))
        compute_gradients(step, layer, dy);
    const bool shared = passes_gradient(layer, 0) && passes_gradient(layer, 1);
    for (size_t i = 0; i < layer->input_count; i++)
        if (passes_gradient(layer, i))
            step_give_gradient(step, layer->inputs[i], dy, shared);
}

static void print_term(const Layer *layer, size_t input, FILE *formula) {
    const CombineShape *shape = layer->settings;
    const float factor = layer_is(layer, TRAIT_SUM) ? 1 : input ? shape->b_factor : shape->a_factor;
    if (factor == 1)
        fprintf(formula, "x%zu", input);
    else
        fprintf(formula, "Mul(x%zu, %.9e)", input, factor);
}

static void onnx(const Layer *layer, FILE *formula) {
    static const char *const operators[] = {[COMBINE_SUM] = "Add(", [COMBINE_PRODUCT] = "Mul(", [COMBINE_MAX] = "Max("};
    for (size_t i = 1; i < layer->input_count; i++)
        fputs(operators[layer->type->variant], formula);
    print_term(layer, 0, formula);
    for (size_t i = 1; i < layer->input_count; i++) {
        fputs(", ", formula);
        print_term(layer, i, formula);
        fputc(')', formula);
    }
}

#define COMBINE_TYPE(type_name, kind, more_traits, table, meaning)                                           \
    {                                                                                                        \
        .name = (type_name), .help = (meaning), .traits = TRAIT_SYMMETRIC | TRAIT_PER_PIXEL | (more_traits), \
        .variant = (kind), .options = (table), .options_bytes = sizeof(CombineOptions), .many_inputs = true, \
        .expand = expand, .forward = forward, .backward = backward, .onnx = onnx                             \
    }

const LayerType add_type = COMBINE_TYPE("add", COMBINE_SUM, TRAIT_SUM, add_options,
                                        "The sum of two or more inputs, which [broadcast](#broadcasting).");
const LayerType mul_type = COMBINE_TYPE("mul", COMBINE_PRODUCT, TRAIT_CHEAP, NULL,
                                        "The product of two or more inputs, which [broadcast](#broadcasting).");
const LayerType max_type = COMBINE_TYPE(
    "max", COMBINE_MAX, TRAIT_CHEAP, NULL,
    "The largest of two or more inputs, value by value. They [broadcast](#broadcasting), and a tie goes to the first.");
