#include "cli/init/facts.h"

#include "base/log.h"
#include "base/random.h"
#include "cli/setup/device_choice.h"
#include "cli/setup/overrides.h"
#include "data/data.h"
#include "gpu/gpu.h"

#include <inttypes.h>
#include <math.h>
#include <strings.h>

enum { MANY_THREADS = 16, NAMED_CLASSES = 6 };

uint64_t facts_hash_names(const char *names) {
    return names && *names ? random_key(0, names) : 0;
}

// The images may differ in size, which only the new config will settle, so faults of single records are left to it.
static Data *open_sets(const Flags *flags, Config *sets, Error *error) {
    const DataRequest request = {
        .use = DATA_FOR_TRAIN, .seed = 1, .threads = device_threads(flags), .starts_run = true, .first_rank = true};
    Data *data = data_open(sets, &request, error);
    const char *test = config_value(config_section(sets, "data"), "test");
    if (data || !test || flags->test_data || overrides_set(flags, "data", "test") || error->status != STATUS_INPUT)
        return data;
    const Error cause = *error;
    config_remove(sets, "data", "test");
    config_remove(sets, "data", "test_labels");
    config_remove(sets, "data", "test_root");
    if ((data = data_open(sets, &request, error)))
        log_warning("a share is held out, since the test set cannot be used: %s", cause.message);
    return data;
}

// An IDX file's floats say what they are only by their values.
static LabelKind find_kind(const Data *data) {
    const LabelKind kind = data_label_kind(data);
    const LabelSummary labels = data_label_summary(data, SET_TRAIN);
    if (kind != LABELS_UNNAMED)
        return kind;
    if (data_label_count(data) == 1 || labels.least != 0 || labels.greatest != 1)
        return LABELS_NUMBERS;
    if (fabsf(labels.least_sum - 1) < 1e-3F && fabsf(labels.greatest_sum - 1) < 1e-3F)
        return LABELS_ONE_CLASS;
    return labels.tied_records ? LABELS_SEVERAL_CLASSES : LABELS_NUMBERS;
}

static void tell_labels(const Data *data, const Facts *facts) {
    static const char *const kinds[] = {[LABELS_ONE_CLASS] = "one of %zu classes",
                                        [LABELS_SEVERAL_CLASSES] = "any of %zu classes",
                                        [LABELS_NUMBERS] = "numbers to predict, %zu for each"};
    char text[1024];
    size_t used = (size_t)snprintf(text, sizeof text, kinds[facts->kind], facts->outputs);
    const size_t names = data_class_name_count(data);
    for (size_t i = 0; i < min_size(names, NAMED_CLASSES); i++)
        used +=
            (size_t)snprintf(text + used, sizeof text - used, "%s%.100s", i ? ", " : ": ", data_class_name(data, i));
    if (names > NAMED_CLASSES)
        used += (size_t)snprintf(text + used, sizeof text - used, " and %zu more", names - NAMED_CLASSES);
    if (facts->profile.most)
        snprintf(text + used, sizeof text - used, "; a class has %" PRIu64 " to %" PRIu64 " records",
                 facts->profile.fewest, facts->profile.most);
    log_info("  labels   %s", text);
}

static void tell(const Data *data, const Facts *facts) {
    const DataProfile *profile = &facts->profile;
    const size_t channels = profile->shape.c;
    log_info("Found");
    log_info("  train    %s", data_summary(data, SET_TRAIN));
    log_info("  test     %s", data_summary(data, SET_TEST));
    tell_labels(data, facts);
    char kind[48];
    if (profile->encoded)
        snprintf(kind, sizeof kind, "%s %s", channels == 1 ? "grey" : "colour",
                 profile->photographs ? "photographs" : "pictures");
    else
        snprintf(kind, sizeof kind, "%zu channel%s", channels, channels == 1 ? "" : "s");
    log_info("  records  %s, %s%zu high and %zu wide", kind, profile->mixed_sizes ? "typically " : "", profile->shape.h,
             profile->shape.w);
}

static bool study(Data *data, Facts *facts, Error *error) {
    facts->kind = find_kind(data);
    facts->names = facts_hash_names(data_notes(data).class_names);
    if (!data_count(data, SET_TRAIN, &facts->records, error) ||
        !data_count(data, SET_TEST, &facts->test_records, error) || !data_output_count(data, &facts->outputs, error) ||
        !data_profile(data, &facts->profile, error))
        return false;
    tell(data, facts);
    const size_t filled = facts->profile.classes;
    if (filled == 1)
        return fail_input(error, "only one class has records, so there is nothing to tell apart; add those of another");
    if (filled && filled < facts->outputs)
        log_warning("%zu of the %zu classes have no training records, and will never be predicted; %s",
                    facts->outputs - filled, facts->outputs,
                    data_class_name_count(data) ? "remove their folders or names"
                                                : "number the classes from 0, without gaps");
    return true;
}

bool facts_gather(const Flags *flags, Config *sets, Facts *facts, Error *error) {
    const bool has_gpu = strcasecmp(flags->device, "cpu") != 0 && gpu_count() > 0;
    *facts = (Facts){.fast_machine = has_gpu || device_threads(flags) >= MANY_THREADS};
    Data *data = open_sets(flags, sets, error);
    const bool ok = data && study(data, facts, error);
    data_close(data);
    return ok;
}
