// `test_share` for records. Each record has a hash of its name, and each class a cut below which records are held out.
// A new run places the cut so that the class gives exactly its share. The checkpoint keeps it, so that no record
// changes sides when others come or go.
#include "base/log.h"
#include "base/random.h"
#include "data/setup/setup.h"
#include "data/setup/split_note.h"
#include "data/sources/whole_set.h"

enum { SAMPLED_NAMES = 1 << 16, MAX_READ_RECORDS = 1 << 20 };
static const uint64_t MAX_READ_BYTES = (uint64_t)8 << 30; // of a database that is read whole for its labels

typedef struct {
    uint64_t hash;
    uint32_t number;
    int32_t label;
} Candidate;

typedef struct {
    Source *source;
    ClassNames names;
    const int32_t *labels; // if it goes by class
    SplitNote before, note;
    KeyTable distinct[SPLIT_WHOLE_NAME]; // the sampled names, at each depth
    Candidate *candidates;               // NULL for a database that is too large to go by class
    bool is_known;                       // one of the checkpoint's witnesses is there
    uint8_t *held_out;                   // a bit for each number
    size_t held_count, moved;            // the latter were not below the checkpoint's cut
} Split;

static int32_t label_of(const Split *split, uint64_t number) {
    return split->note.by_class ? split->labels[number] : 0;
}

// A class goes by its name if it has one, since a new class changes the others' numbers.
static uint64_t class_key(const Split *split, int32_t label) {
    return split->note.by_class && (size_t)label < split->names.count ? random_key(0, split->names.names[label])
                                                                      : (uint64_t)label;
}

// Of the last `depth` parts of a path. The number with which `pack` and Caffe start a key counts only in the whole
// name, so a database is split as the images that it was made of.
static uint64_t name_hash(const Split *split, const char *name, size_t size, size_t depth) {
    size_t first = 0, start = size;
    while (split->source->type->database && first < size && name[first] >= '0' && name[first] <= '9')
        first++;
    first = first && first < size && name[first] == '_' ? first + 1 : 0;
    for (size_t parts = 0; start > first && (name[start - 1] != '/' || ++parts < depth);)
        start--;
    start = depth == SPLIT_WHOLE_NAME ? 0 : start;
    return digest_bytes(0, name + start, size - start);
}

static bool visit_names(Split *split, uint64_t count, NameVisitor *visit, Error *error) {
    Source *const source = split->source;
    if (!source->images)
        return source->type->visit_names(source, count, visit, split, error);
    for (uint64_t number = 0; number < count; number++) {
        const char *const name = image_list_name(source->images, number);
        if (!visit(split, number, name, strlen(name)))
            return fail_memory(error);
    }
    return true;
}

static bool has_names(const Source *source) {
    return source->images || source->type->visit_names;
}

static bool sample_name(void *context, uint64_t number, const char *name, size_t size) {
    Split *const split = context;
    for (size_t depth = 1; depth <= SPLIT_WHOLE_NAME; depth++) {
        const uint64_t key = random_bits(name_hash(split, name, size, depth), (uint64_t)label_of(split, number));
        if (key_table_add(&split->distinct[depth - 1], key) == KEY_ABSENT)
            return false;
    }
    return true;
}

// A file's own name stays the same wherever the data is moved. Its folders count only as far as they are needed to
// tell nine in ten of a class's files apart.
static bool choose_depth(Split *split, Error *error) {
    if (has_names(split->source) &&
        !visit_names(split, min_size(split->source->records, SAMPLED_NAMES), sample_name, error))
        return false;
    for (split->note.depth = 1;
         10 * split->distinct[split->note.depth - 1].count < 9 * split->distinct[SPLIT_WHOLE_NAME - 1].count;)
        split->note.depth++;
    return true;
}

// The cut below which the share of all possible hashes lies.
static uint64_t even_cut(double share) {
    return (uint64_t)ldexp(share, 64);
}

static void hold_out(Split *split, uint64_t number, uint64_t hash, const ClassCut *before) {
    split->held_out[number / 8] |= (uint8_t)(1U << number % 8);
    split->held_count++;
    split->moved += before && hash >= before->cut;
}

static bool see_hash(Split *split, uint64_t number, uint64_t hash) {
    hash |= 1;
    uint64_t *const least = split->note.witnesses;
    for (size_t i = 0; i < SPLIT_WITNESSES; i++)
        split->is_known |= hash == split->before.witnesses[i];
    for (uint64_t i = 0, carried = hash; i < SPLIT_WITNESSES && carried && carried != least[i]; i++) {
        const uint64_t other = least[i];
        if (!other || carried < other) {
            least[i] = carried;
            carried = other;
        }
    }
    if (split->candidates)
        split->candidates[number] = (Candidate){hash, (uint32_t)number, label_of(split, number)};
    else if (hash < even_cut(split->note.share))
        hold_out(split, number, hash, split_note_cut(&split->before, 0));
    return true;
}

static bool see_name(void *context, uint64_t number, const char *name, size_t size) {
    Split *const split = context;
    return see_hash(split, number, name_hash(split, name, size, split->note.depth));
}

// A record without a name goes by its values, or by its number if they are so few that others may have the same.
static bool see_content(void *context, const Record *record) {
    const RecordDigest digest = record->bytes ? record_digest(record) : (RecordDigest){0};
    return see_hash(context, record->number, digest.quick ? digest.whole : random_bits(0, record->number));
}

static int compare_candidates(const void *first, const void *second) {
    const Candidate *const a = first, *const b = second;
    return a->label != b->label ? (a->label > b->label) - (a->label < b->label)
                                : (a->hash > b->hash) - (a->hash < b->hash);
}

// Holds out the share of a class's sorted records, at least one and not all. Of the cuts that do so, it is the nearest
// to the even one, so that later records are held out about as often.
static uint64_t exact_cut(const Candidate *sorted, size_t count, double share) {
    const size_t held = min_size(max_size((size_t)(share * (double)count + 0.5), 1), count - 1);
    return min_size(sorted[held].hash, max_size(even_cut(share), held ? sorted[held - 1].hash + 1 : 0));
}

static bool cut_class(Split *split, const Candidate *sorted, size_t count) {
    const uint64_t key = class_key(split, sorted->label);
    const ClassCut *const before = split_note_cut(&split->before, key);
    const bool keeps = before && split->before.share == split->note.share && before->cut <= sorted[count - 1].hash;
    const uint64_t cut = keeps ? before->cut : exact_cut(sorted, count, split->note.share);
    for (size_t i = 0; i < count && sorted[i].hash < cut; i++)
        hold_out(split, sorted[i].number, sorted[i].hash, before);
    return split_note_put(&split->note, (ClassCut){key, cut});
}

static bool cut_classes(Split *split) {
    Candidate *const all = split->candidates;
    const size_t count = split->source->records;
    // A class that is gone for now keeps its cut.
    for (size_t i = 0; i < split->before.cuts.count; i++)
        if (!split_note_put(&split->note, ((const ClassCut *)split->before.cuts.values.data)[i]))
            return false;
    if (!all)
        return split_note_put(&split->note, (ClassCut){0, even_cut(split->note.share)});
    qsort(all, count, sizeof *all, compare_candidates);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && all[end].label == all[start].label)
            end++;
        if (!cut_class(split, all + start, end - start))
            return false;
    }
    return true;
}

// Follows the checkpoint's way of hashing, if it has one.
static bool choose_records(Split *split, Error *error) {
    Source *const source = split->source;
    const SplitNote *const before = &split->before;
    const bool is_huge =
        source->type->database && (source->records > MAX_READ_RECORDS || source->stored_bytes > MAX_READ_BYTES);
    split->note =
        (SplitNote){.share = source->settings->test_share,
                    .depth = before->depth,
                    .by_class = has_class_numbers(&source->targets) && (before->depth ? before->by_class : !is_huge)};
    const bool sorts = split->note.by_class || !source->type->database;
    if (!(split->held_out = calloc(divide_up(source->records, 8), 1)) ||
        (sorts && !(split->candidates = calloc(source->records, sizeof *split->candidates))))
        return fail_memory(error);
    return (!split->note.by_class || (split->labels = source_all_labels(source, error))) &&
           (before->depth || choose_depth(split, error)) &&
           (has_names(source) ? visit_names(split, source->records, see_name, error)
                              : source_visit_records(source, "choosing the test records", see_content, split, error)) &&
           (cut_classes(split) || fail_memory(error));
}

static void forget_choice(Split *split) {
    split_note_free(&split->before);
    split_note_free(&split->note);
    free(split->candidates);
    free(split->held_out);
    split->candidates = NULL;
    split->held_out = NULL;
    split->held_count = split->moved = 0;
}

static void warn_of_trained_records(const Split *split, const DataRequest *request) {
    const char *const path = split->source->path;
    if (request->notes.split && !*request->notes.split)
        log_warning("%s: the checkpoint's run held none of it out, so the net has trained on the test records and "
                    "their figures are too good; test on other data",
                    path);
    else if (split->before.depth && !split->is_known)
        log_warning("%s: the records or their names are not those that the checkpoint's run split, so the net may have "
                    "trained on some of the test records",
                    path);
    else if (split->moved)
        log_warning("%s: the net may have trained on %zu of the %zu test records, since its `test_share` was %g; set "
                    "that again for a fair test",
                    path, split->moved, split->held_count, split->before.share);
}

static bool divide(Data *data, Split *split, Error *error) {
    const bool trains = data->request.use == DATA_FOR_TRAIN;
    Source *const whole = split->source;
    if (!(data->split_note = split_note_text(&split->note)))
        return fail_memory(error);
    if (!split->held_count && !trains)
        return fail_config(error, data->section, "test_share",
                           "%s has too few records to hold some out; add `test`, or give --test-data", whole->path);
    if (!split->held_count) {
        log_warning("%s: too few records to hold some out, so all are trained on and there are no tests; add `test` "
                    "to [data], or give --test-data",
                    whole->path);
        return true;
    }
    warn_of_trained_records(split, &data->request);
    data->sources[SET_TEST] = data->censuses[SET_TEST].source =
        source_split(whole, &split->held_out, split->held_count, error);
    if (!trains) {
        data->unused_side = whole;
        data->sources[SET_TRAIN] = data->censuses[SET_TRAIN].source = NULL;
    }
    return data->sources[SET_TEST] != NULL;
}

bool split_training_set(Data *data, Error *error) {
    Split split = {.source = data->sources[SET_TRAIN]};
    bool ok = class_names_set(&split.names, split.source->class_names, error) &&
              split_note_parse(data->request.notes.split, &split.before, error) && choose_records(&split, error);
    if (ok && split.before.depth && !split.is_known && data->request.starts_run) { // fine-tuning on other data
        forget_choice(&split);
        ok = choose_records(&split, error);
    }
    ok = ok && divide(data, &split, error);
    forget_choice(&split);
    for (size_t i = 0; i < LENGTH(split.distinct); i++)
        key_table_free(&split.distinct[i]);
    class_names_free(&split.names);
    return ok;
}
