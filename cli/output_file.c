// A signature is the size and a CRC-32 of the writer's name and the content. It lies in an extended attribute, which
// leaves the file's bytes alone, or in the hidden file .NAME.ctrain where the file system has no attributes.
#include "cli/output_file.h"

#include "base/file.h"
#include "base/log.h"
#include "trainer/checkpoint.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <zlib.h>

#define ATTRIBUTE "user.ctrain.signature"

typedef struct {
    char text[40]; // empty if there is none
} Signature;

static Signature compute_signature(const OutputFile *output) {
    Signature signature = {""};
    FILE *stream = fopen(output->path, "rbe");
    if (!stream)
        return signature;
    uLong crc = crc32_z(0, (const Bytef *)output->writer, strlen(output->writer));
    size_t total = 0;
    Bytef piece[1 << 16];
    for (size_t size; (size = fread(piece, 1, sizeof piece, stream)); total += size)
        crc = crc32_z(crc, piece, size);
    if (!ferror(stream))
        snprintf(signature.text, sizeof signature.text, "%zu %08lx", total, crc);
    fclose(stream);
    return signature;
}

static void hidden_path(const char *path, char hidden[PATH_MAX]) {
    const char *name = path_name(path);
    if (snprintf(hidden, PATH_MAX, "%.*s.%.200s.ctrain", (int)(name - path), path, name) >= PATH_MAX)
        hidden[0] = '\0';
}

static Signature stored_signature(const char *path) {
    Signature signature = {""};
    char hidden[PATH_MAX];
    hidden_path(path, hidden);
    if (getxattr(path, ATTRIBUTE, signature.text, sizeof signature.text - 1) <= 0)
        file_read_start(hidden, signature.text, sizeof signature.text);
    return signature;
}

bool output_file_open(AtomicFile *file, const char *path, Error *error) {
    char *target = path_resolve(path);
    const bool ok = target ? atomic_file_open(file, target, error) : fail_memory(error);
    free(target);
    return ok;
}

void output_file_sign(const OutputFile *output) {
    const Signature signature = compute_signature(output);
    char hidden[PATH_MAX];
    hidden_path(output->path, hidden);
    Error harmless; // an unsigned file only needs --force
    if (setxattr(output->path, ATTRIBUTE, signature.text, strlen(signature.text), 0) != 0)
        file_write(hidden, signature.text, strlen(signature.text), &harmless);
}

bool output_file_write(const OutputFile *output, const char *text, Error *error) {
    AtomicFile file;
    if (!output_file_open(&file, output->path, error))
        return false;
    fputs(text, file.stream);
    if (!atomic_file_commit(&file, error))
        return false;
    output_file_sign(output);
    return true;
}

void output_file_announce(const OutputFile *output) {
    output_file_sign(output);
    log_info("Wrote %s", output->path);
}

bool output_file_spares(const OutputFile *output, const char *input, Error *error) {
    return !input || !path_is_same(output->path, input) ||
           fail_input(error, "%s: writing it would replace the input %s; give another name", output->path, input);
}

bool output_file_spares_data(const OutputFile *output, const Config *config, Error *error) {
    for (size_t i = 0; i < config->included_count; i++)
        if (!output_file_spares(output, config->included[i], error))
            return false;
    for (const Option *option = data_options; option->name; option++)
        if (option->kind == OPTION_PATH &&
            !output_file_spares(output, config_value(config_section(config, "data"), option->name), error))
            return false;
    return output_file_spares(output, config_value(config_section(config, "train"), "weights"), error);
}

bool output_file_check(const OutputFile *output, Error *error) {
    struct stat status;
    // Opening the file refuses a folder or a device, and an empty file holds nothing to lose.
    if (stat(output->path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return true;
    if (checkpoint_recognise(output->path))
        return fail_input(error, "%s: is a checkpoint, which is never written over; give another name", output->path);
    if (output->force)
        return true;
    const Signature stored = stored_signature(output->path);
    return (stored.text[0] && strcmp(stored.text, compute_signature(output).text) == 0) ||
           fail_input(error, "%s: exists, and %s; give another name, or add --force to replace it", output->path,
                      stored.text[0] ? "was edited or comes from another command" : "this command did not write it");
}
