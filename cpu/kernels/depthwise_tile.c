#include "cpu/kernels/depthwise_tile.h"

enum { MOST_TAPS = 7 };

// Runs the statement with `lane` and `stored` as the places of each weight. On each turn, source channel c meets result
// channel c ^ turn.
#define EACH_WEIGHT(sweep, statement)                                                                               \
    for (size_t c = 0, depth = (sweep)->depth, taps = (sweep)->kernel.h * (sweep)->kernel.w; c < (sweep)->result.c; \
         c++)                                                                                                       \
        for (size_t turn = 0; turn < depth; turn++) {                                                               \
            const size_t filter = (sweep)->backward ? c : c ^ turn;                                                 \
            size_t stored = filter * taps * depth + ((filter ^ turn) & (depth - 1));                                \
            size_t lane = (c / LANES * depth + turn) * taps * LANES + c % LANES;                                    \
            for (size_t tap = 0; tap < taps; tap++, stored += depth, lane += LANES)                                 \
                (statement);                                                                                        \
        }

void weights_to_lanes(const Sweep *sweep, const float *weights, float *lanes) {
    const size_t floats = lane_weight_floats(sweep), last = floats / divide_up(sweep->result.c, LANES);
    zero_floats(lanes + floats - last, last);
    EACH_WEIGHT(sweep, lanes[lane] = weights[stored])
}

void weights_from_lanes(const Sweep *sweep, const float *lanes, float *weights, bool accumulate) {
    EACH_WEIGHT(sweep, weights[stored] = (accumulate ? weights[stored] : 0) + lanes[lane])
}

// Runs the statement for each `tap` and place `i` that pixel j of a run meets, with `pixel` loaded.
#define EACH_PRODUCT(statement)                                                  \
    _Pragma("GCC unroll 32") for (size_t j = 0; j < kernel_width(kernel); j++) { \
        const Vec pixel = load_up_to(pointers[j] + at, left);                    \
        UNROLL for (size_t tap = 0; tap < kernel.taps; tap++) {                  \
            const size_t i = (j - tap) / kernel.stride;                          \
            if (j >= tap && (j - tap) % kernel.stride == 0 && i < TILE_PLACES)   \
                (statement);                                                     \
        }                                                                        \
    }

// Runs the statement for each place `i` that the tile has, with the `offset` of its vector. The empty asm keeps that in
// one register, where the compiler would spill one for each place.
#define EACH_PLACE(statement)                                                   \
    {                                                                           \
        size_t offset = c;                                                      \
        UNROLL for (size_t i = 0; i < TILE_PLACES; i++, offset += work->step) { \
            if (i == work->places)                                              \
                break;                                                          \
            __asm__("" : "+r"(offset));                                         \
            statement;                                                          \
        }                                                                       \
    }

// What a kernel needs of a tile, at hand.
typedef struct {
    const float *const *pointers;
    const size_t *taps, *taps_end;
    size_t shift, depth;
    size_t turn_floats; // of the weights by lane
    ptrdiff_t tap_step;
    size_t places, step;
    size_t first; // the channel at which x starts
    float *lanes;
    float *tensor; // the result, or x
    bool accumulate;
    const Finish *finish; // or NULL
} Work;

SPECIALISED void convolve_vector(const Work *work, const Kernel kernel, const float *lanes, size_t c, size_t left,
                                 size_t turn, size_t turns) {
    const float *const *pointers = work->pointers;
    const size_t at = c + work->shift;
    Vec sums[TILE_PLACES];
    UNROLL for (size_t i = 0; i < TILE_PLACES; i++) sums[i] = splat(0);
    for (const size_t *run = work->taps; run != work->taps_end; run++, pointers += kernel_width(kernel)) {
        Vec weights[MOST_TAPS];
        UNROLL for (size_t tap = 0; tap < kernel.taps; tap++) weights[tap] =
            load(lanes + *run + (ptrdiff_t)tap * work->tap_step);
        EACH_PRODUCT(sums[i] = multiply_add(pixel, weights[tap], sums[i]))
    }
    if (turn)
        UNROLL for (size_t i = 0; i < TILE_PLACES; i++) sums[i] =
            permute_lanes(sums[i], lane_numbers() ^ (int32_t)turn);
    if (turn || work->accumulate)
        EACH_PLACE(sums[i] += load_up_to(work->tensor + offset, left))
    if (turn + 1 == turns && work->finish)
        FINISH_TILE(work->finish, EACH_PLACE, sums[i], c, offset, left);
    EACH_PLACE(store_up_to(work->tensor + offset, sums[i], left))
}

SPECIALISED void correlate_vector(const Work *work, const Kernel kernel, float *lanes, size_t c, size_t left,
                                  size_t turn, size_t turns) {
    (void)turns;
    const float *const *pointers = work->pointers;
    const size_t at = c + work->shift;
    Vec x[TILE_PLACES];
    UNROLL for (size_t i = 0; i < TILE_PLACES; i++) x[i] = splat(0);
    EACH_PLACE(x[i] = load_up_to(work->tensor + (offset - work->first), left))
    if (turn)
        UNROLL for (size_t i = 0; i < TILE_PLACES; i++) x[i] = permute_lanes(x[i], lane_numbers() ^ (int32_t)turn);
    for (const size_t *run = work->taps; run != work->taps_end; run++, pointers += kernel_width(kernel)) {
        Vec sums[MOST_TAPS];
        UNROLL for (size_t tap = 0; tap < kernel.taps; tap++) sums[tap] = splat(0);
        EACH_PRODUCT(sums[tap] = multiply_add(pixel, x[i], sums[tap]))
        UNROLL for (size_t tap = 0; tap < kernel.taps; tap++) {
            float *total = lanes + *run + (ptrdiff_t)tap * work->tap_step;
            store(total, load(total) + sums[tap]);
        }
    }
}

typedef void Channels(const Work *, Range channels, Prefetch *);

// Whole vectors of single channels have a loop of their own.
#define CHANNELS_FUNCTION(verb, taps, stride)                                                                      \
    static void verb##_##taps##_##stride(const Work *restrict work, Range channels, Prefetch *prefetch) {          \
        float *lanes = work->lanes + channels.first / LANES * work->depth * work->turn_floats;                     \
        size_t c = channels.first;                                                                                 \
        for (; work->depth == 1 && c + LANES <= range_end(channels); c += LANES, lanes += work->turn_floats) {     \
            prefetch_round(prefetch);                                                                              \
            verb##_vector(work, (Kernel){taps, stride}, lanes, c, LANES, 0, 1);                                    \
        }                                                                                                          \
        for (; c < range_end(channels); c += LANES) {                                                              \
            prefetch_round(prefetch);                                                                              \
            for (size_t turn = 0; turn < work->depth; turn++, lanes += work->turn_floats)                          \
                verb##_vector(work, (Kernel){taps, stride}, lanes, c, range_end(channels) - c, turn, work->depth); \
        }                                                                                                          \
    }
#define CONVOLVE_FUNCTION(taps, stride) CHANNELS_FUNCTION(convolve, taps, stride)
#define CORRELATE_FUNCTION(taps, stride) CHANNELS_FUNCTION(correlate, taps, stride)
KERNELS(CONVOLVE_FUNCTION)
BACKWARD_KERNELS(CORRELATE_FUNCTION)

static Work work_of(const Reader *reader, const Tile *tile, const float *lanes, const float *tensor) {
    const Sweep *sweep = reader->sweep;
    return (Work){reader->pointers,
                  reader->taps,
                  reader->taps + reader->count,
                  reader->shift,
                  sweep->depth,
                  sweep->kernel.h * sweep->kernel.w * LANES,
                  sweep->x.kernel_step * (ptrdiff_t)LANES,
                  tile->places,
                  tile->step,
                  tile->channels.first,
                  (float *)lanes,
                  (float *)tensor,
                  false,
                  NULL};
}

void tile_convolve(const Reader *reader, const Tile *tile, const float *lanes, float *result, bool accumulate,
                   const Finish *finish) {
#define CONVOLVE_ENTRY(taps, stride) convolve_##taps##_##stride,
    static Channels *const functions[] = {KERNELS(CONVOLVE_ENTRY)};
    Work work = work_of(reader, tile, lanes, result);
    work.accumulate = accumulate;
    work.finish = finish;
    functions[reader->kernel](&work, tile->channels, tile->prefetch);
}

void tile_correlate(const Reader *reader, const Tile *tile, const float *x, float *lanes) {
#define CORRELATE_ENTRY(taps, stride) correlate_##taps##_##stride,
    static Channels *const functions[] = {BACKWARD_KERNELS(CORRELATE_ENTRY)};
    const Work work = work_of(reader, tile, lanes, x);
    functions[reader->kernel](&work, tile->channels, tile->prefetch);
}
