#include "cli/setup/weights_file.h"

#include "base/log.h"
#include "interop/weights_file.h"
#include "net/weights.h"

#include <stdlib.h>
#include <string.h>

bool weights_file_open(WeightsFile *file, const Session *session, const Flags *flags, Error *error) {
    *file = (WeightsFile){
        .flags = flags,
        .session = session,
        .match = {&session->net, &file->weights, session->weights_path, .starts_run = !flags->command->evaluates}};
    const Checkpoint *checkpoint = &session->checkpoint;
    bool has_average = false;
    for (size_t i = 0; i < checkpoint->file.tensor_count; i++)
        has_average |= strncmp(checkpoint->file.tensors[i].name, AVERAGE_PREFIX, strlen(AVERAGE_PREFIX)) == 0;
    if (flags->average && !has_average)
        return fail_input(error,
                          "%s: holds no averaged weights; drop --average, or train with `average = ema` or `swa`",
                          session->weights_path);
    // A link such as last.safetensors may have moved on since the checkpoint was verified.
    return weights_open(&file->weights, checkpoint->path ? checkpoint->path : session->weights_path, &session->net,
                        error);
}

// The order of colours that ctrain recorded in the file, or NULL. Plain safetensors may have a config but no checksum.
static const char *stated_order(const Session *session, const Weights *weights) {
    if (session->checkpoint.path)
        return config_value(config_section(&session->stored, "data"), "channel_order");
    if (weights->kind == WEIGHTS_CAFFE)
        return weights->stated_order;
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

// The order of colours that such a file usually expects, or NULL to trust the config. Raw records have the same order
// in every program. Caffe names each net that it saves, so a .caffemodel without a name was exported as it was trained.
static const char *usual_order(const Session *session, const Weights *weights) {
    if (!data_notes(session->data).caffe_order)
        return NULL;
    if (weights->kind == WEIGHTS_CAFFE)
        return weights->caffe.name ? "bgr" : NULL;
    return session->order_given ? NULL : "rgb";
}

static bool treats_red_and_blue_alike(const Session *session) {
    const BatchLayout layout = data_layout(session->data, 1);
    return layout.mean[0] == layout.mean[2] && layout.scale[0] == layout.scale[2];
}

static bool settle_channel_order(WeightsFile *file, Error *error) {
    const Session *session = file->session;
    const Flags *flags = file->flags;
    const ConfigSection *section = config_section(&session->config, "data");
    const char *order = config_value(section, "channel_order");
    if (session->net.layers[0].shape.c != 3 || !order)
        return true;
    const char *asked = flags->weights_order == WEIGHTS_BGR ? "bgr" : "rgb";
    const char *known = flags->weights_order == WEIGHTS_ORDER_UNSET ? stated_order(session, &file->weights) : asked;
    const char *taken = known ? known : usual_order(session, &file->weights);
    if (!taken || strcasecmp(taken, order) == 0)
        return true;
    if (!known && !session->order_given && !treats_red_and_blue_alike(session))
        return fail_config(error, section, config_entry(section, "mean") ? "mean" : "std",
                           "weights such as %s take %s images, but these would arrive as %s; add `channel_order` to "
                           "say in which order `mean` and `std` are",
                           session->weights_path, taken, order);
    if (!channel_swap_plan(&file->swap, &session->net, error))
        return fail_within(error, "%s takes %s images, so set `channel_order = %s` in [data]", session->weights_path,
                           taken, taken);
    log_info("%s takes %s images, so its first weights are reordered for %s%s", session->weights_path, taken, order,
             known ? "" : "; --weights-order overrides that");
    return true;
}

bool weights_file_check(WeightsFile *file, Error *error) {
    if (file->flags->average)
        log_info("taking the averaged weights");
    return weights_match_report(&file->match, error) &&
           (!file->session->starts_run || weights_match_check_fresh(&file->match, error)) &&
           settle_channel_order(file, error);
}

// Replaces what was read by the config's values. Where colours trade places, those might be meant in either order, so
// the two must agree.
static bool keep_constants(const WeightsFile *file, const NetTensor *tensor, float *values, Error *error) {
    const bool is_reordered = file->swap.sources && file->swap.sources[tensor->layer];
    for (size_t i = 0; i < tensor->count; i++) {
        const float read = values[i];
        net_fill_tensor(tensor, 0, i, 1, &values[i]);
        if (is_reordered && values[i] != read)
            return fail_config(error, file->session->net.layers[tensor->layer].section,
                               tensor->role == TENSOR_WEIGHT ? "factor" : "shift",
                               "has the constant %g for channel %zu, where %s has %g once its colours are reordered; "
                               "write the constants in the order of `channel_order`",
                               values[i], i, file->match.path, read);
    }
    return true;
}

static bool read_tensor(const WeightsFile *file, const NetTensor *tensor, const WeightsTensor *found, float *values,
                        Error *error) {
    if (file->flags->average
            ? !checkpoint_read(&file->session->checkpoint, AVERAGE_PREFIX, tensor, 0, tensor->count, values, error)
            : !weights_read(&file->weights, found, values, error))
        return false;
    if (file->swap.sources)
        channel_swap_apply(&file->swap, tensor, values);
    return !tensor->constant || keep_constants(file, tensor, values, error);
}

bool weights_file_read(WeightsFile *file, Plan *plan, float *block, Error *error) {
    if (!file->session)
        return fail_input(error, "no weights given; add --weights FILE, such as a run's last.safetensors");
    const Net *net = &file->session->net;
    bool ok = true;
    for (const NetTensor *tensor = net->tensors; ok && tensor < net->tensors + net->tensor_count; tensor++) {
        const WeightsTensor *found = weights_match(&file->match, tensor);
        if (!found)
            continue;
        float *values = malloc(tensor->count * sizeof *values);
        ok = values ? read_tensor(file, tensor, found, values, error) : fail_memory(error);
        if (ok && plan)
            plan_write_tensor(plan, BLOCK_WEIGHTS, tensor, values);
        if (ok && block)
            memcpy(block + tensor->offset, values, tensor->count * sizeof *values);
        free(values);
    }
    weights_file_close(file);
    return ok;
}

void weights_file_close(WeightsFile *file) {
    channel_swap_free(&file->swap);
    weights_close(&file->weights);
    *file = (WeightsFile){0};
}
