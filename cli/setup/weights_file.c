// --weights: fitting the file and the data to each other, and handing over the tensors.
#include "trainer/session.h"

#include "base/log.h"
#include "cli/setup/weights_match.h"
#include "interop/caffe/weights.h"

#include <stdlib.h>
#include <string.h>

static WeightsMatch match_of(const Session *session) {
    return (WeightsMatch){.net = &session->net,
                          .weights = &session->weights,
                          .path = session->flags->weights,
                          .starts_run = !session->flags->command->evaluates};
}

bool session_open_weights(Session *session, size_t *channels, Error *error) {
    const Flags *flags = session->flags;
    const Checkpoint *checkpoint = &session->checkpoint;
    if (flags->average && !(checkpoint->path && checkpoint_holds(checkpoint, AVERAGE_PREFIX)))
        return fail_input(error,
                          "%s: holds no averaged weights; drop --average, or train with `average = ema` or `swa`",
                          flags->weights);
    // A link such as last.safetensors may have moved on since the checkpoint was verified.
    if (!weights_open(&session->weights, checkpoint->path ? checkpoint->path : flags->weights, &session->net, error))
        return false;
    const WeightsMatch match = match_of(session);
    *channels = weights_match_channels(&match);
    return true;
}

// What ctrain wrote into the file, or NULL. A checkpoint keeps its config when its checksum is dropped.
static const char *stated_order(const Session *session) {
    const Weights *weights = &session->weights;
    if (session->checkpoint.path)
        return config_value(config_section(&session->stored, "data"), "channel_order");
    if (weights->kind == WEIGHTS_CAFFE)
        return caffe_stated_order(weights->caffe_name);
    const char *text = weights->safetensors ? safetensors_metadata(weights->safetensors, "config") : NULL;
    Config config;
    Error foreign;
    if (!text || !config_parse(&config, text, strlen(text), "", &foreign))
        return NULL;
    const char *order = config_value(config_section(&config, "data"), "channel_order");
    const char *result = !order ? NULL : strcasecmp(order, "bgr") == 0 ? "bgr" : "rgb";
    config_free(&config);
    return result;
}

// The order that such a file usually takes, or NULL if the config's holds. Every program reads raw records alike.
// Caffe names each net that it saves, so a file without a name was exported as it was trained.
static const char *usual_order(const Session *session) {
    if (!data_notes(session->data).caffe_order)
        return NULL;
    if (session->weights.kind == WEIGHTS_CAFFE)
        return session->weights.caffe_name ? "bgr" : NULL;
    return session->order_given ? NULL : "rgb";
}

static bool treats_red_and_blue_alike(const Session *session) {
    const BatchLayout layout = data_layout(session->data, 1);
    return layout.mean[0] == layout.mean[2] && layout.scale[0] == layout.scale[2];
}

static bool settle_channel_order(Session *session, Error *error) {
    const Flags *flags = session->flags;
    const ConfigSection *section = config_section(&session->config, "data");
    const char *order = config_value(section, "channel_order");
    if (session->net.layers[0].shape.c != 3 || !order)
        return true;
    const char *asked = flags->weights_order == WEIGHTS_BGR ? "bgr" : "rgb";
    const char *known = flags->weights_order == WEIGHTS_ORDER_UNSET ? stated_order(session) : asked;
    const char *taken = known ? known : usual_order(session);
    if (!taken || strcasecmp(taken, order) == 0)
        return true;
    if (!known && !session->order_given && !treats_red_and_blue_alike(session))
        return fail_config(error, section, config_entry(section, "mean") ? "mean" : "std",
                           "weights such as %s take %s images, but these would arrive as %s; add `channel_order` to "
                           "say in which order `mean` and `std` are",
                           flags->weights, taken, order);
    if (!channel_swap_plan(&session->swap, &session->net, error))
        return fail_within(error, "%s takes %s images, so set `channel_order = %s` in [data]", flags->weights, taken,
                           taken);
    log_info("%s takes %s images, so its first weights are reordered for %s%s", flags->weights, taken, order,
             known ? "" : "; --weights-order overrides that");
    return true;
}

bool session_check_weights(Session *session, Error *error) {
    const WeightsMatch match = match_of(session);
    if (session->flags->average)
        log_info("taking the averaged weights");
    return weights_match_report(&match, error) &&
           (!session_starts_run(session) || weights_match_check_fresh(&match, error)) &&
           settle_channel_order(session, error);
}

static bool read_tensor(const Session *session, const NetTensor *tensor, const WeightsTensor *found, float *values,
                        Error *error) {
    if (session->flags->average ? !checkpoint_read(&session->checkpoint, AVERAGE_PREFIX, tensor, values, error)
                                : !weights_read(&session->weights, found, values, error))
        return false;
    if (session->swap.sources)
        channel_swap_apply(&session->swap, tensor, values);
    return true;
}

bool session_read_weights(Session *session, TensorSink *sink, void *context, Error *error) {
    const Net *net = &session->net;
    const WeightsMatch match = match_of(session);
    if (!match.path)
        return fail_input(error, "no weights given; add --weights FILE, such as a run's last.safetensors");
    bool ok = true;
    for (const NetTensor *tensor = net->tensors; ok && tensor < net->tensors + net->tensor_count; tensor++) {
        const WeightsTensor *found = weights_match(&match, tensor);
        if (!found)
            continue;
        float *values = malloc(tensor->count * sizeof *values);
        ok = values ? read_tensor(session, tensor, found, values, error) : fail_memory(error);
        if (ok)
            sink(context, tensor, values);
        free(values);
    }
    weights_close(&session->weights);
    return ok;
}

static void write_to_plan(void *plan, const NetTensor *tensor, const float *values) {
    plan_write_tensor(plan, BLOCK_WEIGHTS, tensor, values);
}

bool session_load_weights(Session *session, Error *error) {
    return session_read_weights(session, write_to_plan, session->plan, error);
}
