#include "data/whole_images.h"

#include "data/setup/setup.h"
#include "data/sources/image_list.h"

#include <assert.h>

struct WholeTest {
    const Pipeline *pipeline;
    Source *source;
    Round round;
    size_t *items; // of the round, that `test_limit` leaves
    size_t count;
};

static ReadResult take_whole(const Pipeline *pipeline, Record record, Workspace *workspace, WholeImage *image,
                             Error *error) {
    if (record.encoded && !pipeline_turns_files(pipeline))
        record_ignore_orientation(&record);
    Shape shape;
    const void *values;
    const ReadResult result = prepare_whole(pipeline, &record, workspace, &shape, &values, error);
    if (result == READ_OK)
        *image = (WholeImage){.number = record.number,
                              .own_size = {record.shape.h, record.shape.w},
                              .format = {pipeline->format.encoding, .stored = shape, .shape = shape},
                              .values = values,
                              .mask = record.mask};
    return result;
}

bool data_read_whole_file(const Data *data, const char *path, Workspace *workspace, WholeImage *image, Error *error) {
    workspace_trim(workspace, NULL);
    Bytes *const file = &workspace->record.stored;
    Record record = {0};
    if (!image_file_read(".", path, file, error) ||
        record_from_image(&record, file->data, file->size, error) != READ_OK ||
        take_whole(&data->pipeline, record, workspace, image, error) != READ_OK)
        return fail_within(error, "%s", path);
    return true;
}

static bool list_items(WholeTest *test, Error *error) {
    Round *const round = &test->round;
    if (!source_load_round(test->source, &(RoundRequest){0}, round, error))
        return false;
    assert(round->next.epoch == 1); // so it is in every source that has masks
    if (!(test->items = malloc((round->count + 1) * sizeof *test->items)))
        return fail_memory(error);
    for (size_t item = 0; item < round->count; item++)
        if (is_in_spread(item, test->pipeline->settings.test_limit, round->set_records))
            test->items[test->count++] = item;
    return true;
}

WholeTest *whole_test_open(Data *data, Error *error) {
    WholeTest *const test = allocated_or_fail(calloc(1, sizeof *test), error);
    if (!test)
        return NULL;
    test->pipeline = &data->pipeline;
    test->source = data->sources[SET_TEST];
    if (list_items(test, error))
        return test;
    whole_test_close(test);
    return NULL;
}

size_t whole_test_count(const WholeTest *test) {
    return test->count;
}

ReadResult whole_test_read(WholeTest *test, size_t index, Workspace *workspace, WholeImage *image, Error *error) {
    workspace_trim(workspace, NULL);
    Record record;
    ReadResult result = source_read(test->source, &test->round, test->items[index], &workspace->record, &record, error);
    if (result == READ_OK)
        result = take_whole(test->pipeline, record, workspace, image, error);
    return source_report(test->source, &record, result, error);
}

void whole_test_close(WholeTest *test) {
    if (!test)
        return;
    round_free(&test->round);
    free(test->items);
    free(test);
}
