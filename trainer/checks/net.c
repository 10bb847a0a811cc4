// Layers that cannot learn, or that make a loss or metric meaningless.
#include "trainer/checks/checks.h"

#include "base/file_kind.h"
#include "layers/accuracy.h"
#include "layers/batch_norm.h"
#include "layers/group_norm.h"
#include "layers/loss.h"
#include "layers/registry.h"
#include "net/bounds.h"
#include "trainer/ranks.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// A softmax or sigmoid loss needs unbounded logits. A pooled ReLU is allowed: nets without a dense layer end that way.
static bool check_scores(const Net *net, const Layer *loss, Error *error) {
    const Bounds bounds = layer_bounds(net, loss->inputs[0]);
    const bool softmax = loss->head.link == LINK_SOFTMAX;
    const bool pooled_relu = bounds.pooled && isinf(bounds.high) && !loss->head.per_pixel;
    if (loss->head.link == LINK_IDENTITY || !bounds.cause || (softmax && pooled_relu))
        return true;
    const Layer *cause = bounds.cause;
    const char *own = softmax ? "softmax" : "sigmoid", *section = layer_section_name(cause);
    const char *type = config_value(cause->section, "type");
    char remedy[2 * NET_MAX_NAME + 80];
    if (strcmp(cause->name, section) == 0)
        snprintf(remedy, sizeof remedy, "remove [%s], or let the loss read what comes before it", section);
    else if (strcasecmp(type, "residual") == 0)
        snprintf(remedy, sizeof remedy, "put a `dense` or `conv` layer after [%s]", section);
    else if (loss->head.per_pixel && isinf(bounds.high))
        snprintf(remedy, sizeof remedy,
                 "remove `activation` from [%s], or add a `conv` with `filters = classes` and `kernel = 1` after it",
                 section);
    else
        snprintf(remedy, sizeof remedy, "remove `activation` from [%s]", section);
    return fail_config(error, loss->section, NULL,
                       "has its own %s and needs free scores, but reads the `%s` of [%s]; %s", own, cause->type->name,
                       section, remedy);
}

// A single score stands for two.
static size_t classes_of(const Layer *head) {
    return max_size(head_width(head), 2);
}

// Where a mask's ignored label is no class, as 255 is not, it excuses no missing channel.
static bool check_every_class_has_a_channel(const Session *session, const Layer *loss, Error *error) {
    const size_t named = data_class_name_count(session->data);
    const bool ignores_last = loss->head.ignores && (size_t)loss->head.ignore_label + 1 == named;
    if (classes_of(loss) + ignores_last >= named)
        return true;
    return fail_config(error, loss->section, NULL,
                       "reads %zu channel%s, but the masks have %zu classes (`%s` to `%s`); make [%s] yield %zu, as "
                       "`filters = classes` does",
                       loss->shape.c, loss->shape.c == 1 ? ", which tells two classes apart" : "s", named,
                       data_class_name(session->data, 0), data_class_name(session->data, named - 1),
                       layer_section_name(&session->net.layers[loss->inputs[0]]), named);
}

// A class that is ignored needs no score.
static bool check_every_class_has_a_score(const Session *session, const Layer *loss, Error *error) {
    const Net *net = &session->net;
    const size_t scores = shape_size(loss->shape), named = data_class_name_count(session->data);
    if (scores >= named || loss->head.link != LINK_SOFTMAX || loss->head.target == NET_NONE || loss->head.ignores)
        return true;
    return fail_config(error, loss->section, NULL,
                       "reads %zu scores, but the data has %zu classes (`%s` to `%s`); make [%s] yield %zu", scores,
                       named, data_class_name(session->data, 0), data_class_name(session->data, named - 1),
                       layer_section_name(&net->layers[loss->inputs[0]]), named);
}

static bool check_loss(const Session *session, const Layer *loss, Error *error) {
    if (loss->type == &softmax_loss_type && (float)((const LossOptions *)loss->settings)->smoothing >= 1)
        return fail_config(error, loss->section, "label_smoothing",
                           "a `label_smoothing` of 1 leaves nothing of the label; use a share such as 0.1");
    return check_scores(&session->net, loss, error) &&
           (loss->head.per_pixel ? check_every_class_has_a_channel : check_every_class_has_a_score)(session, loss,
                                                                                                    error);
}

static bool is_always_right(const Layer *accuracy) {
    return accuracy_top_k(accuracy) >= classes_of(accuracy);
}

// A top-5 that is always right is only a warning beside a top-1, as when a stock net is given few classes.
static bool check_top_k(const Session *session, const Layer *accuracy, Error *error) {
    const Net *net = &session->net;
    if (!is_always_right(accuracy))
        return true;
    const char *monitor = session->train.monitor ? session->train.monitor : "";
    for (size_t i = 0; i < net->head_count && strcmp(monitor, accuracy->name) != 0; i++) {
        const Layer *other = &net->layers[net->heads[i]];
        if (other->type == &accuracy_type && other->inputs[0] == accuracy->inputs[0] && !is_always_right(other)) {
            config_warning(accuracy->section, "top_k", "counts all %zu classes, so it is always 1; read [%s] instead",
                           classes_of(accuracy), other->name);
            return true;
        }
    }
    return fail_config(error, accuracy->section, "top_k",
                       "with `top_k = %zu` and %zu classes every answer is right; use a `top_k` below %zu",
                       accuracy_top_k(accuracy), classes_of(accuracy), classes_of(accuracy));
}

static bool check_head(const Session *session, const Layer *head, Error *error) {
    if (strcmp(head->name, "skipped") == 0 || strcmp(head->name, "test_id") == 0)
        return fail_config(error, head->section, NULL,
                           "cannot name a loss or metric, as a test's results use that name; rename it");
    if (head->type == &accuracy_type)
        return check_top_k(session, head, error);
    return !layer_is(head, TRAIT_LOSS) || check_loss(session, head, error);
}

// Whether only global average pools read the norm. With one record in the batch, they then always yield beta.
static bool is_only_averaged(const Net *net, const Layer *norm) {
    for (const Layer *layer = norm + 1; layer < net->layers + net->layer_count; layer++)
        for (size_t k = 0; k < layer->input_count; k++)
            if (&net->layers[layer->inputs[k]] == norm &&
                (layer->type != &avg_pool_type || shape_pixels(layer->shape) > 1))
                return false;
    return true;
}

static bool check_norm(const Session *session, const Layer *norm, Error *error) {
    const TrainOptions *train = &session->train;
    if (norm_settings(norm)->update_rate == 0 && !layer_tensor(&session->net, norm, TENSOR_RUNNING_WEIGHT) &&
        !session->weights_path)
        return fail_config(error, norm->section, "update_rate",
                           "with `update_rate = 0` tests never get the statistics that training uses; try 0.1");
    const size_t passes = max_size(train->micro_batches, 1), parts = ranks()->count * passes;
    if ((shape_pixels(norm->shape) > 1 && !is_only_averaged(&session->net, norm)) || train->batch_size >= 2 * parts)
        return true;
    char split[96] = "";
    if (parts > 1)
        snprintf(split, sizeof split, " in %zu parts (%s)", parts,
                 passes == 1       ? "ranks"
                 : passes == parts ? "`micro_batches`"
                                   : "ranks times `micro_batches`");
    return fail_config(
        error, norm->section, NULL,
        "the batch norm `%s` would see one value a channel and erase it: its map is %s, and the batch is %zu%s; "
        "make `batch_size` at least %zu, or set `frozen = true`, or remove the norm",
        norm->name, shape_pixels(norm->shape) > 1 ? "averaged at once" : "1x1", train->batch_size, split, 2 * parts);
}

static bool check_layer(const Session *session, const Layer *layer, Error *error) {
    if (layer_is_head(layer))
        return check_head(session, layer, error);
    if (layer->type == &softmax_type && layer->shape.c == 1)
        return fail_config(error, layer->section, NULL,
                           "takes the softmax of one channel, which is always 1; use `sigmoid`, or more channels");
    if (group_norm_set_size(layer) == 1)
        return fail_config(error, layer->section, NULL,
                           "would normalise each value of its %zux%zux%zu input by itself, and so erase it; remove the "
                           "norm, or use `group_norm` with more than one value in a group",
                           SHAPE_SIDES(layer->shape));
    return !layer_is(layer, TRAIT_BATCH_STATISTICS) || check_norm(session, layer, error);
}

// What the layers after a layer do with its output.
typedef struct {
    bool is_target; // it leads to the target of a loss
    bool differs;   // its channels get different gradients, even if they are all the same
} Downstream;

// All values are the same.
static bool is_constant(const NetTensor *tensor) {
    return tensor->filler.spread == 0 && !tensor->filler.identity_outputs && !tensor->filler.bilinear &&
           !tensor->filler.values;
}

static bool starts_constant(const Net *net, const Layer *layer) {
    const NetTensor *weight = layer_tensor(net, layer, TENSOR_WEIGHT);
    return weight && is_constant(weight);
}

// Whether it gives equal channels of an input different gradients: by another input, by their places, or by its own
// initial values.
static bool tells_channels_apart(const Net *net, const Layer *layer) {
    if (layer->input_count > 1)
        return layer->type != &concat_type;
    if (layer_is(layer, TRAIT_MOVES))
        return !layer_is(layer, TRAIT_SYMMETRIC);
    for (size_t role = TENSOR_WEIGHT; role <= TENSOR_BIAS; role++)
        if (layer_tensor(net, layer, role) && layer_tensor(net, layer, role)->filler.values)
            return true;
    return false;
}

static void trace_downstream(const Net *net, Downstream *downstream) {
    for (size_t i = net->layer_count; i-- > 1;) {
        const Layer *layer = &net->layers[i];
        if (layer_is(layer, TRAIT_LOSS) && layer->head.target_layer != NET_NONE)
            downstream[layer->head.target_layer].is_target = true;
        const bool differs = layer_is(layer, TRAIT_CONVOLUTION) ? !starts_constant(net, layer)
                                                                : layer_is(layer, TRAIT_LOSS) || downstream[i].differs;
        for (size_t k = 0; k < layer->input_count; k++) {
            downstream[layer->inputs[k]].is_target |= downstream[i].is_target;
            downstream[layer->inputs[k]].differs |= differs || tells_channels_apart(net, layer);
        }
    }
}

// Refuses layers that get no gradient, except a teacher: loaded weights that compute the target of a loss.
static bool check_reach(const Session *session, const Downstream *downstream, Error *error) {
    const Net *net = &session->net;
    for (const NetTensor *tensor = net->tensors; tensor < net->tensors + net->tensor_count; tensor++)
        if (tensor->lr_mult > 0 && !tensor->trainable &&
            !(downstream[tensor->layer].is_target && session->weights_path))
            return fail_config(
                error, net->layers[tensor->layer].section, NULL,
                "leads to no loss and so would not learn; correct the `input` of later layers, remove it, "
                "or give it `lr_mult = 0`");
    return true;
}

// The layer whose initial values make every input of this ReLU 0 or less, or NULL.
static const Layer *find_zeroing_layer(const Net *net, const Layer *relu) {
    for (const Layer *layer = &net->layers[relu->inputs[0]];; layer = &net->layers[layer->inputs[0]]) {
        const NetTensor *weight = layer_tensor(net, layer, TENSOR_WEIGHT),
                        *bias = layer_tensor(net, layer, TENSOR_BIAS);
        if (bias && (!is_constant(bias) || bias->filler.centre > 0))
            return NULL;
        if (weight && is_constant(weight) && weight->filler.centre == 0 && layer->type != &prelu_type)
            return layer;
        if (!layer_is(layer, TRAIT_AFFINE | TRAIT_IDENTITY_IN_TESTS | TRAIT_POOL | TRAIT_MOVES) &&
            !group_norm_set_size(layer))
            return NULL;
    }
}

static bool refuse_dead_relu(const Layer *zeroing, Error *error) {
    const bool is_conv = layer_is(zeroing, TRAIT_CONVOLUTION);
    const char *key = is_conv ? "init" : zeroing->type == &scale_type ? "factor" : "gamma_init";
    return fail_config(error, zeroing->section, key,
                       "starts at 0 before a ReLU, which then passes no gradient; use `%s = %s`, or give --weights",
                       key, is_conv ? "he" : "1");
}

// Refuses constant initial weights that keep channels identical or a ReLU dead. A last layer or residual branch may
// have them.
static bool check_initial_values(const Net *net, const Downstream *downstream, Error *error) {
    for (size_t i = 1; i < net->layer_count; i++) {
        const Layer *layer = &net->layers[i];
        const NetTensor *bias = layer_tensor(net, layer, TENSOR_BIAS);
        if (layer_is(layer, TRAIT_CONVOLUTION) && layer_learns(net, layer) && starts_constant(net, layer) &&
            layer->shape.c > 1 && !downstream[i].differs && (!bias || is_constant(bias)))
            return fail_config(error, layer->section, "init",
                               "starts with equal weights, as does the layer after it, so its %zu outputs would stay "
                               "alike; use `init = he`, or give --weights",
                               layer->shape.c);
        const ActivationKind kind = layer_activation(layer).kind;
        const bool is_relu = kind == ACTIVATION_RELU || kind == ACTIVATION_RELU6;
        const Layer *zeroing = is_relu && layer->needs_gradient ? find_zeroing_layer(net, layer) : NULL;
        if (zeroing)
            return refuse_dead_relu(zeroing, error);
    }
    return true;
}

static bool check_graph(const Session *session, Error *error) {
    Downstream *downstream = calloc(session->net.layer_count, sizeof *downstream);
    if (!downstream)
        return fail_memory(error);
    trace_downstream(&session->net, downstream);
    const bool ok = check_reach(session, downstream, error) &&
                    (session->weights_path || check_initial_values(&session->net, downstream, error));
    free(downstream);
    return ok;
}

// With loaded weights, a run may be meant only to fit the norms' statistics to new data.
static bool check_something_learns(const Session *session, Error *error) {
    const Net *net = &session->net;
    for (size_t i = 0; i < net->head_count; i++)
        if (net->layers[net->heads[i]].needs_gradient && net->layers[net->heads[i]].head.weight > 0)
            return true;
    return (session->weights_path && net->has_batch_statistics) ||
           fail_input(error,
                      "%s: nothing would learn; give a loss a `weight` above 0, and a layer before it weights with an "
                      "`lr_mult` above 0 that `freeze` leaves out",
                      session->config.file);
}

static bool check_weights_are_given(const Session *session, Error *error) {
    const Net *net = &session->net;
    for (size_t i = 1; i < net->layer_count && !session->weights_path && session->trains; i++) {
        if (net->layers[i].fresh == FRESH_FALSE)
            return fail_config(
                error, net->layers[i].section, "fresh",
                "has `fresh = false`, so it needs trained values; give them with --weights, or set `fresh = true`");
    }
    return true;
}

bool require_loss(const Session *session, Error *error) {
    return session->net.loss_count > 0 ||
           fail_input(error, "%s: the net has no loss; end it with a layer such as `type = softmax_loss`",
                      session->config.file);
}

bool mistakes_in_net(const Session *session, Error *error) {
    const Net *net = &session->net;
    if (net->loss_count == 0)
        return true;
    for (size_t i = 1; i < net->layer_count; i++)
        if (!check_layer(session, &net->layers[i], error))
            return false;
    return check_weights_are_given(session, error) && check_graph(session, error) &&
           check_something_learns(session, error);
}

bool mistakes_in_deploy_net(const Session *session, Error *error) {
    static const char *const stated_keys[] = {"train", "test", "mean", "mean_file", "scale", "std"};
    const ConfigSection *data = config_section(&session->config, "data");
    const char *weights = session->weights_path;
    for (size_t i = 0; i < LENGTH(stated_keys); i++)
        if (config_entry(data, stated_keys[i]))
            return true;
    if (!weights || file_type(weights).kind != KIND_CAFFE_MODEL)
        return true;
    return fail_config(
        error, data, NULL,
        "has no `mean`, `mean_file` or `scale`, and %s does not hold them; add those that the net was trained with, "
        "such as `mean = 104, 117, 123` for ImageNet, or `mean = 0` for none",
        weights);
}
