#include "plan/algorithms.h"

#include "plan/prepared.h"

#include <string.h>
#include <strings.h>

// Over those that run, as `call`.
#define FOR_EACH_CALL(program)                                                                             \
    for (ConvCall *call = (program)->calls; call < (program)->calls + program_call_count(program); call++) \
        if (call->problem)

void algorithms_clear(Program *program) {
    memset(program->calls, 0, program_call_count(program) * sizeof(ConvCall));
}

// Those whose full name or family is `name`.
static uint32_t candidates_named(const ConvProblem *problem, const char *name) {
    uint32_t set = 0;
    for (size_t i = 0; name && i < problem->count; i++) {
        const char *own = problem->candidates[i].name;
        const size_t family = strcspn(own, "-");
        if (strcasecmp(own, name) == 0 || (strlen(name) == family && strncasecmp(own, name, family) == 0))
            set |= candidate_bit(i);
    }
    return set;
}

static uint32_t candidates_within(const ConvProblem *problem, size_t workspace_bytes) {
    uint32_t set = 0;
    for (size_t i = 0; i < problem->count; i++)
        set |= problem->candidates[i].workspace_bytes <= workspace_bytes ? candidate_bit(i) : 0;
    return set;
}

static uint32_t last_resorts(const ConvProblem *problem) {
    uint32_t set = 0;
    for (size_t i = 0; i < problem->count; i++)
        set |= problem->candidates[i].last_resort ? candidate_bit(i) : 0;
    return set;
}

// The preferred candidates in the set, or the whole set if it has none of them.
static uint32_t preferring(uint32_t set, uint32_t preferred) {
    return set & preferred ? set & preferred : set;
}

static const ConvAlgorithm *least_workspace(const ConvCall *call) {
    const ConvProblem *problem = call->problem;
    const uint32_t set = preferring(call->allowed, ~problem->wrong);
    const ConvAlgorithm *least = NULL;
    for (size_t i = 0; i < problem->count; i++)
        if (set_has(set, i) && (!least || problem->candidates[i].workspace_bytes < least->workspace_bytes))
            least = &problem->candidates[i];
    return least;
}

// The operation that runs a layer's pass.
static ConvPass device_pass(const Layer *layer, ConvPass pass) {
    if (!layer_is_transposed(layer) || pass == PASS_WEIGHT_GRADIENT)
        return pass;
    return pass == PASS_FORWARD ? PASS_DATA_GRADIENT : PASS_FORWARD;
}

static bool list_call(Program *program, ConvProblems *problems, ConvCall *call, size_t records, ConvPass pass,
                      bool deterministic, Error *error) {
    Device *device = program->device;
    const Layer *layer = call_layer(program, call);
    ConvShape shape = layer_conv(layer)->shape;
    shape.batch = records;
    call->problem = problems_find(problems, device, &shape, device_pass(layer, pass), error);
    if (!call->problem)
        return false;
    const Fusion *fusion = &program->fusions[layer - program->net->layers];
    const bool fuses = pass == PASS_FORWARD ? fusion->finishes_input : fusion->fuses_gradients;
    for (size_t i = 0; i < call->problem->count; i++) {
        const ConvAlgorithm *candidate = &call->problem->candidates[i];
        call->allowed |=
            (!deterministic || candidate->deterministic) && (!fuses || candidate->fuses) ? candidate_bit(i) : 0;
    }
    call->allowed &= ~call->problem->wrong;
    if (!call->allowed)
        return device->runtime.synchronize(device, error) &&
               fail_machine(error, "%s has no working algorithm for the %s pass of %s; use another device",
                            device->name, conv_pass_names[pass], layer->name);
    call->allowed = preferring(call->allowed, candidates_named(call->problem, layer_conv(layer)->algorithm));
    return true;
}

bool algorithms_list(Program *program, ConvProblems *problems, bool deterministic, Choices *choices, bool *pinned,
                     Error *error) {
    const Net *net = program->net;
    algorithms_clear(program);
    for (size_t i = 0; i < net->layer_count; i++)
        for (ConvPass pass = 0; pass < (program->phase == PHASE_TRAIN ? PASS_COUNT : 1); pass++) {
            ConvCall *calls = program_calls(program, i, pass);
            const bool has_call = layer_runs_pass(net, &net->layers[i], pass) &&
                                  !(pass == PASS_WEIGHT_GRADIENT && program->fusions[i].fuses_gradients);
            for (size_t size = 0; has_call && size < program_size_count(program); size++)
                if (!list_call(program, problems, &calls[size], program->sizes[size], pass, deterministic, error))
                    return false;
        }
    FOR_EACH_CALL(program) {
        const uint32_t stored = *pinned ? choices_candidate(choices, program, call) : 0;
        *pinned &= (call->allowed & stored) != 0;
        call->allowed = preferring(preferring(call->allowed, stored), ~last_resorts(call->problem));
        call->chosen = least_workspace(call);
    }
    return true;
}

void algorithms_set_budgets(Program *program, size_t room) {
    FOR_EACH_CALL(program) {
        const ConvCall *pass = call - (size_t)(call - program->calls) % MICRO_SIZES;
        const size_t others = program->arena.live[call->time] - calls_workspace(pass);
        call->budget = room > others ? room - others : 0;
    }
}

// A host applies an epilogue, or adds to a result, at the same small cost in every algorithm.
static void describe_use(const Program *program, const ConvCall *call) {
    const Net *net = program->net;
    const Layer *layer = call_layer(program, call);
    const Fusion *fusion = &program->fusions[layer - net->layers];
    ConvProblem *problem = call->problem;
    problem->name = layer->name;
    problem->moments |= fusion->moments;
    problem->prepared = problem->pass == PASS_FORWARD && prepared_is_wanted(program, call);
    if (program->device->is_host)
        return;
    problem->epilogue |= layer_is(layer, TRAIT_EPILOGUE) && !fusion->deferred &&
                         (fusion->tail != fusion->anchor || layer_tensor(net, layer, TENSOR_BIAS));
    if (call->accumulates && !problem->accumulates)
        problem->tried = 0;
    problem->accumulates |= call->accumulates;
}

void algorithms_ask_tuner(const Program *program) {
    FOR_EACH_CALL(program) {
        if (!call_runs_in_steps(program, call))
            continue;
        describe_use(program, call);
        const uint32_t fitting = call->allowed & candidates_within(call->problem, call->budget);
        if (!set_has_several(fitting))
            continue;
        call->problem->wanted |= fitting;
        call->problem->uses++;
    }
}

void algorithms_tell_choices(const Program *program) {
    FOR_EACH_CALL(program) {
        call->problem->chosen |= candidate_bit((size_t)(call->chosen - call->problem->candidates));
    }
}

// Whether a candidate outside the set is faster than the chosen one or, for all that is known, might be.
static bool has_lost(const ConvCall *call, uint32_t set, bool deterministic) {
    const ConvProblem *problem = call->problem;
    const size_t chosen = (size_t)(call->chosen - problem->candidates);
    for (size_t i = 0; i < problem->count; i++) {
        const bool timed = !deterministic && problem->seconds[i] > 0 && problem->seconds[chosen] > 0;
        if (set_has(call->allowed & ~set & ~problem->wrong, i) &&
            (timed ? problem->seconds[i] < problem->seconds[chosen] : i < chosen))
            return true;
    }
    return false;
}

size_t algorithms_choose(Program *program, size_t slack, bool deterministic) {
    size_t losses = 0;
    FOR_EACH_CALL(program) {
        const ConvAlgorithm *least = least_workspace(call);
        const size_t budget = max_size(call->budget > slack ? call->budget - slack : 0, least->workspace_bytes);
        const uint32_t set = call->allowed & candidates_within(call->problem, budget);
        const ConvAlgorithm *best =
            problem_best(call->problem, preferring(set & ~call->problem->wrong, ~call->problem->unrecordable));
        call->chosen = best ? best : least;
        losses += has_lost(call, set, deterministic);
    }
    return losses;
}

void algorithms_warn_unknown(const Program *program) {
    const ConvCall *call = program->calls, *end = call + program_call_count(program);
    while (call < end) {
        const Layer *layer = call_layer(program, call);
        const char *algorithm = layer_conv(layer) ? layer_conv(layer)->algorithm : NULL;
        const ConvProblem *example = NULL;
        bool known = false;
        for (; call < end && call_layer(program, call)->section == layer->section; call++)
            if (call->problem && algorithm) { // a section with convolutions starts with one
                example = example ? example : call->problem;
                known |= candidates_named(call->problem, algorithm) != 0;
            }
        if (!example || known)
            continue;
        char names[MAX_CONV_ALGORITHMS * (sizeof example->candidates[0].name + 2)] = "";
        for (size_t i = 0; i < example->count; i++)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                     example->candidates[i].name);
        config_warning(layer->section, "algorithm",
                       "no pass has the algorithm `%s` here, so it is ignored; the forward pass has %s", algorithm,
                       names);
    }
}
