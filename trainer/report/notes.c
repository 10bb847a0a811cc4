#include "trainer/report/notes.h"

#include "base/file.h"
#include "trainer/folder/run_folder.h"
#include "trainer/metrics.h"

json_t *notes_read(const char *folder) {
    json_t *notes = json_load_file(run_folder_path(folder, NOTES_NAME).text, 0, NULL);
    if (json_is_object(notes))
        return notes;
    json_decref(notes);
    return json_object();
}

bool notes_write(const char *folder, const json_t *notes, Error *error) {
    AtomicFile file;
    if (!atomic_file_open(&file, run_folder_path(folder, NOTES_NAME).text, error))
        return false;
    json_dumpf(notes, file.stream, JSON_COMPACT);
    return atomic_file_commit(&file, error);
}

json_t *notes_test_at(const json_t *notes, uint64_t step) {
    const json_t *tests = json_object_get(notes, "tests");
    for (size_t i = json_array_size(tests); i-- > 0;)
        if (metrics_step(json_array_get(tests, i)) == step)
            return json_array_get(tests, i);
    return NULL;
}

json_t *notes_best_test(const json_t *notes, const char *folder) {
    const CheckpointLabel best = checkpoint_label(run_folder_path(folder, BEST_NAME).text);
    return best.readable ? notes_test_at(notes, best.step) : NULL;
}

json_t *notes_newest_test(const json_t *notes) {
    const json_t *tests = json_object_get(notes, "tests");
    return json_array_get(tests, json_array_size(tests) - 1);
}

void notes_add_test(json_t *notes, const char *folder, json_t *test) {
    json_object_set_new(notes, "tests", json_pack("[O* o*]", notes_best_test(notes, folder), test));
}

void notes_rewind(json_t *notes, uint64_t step) {
    json_t *tests = json_object_get(notes, "tests");
    for (size_t i = json_array_size(tests); i-- > 0;)
        if (metrics_step(json_array_get(tests, i)) > step)
            json_array_remove(tests, i);
}
