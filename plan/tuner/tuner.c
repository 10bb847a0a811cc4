// Times a problem's candidates in rounds, and drops the slow ones. Noise only ever adds time, so a candidate's time is
// its best so far.
#include "plan/tuner/tuner.h"

#include "base/clock.h"
#include "base/log.h"
#include "plan/tuner/cache.h"
#include "plan/tuner/verifier.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// On a host, part of the batch stands for all of it, if that part has enough pixels to dwarf the work that a call does
// once for the weights, and takes long enough to keep every thread busy.
enum { ENOUGH_PIXELS = 6000, RECORD_MULTIPLE = 4 };
static const double ENOUGH_SECONDS = 0.008;
// Where the best run is shorter than this, one interruption can outweigh it many times, so all run twice.
static const double BRIEF_SECONDS = 0.008;
// A device with a queue is timed over several runs, so that launching them counts for little.
static const double QUEUE_SECONDS = 0.001;
enum { MAX_RUNS = 32 };
// For a whole net. Rounds after the second run only while a problem has some of its share left.
static const double BUDGET_SECONDS = 10;
// On a slow machine, problems not reached after this long keep the device's first choice until a later run.
static const double LAST_START_SECONDS = 15;
// The device's first choice is timed at least this often, so that one stall of the machine cannot rule it out.
enum { FAVOURITE_ROUNDS = 3 };
// Before each further round, candidates slower than the best by more than this factor drop out.
static const double MARGINS[] = {1.7, 1.4, 1.25, 1.15, 1.1, 1.08, 1.06};

typedef struct {
    Bench bench;
    Verifier *verifier;
    Error *error;
} Race;

// Times a candidate once more.
static bool heat(Race *race, ConvProblem *problem, size_t candidate) {
    double *best = &problem->seconds[candidate], seconds;
    const bool queued = !race->bench.device->is_host && *best > 0;
    const size_t runs = queued ? (size_t)fmin(ceil(QUEUE_SECONDS / *best), MAX_RUNS) : 1;
    if (!bench_time(&race->bench, candidate, runs, &seconds, race->error))
        return false;
    if (seconds == 0) {
        race->verifier->refused |= candidate_bit(candidate);
        problem->wrong |= candidate_bit(candidate);
    }
    *best = *best > 0 ? fmin(*best, seconds) : seconds;
    return true;
}

// Settles how many records a host times. The first wanted candidate has then run once.
static bool set_up_host(Race *race, ConvProblem *problem, size_t first) {
    const size_t all = problem->shape.batch;
    size_t records =
        min_size(all, round_up(divide_up(ENOUGH_PIXELS, shape_pixels(problem->shape.out)), RECORD_MULTIPLE));
    for (;; records = min_size(all, 2 * records)) {
        if (!bench_select(&race->bench, problem, records))
            continue;
        memset(problem->seconds, 0, sizeof problem->seconds);
        if (!bench_fill(&race->bench, problem->wanted, race->error) || !heat(race, problem, first))
            return false;
        if (records == all || problem->seconds[first] >= ENOUGH_SECONDS)
            return true;
    }
}

// These two time every wanted candidate once, and check its result.
static bool first_round_on_host(Race *race, ConvProblem *problem) {
    for (size_t i = 0; i < problem->count; i++) {
        if (!set_has(problem->wanted, i))
            continue;
        const bool first = (problem->wanted & (candidate_bit(i) - 1)) == 0;
        if (!(first ? set_up_host(race, problem, i) : heat(race, problem, i)))
            return false;
        verifier_check(race->verifier, &race->bench, problem, i);
    }
    return true;
}

// The libraries' code may have taken the room of a large workspace by now.
static bool first_round_on_queue(Race *race, ConvProblem *problem) {
    bench_select(&race->bench, problem, problem->shape.batch);
    problem->wanted &= bench_fitting(&race->bench);
    memset(problem->seconds, 0, sizeof problem->seconds);
    if (problem->wanted && !bench_fill(&race->bench, problem->wanted, race->error))
        return false;
    for (size_t i = 0; i < problem->count; i++)
        if (set_has(problem->wanted, i) && (!verifier_try(race->verifier, &race->bench, problem, i, race->error) ||
                                            (!set_has(problem->wrong, i) && !heat(race, problem, i))))
            return false;
    return true;
}

static uint32_t contenders(const Race *race, const ConvProblem *problem, size_t round) {
    const uint32_t sound = problem->wanted & ~problem->wrong;
    if (!sound)
        return 0;
    const double best = problem->seconds[problem_best(problem, sound) - problem->candidates];
    uint32_t set = round < FAVOURITE_ROUNDS ? sound & -sound : 0;
    for (size_t i = 0; i < problem->count; i++) {
        // A single run on a device with a queue is too brief to judge by.
        const bool untried = round == 0 && (!race->bench.device->is_host || best < BRIEF_SECONDS);
        if (set_has(sound, i) && (untried || problem->seconds[i] <= best * MARGINS[round]))
            set |= candidate_bit(i);
    }
    return set;
}

static bool run_race(Race *race, ConvProblem *problem, double deadline) {
    problem->wrong &= ~problem->wanted; // they are checked anew
    verifier_start(race->verifier);
    if (!(race->bench.device->is_host ? first_round_on_host : first_round_on_queue)(race, problem))
        return false;
    const size_t sure_rounds = race->bench.device->is_host ? 1 : 2;
    for (size_t round = 0; round < LENGTH(MARGINS) && (round < sure_rounds || clock_seconds() < deadline); round++) {
        const uint32_t set = contenders(race, problem, round);
        for (size_t i = 0; set_has_several(set) && i < problem->count; i++)
            if (set_has(set, i) && !heat(race, problem, i))
                return false;
    }
    verifier_warn(race->verifier, problem, problem->wanted);
    return true;
}

// The problem's share of the budget. The square root leaves small problems enough time.
static double importance(const ConvProblem *problem) {
    const ConvShape *shape = &problem->shape;
    return sqrt((double)problem->uses * (double)conv_weight_count(shape) * (double)shape_pixels(shape->out));
}

static bool is_open(const TuningCache *cache, ConvProblem *problem) {
    return set_has_several(problem->wanted) && problem->wanted & ~problem->asked && !cache_recall(cache, problem);
}

static int compare_importance(const void *left, const void *right) {
    const double a = importance(*(ConvProblem *const *)left), b = importance(*(ConvProblem *const *)right);
    return (a < b) - (a > b);
}

static bool measure_all(ConvProblems *problems, TuningCache *cache, Race *race, size_t open, double importance_left) {
    const double start = clock_seconds();
    size_t done = 0, postponed = 0;
    log_info("Timing the algorithms of %zu convolution %s; later runs will find the results in %s", open,
             open == 1 ? "pass" : "passes", cache->folder ? cache->folder : "CTRAIN_CACHE_DIR, once that is set");
    qsort(problems->items, problems->count, sizeof(ConvProblem *), compare_importance);
    for (size_t i = 0; i < problems->count; i++) {
        ConvProblem *problem = problems->items[i];
        if (!is_open(cache, problem))
            continue;
        const double now = clock_seconds(), share = importance(problem) / importance_left;
        if (now > start + LAST_START_SECONDS) {
            memset(problem->seconds, 0,
                   sizeof problem->seconds); // times for only some candidates could not be compared
            postponed++;
            continue;
        }
        log_progress("tuning", done++, open, problem->name);
        if (!run_race(race, problem, now + (start + BUDGET_SECONDS - now) * share))
            return false;
        importance_left -= importance(problem);
        // Where all fail or memory runs out, the cause may pass, and so the next run tries again.
        if (problem->wanted & ~problem->wrong && !race->verifier->starved)
            cache_remember(cache, problem);
    }
    log_progress_end();
    if (postponed)
        log_info("Tuned for %.1f s; the %zu smallest passes follow the fixed rule until a later run times them",
                 clock_seconds() - start, postponed);
    else
        log_info("Tuned in %.1f s", clock_seconds() - start);
    return true;
}

bool problems_tune(ConvProblems *problems, Device *device, size_t byte_limit, bool measure, Error *error) {
    TuningCache cache;
    cache_open(&cache, device);
    size_t open = 0;
    double total_importance = 0;
    for (size_t i = 0; i < problems->count; i++)
        if (is_open(&cache, problems->items[i])) {
            open++;
            total_importance += importance(problems->items[i]);
        }
    bool tuned = true;
    if (open && measure) {
        Race race = {bench_on(device, byte_limit), malloc(sizeof(Verifier)), error};
        tuned = race.verifier ? measure_all(problems, &cache, &race, open, total_importance) : fail_memory(error);
        log_progress_end();
        bench_close(&race.bench);
        free(race.verifier);
    }
    for (size_t i = 0; i < problems->count; i++)
        problems->items[i]->asked |= problems->items[i]->wanted;
    cache_close(&cache);
    return tuned;
}
