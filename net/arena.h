// Offsets from lifetimes: buffers that are never alive together may share memory.
// Time is the number of a device call within one micro-batch.
#pragma once

#include "net/layer.h"

typedef struct {
    size_t bytes, offset;
    uint32_t first, last; // the calls that use it, inclusive; both 0 if none does
    Buffer over[2];       // inputs of its first call that it may replace, if that call is their last
    bool observer;        // it serves only a metric or an output, and is placed after all others

    // Buffers that replace each other form a run, which is placed as one.
    Buffer run;       // the run's first buffer
    uint32_t run_end; // of that buffer: the last call of the run
    bool replaced;
} ArenaBuffer;

typedef struct {
    ArenaBuffer *buffers; // number 0 is NO_BUFFER
    size_t count, capacity;
    uint32_t calls;
    bool failed; // memory ran out

    size_t *live; // after arena_measure: the bytes alive at each call, 0 to `calls`
    size_t peak;  // their maximum
    size_t bytes; // after arena_pack: the end of the highest buffer
} Arena;

// A zeroed Arena needs arena_clear before use.
void arena_clear(Arena *arena);
void arena_free(Arena *arena);

// NO_BUFFER if memory ran out, which arena_measure then reports.
Buffer arena_add(Arena *arena, size_t bytes, Buffer over_a, Buffer over_b, bool observer);
// The current call uses the buffer.
void arena_touch(Arena *arena, Buffer buffer);

// Decides what runs in place, and fills `live` and `peak`.
bool arena_measure(Arena *arena, Error *error);
// After arena_measure, gives every buffer its offset.
bool arena_pack(Arena *arena, Error *error);
// After arena_pack, moves every run to memory of its own, if that takes no more than `room`.
void arena_spread(Arena *arena, size_t room);
