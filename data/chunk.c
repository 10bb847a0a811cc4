#include "data/chunk.h"

#include "base/random.h"
#include "data/chunk_list.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

enum { TEXT_BYTES = 256 << 10 };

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
    buffer_free(&chunk->positions);
    buffer_free(&chunk->boards);
    buffer_free(&chunk->moves);
    buffer_free(&chunk->text);
}

static bool add_boards(Buffer *pool, const LeelaRecord *record) {
    Board history[LEELA_AGES]; // oldest first
    for (size_t age = 0; age < LEELA_AGES; age++)
        for (size_t colour = 0; colour < 2; colour++)
            history[LEELA_AGES - 1 - age].stones[colour] = record->planes[colour ^ record->white_to_move][age];
    size_t shared = pool->size ? (LEELA_AGES - 1) * sizeof(Board) : 0;
    while (shared && memcmp((char *)pool->data + pool->size - shared, history, shared) != 0)
        shared -= sizeof(Board);
    return buffer_append(pool, (char *)history + shared, sizeof history - shared);
}

static bool add_record(Chunk *chunk, const LeelaRecord *record) {
    Move moves[LEELA_MOVES];
    uint16_t count = 0;
    for (uint32_t point = 0; point < LEELA_MOVES; point++)
        if (record->policy[point] > 0)
            moves[count++] = (Move){point, record->policy[point]};
    if (!add_boards(&chunk->boards, record))
        return false;
    const Position position = {(uint32_t)(chunk->boards.size - sizeof(Board)), (uint32_t)chunk->moves.size, count,
                               record->white_to_move, record->won};
    chunk->count++;
    return buffer_append(&chunk->moves, moves, count * sizeof *moves) &&
           buffer_append(&chunk->positions, &position, sizeof position);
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

// Moves the unread bytes to the front and fills the rest. False once the file has no more.
static bool refill(gzFile file, uint8_t *text, LeelaReader *reader) {
    const size_t kept = (size_t)(reader->end - reader->at);
    memmove(text, reader->at, kept);
    const int got = gzread(file, text + kept, (unsigned)(TEXT_BYTES - kept));
    reader->at = text;
    reader->end = text + kept + (got > 0 ? got : 0);
    return reader->end == text + TEXT_BYTES;
}

static void read_records(Chunk *chunk, gzFile file, size_t sample, uint64_t key) {
    uint8_t *const text = chunk->text.data;
    LeelaReader reader = {text, text, false};
    bool more = refill(file, text, &reader);
    const size_t side = leela_chunk_side(text, (size_t)(reader.end - text));
    if (side && side != LEELA_SIDE) {
        char board[64];
        snprintf(board, sizeof board, "%zux%zu, not 19x19", side, side);
        note_fault(chunk, "the file, as its board is ", board);
        chunk->other_side = side;
        return;
    }
    reader = leela_reader(text, (size_t)(reader.end - text));
    for (size_t number = 0; !chunk->out_of_memory;) {
        const bool found = leela_has_record(&reader);
        if (more && reader.end - reader.at < LEELA_LOOKAHEAD) {
            more = refill(file, text, &reader);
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

// What precedes a cut is sound, but after a wrong checksum no record can be trusted.
static void judge_stream(Chunk *chunk, gzFile file) {
    int code = Z_OK;
    gzerror(file, &code);
    if (code == Z_MEM_ERROR) {
        chunk->out_of_memory = true;
    } else if (code == Z_BUF_ERROR) {
        note_fault(chunk, "the end, as the gzip stream is cut short", "");
    } else if (code != Z_OK) {
        const size_t records = chunk->count + chunk_bad_records(chunk);
        note_fault(chunk, "the whole file, as ", code == Z_ERRNO ? "reading it failed" : "its gzip stream is damaged");
        memset(chunk->bad, 0, sizeof chunk->bad);
        chunk->lost = max_size(records, 1);
        chunk->count = chunk->passed = chunk->positions.size = chunk->boards.size = chunk->moves.size = 0;
    } else if (!chunk->count && !chunk->passed && !chunk_bad_records(chunk)) {
        note_fault(chunk, "the file, as it is empty", "");
        chunk->empty = true;
    }
}

void chunk_read(Chunk *chunk, const char *path, size_t sample, uint64_t key) {
    *chunk =
        (Chunk){.positions = chunk->positions, .boards = chunk->boards, .moves = chunk->moves, .text = chunk->text};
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
        return;
    }
    gzFile file = buffer_resize(&chunk->text, TEXT_BYTES) ? gzdopen(descriptor, "rb") : NULL;
    if (!file) {
        close(descriptor);
        chunk->out_of_memory = true;
        return;
    }
    read_records(chunk, file, sample, key);
    judge_stream(chunk, file);
    gzclose(file);
}

void chunk_describe_faults(const Chunk *chunk, const char *path, char *text, size_t size) {
    char reasons[1024] = "";
    size_t used = 0;
    for (size_t fault = LEELA_SOUND + 1; fault < LEELA_FAULT_COUNT; fault++)
        if (chunk->bad[fault])
            used += (size_t)snprintf(reasons + used, sizeof reasons - used, "%s%zu %s", used ? ", " : "",
                                     chunk->bad[fault], leela_fault_text((LeelaFault)fault));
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
    if (!buffer_append(&round->bytes, chunk->boards.data, chunk->boards.size) ||
        !buffer_append(&round->bytes, chunk->moves.data, chunk->moves.size) ||
        !buffer_resize(&round->items, (round->count + chunk->count) * sizeof(Position)))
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

static void put_plane(uint64_t *bits, size_t index, const LeelaPlane *plane) {
    uint64_t *const out = bits + index * LEELA_POINTS / 64;
    const size_t shift = index * LEELA_POINTS % 64;
    for (size_t word = 0; word < LEELA_PLANE_WORDS; word++) {
        out[word] |= plane->words[word] >> shift;
        out[word + 1] |= plane->words[word] << 1 << (63 - shift);
    }
}

static void put_planes(const Board *newest, bool white_to_move, uint8_t *out) {
    static const LeelaPlane full = {{~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL, ~0ULL << (64 - LEELA_POINTS % 64)}};
    uint64_t bits[LEELA_PLANES * LEELA_POINTS / 64 + 2] = {0};
    for (size_t age = 0; age < LEELA_AGES; age++) {
        put_plane(bits, age, &(newest - age)->stones[white_to_move]);
        put_plane(bits, LEELA_AGES + age, &(newest - age)->stones[!white_to_move]);
    }
    put_plane(bits, LEELA_PLANES - 2 + (size_t)white_to_move, &full);
    for (size_t word = 0; word < LENGTH(bits); word++)
        bits[word] = __builtin_bswap64(bits[word]);
    memcpy(out, bits, (LEELA_PLANES * LEELA_POINTS + 7) / 8);
}

// Where the net sees a stored point: a Transform's steps, backwards.
static uint32_t place_of(uint32_t point, uint32_t symmetry) {
    if (point == LEELA_POINTS)
        return point;
    const uint32_t y = symmetry & TRANSFORM_TRANSPOSE ? point % LEELA_SIDE : point / LEELA_SIDE;
    const uint32_t x = symmetry & TRANSFORM_TRANSPOSE ? point / LEELA_SIDE : point % LEELA_SIDE;
    return (symmetry & TRANSFORM_FLIP_Y ? LEELA_SIDE - 1 - y : y) * LEELA_SIDE +
           (symmetry & TRANSFORM_FLIP_X ? LEELA_SIDE - 1 - x : x);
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
