// --weights: matching a file's tensors with the net's, and telling the user what came of it.
#include "trainer/session.h"

#include "base/log.h"
#include "trainer/commands.h"
#include "trainer/interop/tensor_dims.h"
#include "trainer/interop/weights.h"

#include <stdlib.h>
#include <string.h>

// A list of names, printed a line at a time.
typedef struct {
    const char *title;
    char line[100 + 2 * NET_MAX_NAME];
} NameList;

static void list_flush(NameList *list) {
    if (list->line[0])
        log_info("  %s:%s", list->title, list->line);
    list->line[0] = '\0';
}

static void list_add(NameList *list, const char *name) {
    if (strlen(list->line) + strlen(name) > 100)
        list_flush(list);
    const size_t used = strlen(list->line);
    snprintf(list->line + used, sizeof list->line - used, " %s", name);
}

// Sizes of 1 at the end do not count, so that a dense layer and a 1×1 convolution can swap weights.
static bool same_extent(const NetTensor *tensor, const Dims *dims) {
    for (size_t i = 0; i < max_size(tensor->rank, dims->rank); i++)
        if ((i < tensor->rank ? tensor->dims[i] : 1) != (i < dims->rank ? dims->sizes[i] : 1))
            return false;
    return true;
}

static const WeightsTensor *find_match(const Weights *weights, const NetTensor *tensor) {
    const WeightsTensor *found = weights_find(weights, tensor->name);
    return found && same_extent(tensor, &found->dims) ? found : NULL;
}

static void list_mismatches(const Weights *weights, const Net *net) {
    for (const NetTensor *tensor = net->tensors; tensor < net->tensors + net->tensor_count; tensor++) {
        const WeightsTensor *found = weights_find(weights, tensor->name);
        const Dims dims = tensor_dims(tensor);
        if (!found)
            log_warning("fresh: %s %s is not in the file", tensor->name, dims_format(&dims).text);
        else if (!same_extent(tensor, &found->dims))
            log_warning("fresh: %s is %s in the net but %s in the file", tensor->name, dims_format(&dims).text,
                        dims_format(&found->dims).text);
    }
    for (const WeightsTensor *tensor = weights->tensors; tensor < weights->tensors + weights->count; tensor++)
        if (!net_find_tensor(net, tensor->name))
            log_warning("unused: %s %s has no place in the net", tensor->name, dims_format(&tensor->dims).text);
}

static bool may_stay_fresh(const Session *session) {
    return session->flags->command->bit & (FOR_TRAIN | FOR_CHECK | FOR_TIME);
}

static bool report_matches(const Session *session, const Weights *weights, Error *error) {
    const Net *net = &session->net;
    const char *path = session->flags->weights;
    size_t matches = 0;
    for (size_t i = 0; i < net->tensor_count; i++)
        matches += find_match(weights, &net->tensors[i]) != NULL;
    size_t unused = 0;
    for (size_t i = 0; i < weights->count; i++)
        unused += !net_find_tensor(net, weights->tensors[i].name);

    log_info("%s from %s: %zu tensors loaded, %zu fresh, %zu unused",
             session->flags->average ? "averaged weights" : "weights", path, matches, net->tensor_count - matches,
             unused);
    NameList loaded = {.title = "loaded"};
    for (size_t i = 0; may_stay_fresh(session) && i < net->tensor_count; i++)
        if (find_match(weights, &net->tensors[i]))
            list_add(&loaded, net->tensors[i].name);
    list_flush(&loaded);
    list_mismatches(weights, net);

    if (matches == net->tensor_count)
        return true;
    if (matches == 0)
        return fail_input(error, "%s: no tensor matches the net by name and shape; name the layers as the file does",
                          path);
    return may_stay_fresh(session) ||
           fail_input(error, "%s: lacks %zu of the net's %zu tensors; use the config that these weights belong to",
                      path, net->tensor_count - matches, net->tensor_count);
}

static bool read_tensor(const Session *session, const Weights *weights, const WeightsTensor *tensor, float *values,
                        Error *error) {
    if (!session->flags->average)
        return weights_read(weights, tensor, values, error);
    return checkpoint_read(&session->checkpoint, AVERAGE_PREFIX, net_find_tensor(&session->net, tensor->name), values,
                           error);
}

static bool deliver(const Session *session, const Weights *weights, TensorSink *sink, void *context, Error *error) {
    const Net *net = &session->net;
    bool ok = true;
    for (const NetTensor *tensor = net->tensors; ok && tensor < net->tensors + net->tensor_count; tensor++) {
        const WeightsTensor *match = find_match(weights, tensor);
        if (!match)
            continue;
        float *values = malloc(tensor->count * sizeof *values);
        ok = values ? read_tensor(session, weights, match, values, error) : fail_memory(error);
        if (ok)
            sink(context, tensor, values);
        free(values);
    }
    return ok;
}

bool session_read_weights(Session *session, TensorSink *sink, void *context, Error *error) {
    const Flags *flags = session->flags;
    const Checkpoint *checkpoint = &session->checkpoint;
    if (!flags->weights)
        return fail_input(error, "no weights given; add --weights FILE, such as a run's last.safetensors");
    if (flags->average && !(checkpoint->path && checkpoint_holds(checkpoint, AVERAGE_PREFIX)))
        return fail_input(error,
                          "%s: holds no averaged weights; drop --average, or train with `average = ema` or `swa`",
                          flags->weights);
    Weights weights;
    // A link such as last.safetensors may have moved on since the checkpoint was verified.
    if (!weights_open(&weights, checkpoint->path ? checkpoint->path : flags->weights, &session->net, error))
        return false;
    const bool ok = report_matches(session, &weights, error) && deliver(session, &weights, sink, context, error);
    weights_close(&weights);
    return ok;
}

static void write_to_plan(void *plan, const NetTensor *tensor, const float *values) {
    plan_write_tensor(plan, BLOCK_WEIGHTS, tensor, values);
}

bool session_load_weights(Session *session, Error *error) {
    return session_read_weights(session, write_to_plan, session->plan, error);
}
