#include "net/arena.h"

#include "device/device.h"

#include <stdlib.h>
#include <string.h>

void arena_clear(Arena *arena) {
    arena->count = 0;
    arena->calls = 1;
    arena->failed = false;
    arena_add(arena, 0, NO_BUFFER, NO_BUFFER, false);
}

void arena_free(Arena *arena) {
    free(arena->buffers);
    free(arena->live);
    *arena = (Arena){0};
}

Buffer arena_add(Arena *arena, size_t bytes, Buffer over_a, Buffer over_b, bool observer) {
    if (arena->count == arena->capacity) {
        const size_t capacity = 2 * arena->capacity + 64;
        ArenaBuffer *grown = realloc(arena->buffers, capacity * sizeof *grown);
        if (!grown) {
            arena->failed = true;
            return NO_BUFFER;
        }
        arena->buffers = grown;
        arena->capacity = capacity;
    }
    arena->buffers[arena->count] =
        (ArenaBuffer){.bytes = round_up(bytes, DEVICE_ALIGNMENT), .over = {over_a, over_b}, .observer = observer};
    return (Buffer)arena->count++;
}

void arena_touch(Arena *arena, Buffer buffer) {
    ArenaBuffer *touched = &arena->buffers[buffer];
    if (!touched->first)
        touched->first = arena->calls;
    touched->last = arena->calls;
}

static void join_runs(Arena *arena) {
    for (Buffer i = 1; i < arena->count; i++) {
        ArenaBuffer *buffer = &arena->buffers[i];
        buffer->run = i;
        for (size_t k = 0; k < LENGTH(buffer->over) && buffer->run == i; k++) {
            ArenaBuffer *input = &arena->buffers[buffer->over[k]];
            if (buffer->over[k] && input->last == buffer->first && !input->replaced && input->bytes == buffer->bytes) {
                input->replaced = true;
                buffer->run = input->run;
            }
        }
        arena->buffers[buffer->run].run_end = buffer->last;
    }
}

static bool starts_run(const Arena *arena, Buffer buffer) {
    return arena->buffers[buffer].run == buffer && arena->buffers[buffer].first && arena->buffers[buffer].bytes;
}

bool arena_measure(Arena *arena, Error *error) {
    free(arena->live);
    arena->live = calloc(arena->calls + 2, sizeof *arena->live);
    if (arena->failed || !arena->live)
        return fail_memory(error);
    join_runs(arena);
    for (Buffer i = 1; i < arena->count; i++) // as differences, which may wrap round
        if (starts_run(arena, i)) {
            arena->live[arena->buffers[i].first] += arena->buffers[i].bytes;
            arena->live[arena->buffers[i].run_end + 1] -= arena->buffers[i].bytes;
        }
    arena->peak = 0;
    for (uint32_t call = 1; call <= arena->calls; call++) {
        arena->live[call] += arena->live[call - 1];
        arena->peak = max_size(arena->peak, arena->live[call]);
    }
    return true;
}

// A run as a rectangle in time and memory.
typedef struct {
    Buffer buffer;
    uint32_t first, last;
    size_t bytes, offset;
    bool observer;
    double rank; // the highest is placed first
} Box;

// No one order packs every net well, so each of these is tried.
typedef enum { BY_SIZE, BY_AREA, BY_LIFETIME, ORDER_COUNT } Order;

static double rank_of(const Box *box, Order order) {
    const double calls = box->last - box->first + 1;
    if (order == BY_LIFETIME)
        return calls;
    return order == BY_SIZE ? (double)box->bytes : (double)box->bytes * calls;
}

static int compare_boxes(const void *left, const void *right) {
    const Box *a = left, *b = right;
    if (a->observer != b->observer)
        return a->observer ? 1 : -1;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    return a->buffer < b->buffer ? -1 : 1;
}

// Gives boxes[count] the lowest offset that is free all its life. The boxes before it are sorted by offset, and stay
// so.
static void place_box(Box *boxes, size_t count) {
    Box box = boxes[count];
    box.offset = 0;
    for (size_t i = 0; i < count && boxes[i].offset < box.offset + box.bytes; i++)
        if (boxes[i].first <= box.last && box.first <= boxes[i].last)
            box.offset = max_size(box.offset, boxes[i].offset + boxes[i].bytes);
    size_t place = count;
    while (place > 0 && boxes[place - 1].offset > box.offset)
        place--;
    memmove(&boxes[place + 1], &boxes[place], (count - place) * sizeof *boxes);
    boxes[place] = box;
}

static size_t place_boxes(Box *boxes, size_t count, Order order) {
    for (size_t i = 0; i < count; i++)
        boxes[i].rank = rank_of(&boxes[i], order);
    qsort(boxes, count, sizeof *boxes, compare_boxes);
    for (size_t i = 0; i < count; i++)
        place_box(boxes, i);
    size_t end = 0;
    for (size_t i = 0; i < count; i++)
        end = max_size(end, boxes[i].offset + boxes[i].bytes);
    return end;
}

static void follow_runs(Arena *arena) {
    for (Buffer i = 1; i < arena->count; i++)
        arena->buffers[i].offset = arena->buffers[arena->buffers[i].run].offset;
}

bool arena_pack(Arena *arena, Error *error) {
    Box *boxes = calloc(arena->count, sizeof *boxes);
    if (!boxes)
        return fail_memory(error);
    size_t count = 0;
    for (Buffer i = 1; i < arena->count; i++) {
        const ArenaBuffer *buffer = &arena->buffers[i];
        if (starts_run(arena, i))
            boxes[count++] = (Box){i, buffer->first, buffer->run_end, buffer->bytes, .observer = buffer->observer};
    }
    arena->bytes = SIZE_MAX;
    for (Order order = 0; order < ORDER_COUNT && arena->bytes > arena->peak; order++) {
        const size_t end = place_boxes(boxes, count, order);
        for (size_t i = 0; end < arena->bytes && i < count; i++)
            arena->buffers[boxes[i].buffer].offset = boxes[i].offset;
        arena->bytes = min_size(arena->bytes, end);
    }
    follow_runs(arena);
    free(boxes);
    return true;
}

void arena_spread(Arena *arena, size_t room) {
    size_t bytes = 0;
    for (Buffer i = 1; i < arena->count; i++)
        bytes += starts_run(arena, i) ? arena->buffers[i].bytes : 0;
    if (bytes > room)
        return;
    arena->bytes = 0;
    for (Buffer i = 1; i < arena->count; i++)
        if (starts_run(arena, i)) {
            arena->buffers[i].offset = arena->bytes;
            arena->bytes += arena->buffers[i].bytes;
        }
    follow_runs(arena);
}
