#include "trainer/checkpoint.h"

#include "base/file.h"
#include "trainer/interop/tensor_dims.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define FORMAT_KEY "ctrain_format"
#define CHECKSUM_KEY "ctrain_checksum"
#define FORMAT_VERSION "1"

enum { PIECE_FLOATS = 1 << 18 };

// The checksum is a sum of CRC-32s: one for each metadata entry but itself, over key and value, and one for each
// tensor, over name, type, sizes and data. It does not depend on their order in the file.
typedef struct {
    char text[9];
} ChecksumText;

static ChecksumText checksum_text(uint32_t checksum) {
    ChecksumText result;
    snprintf(result.text, sizeof result.text, "%08" PRIx32, checksum);
    return result;
}

static uint32_t crc_add(uint32_t crc, const void *bytes, size_t size) {
    return (uint32_t)crc32_z(crc, bytes, size);
}

static uint32_t crc_add_text(uint32_t crc, const char *text) {
    return crc_add(crc, text, strlen(text) + 1);
}

static uint32_t metadata_checksum(const SafeMetadata *entries, size_t count) {
    uint32_t sum = 0;
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i].key, CHECKSUM_KEY) != 0)
            sum += crc_add_text(crc_add_text(0, entries[i].key), entries[i].value);
    return sum;
}

static uint32_t description_crc(const SafeTensor *tensor) {
    uint32_t crc = crc_add_text(crc_add_text(0, tensor->name), tensor->dtype == DTYPE_F32 ? "F32" : "");
    for (size_t i = 0; i < tensor->dims.rank; i++) {
        const uint64_t size = tensor->dims.sizes[i];
        crc = crc_add(crc, &size, sizeof size);
    }
    return crc;
}

static bool block_holds(Block block, const NetTensor *tensor) {
    return tensor->trainable || block == BLOCK_WEIGHTS || block == BLOCK_AVERAGE;
}

// The whole rows from value `first` on that fit a piece, and at least one, as a tensor of their own.
static NetTensor piece_at(const NetTensor *tensor, size_t first) {
    const size_t row = tensor->count / tensor->dims[0];
    NetTensor piece = *tensor;
    piece.dims[0] = min_size(max_size(PIECE_FLOATS / row, 1), (tensor->count - first) / row);
    piece.count = piece.dims[0] * row;
    piece.offset += first;
    return piece;
}

static float *allocate_piece(const Net *net) {
    size_t floats = 1;
    for (size_t i = 0; i < net->tensor_count; i++)
        floats = max_size(floats, piece_at(&net->tensors[i], 0).count);
    return malloc(floats * sizeof(float));
}

static bool all_finite(const float *values, size_t count) {
    bool finite = true;
    for (size_t i = 0; i < count; i++)
        finite &= isfinite(values[i]) != 0;
    return finite;
}

// A checkpoint's tensors in the order of the file.
typedef struct {
    size_t count;
    SafeTensor *tensors;
    struct Origin {
        Block block;
        const NetTensor *tensor;
        char *name;
    } * origins;
    float *piece;
} Contents;

static void contents_free(Contents *contents) {
    for (size_t i = 0; i < contents->count; i++)
        free(contents->origins[i].name);
    free(contents->tensors);
    free(contents->origins);
    free(contents->piece);
}

static bool contents_list(Contents *contents, const Net *net, const BlockNames *names, Error *error) {
    const size_t most = BLOCK_COUNT * net->tensor_count + 1;
    *contents = (Contents){.tensors = calloc(most, sizeof *contents->tensors),
                           .origins = calloc(most, sizeof *contents->origins),
                           .piece = allocate_piece(net)};
    if (!contents->tensors || !contents->origins || !contents->piece)
        return fail_memory(error);
    for (Block block = 0; block < BLOCK_COUNT; block++)
        for (const NetTensor *tensor = net->tensors; tensor < net->tensors + net->tensor_count; tensor++) {
            if (!names->prefixes[block] || !block_holds(block, tensor))
                continue;
            char *name = NULL;
            if (asprintf(&name, "%s%s", names->prefixes[block], tensor->name) < 0)
                return fail_memory(error);
            contents->origins[contents->count] = (struct Origin){block, tensor, name};
            contents->tensors[contents->count++] =
                (SafeTensor){.name = name, .dims = tensor_dims(tensor), .dtype = DTYPE_F32};
        }
    return true;
}

// Adds to the checksum.
static bool write_tensors(const AtomicFile *file, Plan *plan, const Contents *contents, uint32_t *checksum,
                          Error *error) {
    for (size_t i = 0; i < contents->count; i++) {
        const struct Origin *origin = &contents->origins[i];
        uint32_t crc = description_crc(&contents->tensors[i]);
        for (size_t first = 0; first < origin->tensor->count;) {
            const NetTensor piece = piece_at(origin->tensor, first);
            plan_read_tensor(plan, origin->block, &piece, contents->piece);
            if (!plan->device->runtime.synchronize(plan->device, error))
                return false;
            if (!all_finite(contents->piece, piece.count)) {
                error_set(error, STATUS_DIVERGED, "%s is no longer finite", origin->name);
                return false;
            }
            if (fwrite(contents->piece, sizeof(float), piece.count, file->stream) != piece.count)
                return fail_file(error, file->path, "write", errno);
            crc = crc_add(crc, contents->piece, piece.count * sizeof(float));
            first += piece.count;
        }
        *checksum += crc;
    }
    return true;
}

static bool write_file(const AtomicFile *file, Plan *plan, const Contents *contents, const CheckpointNotes *notes,
                       Error *error) {
    RunStateText state;
    run_state_format(&notes->state, plan->net->head_count, &state);
    ChecksumText checksum = checksum_text(0);
    enum { OWN_KEYS = 5 };
    SafeMetadata metadata[OWN_KEYS + RUN_STATE_KEYS] = {
        {FORMAT_KEY, FORMAT_VERSION},
        {CHECKSUM_KEY, checksum.text},
        {"config", notes->config},
        {"class_names", notes->data.class_names ? notes->data.class_names : ""},
        {"choices", notes->choices}};
    memcpy(metadata + OWN_KEYS, state.entries, sizeof state.entries);

    uint32_t sum = metadata_checksum(metadata, LENGTH(metadata));
    if (!safetensors_write_header(file->stream, contents->tensors, contents->count, metadata, LENGTH(metadata),
                                  error) ||
        !write_tensors(file, plan, contents, &sum, error))
        return false;
    memcpy(checksum.text, checksum_text(sum).text, sizeof checksum.text); // the metadata points at it
    if (fseek(file->stream, 0, SEEK_SET) != 0)
        return fail_file(error, file->path, "write", errno);
    return safetensors_write_header(file->stream, contents->tensors, contents->count, metadata, LENGTH(metadata),
                                    error);
}

bool checkpoint_write(const char *path, Plan *plan, const BlockNames *names, const CheckpointNotes *notes,
                      Error *error) {
    Contents contents;
    AtomicFile file = {0};
    const bool ok = contents_list(&contents, plan->net, names, error) && atomic_file_open(&file, path, error) &&
                    write_file(&file, plan, &contents, notes, error) && atomic_file_commit(&file, error);
    atomic_file_abandon(&file);
    contents_free(&contents);
    return ok;
}

static bool verify(const Safetensors *file, Error *error) {
    const size_t piece_bytes = PIECE_FLOATS * sizeof(float);
    void *piece = malloc(piece_bytes);
    bool ok = piece || fail_memory(error);
    uint32_t sum = metadata_checksum(file->metadata, file->metadata_count);
    for (const SafeTensor *tensor = file->tensors; ok && tensor < file->tensors + file->tensor_count; tensor++) {
        uint32_t crc = description_crc(tensor);
        for (uint64_t start = 0; ok && start < tensor->bytes; start += piece_bytes) {
            const size_t size = min_size(piece_bytes, tensor->bytes - start);
            ok = safetensors_read_bytes(file, tensor, start, piece, size, error);
            crc = ok ? crc_add(crc, piece, size) : 0;
        }
        sum += crc;
    }
    free(piece);
    const char *stored = safetensors_metadata(file, CHECKSUM_KEY);
    return ok && ((stored && strcmp(stored, checksum_text(sum).text) == 0) ||
                  fail_input(error, "the checkpoint is damaged: its checksum does not match; use an earlier one"));
}

static bool read_notes(CheckpointNotes *notes, const Safetensors *file, Error *error) {
    const char *version = safetensors_metadata(file, FORMAT_KEY);
    if (!version || strcmp(version, FORMAT_VERSION) != 0)
        return fail_input(error, "the checkpoint has format %s and this ctrain reads format %s; update ctrain",
                          version ? version : "?", FORMAT_VERSION);
    const char *class_names = safetensors_metadata(file, "class_names");
    notes->data.class_names = class_names && *class_names ? class_names : NULL;
    notes->config = safetensors_metadata(file, "config");
    notes->choices = safetensors_metadata(file, "choices");
    return (notes->config || fail_input(error, "its `config` is missing")) &&
           run_state_parse(&notes->state, file, error);
}

static Verdict judge(Checkpoint *checkpoint, Error *error) {
    Safetensors *file = &checkpoint->file;
    if (!safetensors_open(file, checkpoint->stream, error)) {
        *file = (Safetensors){0};
        return error->status == STATUS_INPUT ? CHECKPOINT_DAMAGED : CHECKPOINT_UNREADABLE;
    }
    // Either key will do, so that damage to one cannot pass the file off as plain weights.
    if (!safetensors_metadata(file, FORMAT_KEY) && !safetensors_metadata(file, CHECKSUM_KEY)) {
        error_set(error, STATUS_INPUT, "these are plain weights, not a checkpoint; start from them with --weights");
        return CHECKPOINT_FOREIGN;
    }
    if (!verify(file, error))
        return error->status == STATUS_INPUT ? CHECKPOINT_DAMAGED : CHECKPOINT_UNREADABLE;
    return read_notes(&checkpoint->notes, file, error) ? CHECKPOINT_SOUND : CHECKPOINT_UNREADABLE;
}

Verdict checkpoint_open(Checkpoint *checkpoint, const char *path, Error *error) {
    *checkpoint = (Checkpoint){.path = realpath(path, NULL)};
    checkpoint->stream = checkpoint->path ? fopen(checkpoint->path, "rbe") : NULL;
    Verdict verdict = CHECKPOINT_UNREADABLE;
    if (!checkpoint->stream) {
        file_error(error, path, "read", errno);
    } else {
        verdict = judge(checkpoint, error);
        if (verdict != CHECKPOINT_SOUND)
            error_prefix(error, "%s", path);
    }
    if (verdict != CHECKPOINT_SOUND)
        checkpoint_close(checkpoint);
    return verdict;
}

// By the first bytes alone, since a file that is cut short or damaged may still be of use to its owner.
bool checkpoint_recognise(const char *path) {
    char start[256];
    FILE *stream = fopen(path, "rbe");
    const size_t size = stream ? fread(start, 1, sizeof start, stream) : 0;
    if (stream)
        fclose(stream);
    return safetensors_recognise(start, size) && memmem(start, size, FORMAT_KEY, strlen(FORMAT_KEY));
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (checkpoint->file.header)
        safetensors_close(&checkpoint->file);
    if (checkpoint->stream)
        fclose(checkpoint->stream);
    free(checkpoint->path);
    *checkpoint = (Checkpoint){0};
}

bool checkpoint_config(const Checkpoint *checkpoint, Config *config, Error *error) {
    const char *text = checkpoint->notes.config;
    return config_parse(config, text, strlen(text), checkpoint->path, error);
}

bool checkpoint_holds(const Checkpoint *checkpoint, const char *prefix) {
    for (size_t i = 0; i < checkpoint->file.tensor_count; i++)
        if (strncmp(checkpoint->file.tensors[i].name, prefix, strlen(prefix)) == 0)
            return true;
    return false;
}

static bool read_values(const Checkpoint *checkpoint, const char *prefix, const NetTensor *tensor, size_t first,
                        size_t count, float *values, Error *error) {
    char name[2 * NET_MAX_NAME];
    snprintf(name, sizeof name, "%s%s", prefix, tensor->name);
    const SafeTensor *stored = safetensors_find(&checkpoint->file, name);
    if (!stored || stored->dtype != DTYPE_F32 || dims_count(&stored->dims) != tensor->count)
        return fail_input(error, "%s: has no %s that fits the net; start a new run from it with --weights",
                          checkpoint->path, name);
    return safetensors_read_bytes(&checkpoint->file, stored, first * sizeof(float), values, count * sizeof(float),
                                  error) ||
           fail_within(error, "%s", checkpoint->path);
}

bool checkpoint_read(const Checkpoint *checkpoint, const char *prefix, const NetTensor *tensor, float *values,
                     Error *error) {
    return read_values(checkpoint, prefix, tensor, 0, tensor->count, values, error);
}

bool checkpoint_load(const Checkpoint *checkpoint, Plan *plan, Block block, const char *prefix, Error *error) {
    const Net *net = plan->net;
    float *values = allocate_piece(net);
    bool ok = values || fail_memory(error);
    for (const NetTensor *tensor = net->tensors; ok && tensor < net->tensors + net->tensor_count; tensor++)
        for (size_t first = 0; ok && block_holds(block, tensor) && first < tensor->count;) {
            const NetTensor piece = piece_at(tensor, first);
            ok = read_values(checkpoint, prefix, tensor, first, piece.count, values, error);
            if (ok)
                plan_write_tensor(plan, block, &piece, values);
            first += piece.count;
        }
    free(values);
    return ok;
}
