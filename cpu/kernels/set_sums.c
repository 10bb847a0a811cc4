#include "cpu/kernels/set_sums.h"

#include "cpu/kernels/operations.h"

enum {
    CHUNK_PIXELS = 128,  // are summed in float before the sums move to double
    PART_FLOATS = 16384, // at least
    MOST_PARTS = 128,    // over all sets, unless there are more sets
};

// The scratch holds each set's notes and parts, and then two rows for each thread.
typedef struct {
    const SetPass *pass;
    size_t chunks, parts;   // of a set
    size_t row, set_floats; // in floats; a part takes four rows
} Layout;

static Layout layout_of(const SetPass *pass) {
    Layout layout = {pass, .chunks = divide_up(pass->pixels, CHUNK_PIXELS),
                     .row = round_up(pass->channels, LINE_FLOATS)};
    const size_t most = min_size(layout.chunks, pass->pixels * pass->channels / PART_FLOATS);
    layout.parts = max_size(min_size(most, MOST_PARTS / max_size(pass->sets, 1)), 1);
    layout.set_floats = (SET_NOTES + 4 * layout.parts) * layout.row;
    return layout;
}

size_t set_pass_bytes(const Cpu *cpu, size_t sets, size_t pixels, size_t channels) {
    const SetPass pass = {.sets = sets, .pixels = pixels, .channels = channels};
    const Layout layout = layout_of(&pass);
    return (sets * layout.set_floats + 2 * cpu->threads * layout.row) * sizeof(float);
}

size_t record_sums_scratch(Device *device, size_t batch, Shape shape) {
    const Cpu *cpu = cpu_of(device);
    return max_size(set_pass_bytes(cpu, batch, shape_pixels(shape), shape.c),
                    set_pass_bytes(cpu, 1, batch * shape_pixels(shape), shape.c));
}

static PixelSet set_of(const Layout *layout, size_t index, size_t part) {
    float *own = (float *)layout->pass->scratch + index * layout->set_floats;
    PixelSet set = {index, .totals = (void *)(own + (SET_NOTES + 4 * part) * layout->row)};
    for (size_t i = 0; i < SET_NOTES; i++)
        set.notes[i] = own + i * layout->row;
    return set;
}

static Range part_pixels(const Layout *layout, size_t index, size_t part) {
    const Range chunks = range_part(layout->chunks, layout->parts, part);
    const size_t pixels = layout->pass->pixels;
    return range_from(index * pixels + chunks.first * CHUNK_PIXELS, chunks.count * CHUNK_PIXELS, (index + 1) * pixels);
}

static void start_set(const Layout *layout, size_t index) {
    const PixelSet set = set_of(layout, index, 0);
    zero_floats(set.notes[0], SET_NOTES * layout->row);
    if (layout->pass->start)
        layout->pass->start(layout->pass->context, &set);
}

static void add_part(const void *context, size_t task, size_t thread) {
    const Layout *layout = context;
    const SetPass *pass = layout->pass;
    const size_t channels = pass->channels;
    const PixelSet set = set_of(layout, task / layout->parts, task % layout->parts);
    const Range pixels = part_pixels(layout, set.index, task % layout->parts);
    float *first = (float *)pass->scratch + pass->sets * layout->set_floats + 2 * thread * layout->row;
    float *second = first + layout->row;
    memset(set.totals, 0, 2 * channels * sizeof *set.totals);
    for (size_t pixel = pixels.first; pixel < range_end(pixels); pixel += CHUNK_PIXELS) {
        zero_floats(first, 2 * layout->row);
        pass->add(pass->context, &set, range_from(pixel, CHUNK_PIXELS, range_end(pixels)), first, second);
#pragma omp simd
        for (size_t c = 0; c < channels; c++) {
            set.totals[c] += first[c];
            set.totals[channels + c] += second[c];
        }
    }
    end_streaming();
}

static void add_doubles(double *to, const double *from, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        to[i] += from[i];
}

static void finish_set(const Layout *layout, size_t index) {
    const PixelSet set = set_of(layout, index, 0);
    for (size_t part = 1; part < layout->parts; part++)
        add_doubles(set.totals, set_of(layout, index, part).totals, 2 * layout->pass->channels);
    if (layout->pass->finish)
        layout->pass->finish(layout->pass->context, &set);
}

static void apply_part(const void *context, size_t task, size_t thread) {
    (void)thread;
    const Layout *layout = context;
    const PixelSet set = set_of(layout, task / layout->parts, 0);
    layout->pass->apply(layout->pass->context, &set, part_pixels(layout, set.index, task % layout->parts));
    end_streaming();
}

static void whole_sets(const void *context, Range sets, size_t thread) {
    const Layout *layout = context;
    for (size_t index = sets.first; index < range_end(sets); index++) {
        start_set(layout, index);
        for (size_t part = 0; part < layout->parts; part++)
            add_part(layout, index * layout->parts + part, thread);
        finish_set(layout, index);
        for (size_t part = layout->parts; layout->pass->apply && part-- > 0;) // the last ones are still in the cache
            apply_part(layout, index * layout->parts + part, thread);
    }
}

// These are tasks so that denormals are flushed as in whole_sets.
static void start_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    start_set(context, task);
}

static void finish_task(const void *context, size_t task, size_t thread) {
    (void)thread;
    finish_set(context, task);
}

void set_pass_run(const Cpu *cpu, const SetPass *pass) {
    const Layout layout = layout_of(pass);
    if (layout.parts == 1 || pass->sets % cpu->threads == 0 || pass->sets >= 4 * cpu->threads) {
        run_rows(cpu, pass->sets, pass->pixels * pass->channels, whole_sets, &layout);
        return;
    }
    workers_run(cpu->workers, pass->sets, start_task, &layout);
    workers_run(cpu->workers, pass->sets * layout.parts, add_part, &layout);
    workers_run(cpu->workers, pass->sets, finish_task, &layout);
    if (pass->apply)
        workers_run(cpu->workers, pass->sets * layout.parts, apply_part, &layout);
}

void set_pass_store(const SetPass *pass, size_t row, float *sums, bool as_one, bool accumulate) {
    if (!sums)
        return;
    const Layout layout = layout_of(pass);
    double *totals = set_of(&layout, 0, 0).totals + row * pass->channels;
    for (size_t index = 1; index < pass->sets; index++)
        add_doubles(totals, set_of(&layout, index, 0).totals + row * pass->channels, pass->channels);
    for (size_t c = 1; as_one && c < pass->channels; c++)
        totals[0] += totals[c];
    for (size_t c = 0; c < (as_one ? 1 : pass->channels); c++)
        sums[c] = (accumulate ? sums[c] : 0) + (float)totals[c];
}
