#include "data/prepare.h"

#include "base/random.h"
#include "data/augment.h"

enum { DRAW_TOP, DRAW_LEFT, DRAW_MIRROR, DRAW_RESIZED_CROP, DRAW_JITTER, DRAW_ERASE, DRAW_ERASED_PART };

// Which part of a record fills which part of the stored shape. The rest is padding.
typedef struct {
    Box from;
    Rectangle to;
    bool scaled;
} Placement;

void workspace_free(Workspace *workspace) {
    record_memory_free(&workspace->record);
    image_free(&workspace->image);
    buffer_free(&workspace->reordered);
    buffer_free(&workspace->window);
}

// Where a window starts on one axis: from -pad to size + pad - window.
static ptrdiff_t window_start(size_t size, size_t pad, size_t window, bool random, uint64_t bits) {
    const size_t slack = size + 2 * pad - window;
    return (ptrdiff_t)(random ? bits % (slack + 1) : slack / 2) - (ptrdiff_t)pad;
}

// The part of [start, start + window) that lies in [0, size).
static void overlap(ptrdiff_t start, size_t window, size_t size, size_t *first, size_t *length) {
    const ptrdiff_t end = start + (ptrdiff_t)window;
    *first = min_size(start > 0 ? (size_t)start : 0, size);
    *length = min_size(end > 0 ? (size_t)end : 0, size) - *first;
}

Rectangle visible_part(const DataFormat *format, Transform transform) {
    Rectangle part;
    overlap(transform.top, format->shape.h, format->stored.h, &part.top, &part.h);
    overlap(transform.left, format->shape.w, format->stored.w, &part.left, &part.w);
    return part;
}

static Placement place(const Recipe *recipe, Pair size, bool training, uint64_t key, Transform *transform) {
    const DataSettings *const settings = &recipe->settings;
    const Shape stored = recipe->format.stored;
    const Shape shape = recipe->format.shape;
    *transform =
        (Transform){.flags = training && settings->mirror && random_below(key, DRAW_MIRROR, 2) ? TRANSFORM_FLIP_X : 0};
    if (training && settings->resized_crop > 0)
        return (Placement){draw_resized_crop(size, settings->resized_crop, random_bits(key, DRAW_RESIZED_CROP)),
                           {0, 0, stored.h, stored.w},
                           true};

    const Pair resized = recipe_resized(recipe, size);
    const Pair cropped = recipe->mean_image ? (Pair){stored.h, stored.w} : resized;
    const bool random = training && settings->crop.h;
    ptrdiff_t top = window_start(cropped.h, settings->pad.h, shape.h, random, random_bits(key, DRAW_TOP));
    ptrdiff_t left = window_start(cropped.w, settings->pad.w, shape.w, random, random_bits(key, DRAW_LEFT));
    if (recipe->mean_image) {
        transform->top = (int32_t)top;
        transform->left = (int32_t)left;
        top = (ptrdiff_t)(resized.h - stored.h) / 2;
        left = (ptrdiff_t)(resized.w - stored.w) / 2;
    }
    Rectangle part;
    overlap(top, stored.h, resized.h, &part.top, &part.h);
    overlap(left, stored.w, resized.w, &part.left, &part.w);
    const double down = (double)size.h / (double)resized.h;
    const double across = (double)size.w / (double)resized.w;
    return (Placement){
        {(double)part.top * down, (double)part.left * across, (double)part.h * down, (double)part.w * across},
        {(size_t)((ptrdiff_t)part.top - top), (size_t)((ptrdiff_t)part.left - left), part.h, part.w},
        size.h != resized.h || size.w != resized.w};
}

// The record's values are in the format's order.
static void copy_window(const DataFormat *format, const Record *record, const Placement *placement, uint8_t *out) {
    const Shape in = record->shape;
    const Shape stored = format->stored;
    const Rectangle to = placement->to;
    if (shape_equal(in, stored) && to.h == in.h && to.w == in.w) {
        memcpy(out, record->bytes, data_record_bytes(format));
        return;
    }
    const size_t planes = format->planar ? in.c : 1;
    const size_t pixel_bytes = (format->encoding == ENCODING_FLOATS ? sizeof(float) : 1) * in.c / planes;
    const size_t top = (size_t)placement->from.top;
    const size_t left = (size_t)placement->from.left;
    for (size_t plane = 0; plane < planes; plane++)
        for (size_t y = 0; y < to.h; y++)
            memcpy(out + ((plane * stored.h + to.top + y) * stored.w + to.left) * pixel_bytes,
                   (const uint8_t *)record->bytes + ((plane * in.h + top + y) * in.w + left) * pixel_bytes,
                   to.w * pixel_bytes);
}

static void transpose(const uint8_t *in, size_t rows, size_t columns, uint8_t *out) {
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++)
            out[column * rows + row] = in[row * columns + column];
}

static Pixels window_in(uint8_t *stored_pixels, Shape stored, Rectangle to) {
    const size_t row_bytes = stored.w * stored.c;
    return (Pixels){stored_pixels + to.top * row_bytes + to.left * stored.c, {stored.c, to.h, to.w}, row_bytes};
}

static bool place_raw(const DataFormat *format, Record record, const Placement *placement, Workspace *workspace,
                      uint8_t *out, Error *error) {
    const Shape in = record.shape;
    if (!format->planar && in.c > 1) {
        if (!buffer_resize(&workspace->reordered, shape_size(in)))
            return fail_memory(error);
        transpose(record.bytes, in.c, shape_pixels(in), workspace->reordered.data);
        record.bytes = workspace->reordered.data;
    }
    if (!placement->scaled) {
        copy_window(format, &record, placement, out);
        return true;
    }
    const Pixels from = {(uint8_t *)record.bytes, in, in.w * in.c};
    const Pixels to = window_in(out, format->stored, placement->to);
    return resize_pixels(&from, placement->from, &to, &workspace->window) || fail_memory(error);
}

static bool place_image(const Recipe *recipe, const Record *record, const Placement *placement, Workspace *workspace,
                        uint8_t *out, Error *error) {
    const Shape stored = recipe->format.stored;
    // A database may mix raw records, which make the batch planar, with encoded ones.
    uint8_t *const pixels = recipe->format.planar ? buffer_resize(&workspace->window, shape_size(stored)) : out;
    if (!pixels)
        return fail_memory(error);
    if (pixels != out)
        memset(pixels, 0, shape_size(stored));
    const Pixels to = window_in(pixels, stored, placement->to);
    if (!resize_image_file(record->bytes, record->size, &record->header, recipe->settings.channel_order == ORDER_BGR,
                           placement->from, &to, &workspace->image, error))
        return false;
    if (pixels != out)
        transpose(pixels, shape_pixels(stored), stored.c, out);
    return true;
}

static void augment(const Recipe *recipe, uint64_t key, const BatchSlot *slot) {
    const DataSettings *const settings = &recipe->settings;
    const DataFormat *const format = &recipe->format;
    if (settings->jitter.count)
        jitter_colours(slot->values, format->stored, settings->channel_order == ORDER_BGR, &settings->jitter,
                       random_bits(key, DRAW_JITTER));
    if (settings->erase > 0 && random_uniform(key, DRAW_ERASE) < settings->erase)
        erase_rectangle(format, slot->values, visible_part(format, *slot->transform), recipe->fill,
                        random_bits(key, DRAW_ERASED_PART));
}

ReadResult prepare_record(const Recipe *recipe, const Record *record, bool training, uint64_t key, Workspace *workspace,
                          const BatchSlot *slot, Error *error) {
    if (!recipe_check_record(recipe, record, error))
        return READ_FAILED;
    const DataFormat *const format = &recipe->format;
    const Placement placement = place(recipe, (Pair){record->shape.h, record->shape.w}, training, key, slot->transform);
    if (placement.to.h < format->stored.h || placement.to.w < format->stored.w)
        memset(slot->values, 0, data_record_bytes(format));
    if (placement.to.h && placement.to.w &&
        !(record->encoded ? place_image(recipe, record, &placement, workspace, slot->values, error)
                          : place_raw(format, *record, &placement, workspace, slot->values, error)))
        return error->status == STATUS_INPUT ? READ_SKIPPED : READ_FAILED;
    if (training)
        augment(recipe, key, slot);
    if (record->targets)
        memcpy(slot->targets[0], record->targets, recipe->label_width * sizeof(float));
    else
        *(ClassLabel *)slot->targets[0] = (ClassLabel){record->label, record->label, 0};
    return READ_OK;
}
