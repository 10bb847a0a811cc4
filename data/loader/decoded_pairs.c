#include "data/loader/decoded_pairs.h"

// A narrow mask has a byte for each pixel. This one stands for its one label that no smaller byte holds.
enum { OTHER_BYTE = UINT8_MAX };

typedef struct {
    Record record;   // its mask is NULL if that is narrow
    uint8_t *narrow; // or NULL
    MaskLabel other;
    float values[]; // or bytes; the mask follows
} KeptPair;

struct DecodedPairs {
    atomic_size_t room;
    size_t count;
    _Atomic(KeptPair *) kept[];
};

// `resized_crop` draws its region at the file's own size, and a stretch must not be done twice.
bool decodes_whole_pairs(const Pipeline *pipeline) {
    return has_masks(&pipeline->targets) && pipeline->type->image_files && pipeline->settings.resized_crop == 0 &&
           !pipeline->settings.stretch.h;
}

DecodedPairs *decoded_pairs_open(size_t count, size_t most_bytes) {
    DecodedPairs *const pairs = calloc(1, sizeof *pairs + count * sizeof pairs->kept[0]);
    if (pairs) {
        pairs->room = most_bytes;
        pairs->count = count;
    }
    return pairs;
}

void decoded_pairs_close(DecodedPairs *pairs) {
    for (size_t i = 0; pairs && i < pairs->count; i++)
        free(pairs->kept[i]);
    free(pairs);
}

bool decoded_pairs_find(const DecodedPairs *pairs, uint64_t number, Bytes *mask, Record *record) {
    const KeptPair *const pair = pairs->kept[number];
    if (!pair)
        return false;
    *record = pair->record;
    if (!pair->narrow)
        return true;
    const size_t pixels = shape_pixels(record->shape);
    MaskLabel *const labels = bytes_resize(mask, pixels * sizeof *labels);
    if (!labels)
        return false;
    const uint8_t *const bytes = pair->narrow;
    const MaskLabel other = pair->other;
#pragma omp simd
    for (size_t i = 0; i < pixels; i++)
        labels[i] = bytes[i] == OTHER_BYTE ? other : bytes[i];
    record->mask = labels;
    return true;
}

static bool is_own_byte(MaskLabel label) {
    return label >= 0 && label < OTHER_BYTE;
}

// `other` stays 0 if the mask needs none.
static bool can_be_narrow(const MaskLabel *mask, size_t pixels, MaskLabel *other) {
    for (size_t i = 0; i < pixels; i++) {
        if (is_own_byte(mask[i]) || mask[i] == *other)
            continue;
        if (*other)
            return false;
        *other = mask[i];
    }
    return true;
}

static bool take_room(DecodedPairs *pairs, size_t bytes) {
    for (size_t room = pairs->room; room >= bytes;)
        if (atomic_compare_exchange_weak(&pairs->room, &room, room - bytes))
            return true;
    return false;
}

static void keep(DecodedPairs *pairs, const Record *record) {
    const size_t pixels = shape_pixels(record->shape), value_bytes = round_up(record->size, sizeof(MaskLabel));
    MaskLabel other = 0;
    const bool narrow = pairs->room > value_bytes && can_be_narrow(record->mask, pixels, &other);
    const size_t mask_bytes = pixels * (narrow ? 1 : sizeof(MaskLabel));
    const size_t bytes = sizeof(KeptPair) + value_bytes + mask_bytes;
    KeptPair *const pair = take_room(pairs, bytes) ? malloc(bytes) : NULL;
    if (!pair)
        return;
    uint8_t *const mask = (uint8_t *)pair->values + value_bytes;
    *pair = (KeptPair){*record, narrow ? mask : NULL, other};
    pair->record.bytes = memcpy(pair->values, record->bytes, record->size);
    pair->record.mask = narrow ? NULL : memcpy(mask, record->mask, mask_bytes);
    for (size_t i = 0; narrow && i < pixels; i++)
        mask[i] = is_own_byte(record->mask[i]) ? (uint8_t)record->mask[i] : OTHER_BYTE;
    KeptPair *none = NULL;
    if (atomic_compare_exchange_strong(&pairs->kept[record->number], &none, pair))
        return;
    free(pair); // another thread came first
    pairs->room += bytes;
}

ReadResult decoded_pairs_add(DecodedPairs *pairs, const Pipeline *pipeline, Workspace *workspace, Bytes *mask,
                             Record *record, Error *error) {
    const ReadResult result = prepare_decoded(pipeline, record, workspace, mask, error);
    if (result == READ_OK)
        keep(pairs, record);
    return result;
}
