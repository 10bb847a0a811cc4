#include "cpu/kernels/depthwise_reader.h"

#include "cpu/kernels/activations.h"
#include "cpu/kernels/norm_blocks.h"

#define KERNEL_ENTRY(taps, stride) {taps, stride},
static const Kernel kernels[] = {KERNELS(KERNEL_ENTRY)};

static size_t kernel_for(const Axis *x) {
    for (size_t i = 1; i < LENGTH(kernels); i++)
        if (kernels[i].taps == x->taps && kernels[i].stride == x->stride && x->dilation == 1)
            return i;
    return 0;
}

typedef struct {
    size_t zeros, ring, held, rows, pointers, taps, floats;
} Layout;

static Layout layout_of(Shape shape, Pair kernel, size_t span) {
    const size_t word = sizeof(size_t) / sizeof(float), ring_rows = min_size(span, shape.h);
    Layout layout = {0};
    layout.zeros = reserve(&layout.floats, shape.c);
    layout.held = reserve(&layout.floats, ring_rows * word);
    layout.rows = reserve(&layout.floats, kernel.h * word);
    layout.taps = reserve(&layout.floats, kernel.h * kernel.w * word);
    layout.pointers = reserve(&layout.floats, kernel.h * kernel.w * TILE_PLACES * word);
    layout.ring = reserve(&layout.floats, ring_rows * shape.w * odd_stride(shape.c));
    return layout;
}

size_t reader_floats(Shape shape, Pair kernel, size_t span) {
    return layout_of(shape, kernel, span).floats;
}

static bool is_plain(const Source *source) {
    return !source->norm.coefficients && !source->expansion.weights;
}

Reader reader_start(Source source, Pair kernel, size_t span, float *scratch) {
    const Layout layout = layout_of(source.shape, kernel, span);
    const size_t channels = source.shape.c;
    const Reader reader = {.source = source,
                           .zeros = scratch + layout.zeros,
                           .ring = scratch + layout.ring,
                           .ring_rows = min_size(span, source.shape.h),
                           .pixel = !is_plain(&source) && channels % (8 * LINE_FLOATS) == 0 ? odd_stride(channels)
                                                                                            : channels,
                           .held = (size_t *)(scratch + layout.held),
                           .rows = (const float **)(scratch + layout.rows),
                           .pointers = (const float **)(scratch + layout.pointers),
                           .taps = (size_t *)(scratch + layout.taps)};
    zero_floats(scratch + layout.zeros, channels);
    for (size_t i = 0; i < reader.ring_rows; i++)
        reader.held[i] = SIZE_MAX;
    return reader;
}

// `row`, here and below, is counted through the batch.
static void expand_row(const Reader *reader, size_t row, float *to) {
    const Expansion *expansion = &reader->source.expansion;
    const size_t width = reader->source.shape.w, channels = reader->source.shape.c, depth = expansion->channels;
    const bool in_registers = finish_applies(expansion->activation);
    multiply(&(Product){.rows = width,
                        .columns = channels,
                        .run = depth,
                        .segment_count = 1,
                        .segments = (const uint32_t[]){0},
                        .a = reader->source.values + row * width * depth,
                        .a_stride = depth,
                        .a_step = 1,
                        .b = expansion->weights,
                        .b_panel = depth * panel_width(channels),
                        .b_stride = panel_width(channels),
                        .c = to,
                        .c_stride = reader->pixel,
                        .finish = &(Finish){expansion->scale, expansion->bias, NULL,
                                            in_registers ? expansion->activation : (Activation){0}}});
    const size_t runs = reader->pixel == channels ? 1 : width;
    for (size_t run = 0; !in_registers && run < runs; run++, to += reader->pixel)
        activate_floats(expansion->activation, to, to, width / runs * channels, false, to);
}

static const float *provide_row(const Reader *reader, size_t row) {
    const Source *source = &reader->source;
    const size_t width = source->shape.w, channels = source->shape.c, at = row * width * channels;
    if (is_plain(source))
        return source->values + at;
    const size_t slot = row % reader->ring_rows;
    float *to = reader->ring + slot * width * reader->pixel;
    if (reader->held[slot] == row)
        return to;
    reader->held[slot] = row;
    const NormBlock block = {
        width, channels, channels, reader->pixel, channels, source->norm.coefficients, source->norm.activation, 0};
    if (source->expansion.weights)
        expand_row(reader, row, to);
    else if (source->y)
        norm_block_gradient(&block, &(Gate){.x = source->y + at, .dy = source->values + at}, source->means, to);
    else
        norm_block_apply(&block, &(Normalise){.x = source->values + at, .y = to});
    return to;
}

// Here and below, a place before the image wraps round to a huge number.
void reader_seek_line(Reader *reader, const Sweep *sweep, size_t line) {
    const Axis *y = &sweep->y;
    const size_t height = sweep->source.h, top = (size_t)y->origin + line % y->count * y->stride;
    for (size_t tap = 0; tap < y->taps; tap++) {
        const size_t row = top + tap * y->dilation;
        reader->rows[tap] = row < height ? provide_row(reader, line / y->count * height + row) : NULL;
    }
    reader->sweep = sweep;
    reader->kernel = kernel_for(&sweep->x);
    reader->inside = false;
}

void reader_seek_place(Reader *reader, size_t place) {
    const Sweep *sweep = reader->sweep;
    const Axis *x = &sweep->x;
    const size_t width = sweep->source.w, first = (size_t)x->origin + place * x->stride, pixel = reader->pixel;
    const bool inside = first < width && first + (TILE_PLACES - 1) * x->stride + (x->taps - 1) * x->dilation < width;
    if (inside && reader->inside) {
        reader->shift = (place - reader->place) * x->stride * pixel;
        return;
    }
    const Kernel kernel = kernels[reader->kernel];
    const size_t step = reader->kernel ? 1 : x->stride, run = kernel_width(kernel);
    const float **pointer = reader->pointers, *zeros = reader->zeros;
    size_t count = 0;
    for (size_t ty = 0; ty < sweep->y.taps; ty++) {
        const float *row = reader->rows[ty];
        const ptrdiff_t kernel_row =
            (sweep->y.kernel_first + (ptrdiff_t)ty * sweep->y.kernel_step) * (ptrdiff_t)sweep->kernel.w;
        for (size_t tx = 0; row && tx < x->taps; tx += kernel.taps) {
            reader->taps[count++] = (size_t)(kernel_row + x->kernel_first + (ptrdiff_t)tx * x->kernel_step) * LANES;
            for (size_t j = 0, column = first + tx * x->dilation; j < run; j++, column += step)
                *pointer++ = column < width ? row + column * pixel : zeros;
        }
    }
    reader->count = count;
    reader->place = place;
    reader->shift = 0;
    reader->inside = inside;
}
