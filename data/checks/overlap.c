#include "base/file.h"
#include "base/log.h"
#include "data/checks/scan.h"

enum { PIECE_BYTES = 64, MIN_COMPARED_VALUES = 32, RARE_OVERLAP = 100 };

static size_t stored_bytes(const Record *record) {
    return record->encoded ? record->size
                           : shape_size(record->shape) * (record->encoding == ENCODING_FLOATS ? sizeof(float) : 1);
}

static uint64_t quick_digest(const Record *record) {
    if (!record->encoded && shape_size(record->shape) < MIN_COMPARED_VALUES)
        return 0;
    const size_t size = stored_bytes(record);
    const char *const middle = (const char *)record->bytes + size / 2;
    return digest_bytes(size, middle, min_size(PIECE_BYTES, size / 2)) | 1;
}

RecordDigest record_digest(const Record *record) {
    return (RecordDigest){quick_digest(record), digest_bytes(0, record->bytes, stored_bytes(record))};
}

bool overlap_is_sought(const Data *data) {
    const DataSettings *const settings = &data->pipeline.settings;
    return data->sources[SET_TRAIN] && data->sources[SET_TEST] && !settings->keep_overlap &&
           !path_is_same(settings->train, settings->test);
}

bool overlap_add(Overlap *overlap, RecordDigest digest) {
    return !digest.quick || (key_table_add(&overlap->tested, digest.quick) != KEY_ABSENT &&
                             key_table_add(&overlap->tested, digest.whole) != KEY_ABSENT);
}

bool overlap_has(const Overlap *overlap, RecordDigest digest) {
    return digest.quick && key_table_find(&overlap->tested, digest.whole) != KEY_ABSENT;
}

typedef struct {
    uint64_t number;
    size_t class_index;
} SharedRecord;

typedef struct {
    size_t records, shared;
    uint64_t first, digest; // of its first record
    bool varied;
} ClassShare;

typedef struct {
    Overlap *overlap;
    bool out_of_memory;
    KeyTable labels;
    Bytes classes;  // ClassShare, for each of those
    Bytes shared;   // SharedRecord
    size_t records; // that could be read
    Overlap found;  // the test records that were met
} Search;

static bool add_test_record(void *context, const ScannedRecord *seen, const Error *fault) {
    (void)fault;
    Search *const search = context;
    search->out_of_memory = !overlap_add(search->overlap, seen->digest);
    return !search->out_of_memory;
}

// The census has read a small set whole. Reading a large one costs less than one test of it.
bool overlap_read_tests(Data *data, Error *error) {
    Source *const test = data->sources[SET_TEST];
    if (!overlap_is_sought(data) || test->small)
        return true;
    Search search = {.overlap = &data->overlap};
    const ScanRequest request = {.stride = 1,
                                 .test_limit = test->settings->test_limit,
                                 .decoded_pixels = 1,
                                 .task = "reading the test set",
                                 .see = add_test_record,
                                 .context = &search};
    return scan_source(data, test, &request, error) && (!search.out_of_memory || fail_memory(error));
}

static bool note_training_record(Search *search, const ScannedRecord *seen) {
    const size_t known = search->labels.count;
    const size_t index = key_table_add(&search->labels, (uint64_t)seen->label);
    const ClassShare fresh = {.first = seen->number, .digest = seen->digest.whole};
    if (index == KEY_ABSENT || (index == known && !bytes_append(&search->classes, &fresh, sizeof fresh)))
        return false;
    ClassShare *const share = (ClassShare *)search->classes.data + index;
    search->records++;
    share->records++;
    share->varied |= seen->digest.whole != share->digest;
    if (!overlap_has(search->overlap, seen->digest))
        return true;
    share->shared++;
    return bytes_append(&search->shared, &(SharedRecord){seen->number, index}, sizeof(SharedRecord)) &&
           overlap_add(&search->found, seen->digest);
}

static bool see_training_record(void *context, const ScannedRecord *seen, const Error *fault) {
    (void)fault;
    Search *const search = context;
    search->out_of_memory = seen->readable && !note_training_record(search, seen);
    return !search->out_of_memory;
}

// A class whose records are all alike, such as blank tiles, repeats by nature: no test of it could hold others.
static bool repeats_by_nature(const ClassShare *share) {
    return share->records > 1 && !share->varied;
}

static bool check_classes_remain(const Data *data, const Search *search, Error *error) {
    Source *const train = data->sources[SET_TRAIN];
    const ClassShare *const classes = search->classes.data;
    const bool all = search->shared.size / sizeof(SharedRecord) == search->records;
    for (const ClassShare *share = classes; share < classes + search->labels.count; share++) {
        if (share->shared < share->records || repeats_by_nature(share) || (share->records == 1 && !all))
            continue;
        error_set(
            error, STATUS_INPUT,
            "it is in the test set %s too, as is every other training record%s, so none would be left to train on; "
            "give the sets different records, or set `keep_overlap = true` in [data]",
            data->sources[SET_TEST]->path, all ? "" : " of its class");
        train->type->locate(train, share->first, error);
        return false;
    }
    return true;
}

static bool is_same_set(const Data *data, const Search *search) {
    return search->shared.size / sizeof(SharedRecord) == search->records &&
           search->found.tested.count == data->overlap.tested.count;
}

static bool leave_out(Data *data, const Search *search, Error *error) {
    Source *const train = data->sources[SET_TRAIN];
    Overlap *const overlap = &data->overlap;
    if (!(overlap->left_out = calloc(divide_up(train->records, 8), 1)))
        return fail_memory(error);
    const SharedRecord *const shared = search->shared.data;
    Error example = {.message = "one of them"};
    for (size_t i = 0; i < search->shared.size / sizeof *shared; i++) {
        if (repeats_by_nature((const ClassShare *)search->classes.data + shared[i].class_index))
            continue;
        overlap->left_out[shared[i].number / 8] |= (uint8_t)(1U << shared[i].number % 8);
        if (!overlap->left_out_count++)
            train->type->locate(train, shared[i].number, &example);
    }
    if (!overlap->left_out_count)
        return true;
    log_warning("%s: left out of training %zu of its %zu records, which are in the test set too (%s)", train->path,
                overlap->left_out_count, (size_t)train->records, example.message);
    const size_t length = strlen(train->summary);
    snprintf(train->summary + length, sizeof train->summary - length, ", less %zu that are in the test set",
             overlap->left_out_count);
    return true;
}

// A large set is read whole if the spread showed such records, and a huge one only if it showed over 1%.
bool overlap_settle(Data *data, Error *error) {
    if (!overlap_is_sought(data))
        return true;
    Source *const train = data->sources[SET_TRAIN];
    const Census *const census = &data->censuses[SET_TRAIN];
    Overlap *const overlap = &data->overlap;
    const bool quick = train->small || train->records <= (uint64_t)RARE_OVERLAP * SPREAD_RECORDS;
    Search search = {.overlap = overlap};
    bool ok = true;
    if (census->shared && (quick || census->shared * RARE_OVERLAP > census->tried)) {
        const ScanRequest request = {.stride = 1,
                                     .task = train->small ? NULL : "comparing the sets",
                                     .see = see_training_record,
                                     .context = &search};
        ok = scan_source(data, train, &request, error) && (!search.out_of_memory || fail_memory(error)) &&
             (is_same_set(data, &search) ||
              (check_classes_remain(data, &search, error) && leave_out(data, &search, error)));
    } else {
        overlap->watching = !train->small && overlap->tested.count;
    }
    if (!overlap->watching)
        key_table_free(&overlap->tested);
    key_table_free(&search.labels);
    key_table_free(&search.found.tested);
    bytes_free(&search.classes);
    bytes_free(&search.shared);
    return ok;
}

void overlap_close(Overlap *overlap) {
    if (overlap->met.count)
        log_warning("left out of training %zu record%s that the test set holds too", overlap->met.count,
                    overlap->met.count == 1 ? "" : "s");
    key_table_free(&overlap->tested);
    key_table_free(&overlap->met);
    free(overlap->left_out);
    pthread_mutex_destroy(&overlap->lock);
}

bool overlap_is_left_out(const Overlap *overlap, const Source *source, const Round *round, size_t item) {
    if (!overlap->left_out_count)
        return false;
    const uint64_t number = source->type->number ? source->type->number(round, item) : item;
    return overlap->left_out[number / 8] >> number % 8 & 1;
}

bool overlap_catches(Overlap *overlap, const Record *record) {
    if (!overlap->watching || key_table_find(&overlap->tested, quick_digest(record)) == KEY_ABSENT ||
        !overlap_has(overlap, record_digest(record)))
        return false;
    pthread_mutex_lock(&overlap->lock);
    (void)key_table_add(&overlap->met, record->number); // only the count would suffer from a lack of memory
    pthread_mutex_unlock(&overlap->lock);
    return true;
}
