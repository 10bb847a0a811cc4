#include "data/sources/whole_set.h"

#include "base/log.h"

enum { RECORDS_BETWEEN_REPORTS = 1024 };

bool source_visit_records(Source *source, const char *task, RecordVisitor *visit, void *context, Error *error) {
    Source as_stored = *source;
    as_stored.map = (LabelMap){0};
    Round round = {0};
    RecordMemory memory = {0};
    uint64_t done = 0;
    bool ok = true;
    for (RoundRequest next = {0}; ok && !next.at.epoch; next.at = round.next) {
        ok = source_load_round(source, &next, &round, error);
        for (size_t item = 0; ok && item < round.count; item++) {
            Record record;
            Error named_later;
            if (source_read(&as_stored, &round, item, &memory, &record, &named_later) != READ_OK)
                record.bytes = NULL;
            ok = visit(context, &record) || fail_memory(error);
            if (!source->small && ++done % RECORDS_BETWEEN_REPORTS == 0)
                log_progress(task, done, source->records, "");
        }
    }
    log_progress_end();
    record_memory_free(&memory);
    round_free(&round);
    return ok;
}

static bool note_label(void *labels, const Record *record) {
    ((int32_t *)labels)[record->number] = record->label;
    return true;
}

const int32_t *source_all_labels(Source *source, Error *error) {
    if (source->labels || source->read_labels)
        return source->labels ? source->labels : source->read_labels;
    source->read_labels = allocated_or_fail(calloc(source->all_records, sizeof *source->read_labels), error);
    return source->read_labels &&
                   source_visit_records(source, "reading the labels", note_label, source->read_labels, error)
               ? source->read_labels
               : NULL;
}
