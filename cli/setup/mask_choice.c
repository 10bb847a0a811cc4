#include "cli/setup/mask_choice.h"

#include "cli/setup/class_count.h"
#include "data/labels.h"
#include "data/masks.h"
#include "layers/registry.h"
#include "net/expand_blocks.h"

// What a config's layers say of their labels.
typedef struct {
    Shape input;
    bool needs_masks;       // a key or a type has no meaning without them
    bool filters_per_class; // it has `filters = classes`
    LabelReader readers[MAX_HEADS];
    size_t reader_count;
} Signs;

static bool has_sides(Shape shape, Pair sides) {
    return shape.h == sides.h && shape.w == sides.w;
}

static Signs read_signs(const Session *session) {
    const Config *layers = session->unexpanded.section_count ? &session->unexpanded : &session->config;
    Signs signs = {.input = data_layout(session->data, 1).data.shape};
    for (size_t i = 0; i < layers->section_count; i++) {
        const ConfigSection *section = &layers->sections[i];
        signs.filters_per_class |= class_count_is_asked(config_value(section, "filters"));
        signs.needs_masks |= config_chooses(layers, section->name, "mean_over", "samples");
    }
    signs.reader_count = net_find_label_readers(layers, &layer_registry, signs.input, signs.readers);
    for (size_t i = 0; i < signs.reader_count; i++)
        signs.needs_masks |= signs.readers[i].type == &dice_loss_type;
    return signs;
}

// Whether the net cannot read an integer for each of these pixels as floats, one for each input of a loss.
static bool takes_offer(const Signs *signs, Pair offer) {
    for (const LabelReader *reader = signs->readers; reader < signs->readers + signs->reader_count; reader++) {
        const Shape shape = reader->shape;
        const bool has_map = has_sides(shape, offer) || has_sides(shape, (Pair){signs->input.h, signs->input.w}) ||
                             (reader->type == &softmax_loss_type && shape_pixels(shape) > 1);
        if (reader->type == &iou_type || (has_map && shape.c > 1 && shape_size(shape) != offer.h * offer.w))
            return true;
    }
    return signs->needs_masks || signs->filters_per_class;
}

// A classifier may have an `iou` too, but not of a map of its input's size.
static bool judges_pixels(const Signs *signs) {
    const Pair sides = {signs->input.h, signs->input.w};
    for (const LabelReader *reader = signs->readers; reader < signs->readers + signs->reader_count; reader++)
        if (reader->type == &iou_type && has_sides(reader->shape, sides) && shape_pixels(reader->shape) > 1)
            return true;
    return false;
}

static bool is_segmenter(const Session *session, bool has_set) {
    const Pair offer = data_mask_offer(session->data);
    if (has_set && !offer.h)
        return false;
    const Signs signs = read_signs(session);
    if (offer.h)
        return takes_offer(&signs, offer);
    const bool is_trained = session->checkpoint.path && !session->starts_run; // a segmenter would have stored the key
    return signs.needs_masks || (!is_trained && judges_pixels(&signs));
}

bool masks_choose(Session *session, const DataRequest *request, Error *error) {
    Config *config = &session->config;
    const bool is_stated = config_entry(config_section(config, "data"), "label_kind") &&
                           !config_chooses(config, "data", "label_kind", "auto");
    if (is_stated || data_label_kind(session->data) == LABELS_MASK)
        return true;
    const bool has_set = data_has_set(session->data, SET_TRAIN) || data_has_set(session->data, SET_TEST);
    if (!is_segmenter(session, has_set))
        return true;
    if (!config_set(config, "data", "label_kind", label_kind_names[LABELS_MASK], error))
        return false;
    if (has_set)
        return data_take_masks(session->data, error);
    data_close(session->data);
    session->data = data_open(config, request, error);
    return session->data != NULL;
}
