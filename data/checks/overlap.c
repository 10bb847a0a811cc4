#include "data/checks/overlap.h"

#include "base/log.h"

enum { RARE_OVERLAP = 100 };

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
    KeyTable classes; // from a label to its ClassShare
    Bytes shared;     // SharedRecord
    size_t records;   // that could be read
    Overlap found;    // the test records that were met
} Search;

static bool add_test_record(void *overlap, const ScannedRecord *seen) {
    return overlap_add(overlap, seen->digest);
}

// The census has read a small set whole. Reading a large one costs less than one test of it.
bool overlap_read_tests(Overlap *overlap, const Pipeline *pipeline, Error *error) {
    Source *const test = overlap->test;
    if (!test || test->small)
        return true;
    const ScanRequest request = {.stride = 1,
                                 .test_limit = test->settings->test_limit,
                                 .decoded_pixels = 1,
                                 .task = "reading the test set",
                                 .see = add_test_record,
                                 .context = overlap};
    return scan_source(test, pipeline, &request, error);
}

static bool see_training_record(void *context, const ScannedRecord *seen) {
    Search *const search = context;
    if (!seen->readable)
        return true;
    const ClassShare initial = {.first = seen->number, .digest = seen->digest.whole};
    ClassShare *const share = key_table_value(&search->classes, (uint64_t)seen->label, &initial, sizeof initial);
    if (!share)
        return false;
    search->records++;
    share->records++;
    share->varied |= seen->digest.whole != share->digest;
    if (!overlap_has(search->overlap, seen->digest))
        return true;
    share->shared++;
    const size_t index = (size_t)(share - (ClassShare *)search->classes.values.data);
    return bytes_append(&search->shared, &(SharedRecord){seen->number, index}, sizeof(SharedRecord)) &&
           overlap_add(&search->found, seen->digest);
}

// A class whose records are all identical, such as blank tiles, must overlap with its test records, and stays.
static bool repeats_by_nature(const ClassShare *share) {
    return share->records > 1 && !share->varied;
}

static bool check_classes_remain(const Search *search, Error *error) {
    Source *const train = search->overlap->train;
    const ClassShare *const classes = search->classes.values.data;
    const bool all = search->shared.size / sizeof(SharedRecord) == search->records;
    for (const ClassShare *share = classes; share < classes + search->classes.count; share++) {
        if (share->shared < share->records || repeats_by_nature(share) || (share->records == 1 && !all))
            continue;
        error_set(
            error, STATUS_INPUT,
            "it is in the test set %s too, as is every other training record%s, so none would be left to train on; "
            "give the sets different records, or set `keep_overlap = true` in [data]",
            search->overlap->test->path, all ? "" : " of its class");
        train->type->locate(train, share->first, error);
        return false;
    }
    return true;
}

static bool is_same_set(const Search *search) {
    return search->shared.size / sizeof(SharedRecord) == search->records &&
           search->found.tested.count == search->overlap->tested.count;
}

static bool leave_out(const Search *search, Error *error) {
    Overlap *const overlap = search->overlap;
    Source *const train = overlap->train;
    if (!(overlap->left_out = calloc(divide_up(train->all_records, 8), 1)))
        return fail_memory(error);
    const SharedRecord *const shared = search->shared.data;
    Error example = {.message = "one of them"};
    for (size_t i = 0; i < search->shared.size / sizeof *shared; i++) {
        if (repeats_by_nature((const ClassShare *)search->classes.values.data + shared[i].class_index))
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

// If the census met test records, the training set is read whole to find them all; a huge one only if they were over
// 1%. Otherwise the loader watches for them.
bool overlap_settle(Overlap *overlap, const Pipeline *pipeline, size_t shared, size_t tried, Error *error) {
    Source *const train = overlap->train;
    if (!train)
        return true;
    const bool quick = train->small || train->records <= (uint64_t)RARE_OVERLAP * SPREAD_RECORDS;
    Search search = {.overlap = overlap};
    bool ok = true;
    if (shared && (quick || shared * RARE_OVERLAP > tried)) {
        const ScanRequest request = {.stride = 1,
                                     .task = train->small ? NULL : "comparing the sets",
                                     .see = see_training_record,
                                     .context = &search};
        ok = scan_source(train, pipeline, &request, error) &&
             (is_same_set(&search) || (check_classes_remain(&search, error) && leave_out(&search, error)));
    } else {
        overlap->watching = !train->small && overlap->tested.count;
    }
    if (!overlap->watching)
        key_table_free(&overlap->tested);
    key_table_free(&search.classes);
    key_table_free(&search.found.tested);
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

bool overlap_leaves_out(const Overlap *overlap, uint64_t number) {
    return overlap->left_out_count && overlap->left_out[number / 8] >> number % 8 & 1;
}

bool overlap_catches(Overlap *overlap, const Record *record) {
    if (!overlap->watching || key_table_find(&overlap->tested, record_quick_digest(record)) == KEY_ABSENT ||
        !overlap_has(overlap, record_digest(record)))
        return false;
    pthread_mutex_lock(&overlap->lock);
    (void)key_table_add(&overlap->met, record->number); // only the count would suffer from a lack of memory
    pthread_mutex_unlock(&overlap->lock);
    return true;
}
