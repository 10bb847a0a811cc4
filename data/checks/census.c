#include "base/log.h"
#include "base/random.h"
#include "data/checks/scan.h"
#include "data/sources/leela.h"

enum { SPREAD_CHUNKS = 8, DECODED_PIXELS = 2 << 20, MAX_RECOUNTED_IMAGES = 1 << 14 };

typedef struct {
    size_t tried, skipped;
} SkipCount;

typedef struct {
    Census *census;
    Source *source;
    Overlap *overlap; // NULL if the sets are not compared
    bool out_of_memory, has_values;
    size_t labelled;
    int32_t last_label;
    SkipCount all, drawn;
    size_t refused; // a number of skipped images that settles a recount
    Error first_skip;
} Counter;

void census_free(Census *census) {
    key_table_free(&census->labels);
    bytes_free(&census->tallies);
}

static bool add_to_tally(Census *census, int32_t label, uint64_t number, uint64_t digest) {
    const size_t known = census->labels.count;
    const size_t index = key_table_add(&census->labels, (uint64_t)label);
    if (index == KEY_ABSENT ||
        (index == known && !bytes_append(&census->tallies, &(LabelTally){label, number, 0}, sizeof(LabelTally))))
        return false;
    ((LabelTally *)census->tallies.data)[index].digest += digest;
    return true;
}

static void count_label(Counter *counter, int32_t label) {
    counter->census->label_changes += counter->labelled++ && label != counter->last_label;
    counter->last_label = label;
}

static void widen(float *least, float *greatest, Range range, bool first) {
    *least = first ? range.least : fminf(*least, range.least);
    *greatest = first ? range.greatest : fmaxf(*greatest, range.greatest);
}

static void add_to_summary(Counter *counter, const ScannedRecord *seen) {
    LabelSummary *const summary = &counter->census->summary;
    const bool first = counter->labelled == 0;
    widen(&summary->least, &summary->greatest, seen->targets, first);
    widen(&summary->least_sum, &summary->greatest_sum, (Range){seen->target_sum, seen->target_sum}, first);
    summary->tied_records += seen->tied;
    if (seen->has_values)
        widen(&summary->least_value, &summary->greatest_value, seen->values, !counter->has_values);
    counter->has_values |= seen->has_values;
    if (!counter->source->labels)
        count_label(counter, seen->label);
}

static void note_fault(Counter *counter, const ScannedRecord *seen, const Error *fault) {
    const bool skipped = seen->result == READ_SKIPPED;
    if (skipped && !counter->first_skip.status)
        counter->first_skip = *fault;
    counter->all.tried++;
    counter->all.skipped += skipped;
    counter->drawn.tried += seen->drawn;
    counter->drawn.skipped += seen->drawn && skipped;
    if (seen->result == READ_FAILED && !counter->census->failed) {
        counter->census->failed = true;
        counter->census->fault = *fault;
    }
}

static bool see_record(void *context, const ScannedRecord *seen, const Error *fault) {
    Counter *const counter = context;
    Census *const census = counter->census;
    note_fault(counter, seen, fault);
    if (!seen->readable)
        return true;
    add_to_summary(counter, seen);
    bool ok = add_to_tally(census, seen->label, seen->number, random_bits(seen->digest.whole, seen->target_digest));
    if (counter->overlap && counter->source->set == SET_TEST)
        ok = ok && overlap_add(counter->overlap, seen->digest);
    else if (counter->overlap)
        census->shared += overlap_has(counter->overlap, seen->digest);
    counter->out_of_memory = !ok;
    return ok;
}

// Labels that are in memory all count, whichever records are read.
static bool tally_known_labels(Counter *counter) {
    const Source *const source = counter->source;
    for (size_t i = 0; source->labels && i < source->records; i++) {
        count_label(counter, source->labels[i]);
        if (!add_to_tally(counter->census, source->labels[i], i, source->small ? 0 : random_mix(i)))
            return false;
    }
    return true;
}

static bool recount_record(void *context, const ScannedRecord *seen, const Error *fault) {
    Counter *const counter = context;
    note_fault(counter, seen, fault);
    return counter->source->small || counter->all.skipped < counter->refused;
}

// A spread must be four deviations over the limit, so that chance refuses no set that is within it.
static size_t skips_to_refuse(const Source *source, size_t stride) {
    const size_t allowed = skips_allowed(source->records, source->settings->max_skipped);
    const double expected = (double)allowed / (double)stride;
    return stride == 1 ? allowed + 1 : (size_t)(expected + 4 * sqrt(expected)) + 3;
}

// Where the first look leaves doubt, more images are decoded. A set that is just over its limit may still pass; the
// loader then stops the run when it has met too many.
static bool judge_skips(Data *data, Counter *counter, size_t stride, Error *error) {
    Source *const source = counter->source;
    const SkipCount drawn = counter->drawn;
    const double unseen =
        drawn.skipped ? (double)drawn.skipped / (double)drawn.tried * (double)(counter->all.tried - drawn.tried) : 0;
    const double estimate = ((double)counter->all.skipped + unseen) * (double)stride;
    counter->refused = skips_to_refuse(source, stride);
    if (counter->all.skipped < counter->refused && (stride > 1 || unseen > 0) &&
        2 * estimate > (double)skips_allowed(source->records, source->settings->max_skipped)) {
        const ScanRequest request = {.stride = divide_up(source->records, MAX_RECOUNTED_IMAGES),
                                     .decoded_pixels = INFINITY,
                                     .task = "counting bad images",
                                     .see = recount_record,
                                     .context = counter};
        counter->all = (SkipCount){0};
        counter->refused = skips_to_refuse(source, request.stride);
        if (!scan_source(data, source, &request, error))
            return false;
    }
    Census *const census = counter->census;
    if (!census->failed && counter->all.skipped >= counter->refused) {
        census->fault = counter->first_skip;
        census->failed = !source_fail_skips(source, counter->all.skipped, counter->all.tried, &census->fault);
    }
    source->allowed_skips = skips_allowed(source->records, source->settings->max_skipped);
    return true;
}

bool census_take(Data *data, DataSet set, Error *error) {
    Source *const source = data->sources[set];
    Census *const census = &data->censuses[set];
    if (!source)
        return true;
    Counter counter = {.census = census, .source = source, .overlap = overlap_is_sought(data) ? &data->overlap : NULL};
    const ScanRequest request = {.stride = source->small ? 1 : divide_up(source->records, SPREAD_RECORDS),
                                 .decoded_pixels = DECODED_PIXELS,
                                 .see = see_record,
                                 .context = &counter};
    if (!tally_known_labels(&counter))
        return fail_memory(error);
    if (!scan_source(data, source, &request, error))
        return false;
    if (counter.out_of_memory)
        return fail_memory(error);
    census->tried = counter.all.tried;
    census->summary.records = counter.labelled;
    census->summary.complete = source->labels || request.stride == 1;
    if (data->starts_run && set == SET_TRAIN && !source->settings->shuffle && census->labels.count > 1 &&
        census->label_changes < 2 * census->labels.count && 2 * census->label_changes < counter.labelled)
        log_warning("%s is sorted by class, and `shuffle = false` asks for that order, in which a net forgets each "
                    "class as it meets the next; remove the key",
                    source->path);
    return judge_skips(data, &counter, request.stride, error);
}

uint64_t census_fingerprint(const Census *census, const Source *source, const LabelMap *map) {
    uint64_t sum = random_bits(source->records, 0);
    for (size_t i = 0; i < census->labels.count; i++)
        sum +=
            random_bits(census_tally(census, i)->digest, (uint64_t)label_mapped(map, census_tally(census, i)->label));
    return sum;
}

uint64_t data_fingerprint(Data *data, DataSet set) {
    Source *const source = data->sources[set];
    if (!source)
        return 0;
    const size_t limit = set == SET_TEST ? source->settings->test_limit : 0;
    const uint64_t content = source->type->fingerprint ? source->type->fingerprint(source)
                                                       : census_fingerprint(&data->censuses[set], source, &source->map);
    return random_bits(content, source->records && limit >= source->records ? 0 : limit) | 1;
}

static bool is_ignored(const Pipeline *pipeline, int32_t label) {
    for (size_t i = 0; i < pipeline->rule_count; i++)
        if (!pipeline->rules[i].ignores || pipeline->rules[i].ignore_label != label)
            return false;
    return pipeline->rule_count > 0;
}

LabelSummary data_label_summary(const Data *data, DataSet set) {
    const Census *const census = &data->censuses[set];
    LabelSummary summary = census->summary;
    for (size_t i = 0; !data->pipeline.label_width && i < census->labels.count; i++) {
        const int32_t label = label_mapped(&data->sources[set]->map, census_tally(census, i)->label);
        if (is_ignored(&data->pipeline, label))
            continue;
        summary.lowest = !summary.distinct || label < summary.lowest ? label : summary.lowest;
        summary.highest = !summary.distinct || label > summary.highest ? label : summary.highest;
        summary.distinct++;
    }
    return summary;
}

static bool check_names_suffice(const Data *data, DataSet set, Error *error) {
    const LabelSummary labels = data_label_summary(data, set);
    const size_t names = data->names.count;
    if (!data->starts_run || !data->pipeline.rule_count || !names || labels.highest < 0 ||
        (size_t)labels.highest < names)
        return true;
    const char *const path = data->sources[set]->path;
    if (labels.lowest >= 1 && (size_t)labels.highest == names)
        return fail_input(error,
                          "%s: the labels run from %d to %d, but labels start at 0, so the %zu class names stand for 0 "
                          "to %zu; subtract 1 "
                          "from each label, or put a name for 0 on a new first line of a `classes` file",
                          path, labels.lowest, labels.highest, names, names - 1);
    return fail_input(
        error,
        "%s: label %d has no name, as the %zu class names stand for 0 to %zu; correct the label, or give `classes` a "
        "file with a name for each",
        path, labels.highest, names, names - 1);
}

static bool check_labels(Data *data, DataSet set, Error *error) {
    Source *const source = data->sources[set];
    const Census *const census = &data->censuses[set];
    if (data->pipeline.settings.format == FORMAT_LEELA)
        return leela_survey(source, SPREAD_CHUNKS, &(ChunkSurvey){0}, error);
    if (!check_names_suffice(data, set, error))
        return false;
    for (size_t i = 0; !source->label_width && i < census->labels.count; i++) {
        if (!pipeline_check_label(&data->pipeline, label_mapped(&source->map, census_tally(census, i)->label), error)) {
            source->type->locate(source, census_tally(census, i)->first, error);
            return false;
        }
    }
    if (census->failed)
        *error = census->fault;
    if (census->failed || source->skips.met.count <= source->allowed_skips)
        return !census->failed;
    error_set(error, STATUS_INPUT, "see above"); // more were met while the sets were compared
    return source_fail_skips(source, source->skips.met.count, source->records, error);
}

bool data_expect_labels(Data *data, const LabelRule *rules, size_t count, Error *error) {
    Pipeline *const pipeline = &data->pipeline;
    pipeline->rule_count = min_size(count, LENGTH(pipeline->rules));
    for (size_t i = 0; i < pipeline->rule_count; i++)
        pipeline->rules[i] = rules[i];
    for (DataSet set = SET_TRAIN; set < SET_COUNT; set++)
        if (data->sources[set] && !check_labels(data, set, error))
            return false;
    return true;
}
