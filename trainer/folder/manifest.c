#include "trainer/folder/manifest.h"

#include "base/file.h"
#include "base/random.h"
#include "trainer/checksum.h"
#include "trainer/run_state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool append(Manifest *manifest, uint64_t hash, Error *error) {
    uint64_t *hashes = reallocarray(manifest->hashes, manifest->count + 1, sizeof *hashes);
    if (!hashes)
        return fail_memory(error);
    manifest->hashes = hashes;
    manifest->hashes[manifest->count++] = hash;
    return true;
}

bool manifest_read(Manifest *manifest, const char *path, Error *error) {
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || fail_file(error, path, "read", errno);
    bool ok = true;
    for (char line[64]; ok && fgets(line, sizeof line, file);) {
        char *end = NULL;
        const uint64_t hash = strtoull(line, &end, 16);
        ok = end != line + 16 || append(manifest, hash, error);
    }
    ok = ok && (!ferror(file) || fail_file(error, path, "read", errno));
    fclose(file);
    manifest->stored = manifest->count;
    return ok;
}

bool manifest_has(const Manifest *manifest, uint64_t hash) {
    for (size_t i = manifest->count; i-- > 0;)
        if (manifest->hashes[i] == hash)
            return true;
    return false;
}

bool manifest_add(Manifest *manifest, uint64_t hash, Error *error) {
    return manifest_has(manifest, hash) || append(manifest, hash, error);
}

bool manifest_store(Manifest *manifest, const char *path, bool sync, Error *error) {
    if (manifest->stored == manifest->count)
        return true;
    FILE *file = fopen(path, "ae");
    if (!file)
        return fail_file(error, path, "write", errno);
    for (; manifest->stored < manifest->count; manifest->stored++)
        fprintf(file, "\n%016" PRIx64, manifest->hashes[manifest->stored]); // the newline first ends a torn line
    const bool ok = (fflush(file) == 0 && (!sync || fsync(fileno(file)) == 0 || errno == EINVAL)) ||
                    fail_file(error, path, "write", errno);
    fclose(file);
    return ok;
}

uint64_t manifest_config_hash(const char *text) {
    return random_key(0, text);
}

uint64_t manifest_writer_hash(uint64_t config_hash, uint64_t origin) {
    return random_bits(config_hash, origin);
}

static CheckpointLabel label_of(const Safetensors *file) {
    const char *checksum = safetensors_metadata(file, CHECKSUM_KEY);
    const char *config = safetensors_metadata(file, "config");
    RunState state;
    Error ignored;
    if (!checksum || !config || !run_state_parse(&state, file, &ignored))
        return (CheckpointLabel){0};
    CheckpointLabel label = {.readable = true, .step = state.step, .origin = state.origin};
    label.config_hash = manifest_config_hash(config);
    label.writer_hash = manifest_writer_hash(label.config_hash, state.origin);
    label.hash = random_key(random_bits(label.writer_hash, state.step), checksum);
    return label;
}

CheckpointLabel checkpoint_label(const char *path) {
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
