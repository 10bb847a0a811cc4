// Leela Zero's training records, text and binary.
#include "formats/leela_chunk.h"
#include "test/fuzz/fuzz.h"

#include <ctype.h>

static void require_sound(const LeelaRecord *record) {
    double sum = 0;
    for (size_t move = 0; move < LEELA_MOVES; move++) {
        require(record->policy[move] >= 0);
        sum += record->policy[move];
    }
    require(sum > 0.5 && sum < 1.5);
    for (size_t side = 0; side < 2; side++)
        for (size_t age = 0; age < LEELA_AGES; age++)
            require(record->planes[side][age].words[LEELA_PLANE_WORDS - 1] << LEELA_POINTS % 64 == 0);
}

// Where skipping must end, a byte at a time: at the first line of a plane's length that follows one of another.
static const uint8_t *next_text_record(const uint8_t *start, const uint8_t *end) {
    const uint8_t *at = start;
    for (bool past_planes = false; at < end && at - start < LEELA_LOOKAHEAD / 2;) {
        const uint8_t *const before = at;
        while (at < end && isspace(*at))
            at++;
        const uint8_t *const first = at, *last = at;
        for (bool ended = false; at < end && !ended; at++) {
            ended = *at == '\n';
            last = isspace(*at) ? last : at + 1;
        }
        const bool plane = last - first >= 23 && last - first <= 363;
        if (plane && past_planes)
            return before;
        past_planes |= !plane;
    }
    return at;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    LeelaReader reader = leela_reader(data, size);
    while (leela_has_record(&reader)) {
        const uint8_t *before = reader.at;
        LeelaReader skipping = reader;
        leela_skip_record(&skipping);
        LeelaRecord record;
        const LeelaFault fault = leela_read_record(&reader, &record);
        require(reader.at > before && reader.at <= reader.end);
        require(skipping.at > before && skipping.at <= skipping.end);
        require(reader.binary || skipping.at == next_text_record(before, reader.end));
        if (fault == LEELA_SOUND)
            require_sound(&record);
        else
            require(*leela_fault_texts[fault]);
    }
    return 0;
}
