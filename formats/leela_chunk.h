// Leela Zero's training records, text and binary, from inflated bytes. Point 19·y + x is column x of GTP row y + 1.
#pragma once

#include "base/common.h"

enum {
    LEELA_SIDE = 19,
    LEELA_POINTS = LEELA_SIDE * LEELA_SIDE,
    LEELA_MOVES = LEELA_POINTS + 1, // pass is last
    LEELA_AGES = 8,
    LEELA_PLANES = 2 * LEELA_AGES + 2, // that a net sees: the stones, and who is to move
    LEELA_PLANE_WORDS = 6,
    LEELA_LOOKAHEAD = 32 << 10, // no sound record is longer
};

// Point i is bit 63 - i % 64 of word i / 64. The bits past the board are 0.
typedef struct {
    uint64_t words[LEELA_PLANE_WORDS];
} LeelaPlane;

typedef struct {
    LeelaPlane planes[2][LEELA_AGES]; // the stones of the player to move, then the opponent's; newest first
    float policy[LEELA_MOVES];        // none negative; they sum to about 1
    bool white_to_move, won;          // won: by the player to move
} LeelaRecord;

// What a record may be, and how a message goes on after a count of such records.
#define LEELA_FAULTS(X)                                                                 \
    X(LEELA_SOUND, "sound")                                                             \
    X(LEELA_BAD_CUT, "cut short")                                                       \
    X(LEELA_BAD_LINES, "with a line missing or out of place")                           \
    X(LEELA_BAD_PLANE, "with a plane that is not 90 hex digits and a 0 or 1")           \
    X(LEELA_BAD_SIDE, "with a side to move that is not 0 or 1")                         \
    X(LEELA_BAD_POLICY_COUNT, "without 362 probabilities")                              \
    X(LEELA_BAD_PROBABILITY, "with a probability that is negative or no finite number") \
    X(LEELA_BAD_POLICY_SUM, "with probabilities that do not sum to 1")                  \
    X(LEELA_BAD_WINNER, "with a winner that is neither side")                           \
    X(LEELA_BAD_VERSION, "with an unknown version")

#define FAULT_ENUMERATOR(fault, text) fault,
typedef enum { LEELA_FAULTS(FAULT_ENUMERATOR) LEELA_FAULT_COUNT } LeelaFault;

// The unread bytes of a chunk. Unless they reach its end, there must be LEELA_LOOKAHEAD of them before each call.
typedef struct {
    const uint8_t *at, *end;
    bool binary;
} LeelaReader;

// From a chunk's first bytes.
LeelaReader leela_reader(const uint8_t *bytes, size_t size);
// Passes blank lines. False at the end.
bool leela_has_record(LeelaReader *reader);
// After a fault the reader stands at the next record, so that one bad line costs one record.
LeelaFault leela_read_record(LeelaReader *reader, LeelaRecord *record);
// Passes a record, good or bad, at less cost.
void leela_skip_record(LeelaReader *reader);
// The side of the board that a chunk with these first bytes is for, by the form of its first record; 0 if unclear.
size_t leela_chunk_side(const uint8_t *bytes, size_t size);
// The side of the board that has this many moves, pass included; 0 if none has.
size_t leela_side_of(size_t moves);
extern const char *const leela_fault_texts[LEELA_FAULT_COUNT];
