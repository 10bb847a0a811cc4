#include "trainer/segment/segmenter.h"

#include "base/file.h"
#include "base/log.h"
#include "trainer/segment/sized_plans.h"
#include "trainer/segment/stitcher.h"
#include "trainer/segment/tile_choice.h"
#include "trainer/segment/tile_copy.h"
#include "trainer/segment/tiled_tallies.h"
#include "trainer/signals.h"

#include <math.h>

// Images of one size share a batch of up to so many pixels.
enum { HOST_BATCH_PIXELS = 1 << 17, GPU_BATCH_PIXELS = 1 << 22 };
enum { BAND_FLOATS = 1 << 18 }; // scores that are read back at a time

struct Segmenter {
    Device *device;
    size_t spare_bytes;
    size_t layers[MAX_HEADS], layer_count;
    NetSizes sizes;
    SizedPlans plans;
    Stitcher stitchers[MAX_HEADS];
    size_t most_pixels; // a batch with more has not fitted since the last rest
    bool told_tiles, told_blend;
    Bytes batch; // on the host, for a device that is none
    Bytes band;
};

// What a call of segmenter_run is asked.
typedef struct {
    const WholeImage *images;
    Block weights;
    MaskVisitor *visit;
    void *context;
} Job;

// A layer that is no probability is read as a logit.
static float score_threshold(const Layer *layer, double probability) {
    const bool is_probability = layer_activation(layer).kind == ACTIVATION_SIGMOID;
    return (float)(is_probability ? probability : log(probability / (1 - probability)));
}

static void add_layer(Segmenter *segmenter, const Net *net, ScoreLayer scores) {
    const Layer *layer = &net->layers[scores.layer];
    segmenter->layers[segmenter->layer_count] = scores.layer;
    segmenter->stitchers[segmenter->layer_count++] =
        (Stitcher){layer->shape.c, .threshold = score_threshold(layer, scores.threshold)};
}

static bool has_layer(const Segmenter *segmenter, size_t layer) {
    bool found = false;
    for (size_t i = 0; i < segmenter->layer_count; i++)
        found |= segmenter->layers[i] == layer;
    return found;
}

Segmenter *segmenter_open(const SegmenterRequest *request, Error *error) {
    Segmenter *segmenter = calloc(1, sizeof *segmenter);
    if (!segmenter) {
        (void)fail_memory(error);
        return NULL;
    }
    segmenter->device = request->plan->device;
    segmenter->spare_bytes = request->spare_bytes;
    segmenter->plans = (SizedPlans){&segmenter->sizes, request->plan, .has_masks = request->has_masks};
    segmenter->most_pixels = SIZE_MAX;
    const Net *net = &request->session->net;
    for (size_t i = 0; i < request->layer_count; i++)
        add_layer(segmenter, net, request->layers[i]);
    for (size_t i = 0; request->has_masks && i < net->head_count; i++) {
        const Layer *head = &net->layers[net->heads[i]];
        if (tiled_tallies_need_scores(head) && !has_layer(segmenter, head->inputs[0]))
            add_layer(segmenter, net, (ScoreLayer){head->inputs[0], head->head.threshold});
    }
    if (sizes_open(&segmenter->sizes, request->session, segmenter->layers, segmenter->layer_count, error))
        return segmenter;
    segmenter_close(segmenter);
    return NULL;
}

static void free_maps(Segmenter *segmenter) {
    for (size_t i = 0; i < segmenter->layer_count; i++)
        stitcher_free(&segmenter->stitchers[i]);
}

void segmenter_rest(Segmenter *segmenter) {
    sized_plans_rest(&segmenter->plans);
    free_maps(segmenter);
    bytes_free(&segmenter->batch);
    bytes_free(&segmenter->band);
    segmenter->most_pixels = SIZE_MAX;
}

void segmenter_close(Segmenter *segmenter) {
    if (!segmenter)
        return;
    segmenter_rest(segmenter);
    sized_plans_free(&segmenter->plans);
    sizes_close(&segmenter->sizes);
    free(segmenter);
}

// On the host, beside the image and one map.
static size_t stitching_bytes(const Segmenter *segmenter, const WholeImage *image, const Tiles *tiles) {
    size_t bytes = BAND_FLOATS * sizeof(float) + (segmenter->layer_count - 1) * image->own_size.h * image->own_size.w;
    for (size_t i = 0; i < segmenter->layer_count; i++)
        bytes += stitcher_bytes(&segmenter->stitchers[i], &tiles->rows, &tiles->columns, image->own_size);
    return bytes;
}

// NULL on failure. The blend is narrowed until its scores take at most a quarter of the memory.
static SizedPlan *plan_for(Segmenter *segmenter, const WholeImage *image, Tiles *tiles, size_t count, Error *error) {
    size_t spare = segmenter->spare_bytes;
    if (segmenter->device->is_host) {
        while (tiles->rows.blend > 1 && stitching_bytes(segmenter, image, tiles) > spare / 4)
            tiles->rows.blend /= 2;
        spare -= min_size(stitching_bytes(segmenter, image, tiles), spare);
    }
    DataFormat format = image->format;
    format.stored = format.shape = (Shape){format.shape.c, tiles->rows.length, tiles->columns.length};
    SizedPlan *sized = sized_plans_get(&segmenter->plans, &format, count, spare, error);
    if (!sized)
        segmenter->most_pixels = min_size(segmenter->most_pixels, count * tiles_pixels(tiles) - 1);
    return sized;
}

static void tell_of_tiles(Segmenter *segmenter, const Tiles *tiles, const Reach *reach) {
    const Cut *rows = &tiles->rows, *columns = &tiles->columns;
    if (tiles_count(tiles) > 1 && !segmenter->told_tiles)
        log_info("An image of %zux%zu pixels goes through in %zu tiles of %zux%zu", rows->image, columns->image,
                 tiles_count(tiles), rows->length, columns->length);
    segmenter->told_tiles |= tiles_count(tiles) > 1;
    const bool is_free = segmenter->sizes.period.h && segmenter->sizes.period.w;
    if (!(rows->blend || columns->blend) || !reach->is_local || !is_free || segmenter->told_blend)
        return;
    segmenter->told_blend = true;
    log_warning(
        "the net looks %zu pixels around, too far for the tiles of %zux%zu that fit, so these are blended; with "
        "more memory they would give the mask of the whole image",
        max_size(reach->halo.h, reach->halo.w), rows->length, columns->length);
}

// The largest tiles that fit and are worth their memory. NULL on failure.
static SizedPlan *plan_tiles(Segmenter *segmenter, const WholeImage *image, Tiles *tiles, Error *error) {
    const Tiles whole = *tiles;
    Reach reach;
    if (!sizes_reach(&segmenter->sizes, (Pair){whole.rows.padded, whole.columns.padded}, &reach, error))
        return NULL;
    size_t pixels = min_size(min_size(tiles_pixels(&whole), tiles_worthwhile(&reach)), segmenter->most_pixels);
    Error cause = {STATUS_MACHINE, ""};
    for (size_t failed = SIZE_MAX;; pixels = min_size(pixels, failed) * 7 / 8) {
        *tiles = tiles_within(&segmenter->sizes, &whole, &reach, pixels);
        if (!tiles_count(tiles) || tiles_pixels(tiles) >= failed)
            break;
        SizedPlan *sized = plan_for(segmenter, image, tiles, 1, &cause);
        if (sized) {
            tell_of_tiles(segmenter, tiles, &reach);
            return sized;
        }
        failed = tiles_pixels(tiles);
    }
    if (!segmenter->device->runtime.synchronize(segmenter->device, error))
        return NULL;
    if (cause.status != STATUS_MACHINE)
        *error = cause;
    else
        (void)fail_machine(error,
                           "%s: no tile of an image of %zux%zu pixels fits into the %s beside the weights; raise "
                           "--memory-limit or --gpu-memory-fraction",
                           segmenter->sizes.session->config.file, whole.rows.image, whole.columns.image,
                           bytes_format(max_size(segmenter->spare_bytes, segmenter->plans.lender->memory.arena)).text);
    return NULL;
}

static void *host_batch(const Segmenter *segmenter, const SizedPlan *sized) {
    return segmenter->device->is_host ? sized->plan->reserved : segmenter->batch.data;
}

// Runs the same tile of each of the images.
static bool infer(Segmenter *segmenter, const SizedPlan *sized, const WholeImage *images, const Tiles *tiles, Pair tile,
                  Block weights, Error *error) {
    Device *device = segmenter->device;
    const BatchLayout *layout = &sized->layout;
    if (!device->is_host && !bytes_resize(&segmenter->batch, layout->bytes))
        return fail_memory(error);
    void *batch = host_batch(segmenter, sized);
    *(StepState *)batch = (StepState){.valid = (uint32_t)layout->capacity};
    for (size_t i = 0; i < layout->capacity; i++) {
        const BatchSlot slot = batch_slot(layout, batch, i);
        tile_copy(&images[i], &tiles->rows, &tiles->columns, tile, &slot);
    }
    if (!device->is_host)
        device->runtime.upload(device, sized->plan->reserved, batch, layout->bytes);
    plan_infer(sized->plan, sized->plan->reserved, weights);
    return device->runtime.synchronize(device, error);
}

// `tallies` may be NULL.
static bool stitch(Segmenter *segmenter, const SizedPlan *sized, size_t record, const Tiles *tiles, Pair tile,
                   TiledTallies *tallies, Error *error) {
    const MaskLabel *mask = batch_slot(&sized->layout, host_batch(segmenter, sized), record).targets[0];
    const size_t width = tiles->columns.length, top = cut_origin(&tiles->rows, tile.h);
    const Stretch share = cut_share(&tiles->rows, tile.h);
    for (size_t i = 0; i < segmenter->layer_count; i++) {
        Stitcher *stitcher = &segmenter->stitchers[i];
        const size_t row_floats = width * stitcher->channels, band_rows = max_size(BAND_FLOATS / row_floats, 1);
        float *band = bytes_resize(&segmenter->band, band_rows * row_floats * sizeof(float));
        if (!band)
            return fail_memory(error);
        for (size_t y = share.first; y < share.end; y++) {
            const size_t row = (y - share.first) % band_rows;
            if (row == 0)
                plan_read_pixels(sized->plan, i, record * tiles_pixels(tiles) + (y - top) * width,
                                 min_size(band_rows, share.end - y) * width, band);
            if (tallies)
                tiled_tallies_add(tallies, segmenter->layers[i], band + row * row_floats, mask + (y - top) * width,
                                  width);
            stitcher_add(stitcher, tile, y, band + row * row_floats);
        }
    }
    return segmenter->device->runtime.synchronize(segmenter->device, error);
}

static bool begin_image(Segmenter *segmenter, const WholeImage *image, const Tiles *tiles, Error *error) {
    for (size_t i = 0; i < segmenter->layer_count; i++)
        if (!stitcher_begin(&segmenter->stitchers[i], &tiles->rows, &tiles->columns, image->own_size))
            return fail_memory(error);
    return true;
}

static bool finish_image(Segmenter *segmenter, const Job *job, size_t image, Error *error) {
    ClassMap maps[MAX_HEADS];
    bool is_finite = true;
    for (size_t i = 0; i < segmenter->layer_count; i++) {
        stitcher_finish(&segmenter->stitchers[i]);
        maps[i] = segmenter->stitchers[i].map;
        is_finite &= segmenter->stitchers[i].is_finite;
    }
    const bool ok = job->visit(job->context, image, maps, is_finite, error);
    free_maps(segmenter);
    return ok;
}

static bool run_tiles(Segmenter *segmenter, const Job *job, size_t index, Tiles tiles, Error *error) {
    const WholeImage *image = &job->images[index];
    const SizedPlan *sized = plan_tiles(segmenter, image, &tiles, error);
    if (!sized || !begin_image(segmenter, image, &tiles, error))
        return false;
    const size_t count = tiles_count(&tiles);
    TiledTallies corrected = {0};
    TiledTallies *tallies = count > 1 && segmenter->plans.has_masks ? &corrected : NULL;
    bool ok = !tallies || tiled_tallies_begin(tallies, sized->plan) || fail_memory(error);
    size_t done = 0;
    for (; ok && done < count && !signals_stop_requested(); done++) {
        const Pair tile = {done / tiles.columns.count, done % tiles.columns.count};
        ok = infer(segmenter, sized, image, &tiles, tile, job->weights, error) &&
             stitch(segmenter, sized, 0, &tiles, tile, tallies, error);
        if (count > 1)
            log_progress("tiles", done + 1, count, NULL);
    }
    if (ok && tallies)
        tiled_tallies_finish(tallies);
    tiled_tallies_free(&corrected);
    return ok && (done < count || finish_image(segmenter, job, index, error));
}

static bool run_batch(Segmenter *segmenter, const Job *job, size_t first, const SizedPlan *sized, const Tiles *tiles,
                      Error *error) {
    const Pair only = {0, 0};
    bool ok = infer(segmenter, sized, &job->images[first], tiles, only, job->weights, error);
    for (size_t i = 0; ok && i < sized->layout.capacity; i++)
        ok = begin_image(segmenter, &job->images[first + i], tiles, error) &&
             stitch(segmenter, sized, i, tiles, only, NULL, error) && finish_image(segmenter, job, first + i, error);
    return ok;
}

static bool same_format(const DataFormat *a, const DataFormat *b) {
    return shape_equal(a->shape, b->shape) && a->encoding == b->encoding;
}

// How many of the first images share a batch: a power of two, so that few plans are needed. 0 if the first is so large
// that it may need tiles.
static size_t batch_count(const Segmenter *segmenter, const WholeImage *images, size_t count, const Tiles *whole) {
    const NetSizes *sizes = &segmenter->sizes;
    if ((!sizes->period.h && whole->rows.padded > sizes->own.h) ||
        (!sizes->period.w && whole->columns.padded > sizes->own.w))
        return 0;
    const size_t pixels = segmenter->device->is_host ? HOST_BATCH_PIXELS : GPU_BATCH_PIXELS;
    const size_t most = min_size(count, min_size(pixels, segmenter->most_pixels) / tiles_pixels(whole));
    size_t alike = 0;
    while (alike < most && same_format(&images[alike].format, &images[0].format))
        alike++;
    while (alike & (alike - 1))
        alike &= alike - 1;
    return alike;
}

bool segmenter_run(Segmenter *segmenter, const WholeImage *images, size_t count, Block weights, MaskVisitor *visit,
                   void *context, Error *error) {
    const Job job = {images, weights, visit, context};
    for (size_t first = 0; first < count && !signals_stop_requested();) {
        const WholeImage *image = &images[first];
        Tiles whole = tiles_whole(&segmenter->sizes, (Pair){image->format.shape.h, image->format.shape.w});
        const size_t alike = batch_count(segmenter, image, count - first, &whole);
        if (!alike) {
            if (!run_tiles(segmenter, &job, first++, whole, error))
                return false;
            continue;
        }
        // If the batch does not fit, the next one is smaller.
        const SizedPlan *sized = plan_for(segmenter, image, &whole, alike, &(Error){0});
        if (sized && !run_batch(segmenter, &job, first, sized, &whole, error))
            return false;
        first += sized ? alike : 0;
    }
    return true;
}
