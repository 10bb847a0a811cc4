#include "trainer/segment/segmenter.h"

#include "base/log.h"
#include "net/bounds.h"
#include "trainer/segment/fitter.h"
#include "trainer/segment/tile_copy.h"
#include "trainer/segment/tiled_tallies.h"
#include "trainer/signals.h"

struct Segmenter {
    Device *device;
    NetSizes sizes;
    Fitter fitter;
    // The layers that are read back: one for each map, and then any others that a tiled image's tallies need.
    size_t outputs[2 * MAX_HEADS], output_count;
    Stitcher stitchers[MAX_HEADS];
    size_t map_count;
    Bytes batch; // the host's copy, for a GPU
    Bytes band;
};

// What a call of segmenter_run is asked.
typedef struct {
    const WholeImage *images;
    Block weights;
    MaskVisitor *visit;
    void *context;
} Job;

// The first output that is this layer; output_count if none is.
static size_t find_output(const Segmenter *segmenter, size_t layer) {
    size_t i = 0;
    while (i < segmenter->output_count && segmenter->outputs[i] != layer)
        i++;
    return i;
}

static void list_outputs(Segmenter *segmenter, const SegmenterRequest *request) {
    const Net *net = &request->session->net;
    for (size_t i = 0; i < request->layer_count; i++) {
        const ScoreLayer scores = request->layers[i];
        segmenter->outputs[i] = scores.layer;
        segmenter->stitchers[i] = (Stitcher){net->layers[scores.layer].shape.c,
                                             .threshold = score_threshold(net, scores.layer, scores.threshold)};
    }
    segmenter->output_count = segmenter->map_count = request->layer_count;
    for (size_t i = 0; request->has_masks && i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (tiled_tallies_need_scores(head) && find_output(segmenter, head->inputs[0]) == segmenter->output_count)
            segmenter->outputs[segmenter->output_count++] = head->inputs[0];
    }
}

Segmenter *segmenter_open(const SegmenterRequest *request, Error *error) {
    Segmenter *segmenter = allocated_or_fail(calloc(1, sizeof *segmenter), error);
    if (!segmenter)
        return NULL;
    segmenter->device = request->plan->device;
    list_outputs(segmenter, request);
    segmenter->sizes =
        (NetSizes){request->session, segmenter->outputs, segmenter->map_count, .runs_heads = request->has_masks};
    segmenter->fitter =
        (Fitter){{&segmenter->sizes, request->plan, segmenter->outputs, .output_count = segmenter->output_count},
                 request->spare_bytes,
                 segmenter->stitchers,
                 .stitcher_count = segmenter->map_count};
    if (sizes_open(&segmenter->sizes, error))
        return segmenter;
    segmenter_close(segmenter);
    return NULL;
}

static void free_maps(Segmenter *segmenter) {
    for (size_t i = 0; i < segmenter->map_count; i++)
        stitcher_free(&segmenter->stitchers[i]);
}

void segmenter_rest(Segmenter *segmenter) {
    sized_plans_rest(&segmenter->fitter.plans);
    free_maps(segmenter);
    bytes_free(&segmenter->batch);
    bytes_free(&segmenter->band);
}

void segmenter_close(Segmenter *segmenter) {
    if (!segmenter)
        return;
    segmenter_rest(segmenter);
    sized_plans_free(&segmenter->fitter.plans);
    sizes_close(&segmenter->sizes);
    free(segmenter);
}

static void *host_batch(const Segmenter *segmenter, const SizedPlan *sized) {
    return segmenter->device->is_host ? sized->plan->reserved : segmenter->batch.data;
}

// Runs the same tile of each of the passage's images.
static bool infer(Segmenter *segmenter, const Passage *passage, const WholeImage *images, Pair tile, Block weights,
                  Error *error) {
    Device *device = segmenter->device;
    const SizedPlan *sized = passage->sized;
    const BatchLayout *layout = &sized->layout;
    if (!device->is_host && !bytes_resize(&segmenter->batch, layout->bytes))
        return fail_memory(error);
    void *batch = host_batch(segmenter, sized);
    *(StepState *)batch = (StepState){.valid = (uint32_t)layout->capacity};
    for (size_t i = 0; i < layout->capacity; i++) {
        const BatchSlot slot = batch_slot(layout, batch, i);
        tile_copy(&images[i], &passage->tiles.rows, &passage->tiles.columns, tile, &slot);
    }
    if (!device->is_host)
        device->runtime.upload(device, sized->plan->reserved, batch, layout->bytes);
    plan_infer(sized->plan, sized->plan->reserved, weights);
    return device->runtime.synchronize(device, error);
}

// Gives a record's scores to the stitchers, and to `tallies` unless that is NULL.
static bool take_scores(Segmenter *segmenter, const Passage *passage, size_t record, Pair tile, TiledTallies *tallies,
                        Error *error) {
    const SizedPlan *sized = passage->sized;
    const Tiles *tiles = &passage->tiles;
    const MaskLabel *mask = batch_slot(&sized->layout, host_batch(segmenter, sized), record).targets[0];
    const size_t width = tiles->columns.length, top = cut_origin(&tiles->rows, tile.h);
    const Stretch share = cut_share(&tiles->rows, tile.h);
    for (size_t i = 0; i < (tallies ? segmenter->output_count : segmenter->map_count); i++) {
        const size_t layer = segmenter->outputs[i], row_floats = width * sized->net.layers[layer].shape.c;
        const size_t band_rows = max_size(BAND_FLOATS / row_floats, 1);
        float *band = bytes_resize(&segmenter->band, band_rows * row_floats * sizeof(float));
        if (!band)
            return fail_memory(error);
        for (size_t y = share.first; y < share.end; y++) {
            const size_t row = (y - share.first) % band_rows, pixel = (y - top) * width;
            if (row == 0)
                plan_read_pixels(sized->plan, i, record * tiles_pixels(tiles) + pixel,
                                 min_size(band_rows, share.end - y) * width, band);
            if (tallies && find_output(segmenter, layer) == i)
                tiled_tallies_add(tallies, layer, band + row * row_floats, mask + pixel, width);
            if (i < segmenter->map_count)
                stitcher_add(&segmenter->stitchers[i], tile, y, band + row * row_floats);
        }
    }
    return segmenter->device->runtime.synchronize(segmenter->device, error);
}

static bool begin_image(Segmenter *segmenter, const WholeImage *image, const Tiles *tiles, Error *error) {
    for (size_t i = 0; i < segmenter->map_count; i++)
        if (!stitcher_begin(&segmenter->stitchers[i], &tiles->rows, &tiles->columns, image->own_size))
            return fail_memory(error);
    return true;
}

static bool finish_image(Segmenter *segmenter, const Job *job, size_t image, Error *error) {
    ClassMap maps[MAX_HEADS];
    bool is_finite = true;
    for (size_t i = 0; i < segmenter->map_count; i++) {
        maps[i] = segmenter->stitchers[i].map;
        is_finite &= segmenter->stitchers[i].is_finite;
    }
    const bool ok = job->visit(job->context, image, maps, is_finite, error);
    free_maps(segmenter);
    return ok;
}

// One image in several tiles.
static bool run_tiles(Segmenter *segmenter, const Job *job, size_t index, const Passage *passage, Error *error) {
    const WholeImage *image = &job->images[index];
    const size_t count = tiles_count(&passage->tiles), across = passage->tiles.columns.count;
    TiledTallies corrected = {0};
    TiledTallies *tallies = segmenter->sizes.runs_heads ? &corrected : NULL;
    bool ok = begin_image(segmenter, image, &passage->tiles, error) &&
              (!tallies || tiled_tallies_begin(tallies, passage->sized->plan) || fail_memory(error));
    size_t done = 0;
    for (; ok && done < count && !signals_stop_requested(); done++) {
        const Pair tile = {done / across, done % across};
        ok = infer(segmenter, passage, image, tile, job->weights, error) &&
             take_scores(segmenter, passage, 0, tile, tallies, error);
        log_progress("tiles", done + 1, count, NULL);
    }
    if (ok && tallies)
        tiled_tallies_finish(tallies, count);
    tiled_tallies_free(&corrected);
    return ok && (done < count || finish_image(segmenter, job, index, error));
}

// One or more images, each in one piece.
static bool run_batch(Segmenter *segmenter, const Job *job, size_t first, const Passage *passage, Error *error) {
    const Pair only = {0, 0};
    bool ok = infer(segmenter, passage, &job->images[first], only, job->weights, error);
    for (size_t i = 0; ok && i < passage->sized->layout.capacity; i++)
        ok = begin_image(segmenter, &job->images[first + i], &passage->tiles, error) &&
             take_scores(segmenter, passage, i, only, NULL, error) && finish_image(segmenter, job, first + i, error);
    return ok;
}

bool segmenter_run(Segmenter *segmenter, const WholeImage *images, size_t count, Block weights, MaskVisitor *visit,
                   void *context, Error *error) {
    const Job job = {images, weights, visit, context};
    for (size_t first = 0; first < count && !signals_stop_requested();) {
        Passage passage;
        if (!fitter_choose(&segmenter->fitter, images + first, count - first, &passage, error) ||
            !(tiles_count(&passage.tiles) > 1 ? run_tiles : run_batch)(segmenter, &job, first, &passage, error))
            return false;
        first += passage.sized->layout.capacity;
    }
    return true;
}
