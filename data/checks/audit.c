#include "data/checks/audit.h"

#include "base/log.h"

#include <math.h>

enum { MAX_NAMED_FAULTS = 20 };

typedef struct {
    const Overlap *overlap; // if records of the test set are still to be found
    size_t sound, skipped, faults, shared;
    Error *first_fault;
    Error first_skip;
} Audit;

static bool count_record(void *context, const ScannedRecord *seen) {
    Audit *const audit = context;
    audit->sound += seen->result == READ_OK;
    audit->shared += audit->overlap && overlap_has(audit->overlap, seen->digest);
    if (seen->result == READ_SKIPPED && !audit->skipped++)
        audit->first_skip = *seen->fault;
    if (seen->result != READ_FAILED)
        return true;
    if (!audit->faults++)
        *audit->first_fault = *seen->fault;
    else if (audit->faults <= MAX_NAMED_FAULTS)
        log_warning("%s", seen->fault->message);
    return true;
}

static bool audit_chunks(Source *source, const char *name, FILE *out, Error *error) {
    ChunkSurvey survey;
    const bool ok = source->type->survey(source, SIZE_MAX, &survey, error);
    fprintf(out, "%s: %s: %zu positions; %zu bad records in %zu chunks are skipped\n", name, source->summary,
            (size_t)survey.positions, (size_t)survey.bad_records, survey.bad_files);
    return ok;
}

bool audit_source(Source *source, const Pipeline *pipeline, const Overlap *overlap, FILE *out, Error *error) {
    const char *const name = set_keys[source->set];
    skips_name_all(&source->skips);
    if (source->type->chunked)
        return audit_chunks(source, name, out, error);
    Audit audit = {.overlap = source->set == SET_TRAIN && overlap->watching ? overlap : NULL, .first_fault = error};
    const ScanRequest request = {
        .stride = 1, .decoded_pixels = INFINITY, .task = "reading records", .see = count_record, .context = &audit};
    const bool read = scan_source(source, pipeline, &request, error);
    fprintf(out, "%s: %s: %zu sound, %zu skipped, %zu that would stop a run\n", name, source->summary, audit.sound,
            audit.skipped, audit.faults);
    if (audit.shared)
        fprintf(out, "%s: %zu of them are in the test set too, and are left out of training\n", name, audit.shared);
    if (!read || audit.faults)
        return false;
    if (audit.skipped <= source_tolerance(source))
        return true;
    *error = audit.first_skip;
    return source_fail_skips(source, audit.skipped, source->records, error);
}
