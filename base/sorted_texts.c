// A merge sort. A run is a file of texts that each end with a NUL.
#include "base/sorted_texts.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char *temporary_folder(void) {
    const char *const folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static bool fail_run(int cause, Error *error) {
    return fail_machine(error, "%s: cannot sort names in a temporary file: %s; set TMPDIR to a folder with room",
                        temporary_folder(), strerror(cause));
}

static bool open_run(FILE **run, Error *error) {
    PathText path = path_below(temporary_folder(), "ctrain-XXXXXX");
    const int descriptor = mkostemp(path.text, O_CLOEXEC);
    if (descriptor < 0)
        return fail_run(errno, error);
    unlink(path.text);
    if ((*run = fdopen(descriptor, "w+")))
        return true;
    close(descriptor);
    return fail_memory(error);
}

static void close_run(FILE **run) {
    if (*run)
        fclose(*run);
    *run = NULL;
}

static bool put_text(FILE *run, const char *text, Error *error) {
    return fwrite(text, strlen(text) + 1, 1, run) == 1 || fail_run(errno, error);
}

// Turns from writing to reading.
static bool complete_run(FILE *run, Error *error) {
    return fseek(run, 0, SEEK_SET) == 0 || fail_run(errno, error);
}

typedef struct {
    FILE *run;
    char *text;
    size_t capacity;
    bool has_text;
} Cursor;

static bool advance(Cursor *cursor, Error *error) {
    cursor->has_text = getdelim(&cursor->text, &cursor->capacity, '\0', cursor->run) > 0;
    return cursor->has_text || feof(cursor->run) || fail_run(errno, error);
}

// Moves the texts of *from into *into. Either may be NULL.
static bool merge(FILE **into, FILE **from, Error *error) {
    if (!*into || !*from) {
        *into = *into ? *into : *from;
        *from = NULL;
        return true;
    }
    Cursor one = {.run = *into}, other = {.run = *from};
    FILE *merged = NULL;
    bool ok = open_run(&merged, error) && advance(&one, error) && advance(&other, error);
    while (ok && (one.has_text || other.has_text)) {
        Cursor *const first = !other.has_text || (one.has_text && strcmp(one.text, other.text) <= 0) ? &one : &other;
        ok = put_text(merged, first->text, error) && advance(first, error);
    }
    free(one.text);
    free(other.text);
    close_run(into);
    close_run(from);
    *into = merged;
    return ok && complete_run(merged, error);
}

static size_t held_count(const SortedTexts *sorted) {
    return sorted->starts.size / sizeof(uint32_t);
}

static const char *held_text(const SortedTexts *sorted, size_t index) {
    return (const char *)sorted->texts.data + ((const uint32_t *)sorted->starts.data)[index];
}

static int compare_texts(const void *a, const void *b, void *texts) {
    return strcmp((const char *)texts + *(const uint32_t *)a, (const char *)texts + *(const uint32_t *)b);
}

static void sort_held(SortedTexts *sorted) {
    if (held_count(sorted))
        qsort_r(sorted->starts.data, held_count(sorted), sizeof(uint32_t), compare_texts, sorted->texts.data);
}

// Runs of equal length merge, as the digits of a binary counter carry.
static bool spill(SortedTexts *sorted, Error *error) {
    sort_held(sorted);
    FILE *run = NULL;
    bool ok = open_run(&run, error);
    for (size_t i = 0; ok && i < held_count(sorted); i++)
        ok = put_text(run, held_text(sorted, i), error);
    ok = ok && complete_run(run, error);
    sorted->texts.size = sorted->starts.size = 0;
    size_t level = 0;
    for (; sorted->runs[level]; level++)
        ok = ok && merge(&run, &sorted->runs[level], error);
    sorted->runs[level] = run;
    return ok;
}

bool sorted_texts_add(SortedTexts *sorted, const char *text, Error *error) {
    if (sorted->texts.size + sorted->starts.size >= SORTED_TEXTS_BYTES && !spill(sorted, error))
        return false;
    const uint32_t start = (uint32_t)sorted->texts.size;
    return (bytes_append(&sorted->texts, text, strlen(text) + 1) &&
            bytes_append(&sorted->starts, &start, sizeof start)) ||
           fail_memory(error);
}

bool sorted_texts_finish(SortedTexts *sorted, Error *error) {
    bool spilt = false;
    for (size_t level = 0; level < SORTED_TEXTS_LEVELS; level++)
        spilt |= sorted->runs[level] != NULL;
    if (!spilt) {
        sort_held(sorted);
        return true;
    }
    bool ok = spill(sorted, error);
    for (size_t level = 0; ok && level < SORTED_TEXTS_LEVELS; level++)
        ok = merge(&sorted->all, &sorted->runs[level], error);
    return ok;
}

bool sorted_texts_next(SortedTexts *sorted, const char **text, Error *error) {
    if (!sorted->all) {
        *text = sorted->next < held_count(sorted) ? held_text(sorted, sorted->next++) : NULL;
        return true;
    }
    Cursor cursor = {sorted->all, sorted->text, sorted->capacity, false};
    const bool ok = advance(&cursor, error);
    sorted->text = cursor.text;
    sorted->capacity = cursor.capacity;
    *text = cursor.has_text ? cursor.text : NULL;
    return ok;
}

void sorted_texts_rewind(SortedTexts *sorted) {
    sorted->next = 0;
    if (sorted->all)
        fseek(sorted->all, 0, SEEK_SET); // nothing is left to write, so it cannot fail
}

void sorted_texts_free(SortedTexts *sorted) {
    bytes_free(&sorted->texts);
    bytes_free(&sorted->starts);
    for (size_t level = 0; level < SORTED_TEXTS_LEVELS; level++)
        close_run(&sorted->runs[level]);
    close_run(&sorted->all);
    free(sorted->text);
    *sorted = (SortedTexts){0};
}
