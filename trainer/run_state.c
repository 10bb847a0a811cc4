#include "trainer/run_state.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    const char *key;
    size_t offset;
    bool real; // a double; otherwise a uint64_t
    bool optional;
} Field;

#define WHOLE(member) #member, offsetof(RunState, member), false, false
#define REAL(member) #member, offsetof(RunState, member), true, false
#define OPTIONAL(member) #member, offsetof(RunState, member), false, true

static const Field fields[] = {
    {WHOLE(step)},
    {WHOLE(samples)},
    {WHOLE(updates)},
    {REAL(epoch)},
    {WHOLE(average_count)},
    {WHOLE(tests)},
    {WHOLE(best_step)},
    {REAL(best_figure)},
    {WHOLE(stale_tests)},
    {WHOLE(average_measured)},
    {WHOLE(test_due)},
    {OPTIONAL(epoch_records)},
    {OPTIONAL(epoch_samples)},
    {OPTIONAL(warmup_samples)},
    {OPTIONAL(comparison)},
    {OPTIONAL(compared_after)},
    {OPTIONAL(origin)},
};
_Static_assert(LENGTH(fields) + 2 == RUN_STATE_KEYS, "the numbers, the position and the tallies");

void run_state_format(const RunState *state, size_t head_count, RunStateText *text, SafeMetadata *entries) {
    for (size_t i = 0; i < LENGTH(fields); i++) {
        const void *member = (const char *)state + fields[i].offset;
        if (fields[i].real)
            snprintf(text->numbers[i], sizeof text->numbers[i], "%.17g", *(const double *)member);
        else
            snprintf(text->numbers[i], sizeof text->numbers[i], "%" PRIu64, *(const uint64_t *)member);
        *entries++ = (SafeMetadata){fields[i].key, text->numbers[i]};
    }
    text->position = data_position_text(state->position);
    *entries++ = (SafeMetadata){"data_position", text->position.text};

    text->tallies[0] = '\0';
    size_t used = 0;
    for (size_t i = 0; i < head_count; i++)
        used += (size_t)snprintf(text->tallies + used, sizeof text->tallies - used, "%s%.17g %.17g", i ? " " : "",
                                 state->tallies[i].sum, state->tallies[i].count);
    *entries = (SafeMetadata){"tallies", text->tallies};
}

static bool fail_key(const char *key, Error *error) {
    return fail_input(error, "its `%s` is missing or malformed", key);
}

static bool parse_tallies(RunState *state, const char *text) {
    for (Tally *tally = state->tallies; text && *text; tally++) {
        char *middle = NULL;
        char *end = NULL;
        if (tally == state->tallies + MAX_HEADS)
            return false;
        tally->sum = strtod(text, &middle);
        tally->count = strtod(middle, &end);
        text = end > middle ? end : NULL;
    }
    return text != NULL;
}

bool run_state_parse(RunState *state, const Safetensors *file, Error *error) {
    *state = (RunState){0};
    for (const Field *field = fields; field < fields + LENGTH(fields); field++) {
        void *member = (char *)state + field->offset;
        const char *text = safetensors_metadata(file, field->key);
        char *end = NULL;
        if (!text && field->optional)
            continue;
        if (text && field->real)
            *(double *)member = strtod(text, &end);
        else if (text)
            *(uint64_t *)member = strtoull(text, &end, 10);
        if (!text || end == text || *end)
            return fail_key(field->key, error);
    }
    if (state->epoch_samples == 0)
        state->epoch_samples = state->samples;
    const char *position = safetensors_metadata(file, "data_position");
    if (!position || !data_position_parse(position, &state->position, error))
        return fail_key("data_position", error);
    return parse_tallies(state, safetensors_metadata(file, "tallies")) || fail_key("tallies", error);
}
