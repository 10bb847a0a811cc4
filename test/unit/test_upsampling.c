// What the keys of conv_transpose, upsample and crop mean. test_layers.c holds their gradients.
#include "base/log.h"
#include "interop/channel_swap.h"
#include "test/support/rig.h"

#include <math.h>

#define HEAD "|[scores]|type=dense|units=3|[cross_entropy]|type=softmax_loss"

static void outputs_have_pytorchs_sizes(void **state) {
    (void)state;
    static const struct {
        const char *text;
        size_t h, w; // for an input of 5x4
    } cases[] = {
        {"[a]|type=conv_transpose|filters=1|kernel=3|stride=2", 11, 9},
        {"[a]|type=conv_transpose|filters=1|kernel=3|stride=2|pad=1|output_pad=1x0", 10, 7},
        {"[a]|type=conv_transpose|filters=1|kernel=2|dilation=3|pad=1,0,2,0", 5, 7},
        {"[a]|type=conv_transpose|filters=1|kernel=3x4|stride=2|pad=same", 10, 8},
        {"[a]|type=conv_transpose|filters=1|kernel=1x2|stride=3x1|pad=same", 15, 4},
        {"[a]|type=conv_transpose|filters=1|kernel=3|stride=2|pad=same|output_pad=1", 10, 8},
        {"[a]|type=upsample|factor=3x1", 15, 4},
        {"[7]|type=crop|crop=1|[a]|type=upsample|size=7", 7, 7},
        {"[1.a]|type=crop|crop=1|[a]|type=upsample|input=data|size=1.a", 3, 2},
        {"[a]|type=pad|pad=3|[b]|type=crop|size=Data", 5, 4},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        Rig rig;
        rig_open(&rig, cases[i].text, (RigOptions){.test_only = true});
        assert_int_equal(rig.net.layers[rig.net.output].shape.h, cases[i].h);
        assert_int_equal(rig.net.layers[rig.net.output].shape.w, cases[i].w);
        rig_close(&rig);
    }
}

enum { MOST_VALUES = 512, ARENA_BYTES = 800 << 10 };

// Of two layers, for one record.
static void read_outputs(Rig *rig, const char *text, const size_t layers[2], float values[2][MOST_VALUES]) {
    rig_open(rig, text,
             (RigOptions){.records = 1, .test_only = true, .request = {.outputs = layers, .output_count = 2}});
    rig_infer(rig);
    for (size_t i = 0; i < 2; i++)
        plan_read_output(rig->plan, i, 1, values[i]);
}

static void assert_same_outputs(const char *text, size_t first, size_t second) {
    Rig rig;
    float values[2][MOST_VALUES];
    read_outputs(&rig, text, (size_t[]){first, second}, values);
    assert_true(shape_equal(rig.net.layers[first].shape, rig.net.layers[second].shape));
    for (size_t i = 0; i < shape_size(rig.net.layers[first].shape); i++)
        assert_true(fabsf(values[0][i] - values[1][i]) < 1e-6F);
    rig_close(&rig);
}

// Away from the edges, where one repeats the last pixel and the other has zeros.
static void bilinear_weights_interpolate(void **state) {
    (void)state;
#define INTERPOLATED "|[b]|type=upsample|factor=2x3|mode=bilinear|[c]|type=crop|crop=1"
#define TRANSPOSED "|[d]|type=conv_transpose|input=data|kernel=4x5|stride=2x3|pad=2|bias=false"
    assert_same_outputs(INTERPOLATED TRANSPOSED "|filters=3|init=bilinear", 2, 3);
    assert_same_outputs(INTERPOLATED TRANSPOSED "|filters=3|init=bilinear|groups=3", 2, 3);
    assert_same_outputs(
        "[sum]|type=conv|filters=2|kernel=1|init=constant|init_mean=1|bias=false" INTERPOLATED TRANSPOSED
        "|filters=2|init=bilinear_all",
        3, 4);
}

static void a_crop_is_centred_unless_it_has_an_offset(void **state) {
    (void)state;
    assert_same_outputs("[a]|type=crop|size=2x1|[b]|type=crop|input=data|crop=1,1,2,2", 1, 2);
    assert_same_outputs("[a]|type=crop|size=2x1|offset=3x0|[b]|type=crop|input=data|crop=3,0,0,3", 1, 2);
}

static void a_size_takes_neither_memory_nor_a_gradient(void **state) {
    (void)state;
#define SIZED(size)                                                                                                    \
    "[model]|type=conv|filters=64|kernel=1|pad=8|[a]|type=conv|input=data|filters=64|kernel=1|[b]|type=upsample|" size \
        HEAD
    Rig named, numbered;
    rig_open(&named, SIZED("size=model"), (RigOptions){0});
    rig_open(&numbered, SIZED("size=21x20"), (RigOptions){0});
    assert_int_equal(named.net.layers[rig_layer(&named, "b")].size_from, rig_layer(&named, "model"));
    assert_false(net_find_tensor(&named.net, "model.weight")->trainable);
    assert_int_equal(named.plan->memory.arena, numbered.plan->memory.arena);
    rig_close(&named);
    rig_close(&numbered);
}

static void a_transposed_convolution_counts_and_names_its_passes(void **state) {
    Rig rig;
    rig_open(&rig,
             "[a]|type=conv_transpose|filters=4|kernel=3|stride=2|algorithm=direct"
             "|[b]|type=conv_transpose|filters=6|groups=2|kernel=2|lr_mult=0|bias_lr_mult=1" HEAD,
             (RigOptions){.device = *state, .request.deterministic = true});
    const double first = 2 * 20 * 3 * 4 * 9, second = 2 * 99 * 4 * 3 * 4, dense = 2 * 720 * 3;
    assert_true(rig.net.flops == first + second + dense);
    assert_true(rig.net.training_flops == 2 * first + 2 * second + 3 * dense);
    assert_contains(plan_algorithm(rig.plan, PHASE_TEST, 1, PASS_FORWARD), "direct");
    assert_null(plan_algorithm(rig.plan, PHASE_TRAIN, 1, PASS_DATA_GRADIENT));
    assert_null(plan_algorithm(rig.plan, PHASE_TRAIN, 2, PASS_WEIGHT_GRADIENT));
    rig_close(&rig);
}

// Its neighbours would all fuse with an ordinary convolution.
static void a_tuned_cpu_under_a_cap_agrees_with_the_reference(void **state) {
    static const char text[] = "[a]|type=conv|filters=16|kernel=1|batch_norm=true|frozen=true|activation=relu"
                               "|[b]|type=conv_transpose|filters=32|kernel=1"
                               "|[c]|type=conv|filters=32|groups=32|kernel=3|pad=1|activation=silu"
                               "|[d]|type=conv_transpose|filters=16|kernel=3|pad=1|activation=silu"
                               "|[e]|type=conv_transpose|filters=8|kernel=4|stride=2|pad=same|activation=tanh"
                               "|[mean]|type=avg_pool|global=true" HEAD;
    RigOptions options = {.shape = {3, 24, 24}, .records = 3};
    Rig reference, roomy, capped;
    rig_open(&reference, text, options);
    options.device = *state;
    rig_open(&roomy, text, options);
    options.request.byte_limit = roomy.plan->memory.total - roomy.plan->memory.arena + ARENA_BYTES;
    rig_open(&capped, text, options);
    assert_true(capped.plan->micro_batches[PHASE_TRAIN] > 1);
    const double loss = rig_train(&reference);
    for (size_t i = 0; i < 2; i++) {
        Rig *rig = i ? &capped : &roomy;
        assert_true(fabs(rig_train(rig) - loss) < 1e-5 * loss && fabs(rig_infer(rig) - loss) < 1e-5 * loss);
        rig_assert_same(&reference, rig, BLOCK_GRADIENTS, 1e-4);
        rig_close(rig);
    }
    rig_close(&reference);
}

static void swapped_colours_move_whole_rows_of_weights(void **state) {
    (void)state;
    Rig rig;
    rig_open(&rig,
             "[a]|type=conv_transpose|filters=6|groups=3|kernel=1|[b]|type=upsample|factor=2"
             "|[c]|type=conv_transpose|filters=1|kernel=1",
             (RigOptions){.test_only = true});
    ChannelSwap swap;
    assert_succeeds(channel_swap_plan(&swap, &rig.net, &rig.error), &rig.error);
    static const char *const names[] = {"a.weight", "a.bias", "c.weight"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        float values[] = {0, 1, 2, 3, 4, 5};
        channel_swap_apply(&swap, net_find_tensor(&rig.net, names[i]), values);
        assert_memory_equal(values, ((float[]){4, 5, 2, 3, 0, 1}), sizeof values);
    }
    channel_swap_free(&swap);
    rig_close(&rig);
}

int main(void) {
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_have_pytorchs_sizes),
        cmocka_unit_test(bilinear_weights_interpolate),
        cmocka_unit_test(a_crop_is_centred_unless_it_has_an_offset),
        cmocka_unit_test(a_size_takes_neither_memory_nor_a_gradient),
        cmocka_unit_test(a_transposed_convolution_counts_and_names_its_passes),
        cmocka_unit_test(a_tuned_cpu_under_a_cap_agrees_with_the_reference),
        cmocka_unit_test(swapped_colours_move_whole_rows_of_weights),
    };
    return cmocka_run_group_tests(tests, rig_open_cpu, rig_close_cpu);
}
