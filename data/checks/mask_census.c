#include "data/checks/mask_census.h"

#include "base/log.h"
#include "base/random.h"
#include "base/threads.h"

enum { HEAD_BYTES = 16 << 10, MAX_NAMED_FAULTS = 20, QUIET_MASKS = 2048, MAX_SHADES = 2 * MASK_MAX_CLASSES };

// What a thread found in one mask.
typedef struct {
    RecordMemory memory;
    MaskCensus found;
    Error fault; // its status is STATUS_OK if there is none
} Finding;

typedef struct {
    MaskCensus *census;
    Source *source;
    Finding *findings;
    size_t seen, faults;
    Error *error;
} Pass;

static bool add_shade(MaskMap *map, ShadeTally more, Error *error) {
    const ShadeTally empty = {more.shade, .first = more.first};
    ShadeTally *const tally = key_table_value(&map->shades, shade_key(more.shade), &empty, sizeof empty);
    if (!tally)
        return fail_memory(error);
    tally->pixels += more.pixels;
    tally->flat += more.flat;
    tally->masks += more.masks;
    return map->shades.count <= MAX_SHADES ||
           fail_input(error,
                      "with it the masks hold over %d different values, as photographs do; name a folder of masks",
                      MAX_SHADES);
}

// Of the pixels from `start` to `end`, which are equal.
static uint64_t count_flat(const Image *mask, size_t start, size_t end) {
    const MaskValue *const values = mask->pixels.data;
    const size_t width = mask->shape.w, last = shape_pixels(mask->shape) - width;
    uint64_t count = 0;
    const size_t stop = min_size(end - 1, last);
#pragma omp simd reduction(+ : count)
    for (size_t i = max_size(start + 1, width); i < stop; i++)
        count += (values[i - width] == values[i]) & (values[i + width] == values[i]);
    return count;
}

static bool count_shades(const Image *mask, uint64_t number, MaskCensus *found, Error *error) {
    const MaskValue *const values = mask->pixels.data;
    const size_t pixels = shape_pixels(mask->shape);
    for (size_t start = 0, end = 0; start < pixels; start = end) {
        while (end < pixels && values[end] == values[start])
            end++;
        const Shade shade = mask_shade(mask, values[start]);
        const ShadeTally run = {shade, .pixels = end - start, .flat = count_flat(mask, start, end), .first = number};
        if (!add_shade(&found->map, run, error))
            return false;
        found->digest = random_bits(found->digest + end, shade_key(shade));
    }
    return true;
}

static bool has_shade(const MaskMap *map, int32_t number, bool as_index) {
    for (size_t i = 0; i < map->shades.count; i++)
        if (shade_value(mask_map_tally(map, i)->shade, as_index) == number)
            return true;
    return false;
}

static void describe_shades(MaskCensus *found) {
    const MaskMap *const map = &found->map;
    size_t positive = 0;
    int32_t highest = 0;
    bool light = false, patch = false;
    for (size_t i = 0; i < map->shades.count; i++) {
        const Shade shade = mask_map_tally(map, i)->shade;
        const int32_t stored = shade_value(shade, true);
        positive += stored > 0;
        highest = stored > highest ? stored : highest;
        light |= shade.value >= MID_GREY;
        patch |= shade.value > 0 && mask_map_tally(map, i)->flat;
        for (size_t other = 0; shade.index != NO_INDEX && other < i; other++)
            found->repeats_colours |= mask_map_tally(map, other)->shade.value == shade.value;
    }
    found->dim = patch && !light;
    found->counting = positive == (size_t)highest;
    for (int as_index = 0; as_index < 2; as_index++)
        found->has_one_and_255 |= has_shade(map, 1, as_index) && has_shade(map, UINT8_MAX, as_index);
}

// Most headers lie in a file's first bytes. An image that cannot be read is for the census of the records to name.
static bool read_image_header(const ImageList *list, size_t number, Bytes *file, ImageHeader *header) {
    const char *const name = image_list_name(list, number);
    Error ignored;
    if (!image_file_read_start(list->root, name, HEAD_BYTES, file, &ignored))
        return false;
    // These may keep the orientation behind the pixels.
    const bool known = image_parse_header(file->data, file->size, header, &ignored) && header->kind != IMAGE_PNG &&
                       header->kind != IMAGE_WEBP;
    return known || (image_file_read(list->root, name, file, &ignored) &&
                     image_parse_header(file->data, file->size, header, &ignored));
}

static void look_at_mask(void *context, size_t thread, size_t number) {
    const Pass *const pass = context;
    Source *const source = pass->source;
    Finding *const finding = &pass->findings[thread];
    if (!source_has(source, number))
        return;
    mask_census_free(&finding->found);
    finding->fault.status = STATUS_OK;
    ImageHeader header;
    MaskMemory *const mask = &finding->memory.mask;
    const bool has_header =
        source->images && read_image_header(source->images, number, &finding->memory.stored, &header);
    if (source->type->read_mask(source, number, has_header ? &header : NULL, mask, &finding->fault) &&
        count_shades(&mask->image, number, &finding->found, &finding->fault))
        describe_shades(&finding->found);
}

static bool merge(MaskCensus *census, const Finding *finding, uint64_t number, Error *error) {
    const MaskCensus *const found = &finding->found;
    const size_t known = census->map.shades.count;
    for (size_t i = 0; i < found->map.shades.count; i++) {
        ShadeTally more = *mask_map_tally(&found->map, i);
        more.masks = 1;
        if (!add_shade(&census->map, more, error))
            return false;
    }
    census->full =
        (census->map.shades.count == known ? census->full : 0) + (found->map.shades.count == census->map.shades.count);
    census->digest = random_bits(census->digest, found->digest);
    if (finding->memory.mask.lossy && !census->lossy++)
        census->first_lossy = number;
    if (found->dim && !census->dim++)
        census->first_dim = number;
    census->counting += found->counting;
    census->repeats_colours |= found->repeats_colours;
    census->has_one_and_255 |= found->has_one_and_255;
    return true;
}

static bool gather_mask(void *context, size_t thread, size_t number) {
    Pass *const pass = context;
    Source *const source = pass->source;
    Finding *const finding = &pass->findings[thread];
    if (!source_has(source, number))
        return true;
    if (source->records > QUIET_MASKS)
        log_progress("reading the masks", ++pass->seen, source->records, "");
    const bool sound = !finding->fault.status;
    if (sound && merge(pass->census, finding, number, &finding->fault))
        return true;
    source->type->locate_mask(source, number, &finding->fault);
    if (pass->faults++)
        log_warning("%s", finding->fault.message);
    else
        *pass->error = finding->fault;
    return !sound && pass->faults < MAX_NAMED_FAULTS;
}

bool mask_census_take(MaskCensus *census, Source *source, Error *error) {
    Pass pass = {census, source, calloc(source->threads, sizeof(Finding)), .error = error};
    if (!pass.findings)
        return fail_memory(error);
    run_in_order(&(OrderedWork){source->all_records, source->threads, look_at_mask, gather_mask, &pass});
    if (source->records > QUIET_MASKS)
        log_progress_end();
    for (size_t i = 0; i < source->threads; i++) {
        record_memory_free(&pass.findings[i].memory);
        mask_census_free(&pass.findings[i].found);
    }
    free(pass.findings);
    return !pass.faults;
}

void mask_census_free(MaskCensus *census) {
    key_table_free(&census->map.shades);
    *census = (MaskCensus){0};
}
