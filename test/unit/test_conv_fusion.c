// What the CPU fuses into 1×1 and depthwise convolutions, on seeded random mobile nets, and its prepared weights.
#include "base/log.h"
#include "base/random.h"
#include "cpu/cpu.h"
#include "plan/state.h"
#include "test/support/rig.h"

#include <stdlib.h>

#define NETS affordable(60)
enum { CHANNELS = 5 };

#define HEAD "|[mean]|type=avg_pool|global=true|[scores]|type=dense|units=3|[cross_entropy]|type=softmax_loss"

typedef struct {
    uint64_t seed, draws;
    bool observed; // a metric reads every layer
    FILE *out;
    size_t count; // of sections, which are named n0, n1, ...
} Writer;

static size_t draw(Writer *writer, size_t bound) {
    return random_below(writer->seed, writer->draws++, bound);
}

#define PICK(writer, words) (words)[draw(writer, LENGTH(words))]

static void begin_section(Writer *writer, size_t input) {
    if (writer->observed)
        fprintf(writer->out, "|[metric%zu]|type=accuracy|input=n%zu", writer->count, writer->count - 1);
    fprintf(writer->out, "|[n%zu]|input=n%zu", writer->count++, input);
}

// The activations are smooth, so that rounding decides no derivative.
static void write_activation(Writer *writer) {
    static const char *const activations[] = {"silu", "tanh", "gelu", "elu"};
    if (draw(writer, 3) == 0)
        return;
    begin_section(writer, writer->count - 1);
    fprintf(writer->out, "|type=%s", PICK(writer, activations));
}

// A convolution, mostly with a norm.
static void write_unit(Writer *writer, size_t input, size_t filters, const char *window) {
    static const char *const convs[] = {
        "|bias=false", "|bias=false", "|bias=false", "|bias=false", "", "|lr_mult=0", "|bias=false|standardize=true"};
    static const char *const norms[] = {
        "", "", "", "", "|affine=none", "|lr_mult=0", "|frozen=true", "|frozen=true|lr_mult=0"};
    begin_section(writer, input);
    fprintf(writer->out, "|type=conv|filters=%zu|%s%s", filters, window, PICK(writer, convs));
    if (draw(writer, 6) == 0)
        return;
    begin_section(writer, writer->count - 1);
    fprintf(writer->out, "|type=batch_norm%s", PICK(writer, norms));
}

static void write_block(Writer *writer) {
    const size_t input = writer->count - 1, width = 6 + draw(writer, 15), stride = draw(writer, 4) ? 1 : 2;
    char window[64];
    snprintf(window, sizeof window, "kernel=3|pad=1|stride=%zu|groups=%zu", stride, width);
    if (draw(writer, 4)) {
        write_unit(writer, input, width, "kernel=1");
        write_activation(writer);
        write_unit(writer, writer->count - 1, width, window);
        write_activation(writer);
    } else if (stride > 1) {
        return;
    }
    write_unit(writer, writer->count - 1, CHANNELS, "kernel=1");
    const size_t branch = writer->count - 1, shortcut = stride > 1 ? 0 : draw(writer, 4);
    if (shortcut == 1)
        write_unit(writer, input, CHANNELS, "kernel=1");
    if (shortcut) {
        const size_t other = shortcut == 1 ? writer->count - 1 : input;
        begin_section(writer, branch);
        fprintf(writer->out, ",n%zu|type=add", other);
    }
    write_activation(writer);
}

static void open_net(Rig *rig, uint64_t seed, bool observed, Device *device) {
    char *text = NULL;
    size_t length;
    Writer writer = {seed, 0, observed, open_memstream(&text, &length), 1};
    fprintf(writer.out, "[n0]|type=conv|filters=%d|kernel=1|lr_mult=%zu", CHANNELS, draw(&writer, 2));
    for (size_t i = 0; i < 3; i++)
        write_block(&writer);
    fputs(HEAD, writer.out);
    fclose(writer.out);
    const PlanRequest request = {.deterministic = true, .micro_batches = 1 + seed % 2};
    rig_open(rig, text, (RigOptions){device, {2, 24, 25}, 3, .request = request});
    free(text);
}

static void fused_nets_give_what_the_plain_reference_gives(void **state) {
    size_t norms_before = 0, norms_after = 0, expansions = 0;
    for (uint64_t seed = 0; seed < NETS; seed++) {
        Rig fused, plain;
        open_net(&fused, seed, false, *state);
        open_net(&plain, seed, false, NULL);
        const Program *programs = fused.plan->state->programs;
        for (size_t i = 0; i < fused.net.layer_count; i++) {
            const Fusion *chain = &programs[PHASE_TRAIN].fusions[i];
            norms_before += chain->fuses_gradients && chain->finishes_input;
            norms_after += chain->finishes_gradient;
            expansions += programs[PHASE_TEST].fusions[i].expands;
        }
        rig_assert_same_results(&plain, &fused, 1e-4);
        rig_close(&fused);
        rig_close(&plain);
    }
    assert_true(norms_before > NETS && norms_after > NETS && expansions > NETS / 2);
}

static void a_metric_inside_a_fusion_changes_no_bit(void **state) {
    for (uint64_t seed = 0; seed < NETS; seed++) {
        Rig plain, observed;
        open_net(&plain, seed, false, *state);
        open_net(&observed, seed, true, *state);
        rig_assert_same_results(&plain, &observed, 0);
        rig_close(&plain);
        rig_close(&observed);
    }
}

#define BLOCK                                                                                                         \
    "[stem]|type=conv|filters=4|kernel=3|pad=1|[wide]|type=conv|filters=16|kernel=1|batch_norm=true|activation=relu6" \
    "|[each]|type=conv|filters=16|groups=16|kernel=3|pad=1|batch_norm=true|activation=relu6"                          \
    "|[narrow]|type=conv|filters=4|kernel=1"

static void the_norms_inside_a_block_take_no_pass_of_their_own(void **state) {
    Rig rig;
    rig_open(&rig, BLOCK HEAD, (RigOptions){*state, .request.deterministic = true});
    const DeviceOperations operations = rig.device->operations;
    rig.device->operations.norm_apply = NULL;
    rig.device->operations.norm_backward = NULL;
    rig.device->operations.activate_backward = NULL;
    assert_true(rig_train(&rig) > 0);
    rig.device->operations = operations;
    rig_close(&rig);
}

static void open_for_inference(Rig *rig, Device *device, uint64_t records, size_t byte_limit) {
    const PlanRequest request = {.deterministic = true, .records = records, .byte_limit = byte_limit};
    rig_open(rig, BLOCK HEAD, (RigOptions){device, .test_only = true, .request = request});
}

static void prepared_weights_follow_the_stored_ones(void **state) {
    Rig kept, brief;
    open_for_inference(&kept, *state, 1000, 0);
    open_for_inference(&brief, *state, 5, 0);
    assert_true(kept.plan->memory.prepared > 0 && brief.plan->memory.prepared == 0);
    const double before = rig_infer(&brief);
    assert_true(rig_infer(&kept) == before && rig_infer(&kept) == before);
    plan_initialise(kept.plan, 7);
    plan_initialise(brief.plan, 7);
    const double after = rig_infer(&brief);
    assert_true(after != before && rig_infer(&kept) == after);
    rig_close(&kept);
    rig_close(&brief);
}

static void prepared_weights_take_only_the_room_that_is_left(void **state) {
    Rig roomy, tight;
    open_for_inference(&roomy, *state, 0, 0);
    open_for_inference(&tight, *state, 0, roomy.plan->memory.total - 1);
    assert_true(tight.plan->memory.total < roomy.plan->memory.total);
    assert_true(tight.plan->memory.prepared > 0 && tight.plan->memory.arena == roomy.plan->memory.arena);
    for (size_t i = 0; i < 2; i++)
        assert_true(rig_infer(&tight) == rig_infer(&roomy));
    rig_close(&roomy);
    rig_close(&tight);
}

// A dilated window or a stride may reach over the whole image.
static void threads_take_no_copies_of_the_image(void **state) {
    static const char *const windows[] = {"kernel=3|dilation=30|pad=30", "kernel=1|stride=256"};
    Error error;
    Device *many = cpu_open(8, PRECISION_FP32, &error);
    assert_succeeds(many, &error);
    for (size_t i = 0; i < LENGTH(windows); i++) {
        char text[256];
        snprintf(
            text, sizeof text,
            "[wide]|type=conv|filters=128|kernel=1|batch_norm=true|[each]|type=conv|filters=128|groups=128|%s" HEAD,
            windows[i]);
        size_t bytes[2];
        for (size_t k = 0; k < 2; k++) {
            Rig rig;
            const PlanRequest request = {.deterministic = true, .estimate = true};
            assert_succeeds(rig_try(&rig, text, (RigOptions){k ? many : *state, {1, 256, 256}, 1, .request = request}),
                            &rig.error);
            bytes[k] = rig.plan->memory.arena;
            rig_close(&rig);
        }
        assert_true(bytes[1] < bytes[0] + bytes[0] / 20);
    }
    many->runtime.close(many);
}

int main(void) {
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_nets_give_what_the_plain_reference_gives),
        cmocka_unit_test(a_metric_inside_a_fusion_changes_no_bit),
        cmocka_unit_test(the_norms_inside_a_block_take_no_pass_of_their_own),
        cmocka_unit_test(threads_take_no_copies_of_the_image),
        cmocka_unit_test(prepared_weights_follow_the_stored_ones),
        cmocka_unit_test(prepared_weights_take_only_the_room_that_is_left),
    };
    return cmocka_run_group_tests(tests, rig_open_cpu, rig_close_cpu);
}
