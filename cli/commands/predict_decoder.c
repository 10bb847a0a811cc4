#include "cli/commands/predict_decoder.h"

#include "base/log.h"
#include "trainer/signals.h"

#include <stdatomic.h>

typedef struct {
    Status status;
    char *message; // NULL if memory ran out
} Outcome;

// The records from `next` to the end of `files`, which the threads take as they come free.
typedef struct {
    Decoder *decoder;
    BatchFiles *files;
    atomic_size_t next;
    Outcome *outcomes; // for each record
} Job;

static void decode_share(void *context, size_t thread, size_t share) {
    (void)share;
    Job *const job = context;
    Decoder *const decoder = job->decoder;
    Error error;
    for (size_t i = job->next++; i < job->files->count; i = job->next++)
        if (!data_put_image(decoder->data, job->files->paths[i], &decoder->workspaces[thread], decoder->layout,
                            decoder->batch, i, &error))
            job->outcomes[i] = (Outcome){error.status, strdup(error.message)};
}

static bool report_failure(Decoder *decoder, Outcome outcome, Error *error) {
    if (!outcome.message)
        return fail_memory(error);
    if (outcome.status != STATUS_INPUT || decoder->inputs->count == 1) {
        error_set(error, outcome.status, "%s", outcome.message);
        return false;
    }
    log_warning("%s; skipped", outcome.message);
    decoder->unreadable++;
    return true;
}

// Closes the gaps that unreadable files have left.
static bool keep_readable(Decoder *decoder, BatchFiles *files, size_t first, const Outcome *outcomes, Error *error) {
    bool ok = true;
    size_t kept = first;
    for (size_t i = first; i < files->count; i++) {
        if (outcomes[i].status != STATUS_OK) {
            ok = ok && report_failure(decoder, outcomes[i], error);
            free(outcomes[i].message);
            free(files->paths[i]);
            continue;
        }
        if (kept < i) {
            const BatchSlot from = batch_slot(decoder->layout, decoder->batch, i);
            const BatchSlot to = batch_slot(decoder->layout, decoder->batch, kept);
            batch_slot_copy(decoder->layout, &from, &to);
        }
        files->paths[kept++] = files->paths[i];
    }
    files->count = kept;
    return ok;
}

static bool decode(Decoder *decoder, BatchFiles *files, size_t first, Error *error) {
    Job job = {decoder, files, first, calloc(files->count, sizeof(Outcome))};
    if (!job.outcomes)
        return fail_memory(error);
    const size_t threads = min_size(decoder->threads, files->count - first);
    run_in_order(&(OrderedWork){threads, threads, decode_share, NULL, &job});
    const bool ok = keep_readable(decoder, files, first, job.outcomes, error);
    free(job.outcomes);
    return ok;
}

bool decoder_fill(Decoder *decoder, BatchFiles *files, Error *error) {
    batch_files_clear(files);
    while (files->count < decoder->layout->capacity && decoder->taken < decoder->inputs->count &&
           !signals_stop_requested()) {
        const size_t first = files->count;
        const size_t end = min_size(decoder->layout->capacity, first + decoder->inputs->count - decoder->taken);
        for (; files->count < end; files->count++, decoder->taken++)
            if (!inputs_next(decoder->inputs, &files->paths[files->count], error))
                return false;
        if (!decode(decoder, files, first, error))
            return false;
    }
    return true;
}

void decoder_free(Decoder *decoder) {
    for (size_t i = 0; i < LENGTH(decoder->workspaces); i++)
        workspace_free(&decoder->workspaces[i]);
}

void batch_files_clear(BatchFiles *files) {
    while (files->count)
        free(files->paths[--files->count]);
}
