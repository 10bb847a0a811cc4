#include "trainer/segment/fitter.h"

#include "base/file.h"
#include "base/log.h"

// Images of one size share a batch of up to so many pixels.
enum { HOST_BATCH_PIXELS = 1 << 17, GPU_BATCH_PIXELS = 1 << 22 };

static Device *device_of(const Fitter *fitter) {
    return fitter->plans.lender->device;
}

static size_t blending_bytes(const Fitter *fitter, const WholeImage *image, const Tiles *tiles) {
    size_t bytes = 0;
    for (size_t i = 0; i < fitter->stitcher_count; i++)
        bytes += stitcher_bytes(&fitter->stitchers[i], &tiles->rows, &tiles->columns, image->own_size);
    return bytes;
}

// What is left for the plan. On a host, the blend is narrowed until its scores take at most a quarter of the memory.
static size_t spare_beside_stitchers(const Fitter *fitter, const WholeImage *image, Tiles *tiles) {
    const size_t spare = fitter->spare_bytes;
    if (!device_of(fitter)->is_host)
        return spare;
    while (tiles->rows.blend > 1 && blending_bytes(fitter, image, tiles) > spare / 4)
        tiles->rows.blend /= 2;
    size_t bytes = BAND_FLOATS * sizeof(float) + blending_bytes(fitter, image, tiles);
    for (size_t i = 1; i < fitter->stitcher_count; i++) // the cap does not cover the first map
        bytes += stitcher_map_bytes(&fitter->stitchers[i], image->own_size);
    return spare - min_size(bytes, spare);
}

static bool try_plan(Fitter *fitter, const WholeImage *image, size_t count, Passage *passage, Error *error) {
    Tiles *tiles = &passage->tiles;
    DataFormat format = image->format;
    format.stored = format.shape = (Shape){format.shape.c, tiles->rows.length, tiles->columns.length};
    passage->sized =
        sized_plans_get(&fitter->plans, &format, count, spare_beside_stitchers(fitter, image, tiles), error);
    return passage->sized != NULL;
}

static bool same_format(const DataFormat *a, const DataFormat *b) {
    return shape_equal(a->shape, b->shape) && a->encoding == b->encoding;
}

// How many of the first images may share a batch: a power of two, so that few plans are needed. 0 if the first is so
// large that it may need tiles.
static size_t batch_count(const Fitter *fitter, const WholeImage *images, size_t count, const Tiles *whole) {
    const NetSizes *sizes = fitter->plans.sizes;
    if ((!sizes->period.h && whole->rows.padded > sizes->own.h) ||
        (!sizes->period.w && whole->columns.padded > sizes->own.w))
        return 0;
    const size_t pixels = device_of(fitter)->is_host ? HOST_BATCH_PIXELS : GPU_BATCH_PIXELS;
    const size_t most = min_size(count, pixels / tiles_pixels(whole));
    size_t alike = 0;
    while (alike < most && same_format(&images[alike].format, &images[0].format))
        alike++;
    while (alike & (alike - 1))
        alike &= alike - 1;
    return alike;
}

static void tell_of_tiles(Fitter *fitter, const Tiles *tiles, const Reach *reach) {
    const Cut *rows = &tiles->rows, *columns = &tiles->columns;
    if (tiles_count(tiles) > 1 && !fitter->told_tiles)
        log_info("An image of %zux%zu pixels goes through in %zu tiles of %zux%zu", rows->image, columns->image,
                 tiles_count(tiles), rows->length, columns->length);
    fitter->told_tiles |= tiles_count(tiles) > 1;
    const Pair period = fitter->plans.sizes->period;
    const bool could_be_exact = reach->is_local && period.h && period.w;
    if (!(rows->blend || columns->blend) || !could_be_exact || fitter->told_blend)
        return;
    fitter->told_blend = true;
    log_warning(
        "the net looks %zu pixels around, too far for the tiles of %zux%zu that fit, so these are blended; with "
        "more memory they would give the mask of the whole image",
        max_size(reach->halo.h, reach->halo.w), rows->length, columns->length);
}

// `cause` is why the last tile failed.
static bool refuse(const Fitter *fitter, const Tiles *whole, const Error *cause, Error *error) {
    Device *device = device_of(fitter);
    if (!device->runtime.synchronize(device, error))
        return false;
    if (cause->status != STATUS_MACHINE) {
        *error = *cause;
        return false;
    }
    return fail_machine(error,
                        "%s: no tile of an image of %zux%zu pixels fits into the %s beside the weights; raise "
                        "--memory-limit%s",
                        fitter->plans.sizes->session->config.file, whole->rows.image, whole->columns.image,
                        bytes_format(max_size(fitter->spare_bytes, fitter->plans.lender->memory.arena)).text,
                        device->is_host ? "" : " or --gpu-memory-fraction");
}

// The largest tiles that fit and are worth their memory.
static bool choose_tiles(Fitter *fitter, const WholeImage *image, const Tiles *whole, Passage *passage, Error *error) {
    const NetSizes *sizes = fitter->plans.sizes;
    Reach reach;
    if (!sizes_reach(sizes, (Pair){whole->rows.padded, whole->columns.padded}, &reach, error))
        return false;
    Error cause = {STATUS_MACHINE, ""};
    size_t failed = SIZE_MAX; // pixels of a tile
    for (size_t pixels = min_size(tiles_pixels(whole), tiles_worthwhile(&reach)); pixels; pixels = pixels * 7 / 8) {
        passage->tiles = tiles_within(sizes, whole, &reach, pixels);
        if (!tiles_count(&passage->tiles) || tiles_pixels(&passage->tiles) >= failed)
            continue;
        if (try_plan(fitter, image, 1, passage, &cause)) {
            tell_of_tiles(fitter, &passage->tiles, &reach);
            fitter->last_format = image->format;
            fitter->last_size = image->own_size;
            fitter->last_tiles = passage->tiles;
            return true;
        }
        failed = tiles_pixels(&passage->tiles);
    }
    return refuse(fitter, whole, &cause, error);
}

bool fitter_choose(Fitter *fitter, const WholeImage *images, size_t count, Passage *passage, Error *error) {
    if (same_format(&images->format, &fitter->last_format) && pair_equal(images->own_size, fitter->last_size)) {
        passage->tiles = fitter->last_tiles;
        if (try_plan(fitter, images, 1, passage, &(Error){0}))
            return true;
    }
    const Tiles whole = tiles_whole(fitter->plans.sizes, (Pair){images->format.shape.h, images->format.shape.w});
    passage->tiles = whole;
    for (size_t alike = batch_count(fitter, images, count, &whole); alike; alike /= 2)
        if (try_plan(fitter, images, alike, passage, &(Error){0}))
            return true;
    return choose_tiles(fitter, images, &whole, passage, error);
}
