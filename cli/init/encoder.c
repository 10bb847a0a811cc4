#include "cli/init/encoder.h"

#include "layers/registry.h"
#include "net/build.h"

#include <math.h>
#include <stdlib.h>

enum { LARGEST_STRIDE = 1 << (ENCODER_MAX_STAGES - 1), TRIAL_SIDE = 4 * LARGEST_STRIDE };

// For each layer up to the output: whether a section ends there, and no path passes it by. NULL if memory ran out.
static bool *find_joints(const Net *net) {
    bool *joints = calloc(net->output + 1, sizeof *joints);
    for (size_t i = net->output, earliest = i; joints && i > 0; i--) {
        const Layer *layer = &net->layers[i];
        joints[i] = earliest == i && (i == net->output || layer[1].section != layer->section);
        for (size_t k = 0; !layer_is_head(layer) && k < layer->input_count; k++)
            earliest = min_size(earliest, layer->inputs[k]);
    }
    return joints;
}

// The nearest power of 2; 0 for a vector, and for what is no smaller copy of the input.
static size_t stride_of(Shape input, Shape map) {
    const double down = round(log2((double)input.h / (double)map.h)),
                 across = round(log2((double)input.w / (double)map.w));
    return shape_pixels(map) > 1 && down == across && down >= 0 && down < ENCODER_MAX_STAGES ? (size_t)1 << (size_t)down
                                                                                             : 0;
}

// A stage ends at the last joint of its size, but before padding, and before a lone 1×1 convolution that only widens
// the map for the next block or for the head. `ends` gets the layers.
static void find_stages(const Net *net, const bool *joints, Encoder *encoder, size_t *ends) {
    const Layer *joint = net->layers, *filters = NULL;
    size_t convolutions = 0; // since that joint
    bool is_stage = false;
    for (size_t i = 1; i <= net->output; i++) {
        const Layer *layer = &net->layers[i];
        if (layer_conv(layer)) {
            filters = layer;
            convolutions++;
        }
        if (!joints[i])
            continue;
        const size_t stride = stride_of(net->layers[0].shape, layer->shape);
        const size_t last = encoder->count ? encoder->stages[encoder->count - 1].stride : 0;
        if (stride < max_size(last, 1))
            return;
        if (convolutions)
            is_stage = !(convolutions == 1 && last && layer->shape.c > joint->shape.c &&
                         pair_equal(layer_conv(filters)->shape.kernel, (Pair){1, 1}));
        if (filters && (stride > last || (is_stage && layer->shape.h <= joint->shape.h))) {
            encoder->count += stride > last;
            encoder->stages[encoder->count - 1] = (EncoderStage){layer->section->name, stride};
            ends[encoder->count - 1] = i;
        }
        joint = layer;
        convolutions = 0;
    }
}

static bool sizes_are_exact(const BaseNet *base, const Encoder *encoder, const size_t *ends) {
    Config start = base->flat;
    start.section_count = (size_t)(base->net.layers[ends[encoder->count - 1]].section - start.sections) + 1;
    Net net = {0};
    bool exact = net_build(&net, &layer_registry, &start, (Shape){base->net.layers[0].shape.c, TRIAL_SIDE, TRIAL_SIDE},
                           &(Error){0});
    for (size_t i = 0; exact && i < encoder->count; i++) {
        const Shape map = net.layers[net_find_section(&net, encoder->stages[i].name)].shape;
        exact = map.h == map.w && map.h * encoder->stages[i].stride == TRIAL_SIDE;
    }
    net_free(&net);
    return exact;
}

bool encoder_find(const BaseNet *base, Encoder *encoder, Error *error) {
    const Net *net = &base->net;
    size_t ends[ENCODER_MAX_STAGES];
    *encoder = (Encoder){0};
    bool *joints = allocated_or_fail(find_joints(net), error);
    if (!joints)
        return false;
    find_stages(net, joints, encoder, ends);
    free(joints);
    if (!encoder->count || encoder->stages[encoder->count - 1].stride == 1)
        return fail_input(error,
                          "%s: has no convolutions on a map that shrinks, so a U-Net cannot be built on it; give a net "
                          "such as a ResNet, or leave out -w",
                          base->weights.text);
    const size_t next = ends[encoder->count - 1] + 1;
    encoder->rest = next < net->layer_count ? net->layers[next].section->name : NULL;
    encoder->is_exact = sizes_are_exact(base, encoder, ends);
    return true;
}
