#include "plan/tuner/problem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const conv_pass_names[PASS_COUNT] = {"forward", "data_gradient", "weight_gradient"};

ConvProblem *problems_find(ConvProblems *problems, Device *device, const ConvShape *shape, ConvPass pass,
                           Error *error) {
    for (size_t i = problems->count; i-- > 0;)
        if (problems->items[i]->pass == pass && memcmp(&problems->items[i]->shape, shape, sizeof *shape) == 0)
            return problems->items[i];
    ConvProblem **items = realloc(problems->items, (problems->count + 1) * sizeof(ConvProblem *));
    if (items)
        problems->items = items;
    ConvProblem *problem = allocated_or_fail(items ? calloc(1, sizeof *problem) : NULL, error);
    if (!problem)
        return NULL;
    problems->items[problems->count++] = problem;
    problem->shape = *shape;
    problem->pass = pass;
    problem->count = device->operations.conv_algorithms(device, shape, pass, problem->candidates);
    problem->narrow = problems->narrow && pass != PASS_WEIGHT_GRADIENT;
    for (size_t i = 0; problem->narrow && i < problem->count; i++)
        problem->candidates[i].workspace_bytes -= problem->candidates[i].narrowing_bytes;
    return problem;
}

void problems_release(const ConvProblems *problems, Device *device) {
    for (size_t i = 0; i < problems->count; i++)
        device->runtime.release_algorithms(device, &problems->items[i]->shape, problems->items[i]->pass);
}

void problems_free(ConvProblems *problems) {
    for (size_t i = 0; i < problems->count; i++)
        free(problems->items[i]);
    free(problems->items);
    *problems = (ConvProblems){0};
}

const ConvAlgorithm *problem_best(const ConvProblem *problem, uint32_t set) {
    const ConvAlgorithm *best = NULL;
    double best_seconds = INFINITY;
    for (size_t i = 0; i < problem->count; i++) {
        const double seconds = problem->seconds[i] > 0 ? problem->seconds[i] : INFINITY;
        if (set_has(set & ~problem->wrong, i) && (!best || seconds < best_seconds)) {
            best = &problem->candidates[i];
            best_seconds = seconds;
        }
    }
    return best;
}
