#include "trainer/session.h"

#include "base/file.h"
#include "base/log.h"
#include "trainer/commands.h"
#include "trainer/device_choice.h"
#include "trainer/interop/weights.h"
#include "trainer/mistakes.h"
#include "trainer/overrides.h"
#include "trainer/ranks.h"
#include "trainer/slips.h"

#include <string.h>

static bool open_weights_checkpoint(Session *session, Error *error) {
    const char *path = session->flags->weights;
    WeightsKind kind;
    if (path_is_folder(path))
        return fail_input(error, "%s: is a folder; name a file in it, such as last.safetensors or best.safetensors",
                          path);
    if (!weights_kind(path, &kind, error))
        return false;
    if (kind != WEIGHTS_SAFETENSORS)
        return true;
    const Verdict verdict = checkpoint_open(&session->checkpoint, path, error);
    return verdict == CHECKPOINT_SOUND || verdict == CHECKPOINT_FOREIGN;
}

static bool copy_if_absent(Config *config, const Config *stored, const char *section, const char *key, Error *error) {
    const char *value = config_value(config_section(stored, section), key);
    return !value || config_entry(config_section(config, section), key) ||
           config_set(config, section, key, value, error);
}

// What a file leaves open, its checkpoint settles: a resumed run keeps its seed, a value head its side, and images
// reach trained weights in the form that those were trained on.
static bool inherit_from_checkpoint(Session *session, Error *error) {
    static const char *const image_keys[] = {"shape", "channel_order", "image_size", "label_width"};
    Config stored;
    if (!checkpoint_config(&session->checkpoint, &stored, error))
        return false;
    const char *format = config_value(config_section(&session->config, "data"), "format");
    const bool boards = format && strcasecmp(format, "leela") == 0;
    bool ok = (!session->resuming || copy_if_absent(&session->config, &stored, "train", "seed", error)) &&
              (!boards || copy_if_absent(&session->config, &stored, "data", "value_for", error));
    for (size_t i = 0; ok && session->use != DATA_FOR_TRAIN && i < LENGTH(image_keys); i++)
        ok = copy_if_absent(&session->config, &stored, "data", image_keys[i], error);
    config_free(&stored);
    return ok;
}

static bool take_checkpoint_config(Session *session, Error *error) {
    if (!checkpoint_config(&session->checkpoint, &session->config, error))
        return false;
    if (session->resuming)
        slips_warn_of_edited_config(session);
    return true;
}

static bool read_config(Session *session, Error *error) {
    const Flags *flags = session->flags;
    Config *config = &session->config;
    if (flags->weights && !session->resuming && !open_weights_checkpoint(session, error))
        return false;
    if (flags->config && !config_read(config, flags->config, error))
        return slips_explain_config(flags->config, error);
    if (session->checkpoint.path)
        return flags->config ? inherit_from_checkpoint(session, error) : take_checkpoint_config(session, error);
    if (flags->weights && !weights_complete_config(flags->weights, config, error))
        return false;
    if (flags->config || config->section_count > 0)
        return true;
    if (flags->weights)
        return fail_input(error, "%s: these weights hold no config; add --config NET.ini", flags->weights);
    if (flags->resume)
        return fail_input(error, "%s: no checkpoint to take the config from; add --config NET.ini", flags->out);
    return fail_input(error, "no config given. Usage: ctrain %s %s", flags->command->name, flags->command->usage);
}

static bool open_data(Session *session, Error *error) {
    const bool keeps_classes = session->checkpoint.path && (session->resuming || session->use != DATA_FOR_TRAIN);
    const DataRequest request = {.use = session->use,
                                 .seed = session->train.seed,
                                 .threads = device_threads(session->flags),
                                 .starts_run = session_starts_run(session),
                                 .notes = keeps_classes ? session->checkpoint.notes.data : (DataNotes){0},
                                 .broadcast = ranks()->count > 1 ? ranks_broadcast : NULL,
                                 .first_rank = ranks_is_first()};
    session->data = data_open(&session->config, &request, error);
    const bool order_given = config_entry(config_section(&session->config, "data"), "channel_order") != NULL;
    if (!session->data || !data_pin_config(session->data, &session->config, error))
        return false;
    if (session->flags->weights && !session->resuming && !order_given)
        slips_warn_of_channel_order(session);
    if (session->checkpoint.path && session->flags->config && session->use != DATA_FOR_TRAIN)
        slips_warn_of_normalisation(session);
    return true;
}

bool session_open(Session *session, const Flags *flags, DataUse use, Error *error) {
    session->flags = flags;
    session->use = use;
    Config *config = &session->config;
    return read_config(session, error) &&
           overrides_apply(config, flags, session->resuming, &session->rate_factor, error) &&
           slips_check_sections(config, error) && options_resolve_paths(config, "data", data_options, error) &&
           train_options_parse(&session->train, config, flags->command->bit == FOR_TRAIN, error) &&
           open_data(session, error) &&
           net_build(&session->net, config, data_layout(session->data, 1).data.shape, error) &&
           (!session_starts_run(session) || mistakes_in_net(session, error));
}

void session_close(Session *session) {
    plan_free(session->plan);
    if (session->device)
        session->device->runtime.close(session->device);
    data_close(session->data);
    net_free(&session->net);
    config_free(&session->config);
    checkpoint_close(&session->checkpoint);
    *session = (Session){0};
}

CheckpointNotes session_notes(const Session *session) {
    return (CheckpointNotes){.data = data_notes(session->data)};
}

bool session_starts_run(const Session *session) {
    return session->flags->command->bit & (FOR_TRAIN | FOR_CHECK) && !session->resuming;
}

bool session_check_loss(const Session *session, Error *error) {
    return session->net.loss_count > 0 ||
           fail_input(error, "%s: the net has no loss; end it with a layer such as `type = softmax_loss`",
                      session->config.file);
}

int session_name_width(const Session *session) {
    size_t width = strlen("layer");
    for (size_t i = 0; i < session->net.layer_count; i++)
        width = max_size(width, strlen(session->net.layers[i].name));
    return (int)width;
}

// The one that limits the target's class numbers.
static const Layer *narrowest_head(const Net *net, const NetTarget *target) {
    for (size_t i = 0; i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (head->head.target == (size_t)(target - net->targets) && shape_size(head->shape) == target->class_count)
            return head;
    }
    return &net->layers[target->layer];
}

bool session_expect_labels(Session *session, Error *error) {
    const Net *net = &session->net;
    const BatchLayout layout = data_layout(session->data, 1);
    if (!net_check_layout(net, &layout, error))
        return false;
    LabelRule rules[NET_MAX_TARGETS];
    size_t count = 0;
    for (const NetTarget *target = net->targets; target < net->targets + net->target_count; target++)
        if (target->class_count > 0 && strcmp(target->name, "label") == 0)
            rules[count++] = (LabelRule){.layer = narrowest_head(net, target)->name,
                                         .classes = target->class_count,
                                         .ignores = target->ignores,
                                         .ignore_label = target->ignore_label};
    return data_expect_labels(session->data, rules, count, error) &&
           (!session_starts_run(session) || mistakes_in_labels(session, error));
}

bool session_open_device(Session *session, Error *error) {
    session->device = device_choose(session->flags, error);
    return session->device != NULL;
}

bool session_plan(Session *session, PlanRequest request, size_t host_bytes, Error *error) {
    log_info("device: %s", session->device->name);
    const MemoryBudget budget = device_budget(session->device, session->flags, host_bytes);
    request.byte_limit = budget.plan_bytes;
    request.outside_bytes = budget.outside_bytes;
    request.cap_bytes = budget.cap_bytes;
    request.seed = session->train.seed;
    request.deterministic = session->flags->deterministic;
    session->plan = plan_create(&session->net, session->device, &request, error);
    if (!session->plan && budget.by_free_memory && session->flags->memory_limit)
        log_warning("less memory is free than --memory-limit allows");
    return session->plan != NULL;
}
