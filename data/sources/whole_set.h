// What takes a pass over all of a source's records, on one thread.
#pragma once

#include "data/sources/source.h"

// A record that cannot be read comes without bytes; the census names it. False if memory ran out.
typedef bool RecordVisitor(void *context, const Record *record);

// `task` is for a progress bar.
bool source_visit_records(Source *source, const char *task, RecordVisitor *visit, void *context, Error *error);
// The stored class numbers, by Record.number. A database is read for them on the first call. NULL on failure.
const int32_t *source_all_labels(Source *source, Error *error);
