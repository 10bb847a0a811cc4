#include "data/data.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/log.h"
#include "base/random.h"
#include "base/threads.h"
#include "data/setup/class_numbering.h"
#include "data/sources/leela.h"
#include "data/sources/pack_notes.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COUNTED_CHUNKS = 256 };

const char *const set_keys[SET_COUNT] = {"train", "test"};
const char *const label_keys[SET_COUNT] = {"train_labels", "test_labels"};

// The caller may change the config, in which the paths lie.
static bool copy_paths(Data *data, Error *error) {
    size_t count = 0;
    for (const Option *option = data_options; option->name; option++) {
        const char **const path = (const char **)((char *)&data->pipeline.settings + option->offset);
        if (option->kind != OPTION_PATH || !*path)
            continue;
        if (!**path) // as in --set data.test=
            *path = NULL;
        else if (!(*path = data->paths[count++] = strdup(*path)))
            return fail_memory(error);
    }
    return true;
}

// Names the key, since a config may hold several paths, and a checkpoint's cannot be edited.
bool data_require_path(const ConfigSection *section, const char *key, const char *path, Error *error) {
    if (!path || access(path, F_OK) == 0)
        return true;
    const char *const cause = strerror(errno);
    if (!config_entry(section, key)->line)
        return fail_config(error, section, key, "%s: cannot open: %s; check the path", path, cause);
    return fail_config(error, section, key,
                       "%s: cannot open: %s; put it there, or name another with --set data.%s=PATH", path, cause, key);
}

static bool open_set(Data *data, const ConfigSection *section, const DataRequest *request, DataSet set, Error *error) {
    static const SourceType *const types[] = {[FORMAT_IDX] = &idx_source,
                                              [FORMAT_LMDB] = &lmdb_source,
                                              [FORMAT_LEELA] = &leela_source,
                                              [FORMAT_FOLDER] = &folder_source};
    const DataSettings *const settings = &data->pipeline.settings;
    const bool split = settings->format == FORMAT_LEELA && !settings->test;
    const char *const path = set == SET_TRAIN || split ? settings->train : settings->test;
    if (!path)
        return fail_config(error, section, NULL, "there is no `%s` key; add one, or give %s", set_keys[set],
                           set == SET_TRAIN ? "--data" : "--test-data");
    const char *const labels = set == SET_TRAIN ? settings->train_labels : settings->test_labels;
    if (settings->format == FORMAT_IDX && path_is_folder(path)) {
        config_error(error, section, set_keys[set],
                     "%s: is a folder; name an IDX file, or set `format` to folder, lmdb or leela", path);
        return fail_file_kind(error, path, KINDS(KIND_FOLDER), "an IDX file");
    }
    if (settings->format == FORMAT_IDX && !labels && file_type(path).kind != KIND_IDX && path_exists(path)) {
        error_set(error, STATUS_INPUT, "%s: not an IDX file; name one, or change `format`", path);
        return fail_file_kind(error, path, KINDS(KIND_IDX) | KINDS_GZIPPED, "an IDX file");
    }
    if (settings->format == FORMAT_IDX && !labels)
        return fail_config(error, section, set_keys[set], "IDX keeps labels in a file of their own; add `%s`",
                           label_keys[set]);
    if (settings->format != FORMAT_LEELA && (!data_require_path(section, set_keys[set], path, error) ||
                                             !data_require_path(section, label_keys[set], labels, error)))
        return false;
    const bool keeps_all = settings->keep_overlap && numbering_is_unrecorded(request); // even a set within the other
    data->sources[set] =
        source_open(&(Source){.type = types[settings->format],
                              .settings = settings,
                              .set = set,
                              .path = path,
                              .other_set = keeps_all          ? NULL
                                           : set == SET_TRAIN ? settings->test
                                                              : settings->train,
                              .raw_is_bgr = request->notes.caffe_order ||
                                            (set == SET_TEST && data->starts_run && data->holds_pictures),
                              .threads = data->threads,
                              .starts_run = data->starts_run,
                              .first_rank = data->first_rank,
                              .broadcast = data->broadcast},
                    error);
    return data->sources[set] != NULL;
}

static bool open_leela_sets(Data *data, const ConfigSection *section, const DataRequest *request, Error *error) {
    const DataUse use = request->use;
    const DataSettings *const settings = &data->pipeline.settings;
    if (use == DATA_FOR_SHAPES || use == DATA_FOR_PREDICT)
        return true;
    if ((use == DATA_FOR_TRAIN && !open_set(data, section, request, SET_TRAIN, error)) ||
        !open_set(data, section, request, SET_TEST, error))
        return false;
    if (leela_chunk_count(data->sources[SET_TEST]))
        return true;
    source_close(data->sources[SET_TEST]);
    data->sources[SET_TEST] = NULL;
    if (use == DATA_FOR_TEST)
        return fail_config(error, section, "train", "no chunk is held out for tests; add `test`, or give --test-data");
    if (settings->test_share > 0)
        log_warning("%s: too few chunks to hold some out, so all are trained on and there are no tests; add `test` "
                    "to [data], or give --test-data",
                    settings->train);
    return true;
}

static bool open_image_sets(Data *data, const ConfigSection *section, const DataRequest *request, Error *error) {
    const DataUse use = request->use;
    const DataSettings *const settings = &data->pipeline.settings;
    if (use == DATA_FOR_TEST)
        return open_set(data, section, request, SET_TEST, error);
    if (use == DATA_FOR_TRAIN)
        return open_set(data, section, request, SET_TRAIN, error) &&
               (!settings->test || open_set(data, section, request, SET_TEST, error));
    if (settings->shape.c ||
        open_set(data, section, request, settings->train || !settings->test ? SET_TRAIN : SET_TEST, error))
        return true;
    return fail_within(error, "without --set data.shape=CxHxW, the shape is read from the data");
}

static bool agree_on_labels(Data *data, const ConfigSection *section, Error *error) {
    const DataSettings *const settings = &data->pipeline.settings;
    const Source *const train = data->sources[SET_TRAIN];
    const Source *const test = data->sources[SET_TEST];
    size_t width = settings->label_width;
    if (train || test)
        width = (train ? train : test)->label_width;
    else if (!width)
        width = idx_peek_label_width(settings->train_labels);
    data->pipeline.label_width = width;
    if (train && test && train->label_width != test->label_width)
        return fail_config(error, section, "test_labels",
                           "training labels have %zu float targets and test labels %zu (0 is class numbers); store "
                           "both alike",
                           train->label_width, test->label_width);
    return !settings->label_width || settings->label_width == width ||
           fail_config(error, section, "label_width",
                       "`label_width` is %zu, but the labels have %zu float targets; correct or remove it",
                       settings->label_width, width);
}

static bool holds_pictures(const DataSettings *settings) {
    const char *const path = settings->train && path_exists(settings->train) ? settings->train : settings->test;
    return settings->format == FORMAT_FOLDER || (settings->format == FORMAT_LMDB && path && lmdb_holds_pictures(path));
}

static bool open_all(Data *data, const Config *config, const DataRequest *request, Error *error) {
    const ConfigSection *const section = config_section(config, "data");
    if (!section)
        return fail_input(error, "%s: there is no [data] section; add one with `format` and `train`", config->file);
    DataSettings *const settings = &data->pipeline.settings;
    if (!settings_parse(section, settings, error) || !copy_paths(data, error))
        return false;
    data->holds_pictures = request->notes.caffe_order || holds_pictures(settings);
    const bool boards = settings->format == FORMAT_LEELA;
    if (!(boards ? open_leela_sets : open_image_sets)(data, section, request, error) ||
        !agree_on_labels(data, section, error) || !input_format_detect(data, section, request, error))
        return false;
    if (boards)
        return true;
    const bool uses_sets = request->use == DATA_FOR_TRAIN || request->use == DATA_FOR_TEST;
    return (!uses_sets || (census_take(data, SET_TEST, error) && overlap_read_tests(data, error) &&
                           census_take(data, SET_TRAIN, error))) &&
           numbering_settle(data, section, request, error) && overlap_settle(data, error);
}

Data *data_open(const Config *config, const DataRequest *request, Error *error) {
    Data *const data = calloc(1, sizeof *data);
    if (!data) {
        (void)fail_memory(error);
        return NULL;
    }
    pthread_mutex_init(&data->overlap.lock, NULL);
    data->seed = request->seed;
    data->starts_run = request->starts_run;
    data->first_rank = request->first_rank;
    data->broadcast = request->broadcast;
    data->threads = min_size(max_size(request->threads, 1), MAX_DATA_THREADS);
    if (open_all(data, config, request, error))
        return data;
    data_close(data);
    return NULL;
}

void data_close(Data *data) {
    if (!data)
        return;
    for (size_t set = 0; set < SET_COUNT; set++) {
        source_close(data->sources[set]);
        census_free(&data->censuses[set]);
    }
    overlap_close(&data->overlap);
    for (size_t i = 0; i < LENGTH(data->paths); i++)
        free(data->paths[i]);
    pipeline_free(&data->pipeline);
    workspace_free(&data->workspace);
    class_names_free(&data->names);
    free(data->class_note);
    free(data);
}

BatchLayout data_layout(const Data *data, size_t capacity) {
    return pipeline_layout(&data->pipeline, capacity);
}

bool data_has_set(const Data *data, DataSet set) {
    return data->sources[set] != NULL;
}

const char *data_summary(const Data *data, DataSet set) {
    return data->sources[set] ? data->sources[set]->summary : "none";
}

bool data_count(Data *data, DataSet set, uint64_t *records, Error *error) {
    const DataSettings *const settings = &data->pipeline.settings;
    Source *const source = data->sources[set];
    *records = source ? source->records - (set == SET_TRAIN ? data->overlap.left_out_count : 0) : 0;
    if (source && settings->format == FORMAT_LEELA) {
        ChunkSurvey survey;
        if (!leela_survey(source, COUNTED_CHUNKS, &survey, error))
            return false;
        *records =
            divide_up(survey.positions * survey.all_files / survey.files, set == SET_TRAIN ? settings->sample : 1);
    }
    if (set == SET_TEST && settings->test_limit)
        *records = min_size(*records, settings->test_limit);
    return true;
}

DataNotes data_notes(const Data *data) {
    return (DataNotes){.class_names = data->names.text,
                       .learnt_classes = data->class_note,
                       .caffe_order = data->holds_pictures ? "bgr" : NULL,
                       .mean_image = data->pipeline.mean_text};
}

const char *data_class_name(const Data *data, size_t label) {
    return label < data->names.count ? data->names.names[label] : NULL;
}

size_t data_class_name_count(const Data *data) {
    return data->names.count;
}

static void fill_random_target(const TargetFormat *format, void *target, size_t classes, uint64_t key) {
    if (format->classes) {
        const int32_t label = (int32_t)random_below(key, 0, max_size(classes, 1));
        *(ClassLabel *)target = (ClassLabel){label, label, 0};
    } else {
        ((float *)memset(target, 0, format->width * sizeof(float)))[random_below(key, 0, format->width)] = 1;
    }
}

void data_fill_random(const BatchLayout *layout, void *batch, size_t classes, uint64_t seed) {
    const DataFormat *const format = &layout->data;
    const uint64_t key = random_key(seed, "random batch");
    for (size_t index = 0; index < layout->capacity; index++) {
        const BatchSlot slot = batch_slot(layout, batch, index);
        const uint64_t record_key = random_bits(key, index);
        const size_t bytes = data_record_bytes(format);
        if (format->encoding == ENCODING_FLOATS)
            for (size_t i = 0; i < bytes / sizeof(float); i++)
                ((float *)slot.values)[i] = random_uniform(record_key, i);
        else
            for (size_t i = 0; i < bytes; i++)
                ((uint8_t *)slot.values)[i] = (uint8_t)random_bits32(record_key, (uint32_t)i);
        *slot.transform = (Transform){0};
        for (size_t i = 0; i < layout->target_count; i++)
            fill_random_target(&layout->targets[i], slot.targets[i], classes, ~record_key);
    }
}
