#include "net/heads.h"

#include "data/sources/registry.h"
#include "net/set_metric.h"
#include "net/targets.h"

#include <string.h>

typedef struct {
    const char *target;
    int64_t ignore_label;
} HeadOptions;

static const Option head_options[] = {
    {"target", OPTION_TEXT, offsetof(HeadOptions, target), "label",
     .help =
         "`label`, `policy` or `winner` from the data; or `data` or an earlier layer, which is then held constant."},
    {"ignore_label", OPTION_INTEGER, offsetof(HeadOptions, ignore_label), NULL, INT32_MIN, INT32_MAX,
     .help = "Samples, or pixels of a mask, with this class number do not count."},
    {0},
};

const SharedKeys head_keys = {"Target", head_options, sizeof(HeadOptions), NULL};

static size_t find_or_add_target(Net *net, const char *name) {
    for (size_t i = 0; i < net->target_count; i++)
        if (strcmp(net->targets[i].name, name) == 0)
            return i;
    net->targets[net->target_count] = (NetTarget){.name = name, .layer = net->layer_count};
    return net->target_count++;
}

// Whether H,W,C order is also C,H,W order.
static bool is_flat(Shape shape) {
    return shape.c == 1 || shape_pixels(shape) == 1;
}

static bool refuse_target(Builder *builder, const char *name) {
    const char *const *known = source_target_names();
    char list[256] = "";
    size_t count = 0;
    for (; known[count]; count++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "`%s`, ", known[count]);
    const char *close = close_name(name, known, count);
    return close ? fail_key(builder, "target", "unknown target `%s`; did you mean `%s`?", name, close)
                 : fail_key(builder, "target", "unknown target `%s`; name %s`data` or an earlier layer", name, list);
}

// A layer comes first, so that a new kind of target changes the meaning of no config.
static bool find_target(Builder *builder, const char *name, Shape shape, HeadSettings *head) {
    const bool is_layer = net_find_section(builder->net, name) != NET_NONE;
    if (!is_layer && *target_lasting_name(name)) {
        head->target = find_or_add_target(builder->net, target_lasting_name(name));
        return true;
    }
    if (!is_layer && !config_section(builder->config, name))
        return refuse_target(builder, name);
    if (!builder_find(builder, "target", name, &head->target_layer))
        return false;
    const Shape other = builder_shape(builder, head->target_layer);
    if (!shape_equal(shape, other) && !(shape_size(shape) == shape_size(other) && is_flat(shape) && is_flat(other)))
        return fail_key(builder, "target",
                        "compares " SHAPE_FORMAT " values with the " SHAPE_FORMAT " of `%s`; make them agree",
                        SHAPE_SIDES(shape), SHAPE_SIDES(other), name);
    return true;
}

static bool targets_label(const Builder *builder) {
    const HeadOptions *keys = builder_keys(builder, &head_keys);
    return strcmp(target_lasting_name(keys->target), "label") == 0;
}

bool head_reads_mask(const Builder *builder) {
    return builder->net->masks && targets_label(builder);
}

bool refuse_without_mask(Builder *builder, const char *key, const char *what, const char *alternative) {
    if (!targets_label(builder))
        return fail_key(builder, "target", "%s needs masks, and only `label` can be one; remove `target`", what);
    return fail_key(builder, key,
                    "%s needs a class for each pixel, but the labels are no masks; name masks with `train_labels` in "
                    "[data], or %s",
                    what, alternative);
}

// A mask has the height and width of the net's input.
static bool check_fits_mask(Builder *builder, Shape scores) {
    const Shape image = builder_shape(builder, 0);
    const char *input = layer_section_name(&builder->net->layers[builder->inputs[0]]);
    if (scores.c > MASK_MAX_CLASSES)
        return fail_key(builder, NULL, "reads %zu channels of [%s], but a mask has at most %d classes; use fewer",
                        scores.c, input, MASK_MAX_CLASSES);
    if (scores.h == image.h && scores.w == image.w)
        return true;
    const char *remedy = "add a layer with `type = upsample` and `size = data` after it";
    if (shape_pixels(scores) == 1)
        remedy = "end the net with a `conv` that has `filters = classes`, in place of global pools and `dense` layers";
    else if (scores.h >= image.h && scores.w >= image.w)
        remedy = "add a layer with `type = crop` or `type = upsample`, and `size = data`, after it";
    return fail_key(builder, NULL,
                    "needs scores for each pixel of the %zux%zu mask, but [%s] yields " SHAPE_FORMAT "; %s", image.h,
                    image.w, input, SHAPE_SIDES(scores), remedy);
}

Layer *add_head(Builder *builder) {
    if (!head_reads_mask(builder))
        return add_head_for_masks_too(builder);
    (void)fail_key(builder, "type", "`%s` cannot compare with masks; use %s", builder->type->name,
                   builder->type->traits & TRAIT_LOSS ? "`softmax_loss`, `sigmoid_loss` or `dice_loss`"
                                                      : "`iou`, `f1` or `accuracy`");
    return NULL;
}

Layer *add_head_for_masks_too(Builder *builder) {
    Net *net = builder->net;
    const HeadOptions *keys = builder_keys(builder, &head_keys);
    const Shape shape = builder_shape(builder, builder->inputs[0]);
    HeadSettings head = {.index = net->head_count,
                         .target = NET_NONE,
                         .target_layer = NET_NONE,
                         .ignores = builder_has(builder, "ignore_label"),
                         .ignore_label = (int32_t)keys->ignore_label,
                         .threshold = DEFAULT_THRESHOLD,
                         .per_pixel = head_reads_mask(builder)};
    if (net->head_count == MAX_HEADS) {
        (void)fail_key(builder, NULL, "takes the net past %d losses and metrics; use fewer", MAX_HEADS);
        return NULL;
    }
    if (head.per_pixel && !check_fits_mask(builder, shape))
        return NULL;
    Layer *layer = find_target(builder, keys->target, shape, &head) ? builder_add_own(builder, shape) : NULL;
    if (!layer)
        return NULL;
    layer->head = head;
    layer->fingerprint = 0; // its keys change no prediction
    net->heads[net->head_count++] = builder_last(builder);
    net->loss_count += layer_is(layer, TRAIT_LOSS);
    return layer;
}

bool expand_plain_head(Builder *builder, const void *options) {
    (void)options;
    return add_head(builder) != NULL;
}

// To a head with one score a class is a number: any for a regression, or else 0 or 1.
static size_t class_count_of(const Layer *layer) {
    const size_t width = head_width(layer);
    if (width > 1)
        return width;
    return layer->head.link != LINK_IDENTITY || layer->head.per_pixel || layer_needs_classes(layer) ? 2 : 0;
}

// A head can do nothing with a label that is no class, so it ignores what a loss on its target lets in.
static void inherit_ignored_label(const Net *net, HeadSettings *head) {
    for (size_t i = 0; i < net->head_count && !head->ignores; i++) {
        const Layer *loss = &net->layers[net->heads[i]];
        const int32_t label = loss->head.ignore_label;
        if (layer_is(loss, TRAIT_LOSS) && loss->head.target == head->target && loss->head.ignores &&
            (label < 0 || (size_t)label >= class_count_of(loss))) {
            head->ignores = true;
            head->ignore_label = label;
        }
    }
}

void settle_targets(Net *net) {
    for (size_t i = 0; i < net->head_count; i++) {
        Layer *layer = &net->layers[net->heads[i]];
        HeadSettings *head = &layer->head;
        if (head->target == NET_NONE)
            continue;
        if (!layer_is(layer, TRAIT_LOSS) || head->per_pixel)
            inherit_ignored_label(net, head);
        NetTarget *target = &net->targets[head->target];
        if (target->layer == net->heads[i]) {
            target->width = head_width(layer);
            target->mask = head->per_pixel;
            target->ignores = head->ignores;
            target->ignore_label = head->ignore_label;
        }
        const size_t classes = class_count_of(layer);
        if (classes && (!target->class_count || classes < target->class_count))
            target->class_count = classes;
        target->ignores &= head->ignores && head->ignore_label == target->ignore_label;
        target->classes |= strcmp(target->name, "label") == 0 && !target->mask &&
                           (layer_is(layer, TRAIT_LOSS) ? head->link == LINK_SOFTMAX : !layer->type->set_metric);
    }
}
