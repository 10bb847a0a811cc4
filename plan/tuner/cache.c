#include "plan/tuner/cache.h"

#include "base/cache_folder.h"
#include "base/file.h"
#include "base/random.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// The file's problems; none if it is absent, damaged or another device's.
static json_t *load(const TuningCache *cache) {
    json_t *file = cache->path ? json_load_file(cache->path, 0, NULL) : NULL;
    json_t *problems = json_object_get(file, "problems");
    const char *identity = json_string_value(json_object_get(file, "device"));
    const bool usable = json_is_object(problems) && identity && strcmp(identity, cache->device->identity) == 0;
    problems = usable ? json_incref(problems) : json_object();
    json_decref(file);
    return problems;
}

void cache_open(TuningCache *cache, const Device *device) {
    char name[64];
    snprintf(name, sizeof name, "tuning-%016" PRIx64 ".json", random_key(0, device->identity));
    *cache = (TuningCache){.device = device, .folder = cache_folder(), .news = json_object()};
    cache->path = cache->folder ? path_join(cache->folder, name) : NULL;
    cache->known = load(cache);
}

typedef struct {
    char text[256];
} Key;

static Key key_of(const TuningCache *cache, const ConvProblem *problem) {
    const ConvShape *s = &problem->shape;
    // A host is timed on part of the batch anyway, so nearby batch sizes share their times.
    size_t batch = cache->device->is_host ? 1 : s->batch;
    while (batch < s->batch)
        batch *= 2;
    const Pair end = conv_pad_end(s);
    char uneven[48] = "";
    if (!pair_equal(end, s->pad))
        snprintf(uneven, sizeof uneven, " and %zux%zu", end.h, end.w);
    Key key;
    snprintf(
        key.text, sizeof key.text,
        "%s %zux%zux%zux%zu filters %zu kernel %zux%zu stride %zux%zu pad %zux%zu%s dilation %zux%zu groups %zu%s%s%s",
        conv_pass_names[problem->pass], batch, s->in.c, s->in.h, s->in.w, s->out.c, s->kernel.h, s->kernel.w,
        s->stride.h, s->stride.w, s->pad.h, s->pad.w, uneven, s->dilation.h, s->dilation.w, s->groups,
        problem->accumulates ? " accumulating" : "", problem->narrow ? " narrow" : "",
        problem->prepared ? " prepared" : "");
    return key;
}

bool cache_recall(const TuningCache *cache, ConvProblem *problem) {
    const json_t *times = json_object_get(cache->known, key_of(cache, problem).text);
    bool complete = true;
    for (size_t i = 0; i < problem->count; i++) {
        const json_t *time = json_object_get(times, problem->candidates[i].name);
        problem->seconds[i] = fmax(json_number_value(time), 0);
        problem->wrong |= json_is_false(time) ? candidate_bit(i) : 0;
        complete &= !set_has(problem->wanted & ~problem->wrong, i) || problem->seconds[i] > 0;
    }
    return complete;
}

void cache_remember(TuningCache *cache, const ConvProblem *problem) {
    json_t *times = json_object();
    for (size_t i = 0; i < problem->count; i++)
        if (set_has(problem->wrong, i) || problem->seconds[i] > 0)
            json_object_set_new(times, problem->candidates[i].name,
                                set_has(problem->wrong, i) ? json_false() : json_real(problem->seconds[i]));
    const Key key = key_of(cache, problem);
    json_object_set(cache->known, key.text, times);
    json_object_set_new(cache->news, key.text, times);
}

// Runs that finish together may overwrite each other's new times, which costs only a second measurement.
static void save(const TuningCache *cache) {
    json_t *problems = load(cache);
    json_object_update(problems, cache->news);
    json_t *file = json_pack("{s:s, s:o}", "device", cache->device->identity, "problems", problems);
    char *text = json_dumps(file, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
    cache_folder_write(cache->path, text, "tune");
    free(text);
    json_decref(file);
}

void cache_close(TuningCache *cache) {
    if (cache->path && json_object_size(cache->news))
        save(cache);
    json_decref(cache->known);
    json_decref(cache->news);
    free(cache->folder);
    free(cache->path);
}
