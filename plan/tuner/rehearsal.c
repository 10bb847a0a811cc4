// The first run of the algorithms that a plan has chosen without the tuner running them: from its cache, from a
// checkpoint, or by the fixed rule. It loads their code, and shows one that is refused or wrong before step 1 does.
#include "plan/tuner/tuner.h"
#include "plan/tuner/verifier.h"

#include <stdlib.h>

// For a choice that the tuner has not checked: another candidate to compare with, the first that fits. 0 if there is
// none.
static uint32_t witness_for(const Bench *bench, const ConvProblem *problem, uint32_t due) {
    bool raced = true;
    for (size_t i = 0; i < problem->count; i++)
        raced &= !set_has(due, i) || problem->seconds[i] > 0;
    const uint32_t others = bench_fitting(bench) & ~due & ~problem->wrong;
    return raced || set_has_several(due) ? 0 : others & -others;
}

static bool rehearse(Bench *bench, Verifier *verifier, ConvProblem *problem, uint32_t due, Error *error) {
    const uint32_t set = due | witness_for(bench, problem, due);
    if (!bench_fill(bench, set, error))
        return false;
    verifier_start(verifier);
    for (size_t i = 0; i < problem->count; i++)
        if (set_has(set, i) && !verifier_try(verifier, bench, problem, i, error))
            return false;
    verifier_warn(verifier, problem, set);
    return true;
}

bool problems_rehearse(ConvProblems *problems, Device *device, size_t byte_limit, bool *sound, Error *error) {
    Bench bench = bench_on(device, byte_limit);
    Verifier *verifier = malloc(sizeof *verifier);
    bool ok = verifier || fail_memory(error);
    *sound = true;
    for (size_t i = 0; ok && i < problems->count; i++) {
        ConvProblem *problem = problems->items[i];
        const uint32_t due = problem->chosen & ~problem->tried & ~problem->wrong;
        if (due && !device->is_host) {
            bench_select(&bench, problem, problem->shape.batch);
            if (bench_room(&bench) < bench.byte_limit && due & ~bench_fitting(&bench))
                *sound = false;
            else
                ok = rehearse(&bench, verifier, problem, due, error);
            *sound &= !(due & problem->unrecordable);
        }
        *sound &= !(problem->chosen & problem->wrong);
    }
    bench_close(&bench);
    free(verifier);
    return ok;
}
