// One Leela Zero chunk in memory. A position shares seven of its eight boards with the one before, and most moves have
// no visits, so a position from a game record takes 116 bytes in place of 2,176.
#pragma once

#include "base/bytes.h"
#include "data/sources/chunk_stream.h"
#include "data/sources/source.h"
#include "formats/leela_chunk.h"

enum { CHUNK_MAX_BYTES = 256 << 20 };

// Zeroed it is empty; reading into a used one reuses its memory.
typedef struct {
    Bytes positions, boards, moves;
    ChunkStream stream;
    size_t count;
    uint64_t changed, size; // of the file; 0 if it is missing
    size_t other_side;      // of the board that the file is for, if that is not 19x19; else 0
    bool empty;
    size_t passed;                 // records that sampling left out
    size_t bad[LEELA_FAULT_COUNT]; // records, by reason
    size_t first_bad;              // the number of the first of them
    char fault[128];               // what is wrong with the file as a whole, or ""
    size_t lost;                   // records that the fault cost, and at least 1
    bool out_of_memory;
} Chunk;

// Keeps one record in `sample`, drawn from `key`. Whatever is wrong is noted in the chunk. `room` is the memory that
// may be spent on inflating faster; it does not change the result.
void chunk_read(Chunk *chunk, const char *path, size_t sample, uint64_t key, size_t room);
void chunk_free(Chunk *chunk);
size_t chunk_bad_records(const Chunk *chunk);
// "PATH: skipped ...", with counts by reason.
void chunk_describe_faults(const Chunk *chunk, const char *path, char *text, size_t size);

// False if memory ran out.
bool round_add_chunk(Round *round, const Chunk *chunk);
// Planes as bits, the policy and the winner. `symmetry` is a Transform's flags: the device applies them to the planes.
void round_put_position(const Round *round, size_t item, uint32_t symmetry, ValueSide side, const BatchSlot *slot);
// Starts fetching the two items that will be put after this one.
void round_prefetch_positions(const Round *round, size_t next, size_t after_next);
