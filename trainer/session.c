#include "trainer/session.h"

#include "base/file.h"
#include "base/log.h"
#include "cli/setup/checkpoint_conflicts.h"
#include "cli/setup/device_choice.h"
#include "cli/setup/overrides.h"
#include "cli/setup/weights_match.h"
#include "config/options.h"
#include "trainer/checks/checks.h"
#include "trainer/config_changes.h"
#include "trainer/ranks.h"

#include <stdlib.h>
#include <string.h>

// The checkpoint's mean image holds, wherever the file is now and whatever is in it, until another is asked for.
static bool keeps_mean_image(const Session *session) {
    const char *former = config_value(config_section(&session->stored, "data"), "mean_file");
    const ConfigEntry *entry = config_entry(config_section(&session->config, "data"), "mean_file");
    if (!former || !entry)
        return false;
    if (session->resuming)
        return strcmp(path_name(former), path_name(entry->value)) == 0;
    const bool inherited = !session->flags->config || entry->line == 0;
    return !overrides_set(session->flags, "data", "mean_file") && (inherited || !session_starts_run(session));
}

// The data opens before the net is built, so no layer can be asked yet. Building refuses a malformed value.
static bool asks_to_be_fresh(const ConfigSection *section) {
    const char *text = config_value(section, "fresh");
    bool fresh = false;
    return text && option_parse_value(&(Option){.name = "fresh", .kind = OPTION_BOOL}, text, &fresh, &(Error){0}) &&
           fresh;
}

// Whether a new run loads the layer that yields the checkpoint's classes.
static bool keeps_head(const Session *session) {
    const Config *stored = &session->stored;
    for (size_t i = stored->section_count; i-- > 0;) {
        const ConfigSection *before = &stored->sections[i];
        const char *size = config_entry(before, "units") ? "units" : "filters";
        const ConfigSection *after = config_section(&session->config, before->name);
        if (config_entry(before, size))
            return config_same_value(before, after, size) && !asks_to_be_fresh(after);
    }
    return false;
}

static DataNotes notes_for_data(const Session *session) {
    if (!session->checkpoint.path)
        return (DataNotes){0};
    DataNotes notes = session->checkpoint.notes.data;
    if (!keeps_mean_image(session))
        notes.mean_image = NULL;
    if (session_starts_run(session) && !keeps_head(session))
        notes.class_names = notes.learnt_classes = NULL;
    if (session->order_given && session->use >= DATA_FOR_TEST && !session->resuming)
        notes.caffe_order = NULL; // the key says what raw records hold
    return notes;
}

static bool changes_recipe(const Session *session) {
    static const char *const keys[] = {"mean", "scale", "std", "mirror", "crop", "resize", "resized_crop", "cutmix"};
    for (size_t i = 0; session->resuming && i < LENGTH(keys); i++)
        if (!config_same_value(config_section(&session->stored, "data"), config_section(&session->config, "data"),
                               keys[i]))
            return true;
    return false;
}

static bool open_data_and_net(Session *session, Error *error) {
    Config *config = &session->config;
    const DataRequest request = {.use = session->use,
                                 .seed = session->train.seed,
                                 .threads = device_threads(session->flags),
                                 .starts_run = session_starts_run(session),
                                 .changes_recipe = changes_recipe(session),
                                 .notes = notes_for_data(session),
                                 .broadcast = ranks()->count > 1 ? ranks_broadcast : NULL,
                                 .first_rank = ranks_is_first()};
    session->data = data_open(config, &request, error);
    return session->data && net_build(&session->net, config, data_layout(session->data, 1).data.shape, error);
}

// Images are decoded to the channels that the weights have, unless the config says otherwise.
static bool open_weights(Session *session, Error *error) {
    size_t channels = 0;
    if (!session_open_weights(session, &channels, error))
        return false;
    const ConfigSection *data = config_section(&session->config, "data");
    if (!channels || !data_notes(session->data).caffe_order || config_entry(data, "channels") ||
        config_entry(data, "shape"))
        return true;
    log_info("%s takes %s images, so these are decoded to that", session->flags->weights,
             channels == 1 ? "grey" : "colour");
    weights_close(&session->weights);
    net_free(&session->net);
    data_close(session->data);
    session->data = NULL;
    return config_set(&session->config, "data", "channels", channels == 1 ? "1" : "3", error) &&
           open_data_and_net(session, error) && session_open_weights(session, &channels, error);
}

bool session_open(Session *session, const Flags *flags, DataUse use, Error *error) {
    session->flags = flags;
    session->use = use;
    Config *config = &session->config;
    if (!session_settle_config(session, error))
        return false;
    const bool loads = flags->weights && !session->resuming;
    if (!train_options_parse(&session->train, config, flags->command->trains, error) ||
        !open_data_and_net(session, error) || (loads && !open_weights(session, error)) ||
        !data_pin_config(session->data, config, error))
        return false;
    if (session_evaluates_with_config(session) &&
        !conflicts_in_layers(&session->net, config, &session->stored, flags, error))
        return false;
    if (session_starts_run(session) && !mistakes_in_net(session, error))
        return false;
    if (flags->command->reads_image_files && !mistakes_in_deploy_net(session, error))
        return false;
    if (loads)
        return session_check_weights(session, error);
    return !flags->command->trains || session->resuming || weights_check_frozen(&session->net, error);
}

void session_close(Session *session) {
    plan_free(session->plan);
    if (session->device)
        session->device->runtime.close(session->device);
    data_close(session->data);
    channel_swap_free(&session->swap);
    weights_close(&session->weights);
    net_free(&session->net);
    config_free(&session->config);
    config_free(&session->stored);
    free(session->replaced_keys);
    checkpoint_close(&session->checkpoint);
    *session = (Session){0};
}

bool session_starts_run(const Session *session) {
    return session->flags->command->checks_config && !session->resuming;
}

bool session_evaluates_with_config(const Session *session) {
    const Flags *flags = session->flags;
    return session->checkpoint.path && flags->config && flags->command->evaluates;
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

bool session_plan(Session *session, PlanRequest request, size_t host_bytes, Error *error) {
    log_info("device: %s", session->device->name);
    const MemoryBudget budget = device_budget(session->device, session->flags, host_bytes);
    request.byte_limit = budget.plan_bytes;
    request.outside_bytes = budget.outside_bytes;
    request.cap_bytes = budget.cap_bytes;
    request.cap_remedy = budget.remedy;
    request.seed = session->train.seed;
    request.deterministic = session->flags->deterministic;
    session->plan = plan_create(&session->net, session->device, &request, error);
    return session->plan != NULL;
}
