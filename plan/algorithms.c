#include "plan/algorithms.h"

#include "layers/conv.h"

#include <string.h>
#include <strings.h>

// Over those that run, as `site`.
#define FOR_EACH_SITE(program)                                                                         \
    for (Site *site = (program)->sites; site < (program)->sites + program_site_count(program); site++) \
        if (site->problem)

void sites_clear(Program *program) {
    memset(program->sites, 0, program_site_count(program) * sizeof(Site));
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

// A wish that would leave nothing is not granted.
static uint32_t narrowed(uint32_t set, uint32_t wish) {
    return set & wish ? set & wish : set;
}

static const ConvAlgorithm *least_workspace(const Site *site) {
    const ConvProblem *problem = site->problem;
    const uint32_t set = narrowed(site->allowed, ~problem->wrong);
    const ConvAlgorithm *least = NULL;
    for (size_t i = 0; i < problem->count; i++)
        if (set_has(set, i) && (!least || problem->candidates[i].workspace_bytes < least->workspace_bytes))
            least = &problem->candidates[i];
    return least;
}

static bool list_site(Program *program, Site *site, size_t records, ConvPass pass, bool deterministic, Error *error) {
    Device *device = program->plan->device;
    const Layer *layer = site_layer(program, site);
    ConvShape shape = layer->conv.shape;
    shape.batch = records;
    site->problem = problems_find(&program->plan->schedule->problems, device, &shape, pass, error);
    if (!site->problem)
        return false;
    for (size_t i = 0; i < site->problem->count; i++)
        site->allowed |= !deterministic || site->problem->candidates[i].deterministic ? candidate_bit(i) : 0;
    site->allowed &= ~site->problem->wrong;
    if (!site->allowed)
        return device->runtime.synchronize(device, error) &&
               fail_machine(error, "%s has no working algorithm for the %s pass of %s; use another device",
                            device->name, conv_pass_names[pass], layer->name);
    site->allowed = narrowed(site->allowed, candidates_named(site->problem, layer->conv.algorithm));
    return true;
}

bool sites_list(Program *program, bool deterministic, Choices *choices, bool *pinned, Error *error) {
    const Net *net = program->plan->net;
    sites_clear(program);
    for (size_t i = 0; i < net->layer_count; i++)
        for (ConvPass pass = 0; pass < (program->phase == PHASE_TRAIN ? PASS_COUNT : 1); pass++) {
            Site *sites = program_sites(program, i, pass);
            for (size_t size = 0; conv_runs_pass(net, &net->layers[i], pass) && size < program_size_count(program);
                 size++)
                if (!list_site(program, &sites[size], program->sizes[size], pass, deterministic, error))
                    return false;
        }
    FOR_EACH_SITE(program) {
        const uint32_t stored = *pinned ? choices_candidate(choices, program, site) : 0;
        *pinned &= (site->allowed & stored) != 0;
        site->allowed = narrowed(narrowed(site->allowed, stored), ~last_resorts(site->problem));
        site->chosen = least_workspace(site);
    }
    return true;
}

void sites_set_budgets(Program *program, size_t room) {
    FOR_EACH_SITE(program) {
        const Site *pass = site - (size_t)(site - program->sites) % MICRO_SIZES;
        const size_t others = program->arena.live[site->call] - sites_workspace(pass);
        site->budget = room > others ? room - others : 0;
    }
}

// A host applies an epilogue, or adds to a result, at the same small cost in every algorithm.
static void describe_use(const Program *program, const Site *site) {
    const Net *net = program->plan->net;
    const Layer *layer = site_layer(program, site);
    const Fusion *fusion = &program->fusions[layer - net->layers];
    ConvProblem *problem = site->problem;
    problem->name = layer->name;
    problem->moments |= fusion->moments;
    if (program->plan->device->is_host)
        return;
    problem->epilogue |= !fusion->deferred && (fusion->tail != fusion->anchor || layer_tensor(net, layer, TENSOR_BIAS));
    if (site->accumulates && !problem->accumulates)
        problem->tried = 0;
    problem->accumulates |= site->accumulates;
}

void sites_ask_tuner(const Program *program) {
    FOR_EACH_SITE(program) {
        describe_use(program, site);
        const uint32_t fitting = site->allowed & candidates_within(site->problem, site->budget);
        if (!set_has_several(fitting))
            continue;
        site->problem->wanted |= fitting;
        site->problem->uses++;
    }
}

void sites_tell_choices(const Program *program) {
    FOR_EACH_SITE(program) {
        site->problem->chosen |= candidate_bit((size_t)(site->chosen - site->problem->candidates));
    }
}

// Whether a candidate outside the set is faster than the chosen one or, for all that is known, might be.
static bool has_lost(const Site *site, uint32_t set, bool deterministic) {
    const ConvProblem *problem = site->problem;
    const size_t chosen = (size_t)(site->chosen - problem->candidates);
    for (size_t i = 0; i < problem->count; i++) {
        const bool timed = !deterministic && problem->seconds[i] > 0 && problem->seconds[chosen] > 0;
        if (set_has(site->allowed & ~set & ~problem->wrong, i) &&
            (timed ? problem->seconds[i] < problem->seconds[chosen] : i < chosen))
            return true;
    }
    return false;
}

size_t sites_choose(Program *program, size_t slack, bool deterministic) {
    size_t losses = 0;
    FOR_EACH_SITE(program) {
        const ConvAlgorithm *least = least_workspace(site);
        const size_t budget = max_size(site->budget > slack ? site->budget - slack : 0, least->workspace_bytes);
        const uint32_t set = site->allowed & candidates_within(site->problem, budget);
        const ConvAlgorithm *best =
            problem_best(site->problem, narrowed(set & ~site->problem->wrong, ~site->problem->unrecordable));
        site->chosen = best ? best : least;
        losses += has_lost(site, set, deterministic);
    }
    return losses;
}

void sites_warn_unknown(const Program *program) {
    const Site *site = program->sites, *end = site + program_site_count(program);
    while (site < end) {
        const Layer *layer = site_layer(program, site);
        const ConvProblem *example = NULL;
        bool known = false;
        for (; site < end && site_layer(program, site)->section == layer->section; site++)
            if (site->problem && layer->conv.algorithm) { // a section with convolutions starts with one
                example = example ? example : site->problem;
                known |= candidates_named(site->problem, layer->conv.algorithm) != 0;
            }
        if (!example || known)
            continue;
        char names[MAX_CONV_ALGORITHMS * (sizeof example->candidates[0].name + 2)] = "";
        for (size_t i = 0; i < example->count; i++)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                     example->candidates[i].name);
        config_warning(layer->section, "algorithm",
                       "no pass has the algorithm `%s` here, so it is ignored; the forward pass has %s",
                       layer->conv.algorithm, names);
    }
}
