#include "plan/tuner/verifier.h"

#include "base/log.h"

void verifier_start(Verifier *verifier) {
    verifier->standard = NULL;
    verifier->agreeing = verifier->refused = 0;
    verifier->starved = false;
}

void verifier_check(Verifier *verifier, Bench *bench, ConvProblem *problem, size_t candidate) {
    Sample *latest = &verifier->samples[verifier->standard == &verifier->samples[0]];
    bench_sample(bench, candidate, latest);
    // Against itself, a result is wrong only if it is not finite. A library's first result is held to the definition
    // too.
    const Sample *wrong = bench_find_wrong(bench, verifier->standard ? verifier->standard : latest, latest);
    if (!wrong && !verifier->standard && !bench->device->is_host && !bench_is_plausible(bench, latest))
        wrong = latest;
    if (wrong == latest) {
        problem->wrong |= candidate_bit(candidate);
        return;
    }
    if (wrong == verifier->standard) { // or there is none yet
        problem->wrong |= verifier->agreeing;
        verifier->agreeing = 0;
        verifier->standard = latest;
    }
    verifier->agreeing |= candidate_bit(candidate);
}

bool verifier_try(Verifier *verifier, Bench *bench, ConvProblem *problem, size_t candidate, Error *error) {
    Attempt outcome = ATTEMPT_RAN;
    if (!bench_try(bench, candidate, &outcome, error))
        return false;
    problem->tried |= candidate_bit(candidate);
    problem->unrecordable |= outcome == ATTEMPT_UNRECORDABLE ? candidate_bit(candidate) : 0;
    verifier->starved |= outcome == ATTEMPT_STARVED;
    if (outcome < ATTEMPT_REFUSED) {
        verifier_check(verifier, bench, problem, candidate);
    } else {
        verifier->refused |= candidate_bit(candidate);
        problem->wrong |= candidate_bit(candidate);
    }
    return true;
}

void verifier_warn(const Verifier *verifier, const ConvProblem *problem, uint32_t set) {
    for (size_t i = 0; i < problem->count; i++)
        if (set_has(set & problem->wrong, i))
            log_warning("the algorithm %s %s in the %s pass of %s, and will not be used there",
                        problem->candidates[i].name,
                        set_has(verifier->refused, i) ? "does not run" : "gives a wrong result",
                        conv_pass_names[problem->pass], problem->name);
}
