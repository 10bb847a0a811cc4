#include "interop/onnx/draft.h"

#include <stdarg.h>

Draft *draft_join(Importer *importer, DraftKind kind, Draft *const *inputs, size_t count, Shape shape) {
    const Dims dims = {3, {shape.c, shape.h, shape.w}};
    if (dims_count(&dims) == 0 || dims_count(&dims) > TENSOR_MAX_ELEMENTS)
        return importer_refuse(importer,
                               "gives %zux%zux%zu values a sample, which is none or too many; check the "
                               "input's size, which --shape changes",
                               shape.c, shape.h, shape.w);
    Draft *draft = importer_allocate(importer, 1, sizeof *draft);
    Draft **copies = importer_allocate(importer, count, sizeof(Draft *));
    if (!draft || !copies)
        return NULL;
    *draft = (Draft){kind, importer->drafts.size / sizeof(Draft *), importer->node, copies, count, shape, .keys = ""};
    draft->follows_weights = draft_has_filters(draft);
    for (size_t i = 0; i < count; i++) {
        if (!(copies[i] = inputs[i]))
            return NULL;
        draft->follows_weights |= inputs[i]->follows_weights;
    }
    const bool listed = bytes_append(&importer->drafts, &draft, sizeof(Draft *)) || fail_memory(importer->error);
    return importer_check(importer, listed) ? draft : NULL;
}

Draft *draft_new(Importer *importer, DraftKind kind, Draft *input, Shape shape) {
    return input ? draft_join(importer, kind, &input, 1, shape) : NULL;
}

Draft *draft_alike(Importer *importer, DraftKind kind, Draft *input) {
    return input ? draft_new(importer, kind, input, input->shape) : NULL;
}

Draft *draft_key(Importer *importer, Draft *draft, const char *format, ...) {
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return draft && (draft->keys = importer_print(importer, "%s%s\n", draft->keys, line)) ? draft : NULL;
}

static size_t rows_of(const size_t sides[SIDE_COUNT]) {
    return sides[SIDE_TOP] + sides[SIDE_BOTTOM];
}

static size_t columns_of(const size_t sides[SIDE_COUNT]) {
    return sides[SIDE_LEFT] + sides[SIDE_RIGHT];
}

static Draft *with_sides(Importer *importer, DraftKind kind, Draft *input, bool takes_over,
                         const size_t sides[SIDE_COUNT], Shape shape) {
    Draft *draft = draft_new(importer, kind, takes_over ? input->inputs[0] : input, shape);
    for (size_t side = 0; draft && side < SIDE_COUNT; side++)
        draft->sides[side] = sides[side] + (takes_over ? input->sides[side] : 0);
    if (draft)
        draft->sized = takes_over && input->sized;
    return draft;
}

Draft *draft_pad(Importer *importer, Draft *input, const size_t sides[SIDE_COUNT], const char *mode, double value) {
    if (!input || rows_of(sides) + columns_of(sides) == 0)
        return input;
    const bool same_way = input->kind == DRAFT_PAD && input->pad_mode == mode && input->pad_value == value;
    const bool overlaps = (rows_of(sides) && rows_of(input->sides)) || (columns_of(sides) && columns_of(input->sides));
    const Shape shape = {input->shape.c, input->shape.h + rows_of(sides), input->shape.w + columns_of(sides)};
    Draft *pad = with_sides(importer, DRAFT_PAD, input, same_way && !(mode && overlaps), sides, shape);
    if (pad) {
        pad->pad_mode = mode;
        pad->pad_value = value;
    }
    return pad;
}

Draft *draft_crop(Importer *importer, Draft *input, const size_t sides[SIDE_COUNT]) {
    if (!input || rows_of(sides) + columns_of(sides) == 0)
        return input;
    const Shape shape = {input->shape.c, input->shape.h - rows_of(sides), input->shape.w - columns_of(sides)};
    return with_sides(importer, DRAFT_CROP, input, input->kind == DRAFT_CROP, sides, shape);
}

Draft *draft_global_pool(Importer *importer, DraftKind kind, Draft *input) {
    Draft *pool = input ? draft_new(importer, kind, input, (Shape){input->shape.c, 1, 1}) : NULL;
    if (pool)
        pool->global = true;
    return draft_key(importer, pool, "global = true");
}

const char *activation_name(Activation activation) {
    static const char *const names[] = {ACTIVATION_NAMES};
    return names[activation.kind];
}

const char *draft_type(const Draft *draft) {
#define DRAFT_TYPE(KIND, type) type,
    static const char *const types[] = {DRAFT_KINDS(DRAFT_TYPE)};
    if (draft->kind == DRAFT_POWER && draft->power.exponent == 1)
        return types[DRAFT_SCALE];
    return types[draft->kind] ? types[draft->kind] : activation_name(draft->activation);
}

KeyText key_number(double value) {
    KeyText key;
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(key.text, sizeof key.text, "%.*g", digits, (float)value + 0.0);
        if (strtof(key.text, NULL) == (float)value)
            break;
    }
    return key;
}

KeyText key_pair(Pair pair) {
    KeyText key;
    if (pair.h == pair.w)
        snprintf(key.text, sizeof key.text, "%zu", pair.h);
    else
        snprintf(key.text, sizeof key.text, "%zux%zu", pair.h, pair.w);
    return key;
}

KeyText key_sides(const size_t sides[SIDE_COUNT]) {
    if (sides[SIDE_TOP] == sides[SIDE_BOTTOM] && sides[SIDE_LEFT] == sides[SIDE_RIGHT])
        return key_pair((Pair){sides[SIDE_TOP], sides[SIDE_LEFT]});
    KeyText key;
    snprintf(key.text, sizeof key.text, "%zu, %zu, %zu, %zu", sides[0], sides[1], sides[2], sides[3]);
    return key;
}
