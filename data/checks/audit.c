// For `ctrain check`: every record is read and decoded, and every bad one is named.
#include "base/log.h"
#include "data/checks/scan.h"
#include "data/sources/leela.h"

#include <math.h>

enum { MAX_NAMED_FAULTS = 20 };

typedef struct {
    const Overlap *overlap; // if records of the test set are still to be found
    size_t sound, skipped, faults, shared;
    Error *first_fault;
    Error first_skip;
} Audit;

static bool count_record(void *context, const ScannedRecord *seen, const Error *fault) {
    Audit *const audit = context;
    audit->sound += seen->result == READ_OK;
    audit->shared += audit->overlap && overlap_has(audit->overlap, seen->digest);
    if (seen->result == READ_SKIPPED && !audit->skipped++)
        audit->first_skip = *fault;
    if (seen->result != READ_FAILED)
        return true;
    if (!audit->faults++)
        *audit->first_fault = *fault;
    else if (audit->faults <= MAX_NAMED_FAULTS)
        log_warning("%s", fault->message);
    return true;
}

static bool audit_chunks(Source *source, const char *name, FILE *out, Error *error) {
    ChunkSurvey survey;
    const bool ok = leela_survey(source, SIZE_MAX, &survey, error);
    fprintf(out, "%s: %s: %zu positions; %zu bad records in %zu chunks are skipped\n", name, source->summary,
            (size_t)survey.positions, (size_t)survey.bad_records, survey.bad_files);
    return ok;
}

static bool audit_records(Data *data, Source *source, const char *name, FILE *out, Error *error) {
    Audit audit = {.overlap = source->set == SET_TRAIN && data->overlap.watching ? &data->overlap : NULL,
                   .first_fault = error};
    const ScanRequest request = {
        .stride = 1, .decoded_pixels = INFINITY, .task = "reading records", .see = count_record, .context = &audit};
    const bool read = scan_source(data, source, &request, error);
    fprintf(out, "%s: %s: %zu sound, %zu skipped, %zu that would stop a run\n", name, source->summary, audit.sound,
            audit.skipped, audit.faults);
    if (audit.shared)
        fprintf(out, "%s: %zu of them are in the test set too, and are left out of training\n", name, audit.shared);
    if (!read || audit.faults)
        return false;
    if (audit.skipped <= skips_allowed(source->records, source->settings->max_skipped))
        return true;
    *error = audit.first_skip;
    return source_fail_skips(source, audit.skipped, source->records, error);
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
        const bool sound = data->pipeline.settings.format == FORMAT_LEELA
                               ? audit_chunks(source, names[set], out, fault)
                               : audit_records(data, source, names[set], out, fault);
        if (!sound && !ok)
            log_warning("%s", later.message);
        ok = ok && sound;
    }
    return ok;
}
