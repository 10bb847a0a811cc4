// Looking at records outside training: the first for its shape, a spread before step 1, and all for `ctrain check`.
#include "base/log.h"
#include "data/image_list.h"
#include "data/internal.h"
#include "data/source_leela.h"
#include "data/threads.h"

enum {
    SPREAD_RECORDS = 1024,
    SPREAD_CHUNKS = 8,
    RECORDS_PER_TASK = 64,
    MAX_NAMED_FAULTS = 20,
};

// What a thread found in its task.
typedef struct {
    Workspace workspace;
    size_t read, skipped;
    Buffer faults; // Error
} Finding;

typedef struct {
    Data *data;
    Source *source;
    bool thorough; // decode every record, and go on past a fault
    size_t stride;
    Round round;
    size_t read, skipped, faults;
    Error *error; // the first fault
    Finding findings[MAX_DATA_THREADS];
} Scan;

static ReadResult decode(const Recipe *recipe, const Record *record, Finding *finding, Error *error) {
    const ImageRequest whole = {.channels = recipe->format.shape.c};
    if (image_decode(record->bytes, record->size, &record->header, &whole, &finding->workspace.image, error))
        return READ_OK;
    return error->status == STATUS_INPUT ? READ_SKIPPED : READ_FAILED;
}

static void scan_task(void *context, size_t thread, size_t task) {
    Scan *const scan = context;
    Finding *const finding = &scan->findings[thread];
    const Recipe *const recipe = &scan->data->recipe;
    finding->read = finding->skipped = finding->faults.size = 0;
    const size_t end = min_size((task + 1) * RECORDS_PER_TASK * scan->stride, scan->round.count);
    for (size_t item = task * RECORDS_PER_TASK * scan->stride; item < end; item += scan->stride) {
        Record record;
        Error error;
        ReadResult result = source_read(scan->source, &scan->round, item, &finding->workspace.record, &record, &error);
        if (result == READ_OK && !recipe_check_record(recipe, &record, &error))
            result = READ_FAILED;
        if (result == READ_OK && scan->thorough && record.encoded)
            result = decode(recipe, &record, finding, &error);
        result = source_report(scan->source, &record, result, &error);
        finding->read++;
        finding->skipped += result == READ_SKIPPED;
        if (result == READ_FAILED)
            buffer_append(&finding->faults, &error, sizeof error); // has room: see scan_source
    }
}

static bool gather_task(void *context, size_t thread, size_t task) {
    (void)task;
    Scan *const scan = context;
    const Finding *const finding = &scan->findings[thread];
    scan->read += finding->read;
    scan->skipped += finding->skipped;
    const Error *const faults = finding->faults.data;
    for (size_t i = 0; i < finding->faults.size / sizeof *faults; i++) {
        if (!scan->faults++)
            *scan->error = faults[i];
        else if (scan->thorough && scan->faults <= MAX_NAMED_FAULTS)
            log_warning("%s", faults[i].message);
    }
    if (scan->thorough)
        log_progress("reading records", scan->read, scan->source->records, "");
    return scan->thorough || !scan->faults;
}

static bool scan_source(Scan *scan) {
    const size_t threads = scan->data->threads;
    bool ok = true;
    for (size_t i = 0; ok && i < threads; i++)
        ok = buffer_resize(&scan->findings[i].faults, RECORDS_PER_TASK * sizeof(Error)) || fail_memory(scan->error);
    for (RoundRequest request = {0}; ok && !request.at.epoch && (scan->thorough || !scan->faults);) {
        ok = source_load_round(scan->source, &request, &scan->round, scan->error);
        const size_t tasks = ok ? divide_up(scan->round.count, RECORDS_PER_TASK * scan->stride) : 0;
        run_in_order(&(OrderedWork){tasks, threads, scan_task, gather_task, scan});
        request.at = scan->round.next;
    }
    if (scan->thorough)
        log_progress_end();
    for (size_t i = 0; i < threads; i++) {
        workspace_free(&scan->findings[i].workspace);
        buffer_free(&scan->findings[i].faults);
    }
    round_free(&scan->round);
    return ok && !scan->faults;
}

static bool check_known_labels(const Recipe *recipe, Source *source, Error *error) {
    for (size_t i = 0; source->labels && i < source->records; i++) {
        if (!recipe_check_label(recipe, source->labels[i], error)) {
            source->type->locate(source, i, error);
            return false;
        }
    }
    return true;
}

static bool check_before_use(Data *data, Source *source, Error *error) {
    if (data->recipe.settings.format == FORMAT_LEELA)
        return leela_survey(source, SPREAD_CHUNKS, &(ChunkSurvey){0}, error);
    Scan scan = {.data = data,
                 .source = source,
                 .stride = source->small ? 1 : divide_up(source->records, SPREAD_RECORDS),
                 .error = error};
    if (!check_known_labels(&data->recipe, source, error) || !scan_source(&scan))
        return false;
    return 2 * scan.skipped <= scan.read ||
           fail_input(error, "%s: %zu of %zu images that were tried cannot be read; restore or remove them%s",
                      source->path, scan.skipped, scan.read,
                      data->recipe.settings.format == FORMAT_FOLDER ? ", or set `root` for a list's paths" : "");
}

bool data_expect_labels(Data *data, const LabelRule *rules, size_t count, Error *error) {
    Recipe *const recipe = &data->recipe;
    recipe->rule_count = min_size(count, LENGTH(recipe->rules));
    for (size_t i = 0; i < recipe->rule_count; i++)
        recipe->rules[i] = rules[i];
    for (size_t set = 0; set < SET_COUNT; set++)
        if (data->sources[set] && !check_before_use(data, data->sources[set], error))
            return false;
    return true;
}

static bool scan_chunks(Source *source, const char *name, FILE *out, Error *error) {
    ChunkSurvey survey;
    const bool ok = leela_survey(source, SIZE_MAX, &survey, error);
    fprintf(out, "%s: %s: %zu positions; %zu bad records in %zu chunks are skipped\n", name, source->summary,
            (size_t)survey.positions, (size_t)survey.bad_records, survey.bad_files);
    return ok;
}

static bool scan_records(Data *data, Source *source, const char *name, FILE *out, Error *error) {
    Scan scan = {.data = data, .source = source, .thorough = true, .stride = 1, .error = error};
    const bool ok = scan_source(&scan);
    fprintf(out, "%s: %s: %zu sound, %zu skipped, %zu that would stop a run\n", name, source->summary,
            scan.read - scan.skipped - scan.faults, scan.skipped, scan.faults);
    return ok;
}

bool data_scan(Data *data, FILE *out, Error *error) {
    static const char *const names[SET_COUNT] = {"train", "test"};
    bool ok = true;
    for (size_t set = 0; set < SET_COUNT; set++) {
        Source *const source = data->sources[set];
        if (!source)
            continue;
        skips_name_all(&source->skips);
        Error later;
        Error *const fault = ok ? error : &later;
        const bool sound = data->recipe.settings.format == FORMAT_LEELA
                               ? scan_chunks(source, names[set], out, fault)
                               : scan_records(data, source, names[set], out, fault);
        if (!sound && !ok)
            log_warning("%s", later.message);
        ok = ok && sound;
    }
    return ok;
}
