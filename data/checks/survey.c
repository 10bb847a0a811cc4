#include "data/checks/survey.h"

#include "base/log.h"
#include "base/random.h"
#include "base/threads.h"
#include "data/transforms/prepare.h"

#include <math.h>

enum {
    HEAD_BYTES = 16 << 10,
    RECORDS_PER_TASK = 16,
    DECODED_DEEP_PIXELS = 1 << 27, // a few seconds of one thread
    QUIET_RECORDS = 4096,
};

typedef enum { LOOK_AT_HEADERS, LOOK_AT_DEEP_SAMPLES, LOOK_AT_VALUES } Look;

typedef struct {
    Workspace workspace;
    ImageSurvey found; // in its task
} Surveyor;

typedef struct {
    Source *source;
    size_t most;
    Look look;
    const ImageStyle *style;
    ImageSurvey *survey;

    Round round;
    size_t stride, visited;
    Surveyor surveyors[MAX_DATA_THREADS];
} Walk;

static void merge(ImageSurvey *survey, const ImageSurvey *other) {
    if (!other->count)
        return;
    survey->size = survey->count ? survey->size : other->size;
    survey->mixed_sizes |= other->mixed_sizes || !pair_equal(other->size, survey->size);
    survey->count += other->count;
    survey->colour |= other->colour;
    survey->alpha |= other->alpha;
    survey->deep |= other->deep;
    survey->blank += other->blank;
    survey->deep_pixels += other->deep_pixels;
    survey->white_level = fmaxf(survey->white_level, other->white_level);
    sample_range_add(&survey->range, other->range);
    for (size_t c = 0; c < LENGTH(survey->sums); c++)
        survey->sums[c] += other->sums[c];
}

// Most headers lie in a file's first bytes; for the others, and for pixels, all of it is read.
static bool read_record(const Walk *walk, size_t item, RecordMemory *memory, Record *record) {
    Error ignored;
    const ImageList *const list = walk->source->images;
    if (!list)
        return source_read(walk->source, &walk->round, item, memory, record, &ignored) == READ_OK;
    const char *const name = image_list_name(list, source_number(walk->source, &walk->round, item));
    Bytes *const file = &memory->stored;
    if (walk->look != LOOK_AT_VALUES && image_file_read_start(list->root, name, HEAD_BYTES, file, &ignored) &&
        record_from_image(record, file->data, file->size, &ignored) == READ_OK &&
        (walk->look == LOOK_AT_HEADERS || !record->header.deep))
        return true;
    return image_file_read(list->root, name, file, &ignored) &&
           record_from_image(record, file->data, file->size, &ignored) == READ_OK;
}

static void measure(const void *values, Shape shape, bool floats, bool planar, ImageSurvey *found) {
    const size_t pixels = shape_pixels(shape);
    SampleRange range = {.fractions = true};
    for (size_t c = 0; c < shape.c; c++) {
        double sum = 0;
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            const size_t i = planar ? c * pixels + pixel : pixel * shape.c + c;
            const float value = floats ? ((const float *)values)[i] : (float)((const uint8_t *)values)[i];
            range.least = value < range.least ? value : range.least;
            range.most = value > range.most ? value : range.most;
            sum += value;
        }
        if (c < LENGTH(found->sums))
            found->sums[c] = sum / (double)pixels;
    }
    found->range = range;
}

static bool look_at_pixels(const Walk *walk, const Record *record, Image *image, ImageSurvey *found) {
    if (!record->encoded) {
        measure(record->bytes, record->shape, record->encoding == ENCODING_FLOATS, true, found);
        return true;
    }
    const bool values = walk->look == LOOK_AT_VALUES;
    const ImageRequest request = values ? (ImageRequest){.channels = 3, .style = *walk->style, .shrink = 8}
                                        : (ImageRequest){.channels = 1, .style.alpha = ALPHA_DROP};
    Error ignored;
    if (!image_decode(record->bytes, record->size, &record->header, &request, image, &ignored))
        return false;
    found->range = image->range;
    if (values) {
        const size_t pixel_bytes = 3 * sizeof(float);
        const uint8_t *const pixels = image->pixels.data;
        measure(pixels, image->shape, true, false, found);
        found->blank = memcmp(pixels, pixels + pixel_bytes, (shape_pixels(image->shape) - 1) * pixel_bytes) == 0;
    }
    return true;
}

static void look_at(const Walk *walk, size_t item, Surveyor *surveyor) {
    Record record = {0};
    if (!read_record(walk, item, &surveyor->workspace.record, &record))
        return;
    ImageHeader *const header = &record.header;
    if (record.encoded && !walk->source->settings->exif)
        record_ignore_orientation(&record);
    ImageSurvey found = {.count = 1,
                         .size = {record.shape.h, record.shape.w},
                         .colour = record.encoded && !header->grey,
                         .alpha = header->alpha,
                         .deep = header->deep,
                         .deep_pixels = header->deep ? shape_pixels(record.shape) : 0,
                         .white_level = header->stated_white};
    const bool needs_pixels =
        walk->look == LOOK_AT_VALUES || (walk->look == LOOK_AT_DEEP_SAMPLES && header->deep && !header->stated_white);
    if (!needs_pixels || look_at_pixels(walk, &record, &surveyor->workspace.image, &found))
        merge(&surveyor->found, &found);
}

// Takes a random record from each run of `stride`, since the classes may alternate with that period.
static void do_task(void *context, size_t thread, size_t task) {
    Walk *const walk = context;
    Surveyor *const surveyor = &walk->surveyors[thread];
    surveyor->found = (ImageSurvey){0};
    for (size_t i = task * RECORDS_PER_TASK; i < (task + 1) * RECORDS_PER_TASK; i++) {
        const size_t first = i * walk->stride;
        if (first < walk->round.count)
            look_at(walk, first + random_below(1, i, min_size(walk->stride, walk->round.count - first)), surveyor);
    }
}

static bool shows_progress(const Walk *walk) {
    return min_size(walk->most, walk->source->records) > QUIET_RECORDS;
}

static bool gather_task(void *context, size_t thread, size_t task) {
    (void)task;
    Walk *const walk = context;
    merge(walk->survey, &walk->surveyors[thread].found);
    walk->visited = min_size(walk->visited + RECORDS_PER_TASK * walk->stride, walk->source->records);
    if (shows_progress(walk))
        log_progress("looking at the images", walk->visited, walk->source->records, "");
    return true;
}

// A small sample comes from a database's first round alone, since loading the others takes long.
static bool walk_through(Walk walk, Error *error) {
    bool ok = true;
    RoundRequest request = {0};
    do {
        if (!(ok = source_load_round(walk.source, &request, &walk.round, error)))
            break;
        walk.stride =
            1 + (max_size(shows_progress(&walk) ? walk.source->records : walk.round.count, 1) - 1) / walk.most;
        const size_t tasks = divide_up(walk.round.count, RECORDS_PER_TASK * walk.stride);
        run_in_order(&(OrderedWork){tasks, walk.source->threads, do_task, gather_task, &walk});
        request.at = walk.round.next;
    } while (!request.at.epoch && shows_progress(&walk));
    if (shows_progress(&walk))
        log_progress_end();
    for (size_t i = 0; i < LENGTH(walk.surveyors); i++)
        workspace_free(&walk.surveyors[i].workspace);
    round_free(&walk.round);
    return ok;
}

bool survey_records(Source *source, size_t most, const ImageStyle *style, ImageSurvey *survey, Error *error) {
    return walk_through((Walk){source, most, style ? LOOK_AT_VALUES : LOOK_AT_HEADERS, style, .survey = survey}, error);
}

// Decodes about DECODED_DEEP_PIXELS. A brighter file may go unseen; its samples then exceed white, but are not clipped.
bool survey_white_level(Source *source, ImageSurvey *survey, Error *error) {
    const size_t most =
        max_size(source->records / divide_up(survey->deep_pixels, DECODED_DEEP_PIXELS), RECORDS_PER_TASK);
    ImageSurvey samples = {0};
    if (!walk_through((Walk){source, most, LOOK_AT_DEEP_SAMPLES, .survey = &samples}, error))
        return false;
    survey->white_level = fmaxf(survey->white_level, sample_range_white(samples.range));
    return true;
}

bool survey_image_list(const ImageList *list, size_t threads, ImageSurvey *survey, Error *error) {
    Source source = {&(SourceType){0}, &(DataSettings){.exif = true}, .threads = threads, .records = list->count,
                     .images = list};
    *survey = (ImageSurvey){0};
    return survey_records(&source, SURVEY_ALL, NULL, survey, error) &&
           (!survey->deep || survey_white_level(&source, survey, error));
}
