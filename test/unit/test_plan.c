// What fusion and the memory plan must leave unchanged, on seeded random graphs; and what they must achieve.
#include "base/log.h"
#include "base/random.h"
#include "device/reference/reference.h"
#include "plan/state.h"
#include "test/support/rig.h"

#include <stdlib.h>

enum { GRAPHS = 300, MOST_NODES = 16 };

static const char *const activations[] = {ACTIVATION_NAMES};

typedef enum {
    PLAIN,
    SEPARATED, // a slice of all channels follows every node, so that nothing can be fused
    OBSERVED,  // an accuracy layer reads every node
} Form;

typedef struct {
    uint64_t seed, draws;
    Form form;
    FILE *out;
    size_t channels[MOST_NODES + 1]; // node 0 is a convolution of the data; all have the data's height and width
    bool read[MOST_NODES + 1];
} Graph;

static size_t draw(Graph *graph, size_t bound) {
    return random_below(graph->seed, graph->draws++, bound);
}

#define PICK(graph, words) (words)[draw(graph, LENGTH(words))]

static void write_input(Graph *graph, const char *before, size_t node) {
    fprintf(graph->out, "%sn%zu%s", before, node, graph->form == SEPARATED ? "_copy" : "");
    graph->read[node] = true;
}

static void begin_section(Graph *graph, const char *stem, size_t node, size_t input) {
    fprintf(graph->out, "|[%s%zu]", stem, node);
    write_input(graph, "|input=", input);
}

// A sum, a product or a maximum of `other` and a reduction of the input, which is broadcast.
static void write_broadcast(Graph *graph, size_t node, size_t input, size_t other) {
    static const char *const reductions[] = {"avg_pool|global=true", "avg_pool|global=true", "slice|count=1",
                                             "avg_pool|kernel=1x3|stride=1x9"};
    static const char *const kinds[] = {"add", "add|factors=1, -0.5", "add|factors=0.5, 1", "mul", "max"};
    begin_section(graph, "part", node, input);
    fprintf(graph->out, "|type=%s", PICK(graph, reductions));
    begin_section(graph, "n", node, other);
    fprintf(graph->out, ",part%zu|type=%s", node, PICK(graph, kinds));
}

// Two slices of the input, which may overlap or leave a channel out, joined again. Returns the channels.
static size_t write_split(Graph *graph, size_t node, size_t input) {
    const size_t channels = graph->channels[input], first = draw(graph, channels > 3 ? 3 : 2);
    begin_section(graph, "part", node, input);
    fputs("|type=slice|count=1", graph->out);
    begin_section(graph, "rest", node, input);
    fprintf(graph->out, "|type=slice|first=%zu|[n%zu]|type=concat|input=rest%zu,part%zu", first, node, node, node);
    return channels - first + 1;
}

// Two layers, of which the second restores the shape.
static void write_detour(Graph *graph, size_t node, size_t input) {
    static const char *const pairs[][2] = {{"pad|pad=1,0,0,2|mode=reflect", "crop|crop=0,1,1,1"},
                                           {"pad|pad=1|value=0.5", "max_pool|kernel=3|stride=1"},
                                           {"crop|crop=1,0,0,1", "pad|pad=0,1,1,0|mode=edge"},
                                           {"tanh", "power|shift=2|exponent=-0.5"}};
    const char *const *pair = PICK(graph, pairs);
    begin_section(graph, "part", node, input);
    fprintf(graph->out, "|type=%s|[n%zu]|type=%s", pair[0], node, pair[1]);
}

// The types that a ResNet has no use for. Returns the channels.
static size_t write_modern_layer(Graph *graph, size_t node, size_t input, size_t other) {
    static const char *const scales[] = {"scale",           "scale|affine=scale", "scale|affine=shift",
                                         "scale|lr_mult=0", "scale|shared=true",  "scale|learn=false|factor=-0.7"};
    static const char *const idle[] = {"drop_path|rate=0", "drop_path|rate=0.3", "power", "pad|pad=0"};
    static const char *const others[] = {"prelu", "prelu|shared=true", "group_norm|groups=1",
                                         "instance_norm|epsilon=0.1", "layer_norm|epsilon=0.1"};
    static const char *const pairs[] = {"add|factors=1, 0.5", "add|factors=-1, 0.5", "mul", "max"};
    const size_t channels = graph->channels[input], kind = draw(graph, 11);
    if (kind == 0)
        return write_split(graph, node, input);
    if (kind == 1) {
        write_detour(graph, node, input);
    } else if (kind < 4) {
        write_broadcast(graph, node, input, other);
    } else {
        begin_section(graph, "n", node, input);
        if (kind == 4) {
            write_input(graph, ",", other);
            fprintf(graph->out, "|type=%s", PICK(graph, pairs));
        } else if (kind == 5) {
            fprintf(graph->out, "|type=channel_shuffle|groups=%d", channels % 2 ? 1 : 2);
        } else {
            fprintf(graph->out, "|type=%s",
                    kind < 8   ? PICK(graph, scales)
                    : kind < 9 ? PICK(graph, idle)
                               : PICK(graph, others));
        }
    }
    return channels;
}

// Returns its channels.
static size_t write_layer(Graph *graph, size_t node) {
    static const char *const convs[] = {"kernel=1", "kernel=3|pad=1", "kernel=1x3|pad=same|bias=false",
                                        "kernel=1|lr_mult=0"};
    static const char *const norms[] = {"", "", "|frozen=true", "|frozen=true|lr_mult=0"};
    static const char *const usual[] = {"relu", "leaky_relu|slope=0.2", "max_pool|kernel=3|stride=1|pad=1"};
    static const char *const others[] = {"softmax", "dropout|rate=0.2", "lrn|size=3|alpha=1",
                                         "avg_pool|kernel=3|stride=1|pad=1"};
    const size_t input = draw(graph, 4) ? node - 1 : draw(graph, node), channels = graph->channels[input];
    size_t second = draw(graph, node);
    const size_t kind = draw(graph, graph->seed / 2 % 2 ? 26 : 14);
    if (kind >= 14)
        return write_modern_layer(graph, node, input, graph->channels[second] == channels ? second : input);
    begin_section(graph, "n", node, input);
    if (kind < 3) {
        const size_t filters = draw(graph, 4) ? 3 : 6;
        fprintf(graph->out, "|type=conv|filters=%zu|%s", filters, PICK(graph, convs));
        return filters;
    }
    if (kind < 5) {
        fprintf(graph->out, "|type=batch_norm%s", PICK(graph, norms));
    } else if (kind < 7) {
        second = graph->channels[second] == channels ? second : input;
        for (size_t terms = draw(graph, 4) ? 1 : 2; terms > 0; terms--)
            write_input(graph, ",", second);
        fputs("|type=add", graph->out);
    } else if (kind == 7) {
        write_input(graph, ",", second);
        fputs("|type=concat", graph->out);
        return channels + graph->channels[second];
    } else if (kind < 10) {
        fprintf(graph->out, "|type=%s", activations[1 + draw(graph, ACTIVATION_COUNT - 1)]);
    } else {
        fprintf(graph->out, "|type=%s", kind < 13 ? PICK(graph, usual) : PICK(graph, others));
    }
    return channels;
}

static void write_head(Graph *graph, size_t node) {
    static const char *const losses[] = {"softmax_loss", "softmax_loss|ignore_label=1", "mse_loss|target=policy",
                                         "sigmoid_loss"};
    fprintf(graph->out, "|[scores%zu]|type=dense|units=3|init=gaussian|init_std=0.1", node);
    write_input(graph, "|input=", node);
    const size_t weight = 1 + draw(graph, 8);
    fprintf(graph->out, "|[loss%zu]|type=%s|weight=%zue-1", node, PICK(graph, losses), weight);
}

// A seed gives the same computation in every form. The caller frees the text.
static char *graph_text(uint64_t seed, Form form) {
    char *text = NULL;
    size_t length;
    Graph graph = {seed, 0, form, open_memstream(&text, &length), .channels = {3}};
    const size_t nodes = 4 + draw(&graph, MOST_NODES - 3);
    for (size_t node = 0; node < nodes; node++) {
        if (node)
            graph.channels[node] = write_layer(&graph, node);
        else
            fputs("[n0]|type=conv|filters=3|kernel=1", graph.out);
        if (form == SEPARATED)
            fprintf(graph.out, "|[n%zu_copy]|type=slice", node);
        if (form == OBSERVED)
            fprintf(graph.out, "|[metric%zu]|type=accuracy", node);
    }
    for (size_t node = 0; node < nodes; node++)
        if (!graph.read[node] || draw(&graph, 10) == 0)
            write_head(&graph, node);
    fclose(graph.out);
    return text;
}

static void open_graph(Rig *rig, uint64_t seed, Form form, RigOptions options) {
    char *text = graph_text(seed, form);
    options.request.deterministic = true;
    rig_open(rig, text, options);
    free(text);
}

static size_t fused_count(const Rig *rig, Phase phase) {
    size_t count = 0;
    for (size_t i = 0; i < rig->net.layer_count; i++)
        count += plan_fused_into(rig->plan, phase, i) != i;
    return count;
}

static void random_graphs_match_finite_differences(void **state) {
    (void)state;
    Error error;
    Device *fusing = reference_open(&error);
    assert_succeeds(fusing, &error);
    reference_fuse_convolutions(fusing);
    for (uint64_t seed = 0; seed < affordable(GRAPHS); seed++) {
        Rig rig;
        open_graph(&rig, seed, PLAIN,
                   (RigOptions){.device = seed % 3 ? NULL : fusing, .shape = {2, 3, 3}, .records = 3});
        rig_check_gradients(&rig, 2);
        rig_close(&rig);
    }
    fusing->runtime.close(fusing);
}

static void fusion_changes_only_rounding(void **state) {
    size_t fused[PHASE_COUNT] = {0};
    for (uint64_t seed = 0; seed < 2 * GRAPHS; seed++) {
        const RigOptions options = {.device = seed % 2 ? *state : NULL};
        Rig plain, separated;
        open_graph(&plain, seed, PLAIN, options);
        open_graph(&separated, seed, SEPARATED, options);
        for (Phase phase = 0; phase < PHASE_COUNT; phase++) {
            fused[phase] += fused_count(&plain, phase);
            assert_int_equal(fused_count(&separated, phase), 0);
        }
        rig_assert_same_results(&plain, &separated, 2e-5);
        rig_close(&plain);
        rig_close(&separated);
    }
    assert_true(fused[PHASE_TRAIN] > GRAPHS && fused[PHASE_TEST] > fused[PHASE_TRAIN]);
}

static void metrics_anywhere_change_no_bit(void **state) {
    for (uint64_t seed = 0; seed < affordable(GRAPHS); seed++) {
        const RigOptions options = {.device = *state, .request.micro_batches = 1 + seed % 2};
        Rig plain, observed;
        open_graph(&plain, seed, PLAIN, options);
        open_graph(&observed, seed, OBSERVED, options);
        rig_assert_same_results(&plain, &observed, 0);
        rig_close(&plain);
        rig_close(&observed);
    }
}

static void end_node(FILE *out, const char *name, Form form) {
    if (form == SEPARATED)
        fprintf(out, "|[%s_copy]|type=slice", name);
    if (form == OBSERVED)
        fprintf(out, "|[%s_metric]|type=accuracy", name);
}

// A stem that a max pool reads, and a block whose shortcut has a norm. Its 16 channels have signs.
static void open_stem_and_block(Rig *rig, const char *stem, Form form, RigOptions options) {
    const char *copy = form == SEPARATED ? "_copy" : "";
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    fprintf(out, "[stem]|type=conv|filters=5|kernel=1|%s", stem);
    end_node(out, "stem", form);
    fprintf(out, "|[pool]|type=max_pool|kernel=3|stride=2|pad=1|input=stem%s", copy);
    fputs("|[shortcut]|type=conv|filters=16|kernel=1|batch_norm=true", out);
    end_node(out, "shortcut", form);
    fputs("|[branch]|type=conv|filters=16|kernel=3|pad=1|batch_norm=true|input=pool", out);
    end_node(out, "branch", form);
    fprintf(out, "|[sum]|type=add|input=shortcut%s,branch%s|activation=relu", copy, copy);
    fputs("|[fc]|type=dense|units=3|[end]|type=softmax_loss", out);
    fclose(out);
    options.request.deterministic = true;
    rig_open(rig, text, options);
    free(text);
}

static size_t deferred_count(const Rig *rig) {
    size_t count = 0;
    for (size_t i = 0; i < rig->net.layer_count; i++)
        count += rig->plan->state->programs[PHASE_TRAIN].fusions[i].deferred;
    return count;
}

static void a_reader_that_finishes_its_input_gives_the_same_results(void **state) {
    static const char *const stems[] = {"batch_norm=true|activation=relu",
                                        "batch_norm=true|activation=leaky_relu",
                                        "batch_norm=true|frozen=true|activation=relu",
                                        "activation=relu",
                                        "activation=leaky_relu",
                                        "activation=none",
                                        "activation=relu|lr_mult=0|bias_lr_mult=1"};
    Error error;
    Device *queued = reference_open(&error); // plans as a GPU does, where an epilogue is a pass of its own
    assert_non_null(queued);
    queued->is_host = false;
    for (size_t i = 0; i < 2 * LENGTH(stems); i++) {
        const RigOptions options = {.device = i % 2 ? queued : *state, .request.micro_batches = 1 + i / 2 % 2};
        const char *stem = stems[i / 2];
        for (Form form = SEPARATED; form <= OBSERVED; form++) {
            Rig plain, other;
            open_stem_and_block(&plain, stem, PLAIN, options);
            open_stem_and_block(&other, stem, form, options);
            assert_int_equal(deferred_count(&plain), i % 2 || strstr(stem, "batch_norm") ? 2 : 1);
            assert_int_equal(deferred_count(&other), form == SEPARATED ? 0 : deferred_count(&plain));
            const LayerState *sum = &plain.plan->state->programs[PHASE_TRAIN].states[rig_layer(&plain, "sum.relu")];
            assert_int_not_equal(sum->signs, NO_BUFFER);
            rig_assert_same_results(&plain, &other, form == SEPARATED ? 2e-5 : 0);
            rig_close(&plain);
            rig_close(&other);
        }
    }
    queued->runtime.close(queued);
}

// Each chain that a ReLU can end: a convolution, a batch norm or a scale, with and without a sum, and before a max
// pool.
static void open_chains(Rig *rig, const char *activation, Form form, RigOptions options) {
    static const char *const chains[] = {
        "conv|filters=16|kernel=1",
        "conv|filters=16|kernel=3|pad=1|batch_norm=true",
        "conv|filters=16|kernel=1|[sum2]|type=add|input=n2,a1",
        "conv|filters=16|kernel=1|batch_norm=true|[sum3]|type=add|input=n3,a2",
        "scale|[sum4]|type=add|input=n4,a3",
        "scale|affine=scale",
        "max_pool|kernel=2|stride=1|[normed]|type=conv|filters=5|kernel=1|batch_norm=true",
        "max_pool|kernel=2|stride=1|[plain]|type=conv|filters=5|kernel=1",
    };
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    for (size_t i = 0; i < LENGTH(chains); i++) {
        char name[8];
        snprintf(name, sizeof name, "b%zu", i);
        fprintf(out, "|[n%zu]|type=%s", i, chains[i]);
        end_node(out, name, form);
        fprintf(out, "|[a%zu]|type=%s", i, activation);
        name[0] = 'a';
        end_node(out, name, form);
    }
    fputs("|[pool]|type=max_pool|kernel=2|stride=1|[fc]|type=dense|units=3|[end]|type=softmax_loss", out);
    fclose(out);
    options.request.deterministic = true;
    rig_open(rig, text, options);
    free(text);
}

static void every_activation_is_fused_where_relu_is(void **state) {
    Error error;
    Device *queued = reference_open(&error);
    assert_non_null(queued);
    queued->is_host = false;
    for (size_t i = 2; i < 2 * ACTIVATION_COUNT; i++) {
        const RigOptions options = {.device = i % 2 ? queued : *state, .request.micro_batches = 1 + i / 2 % 2};
        for (Form form = SEPARATED; form <= OBSERVED; form++) {
            Rig plain, other;
            open_chains(&plain, activations[i / 2], PLAIN, options);
            open_chains(&other, activations[i / 2], form, options);
            for (size_t k = 0; k < plain.net.layer_count; k++)
                for (Phase phase = 0; plain.net.layers[k].name[0] == 'a' && phase < PHASE_COUNT; phase++)
                    assert_int_not_equal(plan_fused_into(plain.plan, phase, k), k);
            assert_int_equal(deferred_count(&plain) > 0, true);
            rig_assert_same_results(&plain, &other, form == SEPARATED ? 2e-5 : 0);
            rig_close(&plain);
            rig_close(&other);
        }
    }
    queued->runtime.close(queued);
}

// Were its output kept beside its input, each of the twelve layers would add a tensor.
static void every_activation_fits_about_the_memory_of_relu(void **state) {
    (void)state;
    const RigOptions large = {.shape = {8, 16, 16}, .request.micro_batches = 1};
    const size_t tensor_bytes = 5 * shape_size(large.shape) * sizeof(float);
    for (size_t normed = 0; normed < 2; normed++) {
        RigOptions capped = large;
        for (size_t kind = ACTIVATION_RELU; kind < ACTIVATION_COUNT; kind++) {
            char text[1500] = "";
            for (size_t i = 0; i < 12; i++)
                snprintf(text + strlen(text), sizeof text - strlen(text),
                         "[n%zu]|type=conv|filters=8|kernel=1|batch_norm=%s|activation=%s|", i,
                         normed ? "true" : "false", activations[kind]);
            strcat(text, "[fc]|type=dense|units=3|[end]|type=softmax_loss");
            Rig roomy, tight;
            rig_open(&roomy, text, large);
            if (kind == ACTIVATION_RELU) // with norms, ReLU too must compute eleven outputs again
                capped.request.byte_limit = roomy.plan->memory.total + 2 * tensor_bytes - normed * 11 * tensor_bytes;
            rig_open(&tight, text, capped);
            rig_assert_same_results(&roomy, &tight, 0);
            rig_close(&roomy);
            rig_close(&tight);
        }
    }
}

// The convolution's input and workspace are gone by the time the activation runs alone.
static void fusing_an_activation_does_not_raise_the_least_memory(void **state) {
    static const char *const nets[] = {"[c]|type=conv|filters=20|kernel=3|pad=1|[apart]|type=slice|[a]|type="
                                       "gelu|[mean]|type=avg_pool|global=true|[end]|type=softmax_loss",
                                       "[c]|type=conv|filters=20|kernel=3|pad=1|[a]|type=gelu|[mean]|type=avg_pool|"
                                       "global=true|[end]|type=softmax_loss"};
    RigOptions options = {
        .device = *state, .shape = {3, 32, 32}, .request = {.micro_batches = 1, .deterministic = true}};
    Rig apart, fused;
    rig_open(&apart, nets[0], options);
    options.request.byte_limit = apart.plan->memory.total - 1; // so that it recomputes the data
    rig_close(&apart);
    rig_open(&apart, nets[0], options);
    options.request.byte_limit = apart.plan->memory.total;
    rig_open(&fused, nets[1], options);
    assert_true(fused.plan->state->programs[PHASE_TRAIN].fusions[1].activates_apart);
    rig_assert_same_results(&apart, &fused, 0);
    rig_close(&apart);
    rig_close(&fused);
}

// A resumed run of an earlier release relies on this order of summing.
static void a_norm_after_a_smooth_activation_has_the_bits_of_separate_layers(void **state) {
    const RigOptions options = {.device = *state, .shape = {8, 16, 16}, .request.deterministic = true};
    Rig apart, fused;
    rig_open(&apart,
             "[c]|type=conv|filters=8|kernel=3|[apart]|type=slice|[a]|type=tanh|[n]|type=batch_norm|[end]|"
             "type=softmax_loss",
             options);
    rig_open(&fused, "[c]|type=conv|filters=8|kernel=3|[a]|type=tanh|[n]|type=batch_norm|[end]|type=softmax_loss",
             options);
    assert_true(rig_train(&apart) == rig_train(&fused));
    rig_assert_same(&apart, &fused, BLOCK_GRADIENTS, 0);
    rig_close(&apart);
    rig_close(&fused);
}

// Buffers that are alive at once may meet only where one replaces the other whole, in the call that links them.
static void assert_no_overlap(const Plan *plan, const Arena *arena) {
    for (Buffer i = 1; i < arena->count; i++) {
        const ArenaBuffer *a = &arena->buffers[i];
        assert_int_equal(a->offset % DEVICE_ALIGNMENT, 0);
        assert_true(!a->first || a->offset + a->bytes <= plan->memory.arena);
        for (Buffer k = 1; a->first && a->bytes && k < i; k++) {
            const ArenaBuffer *b = &arena->buffers[k];
            if (b->bytes && a->first <= b->last && b->first <= a->last && a->offset < b->offset + b->bytes &&
                b->offset < a->offset + a->bytes)
                assert_true((a->over[0] == k || a->over[1] == k) && b->last == a->first && a->offset == b->offset);
        }
    }
}

// Gives every buffer memory of its own, full of NaNs. The caller frees it.
static void *share_nothing(Rig *rig) {
    PlanState *state = rig->plan->state;
    size_t bytes = 0;
    for (Program *program = state->programs; program < state->programs + PHASE_COUNT; program++)
        for (Buffer i = 1; i < program->arena.count; i++) {
            program->arena.buffers[i].offset = bytes;
            bytes += program->arena.buffers[i].bytes;
        }
    state->arena = aligned_alloc(DEVICE_ALIGNMENT, max_size(bytes, DEVICE_ALIGNMENT));
    assert_non_null(state->arena);
    return memset(state->arena, 0xff, bytes);
}

static void live_buffers_never_overlap(void **state) {
    for (uint64_t seed = 0; seed < affordable(GRAPHS); seed++) {
        const RigOptions options = {.device = *state, .request.micro_batches = 1 + seed % 3};
        const Form form = seed % 2 ? OBSERVED : PLAIN;
        Rig packed, spread;
        open_graph(&packed, seed, form, options);
        open_graph(&spread, seed, form, options);
        for (Phase phase = 0; phase < PHASE_COUNT; phase++)
            assert_no_overlap(packed.plan, &packed.plan->state->programs[phase].arena);
        void *memory = share_nothing(&spread);
        rig_assert_same_results(&packed, &spread, 0);
        free(memory);
        rig_close(&packed);
        rig_close(&spread);
    }
}

static void computing_again_to_save_memory_changes_no_bit(void **state) {
    (void)state;
    size_t saved = 0;
    for (uint64_t seed = 0; seed < 2 * GRAPHS; seed++) {
        char *text = graph_text(seed, PLAIN);
        Rig roomy, tight;
        rig_open(&roomy, text, (RigOptions){0});
        const PlanRequest request = {.micro_batches = 1, .byte_limit = roomy.plan->memory.total - 1};
        if (rig_try(&tight, text, (RigOptions){.request = request}) && tight.plan->micro_batches[PHASE_TEST] == 1) {
            assert_true(tight.plan->memory.total <= request.byte_limit);
            assert_no_overlap(tight.plan, &tight.plan->state->programs[PHASE_TRAIN].arena);
            rig_start(&tight);
            rig_assert_same_results(&roomy, &tight, 0);
            saved++;
        }
        rig_close(&roomy);
        rig_close(&tight);
        free(text);
    }
    assert_true(saved > GRAPHS / 4);
}

#define HEAD "|[scores]|type=dense|units=3|[cross_entropy]|type=softmax_loss"
#define TOWER \
    "[stem]|type=conv|filters=8|kernel=3|pad=same|activation=relu|[tower]|type=residual|filters=8|blocks=3" HEAD

static const char *anchor_name(const Rig *rig, Phase phase, const char *layer) {
    return rig->net.layers[plan_fused_into(rig->plan, phase, rig_layer(rig, layer))].name;
}

static void a_block_runs_as_two_kernels_in_tests_and_four_in_training(void **state) {
    static const char *const anchors[][1 + PHASE_COUNT] = {
        {"stem.relu", "stem", "stem"},
        {"tower.1.bn1", "tower.1.bn1", "tower.1.conv1"},
        {"tower.1.relu1", "tower.1.bn1", "tower.1.conv1"},
        {"tower.1.bn2", "tower.1.bn2", "tower.1.conv2"},
        {"tower.1.add", "tower.1.bn2", "tower.1.conv2"},
        {"tower.1.relu", "tower.1.bn2", "tower.1.conv2"},
    };
    Rig rig;
    rig_open(&rig, TOWER, (RigOptions){.device = *state, .request.deterministic = true});
    for (size_t i = 0; i < LENGTH(anchors); i++)
        for (Phase phase = 0; phase < PHASE_COUNT; phase++)
            assert_string_equal(anchor_name(&rig, phase, anchors[i][0]), anchors[i][1 + phase]);
    // The convolutions do the work of these two operations, so neither is called.
    const DeviceOperations operations = rig.device->operations;
    rig.device->operations.moments = NULL;
    rig_train(&rig);
    rig.device->operations.norm_apply = NULL;
    rig_infer(&rig);
    rig.device->operations = operations;
    rig_close(&rig);
}

// A block of ConvNeXt, and a shortcut with a scale of its own.
static void open_scaled_block(Rig *rig, const char *rate, Form form, RigOptions options) {
    const char *copy = form == SEPARATED ? "_copy" : "";
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    fputs("[stem]|type=conv|filters=4|kernel=1|[norm]|type=layer_norm|[fc]|type=conv|filters=4|kernel=1", out);
    end_node(out, "fc", form);
    fputs("|[gamma]|type=scale", out);
    end_node(out, "gamma", form);
    fprintf(out, "|[drop]|type=drop_path|rate=%s", rate);
    end_node(out, "drop", form);
    fprintf(out, "|[sum]|type=add|input=drop%s,stem|[left]|type=scale|input=sum", copy);
    end_node(out, "left", form);
    fputs("|[right]|type=scale|input=stem", out);
    end_node(out, "right", form);
    fprintf(out, "|[both]|type=add|input=left%s,right%s" HEAD, copy, copy);
    fclose(out);
    options.request.deterministic = true;
    rig_open(rig, text, options);
    free(text);
}

static void a_scale_fuses_as_a_norm_does_and_through_an_idle_drop(void **state) {
    for (size_t drops = 0; drops < 2; drops++)
        for (Form form = SEPARATED; form <= OBSERVED; form++) {
            Rig plain, other;
            open_scaled_block(&plain, drops ? "0.3" : "0", PLAIN, (RigOptions){.device = *state});
            open_scaled_block(&other, drops ? "0.3" : "0", form, (RigOptions){.device = *state});
            assert_string_equal(anchor_name(&plain, PHASE_TEST, "sum"), "fc");
            assert_string_equal(anchor_name(&plain, PHASE_TRAIN, "sum"), drops ? "sum" : "gamma");
            assert_int_equal(deferred_count(&plain), 1);
            rig_assert_same_results(&plain, &other, form == SEPARATED ? 2e-5 : 0);
            rig_close(&plain);
            rig_close(&other);
        }
}

static size_t training_calls(const char *layers) {
    char text[512];
    snprintf(text, sizeof text, "[stem]|type=conv|filters=6|kernel=1|%s" HEAD, layers);
    Rig rig;
    rig_open(&rig, text, (RigOptions){0});
    const size_t calls = rig.plan->state->programs[PHASE_TRAIN].arena.calls;
    rig_close(&rig);
    return calls;
}

static void layers_make_no_needless_pass(void **state) {
    (void)state;
    static const struct {
        const char *layers;
        size_t calls; // forward and backward
    } cases[] = {
        {"[a]|type=drop_path|rate=0|[b]|type=power|[c]|type=pad|pad=0|[d]|type=reshape|shape=6x2x10", 0},
        {"[a]|type=channel_shuffle|groups=2", 2},
        {"[a]|type=reshape", 2},
        {"[a]|type=scale|learn=false|shift=1", 1},
        // Each slice and each half of the concatenation is one copy each way. Only a gap needs zeros.
        {"[a]|type=slice|count=2|[b]|type=slice|input=stem|first=2|[c]|type=concat|input=b,a", 8},
        {"[a]|type=slice|count=2|[b]|type=slice|input=stem|first=3|[c]|type=concat|input=b,a", 9},
    };
    const size_t bare = training_calls("");
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_int_equal(training_calls(cases[i].layers) - bare, cases[i].calls);
}

static void a_squeeze_adds_its_gradient_without_storing_it(void **state) {
    (void)state;
    Rig rig;
    rig_open(&rig,
             "[a]|type=conv|filters=4|kernel=1|[mean]|type=avg_pool|global=true|[gate]|type=dense|units=4"
             "|activation=sigmoid|[gated]|type=mul|input=a,gate" HEAD,
             (RigOptions){0});
    rig.device->operations.pool_backward = NULL;
    rig.device->operations.add = NULL;
    rig_check_gradients(&rig, 8);
    rig_close(&rig);
}

// Each of twelve convolutions then keeps one tensor, where it would have two.
static void cheap_layers_need_not_keep_their_outputs(void **state) {
    (void)state;
    static const char *const layers[] = {"group_norm|groups=2|activation=relu", "layer_norm", "prelu", "scale"};
    const RigOptions large = {.shape = {8, 16, 16}, .request.micro_batches = 1};
    for (size_t k = 0; k < LENGTH(layers); k++) {
        char text[1500] = "";
        for (size_t i = 0; i < 12; i++)
            snprintf(text + strlen(text), sizeof text - strlen(text),
                     "|[c%zu]|type=conv|filters=8|kernel=1|[n%zu]|type=%s", i, i, layers[k]);
        strcat(text, HEAD);
        Rig roomy, tight;
        rig_open(&roomy, text, large);
        RigOptions capped = large;
        capped.request.byte_limit = roomy.plan->memory.total - 10 * (5 * shape_size(large.shape) * sizeof(float));
        rig_open(&tight, text, capped);
        rig_assert_same_results(&roomy, &tight, 0);
        rig_close(&roomy);
        rig_close(&tight);
    }
}

// The outputs come from inside the fusion too, and from uneven micro-batches.
static void a_folded_norm_gives_its_formula(void **state) {
    (void)state;
    enum { RECORDS = 5, CHANNELS = 4, PIXELS = 20, VALUES = RECORDS * CHANNELS * PIXELS };
    static const char text[] = "[a]|type=conv|filters=4|kernel=3|pad=1|bias=true|batch_norm=true|epsilon=0.1"
                               "|activation=relu";
    static const size_t outputs[] = {1, 3}; // a and a.relu
    RigOptions options = {.test_only = true, .request = {.outputs = outputs, .output_count = LENGTH(outputs)}};
    for (size_t micro_batches = 1; micro_batches <= 2; micro_batches++) {
        Rig rig;
        rig_open(&rig, text, options);
        assert_int_equal(plan_fused_into(rig.plan, PHASE_TEST, outputs[1]), outputs[0]);
        assert_int_equal(rig.plan->micro_batches[PHASE_TEST], micro_batches);
        rig_infer(&rig);
        float x[VALUES], y[VALUES];
        plan_read_output(rig.plan, 0, RECORDS, x);
        plan_read_output(rig.plan, 1, RECORDS, y);
        const float *gamma = rig_tensor(&rig, BLOCK_WEIGHTS, "a.bn.weight");
        const float *beta = rig_tensor(&rig, BLOCK_WEIGHTS, "a.bn.bias");
        const float *mean = rig_tensor(&rig, BLOCK_WEIGHTS, "a.bn.running_mean");
        const float *variance = rig_tensor(&rig, BLOCK_WEIGHTS, "a.bn.running_var");
        for (size_t i = 0; i < VALUES; i++) {
            const size_t c = i / PIXELS % CHANNELS;
            assert_true(fabs(y[i] - fmax(gamma[c] * (x[i] - mean[c]) / sqrt(variance[c] + 0.1) + beta[c], 0)) < 1e-5);
        }
        options.request.byte_limit = rig.plan->memory.total - 1;
        rig_close(&rig);
    }
}

static void every_limit_is_kept_or_refused_with_the_need(void **state) {
    RigOptions options = {.device = *state, .shape = {3, 24, 24}, .records = 13, .request.deterministic = true};
    Rig rig;
    size_t micro_batches = 1, total = 0;
    for (; rig_try(&rig, TOWER, options); rig_close(&rig)) {
        assert_true(!total || rig.plan->memory.total <= options.request.byte_limit);
        assert_true(rig.plan->micro_batches[PHASE_TRAIN] >= micro_batches);
        micro_batches = rig.plan->micro_batches[PHASE_TRAIN];
        total = rig.plan->memory.total;
        options.request.byte_limit = total - 1;
    }
    assert_int_equal(micro_batches, options.records);
    char need[64];
    snprintf(need, sizeof need, "the net needs %zu MiB", divide_up(total, 1 << 20));
    assert_fails(false, &rig.error, STATUS_MACHINE, need);
    rig_close(&rig);
}

static void memory_splits_a_batch_only_within_the_bounds(void **state) {
    RigOptions options = {.device = *state, .shape = {3, 24, 24}, .records = 13, .request.deterministic = true};
    options.request.split = (SplitBounds){.least = 2, .most = 3, .reason = "it is bound"};
    Rig rig;
    size_t seen = 0; // a bit for each count
    for (; rig_try(&rig, TOWER, options); rig_close(&rig)) {
        seen |= (size_t)1 << rig.plan->micro_batches[PHASE_TRAIN];
        options.request.byte_limit = rig.plan->memory.total - 1;
    }
    assert_int_equal(seen, 1 << 2 | 1 << 3);
    assert_fails(false, &rig.error, STATUS_INPUT, "since it is bound; `micro_batches = 4`");
    rig_close(&rig);
    options.request.micro_batches = 4;
    rig_open(&rig, TOWER, options);
    rig_close(&rig);
}

static void a_stored_split_keeps_the_size_of_its_parts(void **state) {
    (void)state;
    static const char choices[] = "device another\ntrain 32: 2\ntrain 16 forward a: direct\ntest 100: 5\n";
    static const size_t counts[][2] = {{32, 2}, {64, 4}, {16, 1}, {4, 1}, {47, 2}};
    for (size_t i = 0; i < LENGTH(counts); i++)
        assert_int_equal(plan_choices_split(choices, counts[i][0]), counts[i][1]);
    assert_int_equal(plan_choices_split("device another\ntrain 0: 0\n", 32), 0);
    assert_int_equal(plan_choices_split(NULL, 32), 0);
}

static void a_refusal_names_the_cap_also_when_the_batches_alone_pass_it(void **state) {
    (void)state;
    const PlanRequest request = {.byte_limit = 1, .outside_bytes = 440 << 20, .cap_bytes = 10 << 20};
    Rig rig;
    assert_fails(rig_try(&rig, TOWER, (RigOptions){.request = request}), &rig.error, STATUS_MACHINE, "only 10.0 MiB");
    assert_contains(rig.error.message, "needs 441 MiB");
    rig_close(&rig);
}

static void *refuse_to_allocate(Device *device, size_t bytes, Error *error) {
    (void)device, (void)error;
    fail_msg("a step allocates %zu bytes", bytes);
    return NULL;
}

static void a_step_allocates_nothing(void **state) {
    (void)state;
    Rig rig;
    rig_open(&rig, TOWER, (RigOptions){.request.micro_batches = 2});
    rig.device->runtime.allocate = rig.device->runtime.allocate_host = refuse_to_allocate;
    assert_true(rig_train(&rig) > 0 && rig_infer(&rig) > 0);
    rig_close(&rig);
}

int main(void) {
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_match_finite_differences),
        cmocka_unit_test(fusion_changes_only_rounding),
        cmocka_unit_test(metrics_anywhere_change_no_bit),
        cmocka_unit_test(a_reader_that_finishes_its_input_gives_the_same_results),
        cmocka_unit_test(every_activation_is_fused_where_relu_is),
        cmocka_unit_test(every_activation_fits_about_the_memory_of_relu),
        cmocka_unit_test(fusing_an_activation_does_not_raise_the_least_memory),
        cmocka_unit_test(a_norm_after_a_smooth_activation_has_the_bits_of_separate_layers),
        cmocka_unit_test(live_buffers_never_overlap),
        cmocka_unit_test(computing_again_to_save_memory_changes_no_bit),
        cmocka_unit_test(a_block_runs_as_two_kernels_in_tests_and_four_in_training),
        cmocka_unit_test(a_scale_fuses_as_a_norm_does_and_through_an_idle_drop),
        cmocka_unit_test(layers_make_no_needless_pass),
        cmocka_unit_test(a_squeeze_adds_its_gradient_without_storing_it),
        cmocka_unit_test(cheap_layers_need_not_keep_their_outputs),
        cmocka_unit_test(a_folded_norm_gives_its_formula),
        cmocka_unit_test(every_limit_is_kept_or_refused_with_the_need),
        cmocka_unit_test(memory_splits_a_batch_only_within_the_bounds),
        cmocka_unit_test(a_stored_split_keeps_the_size_of_its_parts),
        cmocka_unit_test(a_refusal_names_the_cap_also_when_the_batches_alone_pass_it),
        cmocka_unit_test(a_step_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, rig_open_cpu, rig_close_cpu);
}
