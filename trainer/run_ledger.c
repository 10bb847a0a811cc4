#include "trainer/run_ledger.h"

#include "base/file.h"
#include "base/random.h"
#include "trainer/checksum.h"
#include "trainer/run_state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool append(Ledger *ledger, uint64_t mark, Error *error) {
    if (ledger->count == ledger->capacity) {
        const size_t capacity = max_size(2 * ledger->capacity, 64);
        uint64_t *marks = realloc(ledger->marks, capacity * sizeof *marks);
        if (!marks)
            return fail_memory(error);
        ledger->marks = marks;
        ledger->capacity = capacity;
    }
    ledger->marks[ledger->count++] = mark;
    return true;
}

bool ledger_read(Ledger *ledger, const char *path, Error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || fail_file(error, path, "read", errno);
    bool ok = true;
    for (char line[64]; ok && fgets(line, sizeof line, file);) {
        char *end = NULL;
        const uint64_t mark = strtoull(line, &end, 16);
        ok = end != line + 16 || append(ledger, mark, error);
    }
    ok = ok && (!ferror(file) || fail_file(error, path, "read", errno));
    fclose(file);
    ledger->stored = ledger->count;
    return ok;
}

bool ledger_has(const Ledger *ledger, uint64_t mark) {
    for (size_t i = ledger->count; i-- > 0;)
        if (ledger->marks[i] == mark)
            return true;
    return false;
}

bool ledger_add(Ledger *ledger, uint64_t mark, Error *error) {
    return ledger_has(ledger, mark) || append(ledger, mark, error);
}

bool ledger_store(Ledger *ledger, const char *path, bool sync, Error *error) {
    if (ledger->stored == ledger->count)
        return true;
    FILE *file = fopen(path, "ae");
    if (!file)
        return fail_file(error, path, "write", errno);
    for (; ledger->stored < ledger->count; ledger->stored++)
        fprintf(file, "\n%016" PRIx64, ledger->marks[ledger->stored]); // the newline first ends a torn line
    const bool ok = (fflush(file) == 0 && (!sync || fsync(fileno(file)) == 0 || errno == EINVAL)) ||
                    fail_file(error, path, "write", errno);
    fclose(file);
    return ok;
}

void ledger_free(Ledger *ledger) {
    free(ledger->marks);
    *ledger = (Ledger){0};
}

uint64_t ledger_config_mark(const char *text) {
    return random_key(0, text);
}

uint64_t ledger_writer_mark(uint64_t config_mark, uint64_t origin) {
    return random_bits(config_mark, origin);
}

static CheckpointLabel label_of(const Safetensors *file) {
    const char *checksum = safetensors_metadata(file, CHECKSUM_KEY);
    const char *config = safetensors_metadata(file, "config");
    RunState state;
    Error ignored;
    if (!checksum || !config || !run_state_parse(&state, file, &ignored))
        return (CheckpointLabel){0};
    CheckpointLabel label = {.readable = true, .step = state.step, .origin = state.origin};
    label.config_mark = ledger_config_mark(config);
    label.writer_mark = ledger_writer_mark(label.config_mark, state.origin);
    label.mark = random_key(random_bits(label.writer_mark, state.step), checksum);
    return label;
}

CheckpointLabel ledger_label(const char *path) {
    CheckpointLabel label = {0};
    struct stat status;
    FILE *stream = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    if (!stream)
        return label;
    Safetensors file;
    Error ignored;
    if (safetensors_open(&file, stream, &ignored)) {
        label = label_of(&file);
        safetensors_close(&file);
    }
    fclose(stream);
    return label;
}
