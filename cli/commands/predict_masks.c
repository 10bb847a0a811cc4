#include "cli/commands/predict_masks.h"

#include "base/log.h"
#include "base/text.h"
#include "cli/commands/predict_mask_folder.h"
#include "cli/commands/predict_output.h"
#include "cli/commands/predict_report.h"
#include "formats/json_fields.h"
#include "trainer/metrics.h"
#include "trainer/segment/image_group.h"
#include "trainer/signals.h"

#include <unistd.h>

typedef struct {
    char *path;
    const char *name; // its inputs_short_name
} Waiting;

typedef struct {
    Setup *setup;
    Inputs inputs;
    Waiting waiting[GROUP_IMAGES]; // the files that come next
    size_t waiting_count;
    size_t listed, done, unreadable; // files so far
    ImageGroup group;
    size_t classes;
    uint64_t *counts; // of an image's pixels, for each class
} MaskPredictor;

bool net_gives_map(const Net *net) {
    const Shape in = net->layers[0].shape, out = net->layers[net->output].shape;
    return shape_pixels(in) > 1 && in.h == out.h && in.w == out.w && out.c <= MASK_MAX_CLASSES;
}

static ReadResult read_file(void *context, size_t place, Workspace *workspace, WholeImage *image, Error *error) {
    const MaskPredictor *const predictor = context;
    if (data_read_whole_file(predictor->setup->session.data, predictor->waiting[place].path, workspace, image, error))
        return READ_OK;
    if (error->status != STATUS_INPUT || predictor->inputs.count == 1)
        return READ_FAILED;
    log_warning("%s; skipped", error->message);
    return READ_SKIPPED;
}

static void print_shares(const MaskPredictor *predictor, const char *file, Pair size) {
    char shown[4 * PATH_MAX];
    text_escape_controls(file, shown, sizeof shown);
    printf("%s:", shown);
    const char *separator = " ";
    for (size_t label = 0; label < predictor->classes; label++) {
        const char *const name = data_class_name(predictor->setup->session.data, label);
        if (!predictor->counts[label])
            continue;
        if (name)
            text_escape_controls(name, shown, sizeof shown);
        else
            snprintf(shown, sizeof shown, "%zu", label);
        printf("%s%s (%.1f%%)", separator, shown, 100 * (double)predictor->counts[label] / (double)(size.h * size.w));
        separator = ", ";
    }
    putchar('\n');
}

static bool print_json(const MaskPredictor *predictor, const char *file, const char *mask, Pair size) {
    json_t *const classes = json_array(), *const labels = json_array(), *const pixels = json_array();
    for (size_t label = 0; label < predictor->classes; label++) {
        const char *const name = data_class_name(predictor->setup->session.data, label);
        if (!predictor->counts[label])
            continue;
        json_array_append_new(classes, name ? json_from_text(name) : json_integer((json_int_t)label));
        json_array_append_new(labels, json_integer((json_int_t)label));
        json_array_append_new(pixels, json_integer((json_int_t)predictor->counts[label]));
    }
    json_t *const line = json_pack("{so so* sI sI so so so}", "file", json_from_text(file), "mask",
                                   mask ? json_from_text(mask) : NULL, "height", (json_int_t)size.h, "width",
                                   (json_int_t)size.w, "classes", classes, "labels", labels, "pixels", pixels);
    const bool ok = metrics_write_line(stdout, line) || ferror(stdout);
    json_decref(line);
    return ok;
}

static bool take_mask(void *context, size_t image, const ClassMap *map, bool is_finite, Error *error) {
    MaskPredictor *const predictor = context;
    const Flags *const flags = predictor->setup->flags;
    const Waiting *const file = &predictor->waiting[predictor->group.places[image]];
    if (!is_finite)
        return predict_report_not_finite(file->path, flags->weights, error);
    const PathText mask = flags->out ? mask_folder_path(flags->out, file->name) : (PathText){""};
    if (flags->out && !mask_folder_write(mask.text, map, error))
        return false;
    predictor->done++;
    if (flags->out && !flags->json)
        return true;
    memset(predictor->counts, 0, predictor->classes * sizeof *predictor->counts);
    for (size_t i = 0; i < map->size.h * map->size.w; i++)
        predictor->counts[class_map_at(map, i)]++;
    if (flags->json)
        return print_json(predictor, file->path, flags->out ? mask.text : NULL, map->size) || fail_memory(error);
    print_shares(predictor, file->path, map->size);
    return true;
}

static bool fill_queue(MaskPredictor *predictor, Error *error) {
    for (; predictor->waiting_count < GROUP_IMAGES && predictor->listed < predictor->inputs.count;
         predictor->listed++) {
        Waiting *const file = &predictor->waiting[predictor->waiting_count];
        if (!inputs_next(&predictor->inputs, &file->path, error))
            return false;
        file->name = inputs_short_name(&predictor->inputs, file->path);
        predictor->waiting_count++;
    }
    return true;
}

static void drop_from_queue(MaskPredictor *predictor, size_t count) {
    for (size_t i = 0; i < count; i++)
        free(predictor->waiting[i].path);
    predictor->waiting_count -= count;
    memmove(predictor->waiting, predictor->waiting + count, predictor->waiting_count * sizeof(Waiting));
}

static bool run_groups(MaskPredictor *predictor, Error *error) {
    const Flags *const flags = predictor->setup->flags;
    const bool shows_bar = (flags->out && !flags->json) || !isatty(STDOUT_FILENO); // it would run into the results
    ImageGroup *const group = &predictor->group;
    while (fill_queue(predictor, error)) {
        if (!predictor->waiting_count || signals_stop_requested() || ferror(stdout))
            return true;
        if (!image_group_read(group, predictor->waiting_count, error) ||
            !segmenter_run(predictor->setup->runner.segmenter, group->images, group->count, BLOCK_WEIGHTS, take_mask,
                           predictor, error))
            return false;
        predictor->unreadable += group->taken - group->count;
        drop_from_queue(predictor, group->taken);
        if (shows_bar)
            log_progress("predict", predictor->done + predictor->unreadable, predictor->inputs.count, NULL);
    }
    return false;
}

static bool open_runner(MaskPredictor *predictor, Error *error) {
    Setup *const setup = predictor->setup;
    const Net *const net = &setup->session.net;
    const Layer *const head = net_mask_head(net);
    const ScoreLayer layer = {net->output, head ? net_threshold(net, head) : 0.5};
    const RunnerRequest request = {.test = true, .predict = true, .mask_layer = &layer};
    if (!setup_open_runner(setup, request, error) || !setup_load_weights(setup, error))
        return false;
    predictor->group.read = read_file;
    predictor->group.context = predictor;
    predictor->group.threads = setup->runner.threads;
    predictor->classes = max_size(net->layers[net->output].shape.c, 2);
    predictor->counts = calloc(predictor->classes, sizeof *predictor->counts);
    return predictor->counts || fail_memory(error);
}

static bool check_net(const Session *session, const Flags *flags, Error *error) {
    if (flags->out && destination_format(flags->out))
        return fail_input(error, "%s: a segmenter writes a folder of masks; name one, or use --layer for a table",
                          flags->out);
    const Shape out = session->net.layers[session->net.output].shape;
    if (!net_gives_map(&session->net))
        return fail_input(error,
                          "%s: the net's output of %zux%zux%zu is no mask of its input; end it with an `upsample` that "
                          "has `size = data`, or use --layer",
                          session->config.file, out.c, out.h, out.w);
    return !data_layout(session->data, 1).mean_image ||
           fail_input(error, "%s: `mean_file` has one size, but masks are made of whole images; use `mean`",
                      session->config.file);
}

static bool run(MaskPredictor *predictor, Error *error) {
    const Session *const session = &predictor->setup->session;
    const Flags *const flags = predictor->setup->flags;
    if (!check_net(session, flags, error) || !inputs_list(&predictor->inputs, flags->arguments, flags->out, error) ||
        (flags->out && !mask_folder_prepare(flags, &session->config, &predictor->inputs, error)) ||
        !open_runner(predictor, error))
        return false;
    if (flags->out)
        signals_catch(); // so that no half-written file is left
    const bool ok = run_groups(predictor, error);
    log_progress_end();
    if (!ok)
        return false;
    if (signals_stop_requested() && predictor->done + predictor->unreadable < predictor->inputs.count)
        return predict_report_stop(flags->out, "lacks some of the masks", error);
    if (flags->out && predictor->done)
        log_info("Wrote %zu mask%s into %s", predictor->done, predictor->done == 1 ? "" : "s", flags->out);
    return predict_report_unreadable(predictor->unreadable, predictor->inputs.count, error);
}

bool predict_masks(Setup *setup, Error *error) {
    MaskPredictor predictor = {.setup = setup};
    const bool ok = run(&predictor, error);
    drop_from_queue(&predictor, predictor.waiting_count);
    image_group_free(&predictor.group);
    inputs_free(&predictor.inputs);
    free(predictor.counts);
    return ok;
}
