#include "formats/leela_chunk.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

enum {
    PLANE_CHARACTERS = 91, // 90 hex digits, then 0 or 1 for the last point
    LAST_POINT_BIT = 63 - (LEELA_POINTS - 1) % 64,
    BINARY_POLICY = 4,
    BINARY_PLANES = BINARY_POLICY + 4 * LEELA_MOVES,
    BINARY_SIDE = BINARY_PLANES + 2 * LEELA_AGES * LEELA_POINTS / 8,
    BINARY_WINNER,
    BINARY_BYTES,
};

enum { MAX_SIDE = 52 }; // of a board in SGF

static const uint8_t binary_version[4] = {1, 0, 0, 0};

typedef struct {
    const uint8_t *at, *end;
} Line;

// Signed, so that bytes beyond ASCII compare as less than any character.
typedef int8_t Characters __attribute__((vector_size(16), aligned(1), may_alias));

#define FAULT_TEXT(fault, text) text,
const char *const leela_fault_texts[] = {LEELA_FAULTS(FAULT_TEXT)};

LeelaReader leela_reader(const uint8_t *bytes, size_t size) {
    return (LeelaReader){bytes + text_bom_length(bytes, size), bytes + size,
                         size >= 4 && memcmp(bytes, binary_version, 4) == 0};
}

static bool is_space(uint8_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(uint8_t c) {
    return c >= '0' && c <= '9';
}

bool leela_has_record(LeelaReader *reader) {
    while (!reader->binary && reader->at < reader->end && is_space(*reader->at))
        reader->at++;
    return reader->at < reader->end;
}

static bool holds_for_all(Characters comparison) {
    typedef uint64_t Halves __attribute__((vector_size(sizeof(Characters))));
    return (((Halves)comparison)[0] & ((Halves)comparison)[1]) == UINT64_MAX;
}

// Whether a plane's worth of characters are all printable, and so of one line that needs no trimming.
static inline bool is_unbroken(const uint8_t *at) {
    Characters printable = *(const Characters *)(at + PLANE_CHARACTERS - sizeof(Characters)) > ' ';
#pragma GCC unroll 8
    for (size_t i = 0; i < PLANE_CHARACTERS / sizeof(Characters); i++)
        printable &= ((const Characters *)at)[i] > ' ';
    return holds_for_all(printable);
}

// After `at`, which is no space; or NULL. Sides, winners and planes are too short to be worth a call.
static inline const uint8_t *find_newline(const uint8_t *at, const uint8_t *end) {
    if (end - at > PLANE_CHARACTERS) {
        if (at[1] == '\n')
            return at + 1;
        if (at[2] == '\n')
            return at + 2;
        if (at[PLANE_CHARACTERS] == '\n' && is_unbroken(at))
            return at + PLANE_CHARACTERS;
    }
    return memchr(at, '\n', (size_t)(end - at));
}

// The next line that is not blank, trimmed; empty at the end.
static inline Line next_line(LeelaReader *reader) {
    if (!leela_has_record(reader))
        return (Line){reader->end, reader->end};
    const uint8_t *const newline = find_newline(reader->at, reader->end);
    Line line = {reader->at, newline ? newline : reader->end};
    reader->at = newline ? newline + 1 : reader->end;
    while (is_space(line.end[-1]))
        line.end--;
    return line;
}

// Sides and winners are far shorter and policies far longer, so this holds for damaged planes too.
static bool looks_like_plane(Line line) {
    return line.end - line.at > PLANE_CHARACTERS / 4 && line.end - line.at < 4 * PLANE_CHARACTERS;
}

// Passes up to a record's planes, while they are lines of just the right length. It looks at every byte: a jump by the
// usual size could land inside a damaged record.
static void skip_regular_planes(LeelaReader *reader) {
    const uint8_t *at = reader->at;
    for (size_t i = 0; i < 2 * (size_t)LEELA_AGES && reader->end - at >= PLANE_CHARACTERS + 2 && is_unbroken(at); i++) {
        if (at[PLANE_CHARACTERS] == '\n')
            at += PLANE_CHARACTERS + 1;
        else if (memcmp(at + PLANE_CHARACTERS, "\r\n", 2) == 0)
            at += PLANE_CHARACTERS + 2;
        else
            break;
    }
    reader->at = at;
}

// A text record is a run of planes and the lines up to the next plane.
void leela_skip_record(LeelaReader *reader) {
    if (reader->binary) {
        reader->at += min_size(BINARY_BYTES, (size_t)(reader->end - reader->at));
        return;
    }
    const uint8_t *const start = reader->at;
    skip_regular_planes(reader);
    for (bool past_planes = false; reader->at < reader->end && reader->at - start < LEELA_LOOKAHEAD / 2;) {
        const uint8_t *const before = reader->at;
        const bool plane = looks_like_plane(next_line(reader));
        if (plane && past_planes) {
            reader->at = before;
            return;
        }
        past_planes |= !plane;
    }
}

static uint64_t big_endian64(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return __builtin_bswap64(word);
}

// Sixteen hex digits at once, the first in the top bits. Other characters clear their place in `sound`.
static inline uint64_t hex_digits(const uint8_t *at, Characters *sound) {
    typedef uint16_t Pairs __attribute__((vector_size(sizeof(Characters))));
    typedef uint8_t Packed __attribute__((vector_size(sizeof(uint64_t))));
    const Characters text = *(const Characters *)at, lower = text | 0x20;
    const Characters letters = (lower >= 'a') & (lower <= 'f');
    *sound &= letters | ((text >= '0') & (text <= '9'));
    const Pairs values = (Pairs)((text & 0x0f) + (letters & 9));
    const Packed packed = __builtin_convertvector(values << 4 | values >> 8, Packed);
    return __builtin_bswap64((uint64_t)packed);
}

static bool parse_plane(Line line, LeelaPlane *plane) {
    if (line.end - line.at != PLANE_CHARACTERS || (line.end[-1] != '0' && line.end[-1] != '1'))
        return false;
    Characters sound = ~(Characters){0};
#pragma GCC unroll 8
    for (size_t word = 0; word < LEELA_PLANE_WORDS - 1; word++)
        plane->words[word] = hex_digits(line.at + word * sizeof(Characters), &sound);
    // The last ten digits, read with the six before them.
    plane->words[LEELA_PLANE_WORDS - 1] =
        hex_digits(line.end - 1 - sizeof(Characters), &sound) << 24 | (uint64_t)(line.end[-1] - '0') << LAST_POINT_BIT;
    return holds_for_all(sound);
}

static bool take_sign(Line *line) {
    const bool negative = line->at < line->end && *line->at == '-';
    line->at += negative || (line->at < line->end && *line->at == '+');
    return negative;
}

// Appends digits to `value` and counts them.
static int take_digits(Line *line, double *value) {
    int count = 0;
    for (; line->at < line->end && is_digit(*line->at); count++)
        *value = *value * 10 + (*line->at++ - '0');
    return count;
}

// A decimal number that a space or the line's end follows; otherwise NaN. strtod would need a terminated string, and
// takes most of a self-play record's time.
static double take_number(Line *line) {
    static const double powers[] = {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    const bool negative = take_sign(line);
    double digits = 0;
    int count = take_digits(line, &digits);
    double places = 0;
    if (line->at < line->end && *line->at == '.') {
        line->at++;
        places = take_digits(line, &digits);
        count += (int)places;
    }
    if (count && line->at < line->end && (*line->at | 0x20) == 'e') {
        line->at++;
        const bool small = take_sign(line);
        double exponent = 0;
        count = take_digits(line, &exponent);
        places += small ? exponent : -exponent;
    }
    if (!count || (line->at < line->end && !is_space(*line->at)))
        return NAN;
    const size_t known = LENGTH(powers);
    const double value = digits / (places >= 0 && places < (double)known ? powers[(size_t)places] : pow(10, places));
    return negative ? -value : value;
}

static LeelaFault check_policy_sum(float sum) {
    return fabsf(sum - 1) <= 0.02F ? LEELA_SOUND : LEELA_BAD_POLICY_SUM;
}

static LeelaFault parse_policy(Line line, float *policy) {
    memset(policy, 0, LEELA_MOVES * sizeof *policy);
    size_t count = 0;
    float sum = 0;
    while (line.at < line.end) {
        if (line.end - line.at > 16 && memcmp(line.at, "0 0 0 0 0 0 0 0 ", 16) == 0) {
            line.at += 16;
            count += 8;
        } else if (line.end - line.at > 2 && memcmp(line.at, "0 ", 2) == 0) {
            line.at += 2;
            count++;
        } else if (is_space(*line.at)) {
            line.at++;
        } else {
            const double value = take_number(&line);
            if (!(value >= 0) || isinf(value))
                return LEELA_BAD_PROBABILITY;
            if (count < LEELA_MOVES)
                sum += policy[count] = (float)(value < 2 ? value : 2);
            count++;
        }
    }
    return count == LEELA_MOVES ? check_policy_sum(sum) : LEELA_BAD_POLICY_COUNT;
}

static double whole_line_number(Line line) {
    const double value = take_number(&line);
    return line.at == line.end ? value : NAN;
}

static LeelaFault read_text(LeelaReader *reader, LeelaRecord *record) {
    enum { SIDE = 2 * LEELA_AGES, POLICY, WINNER, LINES };
    Line lines[LINES];
    for (size_t i = 0; i < LINES; i++) {
        lines[i] = next_line(reader);
        if (lines[i].at == lines[i].end)
            return LEELA_BAD_CUT;
    }
    if (!looks_like_plane(lines[SIDE - 1]) || looks_like_plane(lines[SIDE]) || looks_like_plane(lines[WINNER]))
        return LEELA_BAD_LINES;
    for (size_t i = 0; i < SIDE; i++)
        if (!parse_plane(lines[i], &record->planes[i / LEELA_AGES][i % LEELA_AGES]))
            return LEELA_BAD_PLANE;
    const double side = whole_line_number(lines[SIDE]);
    const double winner = whole_line_number(lines[WINNER]);
    record->white_to_move = side == 1;
    record->won = winner == 1;
    if (side != 0 && side != 1)
        return LEELA_BAD_SIDE;
    return winner == 1 || winner == -1 ? parse_policy(lines[POLICY], record->policy) : LEELA_BAD_WINNER;
}

static LeelaFault read_binary(LeelaReader *reader, LeelaRecord *record) {
    if (reader->end - reader->at < BINARY_BYTES)
        return LEELA_BAD_CUT;
    const uint8_t *const bytes = reader->at;
    reader->at += BINARY_BYTES;
    if (memcmp(bytes, binary_version, sizeof binary_version) != 0)
        return LEELA_BAD_VERSION;
    if (bytes[BINARY_SIDE] > 1)
        return LEELA_BAD_SIDE;
    if (bytes[BINARY_WINNER] > 1)
        return LEELA_BAD_WINNER;
    record->white_to_move = bytes[BINARY_SIDE];
    record->won = bytes[BINARY_WINNER];

    uint8_t bits[BINARY_SIDE - BINARY_PLANES + 8] = {0}; // the last word reaches past the planes
    memcpy(bits, bytes + BINARY_PLANES, BINARY_SIDE - BINARY_PLANES);
    for (size_t plane = 0; plane < 2 * (size_t)LEELA_AGES; plane++) {
        uint64_t *const words = record->planes[plane / LEELA_AGES][plane % LEELA_AGES].words;
        const uint8_t *at = bits + plane * LEELA_POINTS / 8;
        const size_t shift = plane * LEELA_POINTS % 8;
        for (size_t word = 0; word < LEELA_PLANE_WORDS; word++, at += 8)
            words[word] = big_endian64(at) << shift | (uint64_t)at[8] >> (8 - shift);
        words[LEELA_PLANE_WORDS - 1] &= ~0ULL << LAST_POINT_BIT;
    }

    memcpy(record->policy, bytes + BINARY_POLICY, sizeof record->policy);
    float sum = 0;
    for (size_t move = 0; move < LEELA_MOVES; move++) {
        if (!(record->policy[move] >= 0) || isinf(record->policy[move]))
            return LEELA_BAD_PROBABILITY;
        sum += record->policy[move];
    }
    return check_policy_sum(sum);
}

LeelaFault leela_read_record(LeelaReader *reader, LeelaRecord *record) {
    const uint8_t *const start = reader->at;
    const LeelaFault fault = reader->binary ? read_binary(reader, record) : read_text(reader, record);
    if (fault != LEELA_SOUND) {
        reader->at = start;
        leela_skip_record(reader);
    }
    return fault;
}

size_t leela_side_of(size_t moves) {
    for (size_t side = 2; side <= MAX_SIDE; side++)
        if (side * side + 1 == moves)
            return side;
    return 0;
}

// The side at which the policy sums to 1, and the record ends with two flags just before the next one begins.
static size_t binary_side(const uint8_t *bytes, size_t size) {
    for (size_t side = 2; side <= MAX_SIDE; side++) {
        const size_t points = side * side, end = BINARY_POLICY + 4 * (points + 1) + 2 * points + 2;
        if (end > size || bytes[end - 2] > 1 || bytes[end - 1] > 1 ||
            (end < size && (size < end + 4 || memcmp(bytes + end, binary_version, 4) != 0)))
            continue;
        float sum = 0;
        for (size_t move = 0; move <= points; move++) {
            float share;
            memcpy(&share, bytes + BINARY_POLICY + 4 * move, sizeof share);
            sum += share;
        }
        if (check_policy_sum(sum) == LEELA_SOUND)
            return side;
    }
    return 0;
}

size_t leela_chunk_side(const uint8_t *bytes, size_t size) {
    LeelaReader reader = leela_reader(bytes, size), trial = reader;
    LeelaRecord first;
    if (leela_read_record(&trial, &first) == LEELA_SOUND) // its stones may look like a smaller record's end
        return LEELA_SIDE;
    if (reader.binary)
        return binary_side(bytes, size);
    const Line plane = next_line(&reader);
    for (size_t i = 0; i < 2 * (size_t)LEELA_AGES; i++) // the other planes, and the side to move
        next_line(&reader);
    const Line policy = next_line(&reader);
    size_t moves = 0;
    for (const uint8_t *at = policy.at; at < policy.end; at++)
        moves += !is_space(*at) && (at == policy.at || is_space(at[-1]));
    const size_t side = leela_side_of(moves);
    return (size_t)(plane.end - plane.at) == divide_up(side * side, 4) ? side : 0;
}
