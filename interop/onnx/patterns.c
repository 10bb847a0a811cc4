#include "interop/onnx/patterns.h"

#include "device/reference/reference.h"

#include <math.h>

// Activations are recognised by their values, since each exporter orders the factors and sums in its own way.
enum { MAX_PARTS = 16 }; // layers in one spelling
// clang-format off
static const double PROBES[] = {-1, 0, 1e-3, -1e-3, 0.3, -0.3, 0.9, 1.6, -1.6, 2.3, -2.3, 2.9, -2.9, 3.1, -3.1, 4.5, -4.5,
                                5.9, 6.1, -6.1, 12, -12, 100, -100, 1e5, -1e5, 1e15, -1e15};
// clang-format on
#define TOLERANCE 2e-6
#define HALF_PRECISION_TOLERANCE 3e-3

typedef struct {
    double at[LENGTH(PROBES)];
} Curve;

static bool is_element_wise(const Draft *draft) {
    return draft->kind == DRAFT_ACTIVATION || draft->kind == DRAFT_FUNCTION || draft->kind == DRAFT_POWER ||
           draft->kind == DRAFT_ADD || draft->kind == DRAFT_MUL || draft->kind == DRAFT_MAX;
}

static double value_of(const Draft *draft, double a, double b) {
    switch (draft->kind) {
    case DRAFT_ACTIVATION:
        return reference_activation(draft->activation, a);
    case DRAFT_FUNCTION:
        return draft->function(a);
    case DRAFT_POWER:
        return pow(draft->power.factor * a + draft->power.shift, draft->power.exponent);
    case DRAFT_ADD:
        return draft->factors[0] * a + draft->factors[1] * b;
    default:
        return draft->kind == DRAFT_MUL ? a * b : fmax(a, b);
    }
}

static size_t place_among(Draft *const *parts, const Draft *part) {
    size_t place = 0;
    while (parts[place] != part)
        place++;
    return place;
}

// parts[0] as a function of parts[root].
static Curve trace_curve(Draft *const *parts, size_t root) {
    Curve curves[MAX_PARTS];
    memcpy(curves[root].at, PROBES, sizeof PROBES);
    for (size_t part = root; part-- > 0;) {
        const Draft *draft = parts[part];
        const Curve *a = &curves[place_among(parts, draft->inputs[0])];
        const Curve *b = &curves[place_among(parts, draft->inputs[draft->input_count - 1])];
        for (size_t i = 0; i < LENGTH(PROBES); i++)
            curves[part].at[i] = value_of(draft, a->at[i], b->at[i]);
    }
    return curves[0];
}

// Where the activation is 0, the curve must be too, so that an added epsilon is never lost.
static double distance(const Curve *curve, Activation activation, double limit) {
    double largest = 0;
    for (size_t i = 0; i < LENGTH(PROBES) && largest <= limit; i++) {
        const double wanted = reference_activation(activation, PROBES[i]);
        const double size = wanted == 0 ? 1e-30 : fabs(wanted) + fmin(fabs(PROBES[i]), 1);
        const double error = fabs(curve->at[i] - wanted) / size;
        largest = isnan(error) ? INFINITY : fmax(largest, error);
    }
    return largest;
}

// ACTIVATION_NONE is found for the identity.
static bool closest_activation(const Curve *curve, double limit, Activation *found) {
    bool any = false;
    for (ActivationKind kind = ACTIVATION_NONE; kind < ACTIVATION_COUNT; kind++) {
        const bool has_number = kind == ACTIVATION_LEAKY_RELU || kind == ACTIVATION_ELU;
        const double unit = reference_activation((Activation){kind, 1}, PROBES[0]);
        const Activation activation = {kind, has_number ? (float)(curve->at[0] / unit) : 0};
        const double error = has_number && !(activation.slope > 0) ? INFINITY : distance(curve, activation, limit);
        if (error < limit) {
            *found = activation;
            limit = error;
            any = true;
        }
    }
    return any;
}

static bool is_square(const Curve *curve) {
    for (size_t i = 0; i < LENGTH(PROBES); i++)
        if (curve->at[i] != PROBES[i] * PROBES[i])
            return false;
    return true;
}

static Draft *plain_activation(Importer *importer, Draft *x, Activation activation) {
    Draft *draft = draft_alike(importer, DRAFT_ACTIVATION, x);
    if (draft)
        draft->activation = activation;
    return draft;
}

static Draft *plain_power(Importer *importer, Draft *x, PowerTerms terms) {
    Draft *draft = draft_alike(importer, DRAFT_POWER, x);
    if (draft)
        draft->power = terms;
    return draft;
}

// Lists `last` and the layers before it, latest first, as far as they are element-wise. `last` depends on a root only.
static size_t list_parts(Draft *last, Draft *parts[MAX_PARTS + 2], bool is_root[MAX_PARTS]) {
    size_t count = 1, done = 0;
    parts[0] = last;
    for (; done < count && done + 1 < MAX_PARTS && count <= MAX_PARTS && is_element_wise(parts[done]); done++) {
        for (size_t k = 0; k < parts[done]->input_count; k++) {
            Draft *input = parts[done]->inputs[k];
            size_t place = done + 1;
            while (place < count && parts[place]->number > input->number)
                place++;
            if (place < count && parts[place] == input)
                continue;
            memmove(&parts[place + 1], &parts[place], (count++ - place) * sizeof(Draft *));
            parts[place] = input;
        }
        is_root[done + 1] = count == done + 2;
    }
    return done;
}

static Draft *recognise(Importer *importer, Draft *last) {
    Draft *parts[MAX_PARTS + 2];
    bool is_root[MAX_PARTS];
    for (size_t root = last ? list_parts(last, parts, is_root) : 0; root > 0; root--) {
        if (!is_root[root] || (root == 1 && last->input_count == 1))
            continue;
        if (!importer_spend(importer, root * LENGTH(PROBES)))
            return NULL;
        const Curve curve = trace_curve(parts, root);
        Activation activation;
        if (is_square(&curve))
            return plain_power(importer, parts[root], (PowerTerms){1, 0, 2});
        if (closest_activation(&curve, importer->has_half_precision ? HALF_PRECISION_TOLERANCE : TOLERANCE,
                               &activation))
            return activation.kind == ACTIVATION_NONE ? parts[root]
                                                      : plain_activation(importer, parts[root], activation);
    }
    return last;
}

Draft *make_activation(Importer *importer, Draft *x, Activation activation) {
    return recognise(importer, plain_activation(importer, x, activation));
}

Draft *make_function(Importer *importer, Draft *x, double (*function)(double)) {
    Draft *draft = draft_alike(importer, DRAFT_FUNCTION, x);
    if (draft)
        draft->function = function;
    return recognise(importer, draft);
}

Draft *make_power(Importer *importer, Draft *x, PowerTerms terms) {
    if (terms.factor == 1 && terms.shift == 0 && terms.exponent == 1)
        return x;
    return recognise(importer, plain_power(importer, x, terms));
}

Draft *make_affine(Importer *importer, Draft *x, double factor, double shift) {
    return make_power(importer, x, (PowerTerms){factor, shift, 1});
}

// relu(sign · (x - bound))
static Draft *excess(Importer *importer, Draft *x, double sign, double bound) {
    return make_activation(importer, make_affine(importer, x, sign, -sign * bound), (Activation){ACTIVATION_RELU, 0});
}

Draft *make_clip(Importer *importer, Draft *x, double low, double high) {
    // Shifting by a distant bound would cost digits, so then what lies beyond the bounds is taken off instead.
    if (low < -16 || !(low < high)) {
        if (isfinite(low))
            x = make_combination(importer, DRAFT_ADD, x, excess(importer, x, -1, low), 1);
        return isfinite(high) ? make_combination(importer, DRAFT_ADD, x, excess(importer, x, 1, high), -1) : x;
    }
    if (!isfinite(high))
        return make_affine(importer, excess(importer, x, 1, low), 1, low);
    const double factor = 6 / (high - low);
    Draft *clipped =
        make_activation(importer, make_affine(importer, x, factor, -low * factor), (Activation){ACTIVATION_RELU6, 0});
    return make_affine(importer, clipped, 1 / factor, low);
}

bool powers_compose(PowerTerms inner, PowerTerms outer, PowerTerms *both) {
    if (inner.exponent == 1)
        *both = (PowerTerms){inner.factor * outer.factor, inner.shift * outer.factor + outer.shift, outer.exponent};
    else if (inner.exponent == 0.5 && outer.factor == 1 && outer.shift == 0)
        *both = (PowerTerms){inner.factor, inner.shift, outer.exponent / 2};
    else
        return false;
    return true;
}

// Steps back from `x` over powers, and returns them as one.
static PowerTerms skip_powers(const Draft **x) {
    PowerTerms terms = {1, 0, 1};
    for (size_t i = 0; i < MAX_PARTS && (*x)->kind == DRAFT_POWER; i++, *x = (*x)->inputs[0])
        if (i == 0)
            terms = (*x)->power;
        else if (!powers_compose((*x)->power, terms, &terms))
            break;
    return terms;
}

enum { OVER_PIXELS = 1, OVER_CHANNELS = 2 };

// Steps back from `x` over a mean, and returns what that is taken over.
static unsigned skip_mean(const Draft **x) {
    unsigned over = 0;
    if ((*x)->kind == DRAFT_CHANNEL_MEAN)
        over |= OVER_CHANNELS, *x = (*x)->inputs[0];
    if ((*x)->kind == DRAFT_AVG_POOL && (*x)->global)
        over |= OVER_PIXELS, *x = (*x)->inputs[0];
    return over;
}

// x, if this is x - mean(x).
static Draft *centred_input(const Draft *centred, unsigned over) {
    if (centred->kind != DRAFT_ADD || centred->factors[1] != -1)
        return NULL;
    const Draft *mean = centred->inputs[1];
    return skip_mean(&mean) == over && mean == centred->inputs[0] ? centred->inputs[0] : NULL;
}

// (x - mean(x)) · (mean((x - mean(x))²) + epsilon)^-1/2, or NULL.
static Draft *recognise_norm(Importer *importer, const Draft *centred, const Draft *factor) {
    const PowerTerms root = skip_powers(&factor);
    const unsigned over = skip_mean(&factor);
    const PowerTerms square = skip_powers(&factor);
    Draft *x = centred_input(centred, over);
    if (!x || !over || centred_input(factor, over) != x || root.factor != 1 || !(root.shift > 0) ||
        root.exponent != -0.5 || square.factor != 1 || square.shift != 0 || square.exponent != 2)
        return NULL;
    const DraftKind kind = over == OVER_CHANNELS ? DRAFT_LAYER_NORM
                           : over == OVER_PIXELS ? DRAFT_INSTANCE_NORM
                                                 : DRAFT_GROUP_NORM;
    Draft *norm = draft_alike(importer, kind, x);
    return draft_key(importer, norm, "%sepsilon = %s", kind == DRAFT_GROUP_NORM ? "groups = 1\n" : "",
                     key_number(root.shift).text);
}

Draft *make_combination(Importer *importer, DraftKind kind, Draft *a, Draft *b, double b_factor) {
    if (!a || !b)
        return NULL;
    Draft *draft = kind == DRAFT_MUL ? recognise_norm(importer, a, b) : NULL;
    if (draft || (kind == DRAFT_MUL && (draft = recognise_norm(importer, b, a))))
        return draft;
    const Shape shape = {max_size(a->shape.c, b->shape.c), max_size(a->shape.h, b->shape.h),
                         max_size(a->shape.w, b->shape.w)};
    if (!(draft = draft_join(importer, kind, (Draft *[]){a, b}, 2, shape)))
        return NULL;
    draft->factors[0] = 1;
    draft->factors[1] = b_factor;
    return recognise(importer, draft);
}
