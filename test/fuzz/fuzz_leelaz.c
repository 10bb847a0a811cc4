// The Leela Zero engine's weights. The smallest sound file has 350,000 numbers, so in the input "*N*" stands for N
// zeros, and each piece between those is fed apart.
#include "formats/leelaz.h"
#include "test/fuzz/fuzz.h"

#include <ctype.h>

enum { MOST_ZEROS = 400000, ZEROS_AT_ONCE = 4096 };

static bool feed_zeros(LeelazReader *reader, size_t count, Error *error) {
    static char zeros[2 * ZEROS_AT_ONCE];
    if (!zeros[0])
        for (size_t i = 0; i < sizeof zeros; i++)
            zeros[i] = i % 2 ? '0' : ' ';
    for (; count > ZEROS_AT_ONCE; count -= ZEROS_AT_ONCE)
        if (!leelaz_feed(reader, zeros, sizeof zeros, error))
            return false;
    return leelaz_feed(reader, zeros, 2 * count, error);
}

static bool feed(LeelazReader *reader, const uint8_t *at, const uint8_t *end, Error *error) {
    for (size_t budget = MOST_ZEROS; at < end;) {
        const uint8_t *star = memchr(at, '*', (size_t)(end - at));
        if (!leelaz_feed(reader, at, (size_t)((star ? star : end) - at), error))
            return false;
        if (!star)
            break;
        size_t count = 0;
        for (at = star + 1; at < end && isdigit(*at); at++)
            count = min_size(10 * count + (size_t)(*at - '0'), budget);
        at += at < end && *at == '*';
        budget -= count;
        if (!feed_zeros(reader, count, error))
            return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    leelaz_version(data, size);
    LeelazReader reader = {0};
    LeelazNet net;
    Error error;
    if (!accepted(feed(&reader, data, data + size, &error) && leelaz_finish(&reader, &net, &error), &error))
        return 0;
    for (size_t i = 0; i < leelaz_stage_count(&net); i++) {
        const LeelazStage stage = leelaz_stage(&net, i);
        require(isfinite(leelaz_tensor(&net, &stage, stage.tensors - 1)[stage.dims.sizes[0] - 1]));
    }
    free(net.values);
    return 0;
}
