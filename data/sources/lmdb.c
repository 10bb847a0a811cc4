// Caffe's databases. A block is a run of records, of which only the first key is kept. If an epoch has R rounds, each
// R neighbouring blocks give one to each round, so that every round spans the whole database even if it is sorted by
// class. Which round gets which block is drawn anew each epoch.
#include "base/file.h"
#include "base/random.h"
#include "data/sources/lmdb_file.h"
#include "data/sources/pack_notes.h"
#include "data/sources/source.h"
#include "formats/datum.h"

#include <fcntl.h>

enum {
    ROUND_RECORDS = 1 << 17,
    MIN_BLOCK_RECORDS = 32,
    MAX_BLOCKS = 1 << 18,
    READ_AHEAD_BYTES = 1 << 29, // a round up to this size is fetched into the page cache block by block
    SMALL_BYTES = 1 << 30,
};

typedef struct {
    uint64_t offset;
    uint32_t size, number;
} Item;

typedef struct {
    LmdbFile *file;
    uint64_t records;
    size_t block_records, blocks, rounds;
    Bytes keys;
    uint32_t *key_ends; // block b's first key is keys[key_ends[b] .. key_ends[b + 1])
    uint64_t indexed;
    ClassNames class_names;
    bool swaps_red_and_blue;
    float white_level; // as in PackNotes
} LmdbSource;

static bool index_entry(void *context, const LmdbEntry *entry) {
    LmdbSource *const lmdb = context;
    const uint64_t number = lmdb->indexed++;
    if (number % lmdb->block_records)
        return true;
    lmdb->key_ends[number / lmdb->block_records + 1] = (uint32_t)(lmdb->keys.size + entry->key_size);
    return bytes_append(&lmdb->keys, entry->key, entry->key_size);
}

// Only in a database from `ctrain pack` are the classes and the order of raw channels known.
static bool read_notes(Source *source, LmdbSource *lmdb, Error *error) {
    PackNotes notes;
    if (!pack_notes_read(source->path, &notes, error) || !packed_class_names(source->path, &lmdb->class_names, error))
        return false;
    lmdb->swaps_red_and_blue = (notes.bgr || source->raw_is_bgr) && source->settings->channel_order == ORDER_RGB;
    lmdb->white_level = (float)notes.white_level;
    source->class_names = lmdb->class_names.text;
    return true;
}

// A writer may be adding records. The other ranks open the database after rank 0, and take as many as that found.
static bool open_file(const Source *source, LmdbSource *lmdb, Error *error) {
    const bool first = !source->broadcast || source->first_rank;
    if (first && (lmdb->file = lmdb_file_open(source->path, error)))
        lmdb->records = lmdb->file->records;
    if (source->broadcast)
        source->broadcast(&lmdb->records, sizeof lmdb->records);
    if (!first)
        lmdb->file = lmdb_file_open(source->path, error);
    return lmdb->file && (lmdb->file->records >= lmdb->records ||
                          fail_input(error, "%s: has %zu records here, but %zu on rank 0; give all ranks one database",
                                     source->path, (size_t)lmdb->file->records, (size_t)lmdb->records));
}

static bool lmdb_open(Source *source, const ConfigSection *section, Error *error) {
    LmdbSource *const lmdb = source->state;
    if (!require_path(section, set_keys[source->set], source->path, error) || !open_file(source, lmdb, error) ||
        !read_notes(source, lmdb, error))
        return false;
    source->records = lmdb->records;
    if (!source->records || source->records > UINT32_MAX)
        return fail_input(error, "%s: the database has %zu records; it needs 1 to %u", source->path,
                          (size_t)source->records, UINT32_MAX);
    source->stored_bytes = lmdb->file->file_bytes;
    source->small = lmdb->file->file_bytes <= SMALL_BYTES;
    lmdb->block_records = max_size(MIN_BLOCK_RECORDS, divide_up(source->records, MAX_BLOCKS));
    lmdb->blocks = divide_up(source->records, lmdb->block_records);
    lmdb->rounds = divide_up(lmdb->blocks, ROUND_RECORDS / lmdb->block_records);
    lmdb->key_ends = calloc(lmdb->blocks + 1, sizeof *lmdb->key_ends);
    if (!lmdb->key_ends)
        return fail_memory(error);
    const LmdbWalk walk = {.count = source->records, .visit = index_entry, .context = lmdb};
    return lmdb_file_walk(lmdb->file, &walk, error);
}

static void lmdb_close(Source *source) {
    LmdbSource *const lmdb = source->state;
    lmdb_file_close(lmdb->file);
    bytes_free(&lmdb->keys);
    free(lmdb->key_ends);
    class_names_free(&lmdb->class_names);
}

// Visits the first `count` records of a block.
static bool walk_block(const LmdbSource *lmdb, size_t block, size_t count, LmdbVisitor *visit, void *context,
                       Error *error) {
    const uint32_t *const ends = lmdb->key_ends + block;
    const LmdbWalk walk = {(const char *)lmdb->keys.data + ends[0], ends[1] - ends[0], count, visit, context};
    return lmdb_file_walk(lmdb->file, &walk, error);
}

typedef struct {
    Item *next;
    uint32_t number;
} Collector;

static bool collect_entry(void *context, const LmdbEntry *entry) {
    Collector *const collector = context;
    *collector->next++ = (Item){entry->offset, (uint32_t)entry->size, collector->number++};
    return true;
}

static void read_ahead(const LmdbSource *lmdb, const Item *first, const Item *last) {
    const uint64_t span = last->offset + last->size - first->offset;
    if (lmdb->file->file_bytes / lmdb->rounds <= READ_AHEAD_BYTES && span <= 4 * lmdb->file->file_bytes / lmdb->blocks)
        posix_fadvise(lmdb->file->descriptor, (off_t)first->offset, (off_t)span, POSIX_FADV_WILLNEED);
}

static bool lmdb_load_round(Source *source, const RoundRequest *request, Round *round, Error *error) {
    LmdbSource *const lmdb = source->state;
    const size_t index = request->at.block % lmdb->rounds;
    const size_t groups = divide_up(lmdb->blocks, lmdb->rounds);
    Item *const items = bytes_resize(&round->items, groups * lmdb->block_records * sizeof *items);
    if (!items)
        return fail_memory(error);
    const uint64_t key = random_bits(request->key, request->at.epoch);
    Collector collector = {items, 0};
    for (size_t group = 0; group < groups; group++) {
        const size_t turn = (index + random_below(key, group, lmdb->rounds)) % lmdb->rounds;
        const size_t block = request->shuffle ? group * lmdb->rounds + turn : index * groups + group;
        if (block >= lmdb->blocks)
            continue;
        collector.number = (uint32_t)(block * lmdb->block_records);
        const size_t count = min_size(lmdb->block_records, lmdb->records - collector.number);
        if (!walk_block(lmdb, block, count, collect_entry, &collector, error))
            return false;
        if (request->shuffle)
            read_ahead(lmdb, collector.next - count, collector.next - 1);
    }
    lmdb_file_rest(lmdb->file);
    round->count = (size_t)(collector.next - items);
    if (index + 1 < lmdb->rounds)
        round->next = (DataPosition){.epoch = request->at.epoch, .block = index + 1};
    round->first_epoch = (double)request->at.epoch + (double)index / (double)lmdb->rounds;
    round->end_epoch = (double)request->at.epoch + (double)(index + 1) / (double)lmdb->rounds;
    return true;
}

// `ctrain pack` stores deep images as floats of 0 to 255, which are scaled back to 0 to white_level.
static bool fetch_floats(const LmdbSource *lmdb, const Datum *datum, Bytes *floats, Error *error) {
    const size_t count = shape_size(datum->shape);
    float *const values = bytes_resize(floats, count * sizeof *values);
    if (!values)
        return fail_memory(error);
    datum_floats(datum, values);
    const float factor = lmdb->white_level / 255;
    for (size_t i = 0; factor > 0 && i < count; i++)
        values[i] *= factor;
    if (lmdb->swaps_red_and_blue && datum->shape.c == 3)
        swap_red_and_blue(floats->data, shape_pixels(datum->shape) * sizeof *values);
    return true;
}

static bool fetch_datum(const LmdbSource *lmdb, const Item *item, RecordMemory *memory, Datum *datum, Error *error) {
    if (!bytes_resize(&memory->stored, item->size))
        return fail_memory(error);
    if (!read_exactly(lmdb->file->descriptor, memory->stored.data, item->size, item->offset, error) ||
        !lmdb_file_is_intact(lmdb->file, error) || !datum_parse(memory->stored.data, item->size, datum, error))
        return false;
    if (lmdb->swaps_red_and_blue && datum->kind == DATUM_BYTES && datum->shape.c == 3)
        swap_red_and_blue((void *)datum->data, shape_pixels(datum->shape));
    return datum->kind != DATUM_FLOATS || fetch_floats(lmdb, datum, &memory->floats, error);
}

// Makes a grey record three equal planes. Float values lie at the start of `planes` already.
static bool repeat_plane(Record *record, Bytes *planes, Error *error) {
    const bool floats = record->encoding == ENCODING_FLOATS;
    const size_t size = shape_pixels(record->shape) * encoding_bytes(record->encoding);
    uint8_t *const bytes = bytes_resize(planes, 3 * size);
    if (!bytes)
        return fail_memory(error);
    for (size_t plane = floats; plane < 3; plane++)
        memcpy(bytes + plane * size, floats ? bytes : record->bytes, size);
    record->bytes = bytes;
    record->shape.c = 3;
    return true;
}

static ReadResult lmdb_read(Source *source, const Round *round, size_t index, RecordMemory *memory, Record *record,
                            Error *error) {
    const Item *const item = (const Item *)round->items.data + index;
    record->number = item->number;
    Datum datum;
    if (!fetch_datum(source->state, item, memory, &datum, error))
        return READ_FAILED;
    record->label = datum.label;
    if (datum.kind == DATUM_ENCODED)
        return record_from_image(record, datum.data, datum.size, error);
    record->shape = datum.shape;
    record->encoding = datum.kind == DATUM_FLOATS ? ENCODING_FLOATS : ENCODING_BYTES;
    record->bytes = datum.kind == DATUM_FLOATS ? memory->floats.data : datum.data;
    const bool widens = source->grey_as_colour && datum.shape.c == 1;
    return !widens || repeat_plane(record, &memory->floats, error) ? READ_OK : READ_FAILED;
}

// Keys are any bytes: those that would upset a terminal are written in hex.
static bool print_key(void *context, const LmdbEntry *entry) {
    char *const text = context;
    size_t used = 0;
    for (size_t i = 0; i < entry->key_size && used + 5 < RECORD_NAME_BYTES; i++) {
        const unsigned byte = ((const uint8_t *)entry->key)[i];
        used += (size_t)snprintf(text + used, 5, byte < ' ' || byte == 0x7f ? "\\x%02x" : "%c", byte);
    }
    return true;
}

static bool lmdb_name(Source *source, uint64_t number, char name[RECORD_NAME_BYTES]) {
    const LmdbSource *const lmdb = source->state;
    Error ignored;
    name[0] = '\0';
    return walk_block(lmdb, number / lmdb->block_records, number % lmdb->block_records + 1, print_key, name, &ignored);
}

static void lmdb_locate(Source *source, uint64_t number, Error *error) {
    char key[RECORD_NAME_BYTES];
    if (lmdb_name(source, number, key))
        error_prefix(error, "%s: record %zu (key %s)", source->path, (size_t)number, key);
    else
        error_prefix(error, "%s: record %zu", source->path, (size_t)number);
}

static uint64_t lmdb_number(const Round *round, size_t item) {
    return ((const Item *)round->items.data)[item].number;
}

typedef struct {
    NameVisitor *visit;
    void *context;
    uint64_t number;
} KeyWalk;

static bool visit_key(void *context, const LmdbEntry *entry) {
    KeyWalk *const walk = context;
    return walk->visit(walk->context, walk->number++, entry->key, entry->key_size);
}

static bool lmdb_visit_names(Source *source, uint64_t count, NameVisitor *visit, void *context, Error *error) {
    const LmdbWalk walk = {.count = count, .visit = visit_key, .context = &(KeyWalk){visit, context, 0}};
    return lmdb_file_walk(((LmdbSource *)source->state)->file, &walk, error);
}

// True if the database has the BGR mark of `ctrain pack`, or its first record is an image file.
static bool lmdb_holds_pictures(const char *path) {
    Error ignored;
    PackNotes notes;
    if (pack_notes_read(path, &notes, &ignored) && notes.bgr)
        return true;
    const LmdbSource lmdb = {.file = lmdb_file_open(path, &ignored)};
    Item first = {0};
    const LmdbWalk walk = {.count = 1, .visit = collect_entry, .context = &(Collector){&first, 0}};
    RecordMemory memory = {0};
    Datum datum;
    const bool encoded = lmdb.file && lmdb_file_walk(lmdb.file, &walk, &ignored) &&
                         fetch_datum(&lmdb, &first, &memory, &datum, &ignored) && datum.kind == DATUM_ENCODED;
    record_memory_free(&memory);
    lmdb_file_close(lmdb.file);
    return encoded;
}

static bool lmdb_peek_class_names(const DataSettings *settings, ClassNames *names, Error *error) {
    return packed_class_names(settings->train, names, error);
}

const SourceType lmdb_source = {.targets = {1, {{"label", .classes = true, .shape = {1, 1, 1}}}},
                                .state_size = sizeof(LmdbSource),
                                .database = true,
                                .open = lmdb_open,
                                .close = lmdb_close,
                                .load_round = lmdb_load_round,
                                .read = lmdb_read,
                                .locate = lmdb_locate,
                                .number = lmdb_number,
                                .name = lmdb_name,
                                .visit_names = lmdb_visit_names,
                                .peek_class_names = lmdb_peek_class_names,
                                .holds_pictures = lmdb_holds_pictures};
