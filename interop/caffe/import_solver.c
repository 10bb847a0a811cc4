// A solver's fields to [train].
#include "interop/caffe/translation.h"

#include <inttypes.h>
#include <string.h>

typedef enum { SOLVER_SGD, SOLVER_NESTEROV, SOLVER_ADAGRAD, SOLVER_RMSPROP, SOLVER_ADADELTA, SOLVER_ADAM } SolverType;

static SolverType take_solver_type(Translation *t, TextField *solver) {
    static const char *const names[] = {"SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"};
    static const char *const old_names[] = {"SGD", "NESTEROV", "ADAGRAD", "RMSPROP", "ADADELTA", "ADAM", NULL};
    const char *name =
        take_text(t, solver, "type", names[take_choice(t, solver, "solver_type", old_names, SOLVER_SGD)]);
    for (size_t type = 0; type < LENGTH(names); type++)
        if (strcmp(name, names[type]) == 0)
            return (SolverType)type;
    const TextField *place = take(t, solver, "type");
    refuse(t, place ? place : take(t, solver, "solver_type"),
           "ctrain has no solver %s; use SGD, Nesterov, Adam, AdaGrad, AdaDelta or RMSProp", name);
    return SOLVER_SGD;
}

static void translate_optimizer(Translation *t, TextField *solver) {
    const SolverType type = take_solver_type(t, solver);
    const double momentum = take_real(t, solver, "momentum", 0), delta = take_real(t, solver, "delta", 1e-8);
    const double momentum2 = take_real(t, solver, "momentum2", 0.999), decay = take_real(t, solver, "rms_decay", 0.99);
    static const char *const optimizers[] = {[SOLVER_ADAGRAD] = "adagrad",
                                             [SOLVER_RMSPROP] = "rmsprop",
                                             [SOLVER_ADADELTA] = "adadelta",
                                             [SOLVER_ADAM] = "adam"};
    if (optimizers[type]) {
        put(t, "train", "optimizer", "%s", optimizers[type]);
        if (type == SOLVER_ADAM || type == SOLVER_RMSPROP)
            put(t, "train", "beta2", "%.9g", type == SOLVER_ADAM ? momentum2 : decay);
        put(t, "train", "epsilon", "%.9g", delta);
    }
    if (type == SOLVER_RMSPROP || type == SOLVER_ADAGRAD) // Caffe refuses any other
        take_only(t, solver, "momentum", 0);
    if (type != SOLVER_ADAGRAD)
        put(t, "train",
            type == SOLVER_ADAM       ? "beta1"
            : type == SOLVER_ADADELTA ? "beta2"
                                      : "momentum",
            "%.9g", momentum);
    if (type == SOLVER_NESTEROV)
        put(t, "train", "nesterov", "true");
    put(t, "train", "update_style", "caffe");
    put_real(t, "train", "weight_decay", take_real(t, solver, "weight_decay", 0), 0);
    const char *regularization = take_text(t, solver, "regularization_type", "L2");
    if (strcmp(regularization, "L2") != 0)
        refuse(t, take(t, solver, "regularization_type"), "ctrain has no `regularization_type: \"%s\"`; use \"L2\"",
               regularization);
    // Caffe clips the sum of iter_size gradients, and ctrain their mean.
    const double clip = take_real(t, solver, "clip_gradients", -1);
    if (clip == 0)
        take_only(t, solver, "clip_gradients", -1);
    if (clip > 0)
        put(t, "train", "clip_norm", "%.9g", clip / (double)t->iter_size);
}

static void translate_schedule(Translation *t, TextField *solver) {
    static const struct {
        const char *name;
        bool gamma, power;
    } policies[] = {{"fixed", false, false}, {"step", true, false}, {"multistep", true, false},
                    {"exp", true, false},    {"inv", true, true},   {"poly", false, true}};
    const TextField *place = take(t, solver, "lr_policy");
    const char *name = place ? field_text(t, place) : "fixed";
    const double gamma = take_real(t, solver, "gamma", 0), power = take_real(t, solver, "power", 0);
    const int64_t step_size = take_integer(t, solver, "stepsize", 0, 0);
    take_idle(solver, (const char *[]){"stepvalue", NULL});
    size_t policy = 0;
    while (policy < LENGTH(policies) && strcmp(name, policies[policy].name) != 0)
        policy++;
    if (policy == LENGTH(policies)) {
        refuse(t, place, "ctrain has no `lr_policy: \"%s\"`; use fixed, step, multistep, exp, inv or poly", name);
        return;
    }
    const bool multistep = strcmp(name, "multistep") == 0;
    if (policy == 0 || (multistep && !prototxt_next(solver, "stepvalue", NULL)))
        return;
    put(t, "train", "schedule", "%s", name);
    if (policies[policy].gamma)
        put(t, "train", "gamma", "%.9g", gamma);
    if (policies[policy].power)
        put(t, "train", "power", "%.9g", power);
    if (strcmp(name, "step") == 0)
        put(t, "train", "step_size", "%" PRId64 " steps", step_size);
    for (TextField *step = NULL; multistep && (step = take_next(solver, "stepvalue", step));)
        put_more(t, "train", "milestones", "%" PRId64 "%s", field_integer(t, step, 0),
                 prototxt_next(solver, "stepvalue", step) ? "" : " steps");
}

// Fields that change no weight.
static void note_idle_fields(Translation *t, TextField *solver) {
    static const char *const idle[] = {"test_iter",         "test_initialization",
                                       "test_compute_loss", "average_loss",
                                       "snapshot_prefix",   "snapshot_format",
                                       "snapshot_diff",     "snapshot_after_train",
                                       "solver_mode",       "device_id",
                                       "random_seed",       "debug_info",
                                       "layer_wise_reduce", NULL};
    char list[512] = "";
    size_t used = 0;
    for (const char *const *name = idle; *name; name++)
        if (prototxt_next(solver, *name, NULL))
            used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", *name);
    take_idle(solver, idle);
    if (used)
        note(t, "Not carried over, since they change no update: %s.", list);
    for (TextField *weights = NULL; (weights = take_next(solver, "weights", weights));) {
        note(t, "The solver starts from %s, so a new run needs --weights.", field_text(t, weights));
        t->names_weights = true;
    }
}

void translate_solver(Translation *t, TextField *solver) {
    if (!solver) {
        put(t, "train", "learning_rate", "0.01");
        if (t->trains)
            note(t, "A net file has no rate or schedule: import its solver to get them.");
        return;
    }
    if (!take(t, solver, "base_lr"))
        refuse(t, solver, "the solver has no `base_lr`; add it");
    put_real(t, "train", "steps", (double)take_integer(t, solver, "max_iter", 0, 0), 0);
    put(t, "train", "learning_rate", "%.9g", take_real(t, solver, "base_lr", 0));
    translate_schedule(t, solver);
    translate_optimizer(t, solver);
    put_real(t, "train", "log_every", (double)take_integer(t, solver, "display", 0, 0), 0);
    put_real(t, "train", "test_every", (double)take_integer(t, solver, "test_interval", 0, 0), 0);
    put_real(t, "train", "checkpoint_every", (double)take_integer(t, solver, "snapshot", 0, 0), 0);
    note_idle_fields(t, solver);
}
