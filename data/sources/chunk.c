#include "data/sources/chunk.h"

#include "base/random.h"
#include "data/sources/chunk_list.h"

#include <errno.h>
#include <fcntl.h>

enum { CACHE_LINE = 64 };

typedef struct {
    LeelaPlane stones[2]; // Black's, White's
} Board;

typedef struct {
    uint32_t point;
    float share;
} Move;

// Offsets are in bytes: from the chunk's own boards and moves, and later from the round's.
typedef struct {
    uint32_t board; // the newest; older ones lie before it
    uint32_t moves;
    uint16_t move_count;
    bool white_to_move, won;
} Position;

void chunk_free(Chunk *chunk) {
    bytes_free(&chunk->positions);
    bytes_free(&chunk->boards);
    bytes_free(&chunk->moves);
    chunk_stream_free(&chunk->stream);
}

static bool add_boards(Bytes *pool, const LeelaRecord *record) {
    Board history[LEELA_AGES]; // oldest first
    for (size_t age = 0; age < LEELA_AGES; age++)
        for (size_t colour = 0; colour < 2; colour++)
            history[LEELA_AGES - 1 - age].stones[colour] = record->planes[colour ^ record->white_to_move][age];
    size_t shared = pool->size ? (LEELA_AGES - 1) * sizeof(Board) : 0;
    while (shared && memcmp((char *)pool->data + pool->size - shared, history, shared) != 0)
        shared -= sizeof(Board);
    return bytes_append(pool, (char *)history + shared, sizeof history - shared);
}

// Lists the moves that have visits, and counts them. Most have none, so it passes runs of zeros at once.
static uint16_t list_moves(const float *policy, Move *moves) {
    enum { RUN = 8 };
    static const uint8_t zeros[RUN * sizeof *policy];
    size_t count = 0;
    for (uint32_t first = 0; first < LEELA_MOVES; first += RUN) {
        if (first + RUN <= LEELA_MOVES && memcmp((const uint8_t *)(policy + first), zeros, sizeof zeros) == 0)
            continue;
        for (uint32_t point = first; point < min_size(first + RUN, LEELA_MOVES); point++) {
            moves[count] = (Move){point, policy[point]};
            count += policy[point] > 0;
        }
    }
    return (uint16_t)count;
}

static bool add_record(Chunk *chunk, const LeelaRecord *record) {
    Move moves[LEELA_MOVES];
    const uint16_t count = list_moves(record->policy, moves);
    if (!add_boards(&chunk->boards, record))
        return false;
    const Position position = {(uint32_t)(chunk->boards.size - sizeof(Board)), (uint32_t)chunk->moves.size, count,
                               record->white_to_move, record->won};
    chunk->count++;
    return bytes_append(&chunk->moves, moves, count * sizeof *moves) &&
           bytes_append(&chunk->positions, &position, sizeof position);
}

size_t chunk_bad_records(const Chunk *chunk) {
    size_t count = chunk->lost;
    for (size_t fault = LEELA_SOUND + 1; fault < LEELA_FAULT_COUNT; fault++)
        count += chunk->bad[fault];
    return count;
}

static void note_fault(Chunk *chunk, const char *fault, const char *detail) {
    snprintf(chunk->fault, sizeof chunk->fault, "%s%s", fault, detail);
    chunk->lost = 1;
}

static void take_record(Chunk *chunk, LeelaReader *reader, size_t number) {
    LeelaRecord record;
    const LeelaFault fault = leela_read_record(reader, &record);
    if (fault == LEELA_SOUND) {
        chunk->out_of_memory = !add_record(chunk, &record);
        return;
    }
    if (!chunk_bad_records(chunk))
        chunk->first_bad = number;
    chunk->bad[fault]++;
}

static void read_records(Chunk *chunk, LeelaReader reader, size_t sample, uint64_t key) {
    bool more = chunk_stream_refill(&chunk->stream, &reader);
    const size_t side = leela_chunk_side(reader.at, (size_t)(reader.end - reader.at));
    if (side && side != LEELA_SIDE) {
        char board[64];
        snprintf(board, sizeof board, "%zux%zu, not 19x19", side, side);
        note_fault(chunk, "the file, as its board is ", board);
        chunk->other_side = side;
        return;
    }
    reader = leela_reader(reader.at, (size_t)(reader.end - reader.at));
    for (size_t number = 0; !chunk->out_of_memory;) {
        const bool found = leela_has_record(&reader);
        if (more && reader.end - reader.at < LEELA_LOOKAHEAD) {
            more = chunk_stream_refill(&chunk->stream, &reader);
        } else if (!found) {
            return;
        } else if (chunk->positions.size + chunk->boards.size + chunk->moves.size > CHUNK_MAX_BYTES) {
            note_fault(chunk, "the rest, as a chunk may take at most 256 MiB of memory (split it)", "");
            return;
        } else if (sample > 1 && random_below(key, number, sample)) {
            leela_skip_record(&reader);
            chunk->passed++;
            number++;
        } else {
            take_record(chunk, &reader, number++);
        }
    }
}

// The records before a truncation are kept, but a wrong checksum discards all of them.
static void judge_stream(Chunk *chunk, int ending) {
    if (ending == Z_MEM_ERROR) {
        chunk->out_of_memory = true;
    } else if (ending == Z_BUF_ERROR) {
        note_fault(chunk, "the end, as the gzip stream is cut short", "");
    } else if (ending != Z_OK) {
        const size_t records = chunk->count + chunk_bad_records(chunk);
        note_fault(chunk, "the whole file, as ",
                   ending == Z_ERRNO ? "reading it failed" : "its gzip stream is damaged");
        memset(chunk->bad, 0, sizeof chunk->bad);
        chunk->lost = max_size(records, 1);
        chunk->count = chunk->passed = chunk->positions.size = chunk->boards.size = chunk->moves.size = 0;
    } else if (!chunk->count && !chunk->passed && !chunk_bad_records(chunk)) {
        note_fault(chunk, "the file, as it is empty", "");
        chunk->empty = true;
    }
}

static int read_file(Chunk *chunk, const char *path, size_t sample, uint64_t key, size_t room) {
    *chunk =
        (Chunk){.positions = chunk->positions, .boards = chunk->boards, .moves = chunk->moves, .stream = chunk->stream};
    chunk->positions.size = chunk->boards.size = chunk->moves.size = 0;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    const int cause = errno;
    struct stat status;
    if ((descriptor < 0 ? stat(path, &status) : fstat(descriptor, &status)) == 0) {
        chunk->changed = change_time(&status);
        chunk->size = (uint64_t)status.st_size;
    }
    if (descriptor < 0) {
        note_fault(chunk, "the file, which cannot be opened: ", strerror(cause));
        return Z_ERRNO;
    }
    LeelaReader reader;
    int ending = Z_MEM_ERROR;
    if (chunk_stream_open(&chunk->stream, descriptor, room, &reader)) {
        read_records(chunk, reader, sample, key);
        ending = chunk_stream_close(&chunk->stream);
    }
    judge_stream(chunk, ending);
    return ending;
}

// A damaged chunk's loss is counted as far as zlib gets, so that the count does not depend on `room`.
void chunk_read(Chunk *chunk, const char *path, size_t sample, uint64_t key, size_t room) {
    if (read_file(chunk, path, sample, key, room) == Z_DATA_ERROR && room)
        read_file(chunk, path, sample, key, 0);
}

void chunk_describe_faults(const Chunk *chunk, const char *path, char *text, size_t size) {
    char reasons[1024] = "";
    size_t used = 0;
    for (size_t fault = LEELA_SOUND + 1; fault < LEELA_FAULT_COUNT; fault++)
        if (chunk->bad[fault])
            used += (size_t)snprintf(reasons + used, sizeof reasons - used, "%s%zu %s", used ? ", " : "",
                                     chunk->bad[fault], leela_fault_texts[fault]);
    const size_t bad = chunk_bad_records(chunk) - chunk->lost;
    if (bad)
        snprintf(text, size, "%s: skipped %zu of %zu records, from record %zu on (%s)%s%s", path, bad,
                 bad + chunk->count, chunk->first_bad, reasons, chunk->lost ? ", and " : "", chunk->fault);
    else
        snprintf(text, size, "%s: skipped %s", path, chunk->fault);
}

bool round_add_chunk(Round *round, const Chunk *chunk) {
    const size_t boards = round->bytes.size;
    const size_t moves = boards + chunk->boards.size;
    if (!bytes_append(&round->bytes, chunk->boards.data, chunk->boards.size) ||
        !bytes_append(&round->bytes, chunk->moves.data, chunk->moves.size) ||
        !bytes_resize(&round->items, (round->count + chunk->count) * sizeof(Position)))
        return false;
    Position *const positions = (Position *)round->items.data + round->count;
    for (size_t i = 0; i < chunk->count; i++) {
        positions[i] = ((const Position *)chunk->positions.data)[i];
        positions[i].board += (uint32_t)boards;
        positions[i].moves += (uint32_t)moves;
    }
    round->count += chunk->count;
    return true;
}

// Overwrites what follows the plane, so planes must come in order.
static void put_plane(uint64_t *bits, size_t index, const LeelaPlane *plane) {
    uint64_t *const out = bits + index * LEELA_POINTS / 64;
    const size_t shift = index * LEELA_POINTS % 64;
    uint64_t carry = out[0];
#pragma GCC unroll 8
    for (size_t word = 0; word < LEELA_PLANE_WORDS; word++) {
        const uint64_t points = plane->words[word];
        out[word] = carry | points >> shift;
        carry = points << 1 << (63 - shift);
    }
    out[LEELA_PLANE_WORDS] = carry;
}

static void put_planes(const Board *newest, bool white_to_move, uint8_t *out) {
    static const LeelaPlane full = {{~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL << (64 - LEELA_POINTS % 64)}};
    uint64_t bits[LEELA_PLANES * LEELA_POINTS / 64 + 2] = {0};
    for (size_t plane = 0; plane < 2 * (size_t)LEELA_AGES; plane++)
        put_plane(bits, plane, &(newest - plane % LEELA_AGES)->stones[white_to_move != (plane >= LEELA_AGES)]);
    put_plane(bits, LEELA_PLANES - 2 + (size_t)white_to_move, &full);
    for (size_t word = 0; word < LENGTH(bits); word++)
        bits[word] = __builtin_bswap64(bits[word]);
    memcpy(out, bits, (LEELA_PLANES * LEELA_POINTS + 7) / 8);
}

// The index of a stored point after the symmetry: the inverse of the Transform's mapping.
static uint32_t place_of(uint32_t point, uint32_t symmetry) {
    if (point == LEELA_POINTS)
        return point;
    const uint32_t y = symmetry & TRANSFORM_TRANSPOSE ? point % LEELA_SIDE : point / LEELA_SIDE;
    const uint32_t x = symmetry & TRANSFORM_TRANSPOSE ? point / LEELA_SIDE : point % LEELA_SIDE;
    return (symmetry & TRANSFORM_FLIP_Y ? LEELA_SIDE - 1 - y : y) * LEELA_SIDE +
           (symmetry & TRANSFORM_FLIP_X ? LEELA_SIDE - 1 - x : x);
}

// Shuffled positions are scattered over the round, so each would miss the cache.
void round_prefetch_positions(const Round *round, size_t next, size_t after_next) {
    const Position *const positions = round->items.data;
    const char *const bytes = round->bytes.data;
    __builtin_prefetch(&positions[after_next]);
    __builtin_prefetch(bytes + positions[next].moves);
    for (size_t back = 1; back <= LEELA_AGES * sizeof(Board) + CACHE_LINE; back += CACHE_LINE)
        __builtin_prefetch(bytes + positions[next].board + sizeof(Board) - min_size(back, LEELA_AGES * sizeof(Board)));
}

void round_put_position(const Round *round, size_t item, uint32_t symmetry, ValueSide side, const BatchSlot *slot) {
    const Position position = ((const Position *)round->items.data)[item];
    const char *const bytes = round->bytes.data;
    put_planes((const Board *)(bytes + position.board), position.white_to_move, slot->values);
    *slot->transform = (Transform){.flags = symmetry};
    float *const policy = memset(slot->targets[0], 0, LEELA_MOVES * sizeof *policy);
    const Move *const moves = (const Move *)(bytes + position.moves);
    for (size_t i = 0; i < position.move_count; i++)
        policy[place_of(moves[i].point, symmetry)] = moves[i].share;
    const bool turned = side == VALUE_FOR_BLACK && position.white_to_move;
    *(float *)slot->targets[1] = position.won != turned ? 1 : -1;
}
