// Each layer type's gradients, what its keys do, and what the builder refuses.
#include "base/log.h"
#include "cpu/cpu.h"
#include "layers/registry.h"
#include "net/step.h"
#include "net/weights.h"
#include "test/support/rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CONV "type=conv|filters=3|kernel=3|pad=same"
#define HEAD "|[scores]|type=dense|units=3|[cross_entropy]|type=softmax_loss"

// Sections whose outputs broadcast against `before`, which is 3x5x4.
#define CHANNELS "|[channels]|type=dense|units=3|input=other"
#define PIXELS "|[pixels]|type=conv|filters=1|kernel=1|input=other"
#define ROWS "|[rows]|type=conv|filters=3|kernel=1x4|input=other"
#define COLUMNS "|[columns]|type=conv|filters=1|kernel=5x1|input=other"
#define ONE "|[one]|type=dense|units=1|input=other"
#define BROADCASTS(type)                                                                                           \
    "type=" type "|input=before,other|[same]|type=" type "|input=subject,subject",                                 \
        "type=" type "|input=before,data,other,before",                                                            \
        "type=" type "|input=data,before" CHANNELS "|[gated]|type=" type "|input=subject,channels",                \
        "type=" type "|input=before,data" PIXELS "|[gated]|type=" type "|input=pixels,subject",                    \
        "type=" type "|input=before,other" CHANNELS PIXELS "|[outer]|type=" type "|input=channels,pixels,subject", \
        "type=" type "|input=before,other" ROWS COLUMNS ONE "|[outer]|type=" type "|input=one,rows,columns,subject"
#define WIDE "|[wide]|type=conv|filters=6|kernel=1"

// NOLINTBEGIN(bugprone-suspicious-missing-comma): some samples are made of parts
// The keys of a section that follows the convolutions `other` and `before`; a head reads three scores instead.
static const char *const samples[] = {
    "type=conv|filters=4|kernel=3x2|stride=2x1|pad=1",
    "type=conv|filters=6|kernel=2|dilation=2|groups=3|activation=relu",
    "type=conv|filters=2|kernel=1|batch_norm=true|bias=true|activation=leaky_relu|slope=0.3",
    "type=conv|filters=2|kernel=1|batch_norm=true|frozen=true|lr_mult=0|activation=relu",
    "type=conv|filters=2|kernel=3|lr_mult=0|bias_lr_mult=1",
    "type=conv|filters=2|kernel=3|stride=2|pad=0,0,1,1",
    "type=conv|filters=3|kernel=3|groups=3|pad=2,0,0,1|activation=prelu",
    "type=conv|filters=4|kernel=3|standardize=true|standardize_epsilon=0.01",
    "type=conv|filters=3|kernel=2|groups=3|standardize=true|gain_factor=0.4|batch_norm=true|frozen=true|activation="
    "silu",
    "type=conv|filters=2|kernel=2|standardize=true|gain_factor=2|lr_mult=0|bias_lr_mult=1",
    "type=conv_transpose|filters=2|kernel=2|stride=2|activation=relu",
    "type=conv_transpose|filters=4|kernel=3x2|stride=2x3|pad=1,0,0,1|output_pad=1x2",
    "type=conv_transpose|filters=6|kernel=2|dilation=2|groups=3|pad=1|bias=false|activation=gelu",
    "type=conv_transpose|filters=3|kernel=4|stride=2|pad=same|groups=3|init=bilinear|[pool]|type=max_pool|kernel=2",
    "type=conv_transpose|filters=2|kernel=1|stride=2|batch_norm=true|activation=tanh",
    "type=conv_transpose|filters=2|kernel=3|lr_mult=0|bias_lr_mult=1",
    "type=conv_transpose|filters=3|kernel=3|pad=1|[sum]|type=add|input=subject,before",
    "type=conv_transpose|filters=8|kernel=1|[deep]|type=conv|filters=8|groups=8|kernel=1|batch_norm=true|[back]|"
    "type=conv_transpose|filters=8|kernel=3|groups=8|batch_norm=true",
    "type=upsample|factor=1",
    "type=upsample|factor=2x3|activation=tanh",
    "type=upsample|factor=2|mode=bilinear",
    "type=upsample|size=7x3|mode=bilinear|align_corners=true",
    "type=upsample|size=2x3|[back]|type=upsample|size=other|mode=bilinear|[sum]|type=add|input=back,before",
    "type=dense|units=4|activation=tanh",
    "type=dense|units=2|bias=false",
    "type=max_pool|kernel=3|stride=2|rounding=ceil",
    "type=max_pool|kernel=2|stride=1|pad=1",
    "type=max_pool|global=true",
    "type=avg_pool|kernel=3|stride=2|pad=1|rounding=ceil",
    "type=max_pool|kernel=3|stride=2|pad=0,1,2,0",
    "type=avg_pool|kernel=3|stride=2|pad=0,1,1,0|rounding=ceil",
    "type=avg_pool|kernel=3|stride=2|pad=1|rounding=ceil|count_padding=false",
    "type=avg_pool|kernel=3|stride=1|pad=2,0,1,1|count_padding=false",
    "type=avg_pool|global=true",
    "type=avg_pool|global=true|[gate]|type=dense|units=3|activation=sigmoid|[gated]|type=mul|input=before,gate",
    "type=avg_pool|global=true|[sum]|type=add|input=before,other|[gated]|type=add|input=sum,subject",
    "type=batch_norm",
    "type=batch_norm|frozen=true|activation=relu",
    "type=batch_norm|affine=none|debias=true|activation=silu",
    "type=batch_norm|affine=shift|epsilon=0.5",
    "type=group_norm|groups=1",
    "type=group_norm|groups=3|affine=none|activation=relu",
    "type=group_norm|groups=3|input=data" WIDE "|[pairs]|type=group_norm|groups=3|affine=scale|epsilon=0.3",
    "type=instance_norm",
    "type=instance_norm|affine=shift|activation=gelu",
    "type=layer_norm|epsilon=0.1",
    "type=layer_norm|affine=none|epsilon=0.1|[vector]|type=dense|units=7|[normed]|type=layer_norm|gamma_init=2",
    "type=lrn|size=3|alpha=2|activation=relu",
    "type=lrn|region=within|size=3|alpha=2|beta=0.6|k=2",
    "type=dropout|rate=0.3",
    "type=drop_path|rate=0.4|[sum]|type=add|input=subject,other",
    "type=drop_path|rate=0|[sum]|type=add|input=subject,other",
    "type=relu",
    "type=leaky_relu|slope=0.2",
    "type=tanh",
    "type=sigmoid",
    "type=sigmoid|[drop]|type=dropout",
    "type=gelu",
    "type=gelu_tanh",
    "type=silu",
    "type=relu6",
    "type=hard_sigmoid",
    "type=hard_swish",
    "type=mish",
    "type=elu",
    "type=elu|alpha=0.3",
    "type=prelu",
    "type=prelu|shared=true|slope=0.5",
    "type=prelu|input=data",
    "type=scale",
    "type=scale|input=data",
    "type=scale|shared=true|factor=2|shift=-1",
    "type=scale|affine=shift|shift=1, 0, -1",
    "type=scale|affine=scale|bare_name=true|activation=silu",
    "type=scale|affine=scale|[sum]|type=add|input=subject,other",
    "type=scale|affine=shift|[sum]|type=add|input=subject,other",
    "type=scale|[sum]|type=add|input=other,subject|activation=gelu",
    "type=scale|activation=relu|[pool]|type=max_pool|kernel=2",
    "type=scale|learn=false|factor=-2|shift=0.5",
    "type=scale|learn=false|factor=1, -2, 0.5|shift=0.5",
    "type=power",
    "type=power|shift=1",
    "type=power|exponent=2|factor=0.3|shift=-0.2",
    "type=power|exponent=2|factor=0.5|[root]|type=power|shift=1|exponent=-0.5",
    "type=add|input=before,other|activation=relu",
    "type=add|input=before,other,before,data",
    "type=add|input=before,other|factors=1, -0.5|activation=relu",
    "type=add|input=before,other,before|factors=0.3, 1, 2" CHANNELS
    "|[mixed]|type=add|input=channels,subject|factors=2, 1",
    BROADCASTS("add"),
    BROADCASTS("mul"),
    BROADCASTS("max"),
    "type=concat|input=before,data,other,before",
    "type=slice",
    "type=slice|first=1|count=1",
    "type=slice|count=1|[rest]|type=slice|input=before|first=1|[joined]|type=concat|input=rest,subject",
    "type=slice|count=1|[unused]|type=slice|input=before|first=1|count=1|[last]|type=slice|input=before|first=2"
    "|[joined]|type=concat|input=last,before,subject",
    "type=slice|count=2|[overlap]|type=slice|input=before|first=1|[product]|type=mul|input=overlap,subject",
    "type=channel_shuffle|groups=3" WIDE "|[shuffled]|type=channel_shuffle|groups=2",
    "type=reshape",
    "type=reshape|shape=3x2x10",
    "type=reshape|shape=10x3x2",
    "type=reshape|shape=6x5x2|split=3, 5, 2, 2|order=3, 0, 1, 2",
    "type=reshape|shape=4x5x3|split=2, 3, 10|order=2, 0, 1",
    "type=pad|pad=0",
    "type=pad|pad=1x2|value=0.5",
    "type=pad|pad=4,0,2,3|mode=reflect",
    "type=pad|pad=0,6,1,1|mode=edge",
    "type=crop|crop=1",
    "type=crop|crop=0,2,3,0",
    "type=crop|size=2x3",
    "type=crop|size=3|offset=2x0|[alike]|type=crop|input=other|size=subject|[sum]|type=add|input=alike,subject",
    "type=softmax",
    "type=residual|filters=3|blocks=2",
    "type=residual|filters=3|block_activation=prelu",
    "type=residual|filters=2|stride=2|style=bottleneck",
    "type=softmax_loss|label_smoothing=0.2|ignore_label=1|weight=2",
    "type=softmax_loss|target=policy",
    "type=softmax_loss|class_weights=0.5, 3, 1|label_smoothing=0.2|ignore_label=2",
    "type=softmax_loss|class_weights=0.5, 3, 1|mean_over=micro_batch",
    "type=sigmoid_loss|class_weights=0.5, 3, 1|target=policy",
    "type=mse_loss|weight=0.5",
    "type=mse_loss|target=policy",
    "type=sigmoid_loss|target=policy|weight=3",
    "type=l1_loss|weight=0.5",
    "type=l1_loss|target=policy",
    "type=huber_loss|weight=0.5",
    "type=huber_loss|target=policy|delta=0.3",
    "type=f1|[cross_entropy]|type=softmax_loss",
    "type=auc|[cross_entropy]|type=softmax_loss",
    "type=mae|target=policy|[squares]|type=mse_loss|target=policy",
    "type=accuracy|top_k=2|[cross_entropy]|type=softmax_loss",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static bool is_sample_of(const char *sample, const LayerType *type) {
    const char *name = sample + strlen("type=");
    return strcspn(name, "|") == strlen(type->name) && strncmp(name, type->name, strlen(type->name)) == 0;
}

static bool takes_rates(const LayerType *type) {
    for (size_t i = 0; i < LAYER_MAX_SHARED_KEYS; i++)
        if (type->shared_keys[i] == &rate_keys)
            return true;
    return false;
}

static void check_type(const LayerType *type, Device *device) {
    const bool is_head = type->traits & (TRAIT_LOSS | TRAIT_METRIC);
    size_t checked = 0;
    for (size_t i = 0; i < LENGTH(samples); i++) {
        if (!is_sample_of(samples[i], type))
            continue;
        // Each runs as it is, in two micro-batches, and, if it has tensors, with those frozen.
        const bool can_freeze = takes_rates(type) && !strstr(samples[i], "lr_mult");
        for (size_t form = 0; form < 2U + can_freeze; form++) {
            char text[1024];
            snprintf(text, sizeof text, "[other]|" CONV "|[before]|%s|[subject]%s|%s%s",
                     is_head ? "type=dense|units=3" : CONV, form == 2 ? "|lr_mult=0" : "", samples[i],
                     is_head ? "" : HEAD);
            Rig rig;
            rig_open(
                &rig, text,
                (RigOptions){.device = device, .request = {.deterministic = true, .micro_batches = form == 1 ? 2 : 1}});
            rig_check_gradients(&rig, affordable(12));
            rig_close(&rig);
        }
        checked++;
    }
    if (!checked && type != &dice_loss_type && type != &iou_type) // they take only masks, and have their own tests
        fail_msg("the type %s has no entry in `samples`", type->name);
    if (!is_head && type->forward && !type->onnx)
        fail_msg("the type %s has no `onnx` hook", type->name);
}

static void every_type_matches_finite_differences(void **state) {
    (void)state;
    Error error;
    Device *cpu = cpu_open(1, PRECISION_FP32, &error);
    assert_non_null(cpu);
    for (size_t i = 0; i < layer_registry.count; i++) {
        check_type(layer_registry.types[i], NULL);
        check_type(layer_registry.types[i], cpu);
    }
    cpu->runtime.close(cpu);
}

static Buffer hand_on_input(Step *step, const Layer *layer, const Fusion *fusion) {
    (void)fusion;
    return step_value(step, layer->inputs[0]);
}

static void hand_on_gradient(Step *step, const Layer *layer, const Fusion *fusion, Buffer dy) {
    (void)fusion;
    step_give_gradient(step, layer->inputs[0], dy, false);
}

// [sum] gives [same] and [early] one buffer. Were it not known as shared in [stem], [late] would add to it in place.
static void a_new_type_may_hand_on_a_shared_gradient(void **state) {
    (void)state;
    const LayerType identity = {
        .name = "identity", .expand = builder_expand_plain, .forward = hand_on_input, .backward = hand_on_gradient};
    const LayerType *const types[] = {&identity, &conv_type, &dense_type, &add_type, &softmax_loss_type};
    const LayerRegistry registry = {types, LENGTH(types), &data_type};
    Rig rig;
    rig_open(&rig,
             "[early]|" CONV "|[stem]|" CONV "|input=data|[late]|" CONV "|[same]|type=identity|input=stem"
             "|[sum]|type=add|input=same,early,late" HEAD,
             (RigOptions){.registry = &registry});
    rig_check_gradients(&rig, 12);
    rig_close(&rig);
}

static void uneven_micro_batches_with_ignored_labels_give_the_whole_gradient(void **state) {
    (void)state;
    static const char text[] = "[conv]|" CONV "|activation=relu|[norm]|type=batch_norm|frozen=true|[drop]|type=dropout"
                               "|[scores]|type=dense|units=3|[a]|type=softmax_loss|ignore_label=-1"
                               "|[b]|type=mse_loss|target=policy|weight=0.3|[accuracy]|type=accuracy";
    static const int32_t labels[] = {-1, -1, -1, 2, -1, 0, 1}; // as 3 + 2 + 2, none, one and both count
    Rig rigs[LENGTH(labels)];
    double losses[LENGTH(labels)];
    for (size_t i = 0; i < LENGTH(rigs); i++) {
        rig_open(&rigs[i], text, (RigOptions){.records = LENGTH(labels), .request.micro_batches = i + 1});
        assert_int_equal(rigs[i].plan->micro_batches[PHASE_TRAIN], i + 1);
        for (size_t n = 0; n < LENGTH(labels); n++)
            rigs[i].labels[n].label = labels[n];
        rig_train(&rigs[i]); // a step starts afresh, whatever the one before left
        losses[i] = rig_train(&rigs[i]);
        assert_true(fabs(losses[i] - losses[0]) < 1e-6 * losses[0]);
        rig_assert_same(&rigs[0], &rigs[i], BLOCK_GRADIENTS, 1e-6);
    }
    rig_check_gradients(&rigs[2], 6);
    for (size_t i = 0; i < LENGTH(rigs); i++)
        rig_close(&rigs[i]);
}

static void a_batch_of_ignored_labels_has_no_gradient(void **state) {
    (void)state;
    Rig rig;
    rig_open(&rig, "[conv]|" CONV HEAD "|ignore_label=0", (RigOptions){.records = 1});
    assert_true(rig_train(&rig) == 0);
    for (size_t i = 0; i < rig.net.trainable_floats; i++)
        assert_true(rig.plan->blocks[BLOCK_GRADIENTS][i] == 0);
    rig_close(&rig);
}

static void a_layer_as_target_is_held_constant(void **state) {
    (void)state;
    Rig rig;
    rig_open(&rig, "[teacher]|" CONV "|[pupil]|" CONV "|input=data|[distance]|type=mse_loss|target=teacher",
             (RigOptions){0});
    assert_false(net_find_tensor(&rig.net, "teacher.weight")->trainable);
    rig_check_gradients(&rig, 12);
    rig_close(&rig);
}

static struct {
    DeviceOperations real;
    size_t data_gradients, weight_gradients, norms;
} calls;

static void count_data_gradient(Device *device, const ConvDataGradientOp *op) {
    calls.data_gradients++;
    calls.real.conv_data_gradient(device, op);
}

static void count_weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    calls.weight_gradients++;
    calls.real.conv_weight_gradient(device, op);
}

static void count_norm(Device *device, const NormBackwardOp *op) {
    calls.norms++;
    calls.real.norm_backward(device, op);
}

static void frozen_layers_cost_no_gradient_work(void **state) {
    (void)state;
    static const struct {
        int first, second;
        size_t data_gradients, weight_gradients, norms, tensors;
    } cases[] = {{1, 1, 2, 3, 1, 7}, {0, 1, 1, 2, 0, 4}, {1, 0, 2, 2, 1, 5}, {0, 0, 0, 1, 0, 2}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "[first]|" CONV "|batch_norm=true|lr_mult=%d|[second]|" CONV "|lr_mult=%d" HEAD,
                 cases[i].first, cases[i].second);
        Rig rig;
        rig_open(&rig, text, (RigOptions){0});
        rig_check_gradients(&rig, 4);
        DeviceOperations *operations = &rig.device->operations;
        memset(&calls, 0, sizeof calls);
        calls.real = *operations;
        operations->conv_data_gradient = count_data_gradient;
        operations->conv_weight_gradient = count_weight_gradient;
        operations->norm_backward = count_norm;
        rig_train(&rig);
        assert_int_equal(calls.data_gradients, cases[i].data_gradients);
        assert_int_equal(calls.weight_gradients, cases[i].weight_gradients);
        assert_int_equal(calls.norms, cases[i].norms);
        size_t tensors = 0;
        for (size_t k = 0; k < rig.net.tensor_count; k++)
            tensors += rig.net.tensors[k].offset < rig.net.trainable_floats;
        assert_int_equal(tensors, cases[i].tensors);
        rig_close(&rig);
    }
}

static void start_values_have_the_stated_spread(void **state) {
    (void)state;
    enum { IN = 60, OUT = 340, COUNT = IN * OUT };
    const struct {
        const char *keys;
        double mean, deviation;
    } cases[] = {
        {"", 0, sqrt(2.0 / IN)},
        {"init_fan=out", 0, sqrt(2.0 / OUT)},
        {"init=xavier", 0, sqrt(2.0 / (IN + OUT))},
        {"init=xavier|init_fan=in", 0, sqrt(1.0 / IN)},
        {"init=gaussian|init_mean=1|init_std=0.3", 1, 0.3},
        {"init=uniform|init_min=-1|init_max=2", 0.5, 3 / sqrt(12)},
        {"init=constant|init_mean=0.25", 0.25, 0},
        {"init=leela", 0, 0.8796 * sqrt(2.0 / (IN + OUT))}, // a normal cut at ±2 has this deviation
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "[layer]|type=dense|units=%d|%s", OUT, cases[i].keys);
        Rig rig;
        rig_open(&rig, text, (RigOptions){.test_only = true});
        const float *weights = rig_tensor(&rig, BLOCK_WEIGHTS, "layer.weight");
        double sum = 0, squares = 0;
        for (size_t k = 0; k < COUNT; k++) {
            sum += weights[k] - cases[i].mean;
            squares += pow(weights[k] - cases[i].mean, 2);
        }
        assert_true(fabs(sum / COUNT) <= 0.03 * cases[i].deviation);
        assert_true(fabs(sqrt(squares / COUNT) - cases[i].deviation) <= 0.02 * cases[i].deviation);
        rig_close(&rig);
    }
}

static void identity_start_values_pass_the_input_on(void **state) {
    (void)state;
    static const char *const layers[] = {"conv|filters=4|kernel=3x5|pad=same|groups=2", "conv|filters=6|kernel=1",
                                         "dense|units=83"};
    enum { INPUTS = 4 * 5 * 4 };
    for (size_t i = 0; i < LENGTH(layers); i++) {
        char text[128];
        snprintf(text, sizeof text, "[a]|init=identity|bias=false|type=%s", layers[i]);
        const size_t outputs[] = {0, 1};
        const PlanRequest request = {.outputs = outputs, .output_count = LENGTH(outputs)};
        Rig rig;
        rig_open(&rig, text, (RigOptions){.shape = {4, 5, 4}, .test_only = true, .request = request});
        rig_infer(&rig);
        float x[INPUTS], y[2 * INPUTS];
        plan_read_output(rig.plan, 0, 1, x);
        plan_read_output(rig.plan, 1, 1, y);
        for (size_t k = 0; k < shape_size(rig.net.layers[1].shape); k++)
            assert_true(y[k] == (k < INPUTS ? x[k] : 0));
        rig_close(&rig);
    }
}

static void keys_give_tensors_their_names_values_and_rates(void **state) {
    (void)state;
    static const struct {
        const char *keys, *tensor;
        size_t count;
        float last, lr_mult, decay_mult;
    } cases[] = {
        {"scale", "a.weight", 3, 1, 1, 0},
        {"scale|factor=1, 2, -3|decay_mult=2|lr_mult=3", "a.weight", 3, -3, 3, 2},
        {"scale|factor=1, 2, 3|shift=4, 5, 6|bias_lr_mult=2", "a.bias", 3, 6, 2, 0},
        {"scale|shared=true|shift=7", "a.bias", 1, 7, 1, 0},
        {"scale|learn=false|factor=1, 2, 3|shift=7", "a.bias", 3, 7, 0, 0},
        {"scale|affine=scale|bare_name=true|factor=1e-6", "a", 3, 1e-6F, 1, 0},
        {"prelu", "a.weight", 3, 0.25F, 1, 0},
        {"prelu|shared=true|slope=0.1|decay_mult=1", "a.weight", 1, 0.1F, 1, 1},
        {"dense|units=2|activation=prelu|lr_mult=2|decay_mult=3", "a.prelu.weight", 2, 0.25F, 2, 0},
        {"add|input=data,data|activation=prelu|slope=0", "a.prelu.weight", 3, 0, 1, 0},
        {"layer_norm|gamma_init=0.5", "a.weight", 3, 0.5F, 1, 0},
        {"group_norm|groups=3|bias_init=2|lr_mult=0", "a.bias", 3, 2, 0, 0},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char text[128];
        snprintf(text, sizeof text, "[a]|type=%s", cases[i].keys);
        Rig rig;
        assert_succeeds(rig_try(&rig, text, (RigOptions){.test_only = true}), &rig.error);
        plan_initialise(rig.plan, 1);
        assert_true(rig_tensor(&rig, BLOCK_WEIGHTS, cases[i].tensor)[cases[i].count - 1] == cases[i].last);
        const NetTensor *tensor = net_find_tensor(&rig.net, cases[i].tensor);
        assert_int_equal(tensor->count, cases[i].count);
        assert_true(tensor->lr_mult == cases[i].lr_mult && tensor->decay_mult == cases[i].decay_mult);
        rig_close(&rig);
    }
}

static void alpha_is_the_elus_unless_the_type_has_its_own(void **state) {
    (void)state;
    Rig rig;
    rig_open(&rig, "[a]|type=lrn|alpha=2|activation=elu|[b]|" CONV "|activation=elu|alpha=2|[c]|type=elu|alpha=0",
             (RigOptions){.test_only = true});
    const Layer *plain = &rig.net.layers[rig_layer(&rig, "a.elu")], *flat = &rig.net.layers[rig_layer(&rig, "c")];
    assert_true(layer_activation(plain).slope == 1 && plain->fingerprint != flat->fingerprint);
    assert_true(layer_activation(&rig.net.layers[rig_layer(&rig, "b.elu")]).slope == 2);
    rig_close(&rig);
}

// The scale reads ones, so the gradient of each of its weights counts the values that its channel keeps.
static void drop_path_keeps_or_drops_whole_records(void **state) {
    (void)state;
    enum { RECORDS = 400 };
    Rig rig;
    rig_open(&rig,
             "[one]|type=power|factor=0|shift=1|[a]|type=scale|affine=scale|[drop]|type=drop_path|rate=0.25"
             "|[zero]|type=power|factor=0|[distance]|type=l1_loss|input=drop|target=zero",
             (RigOptions){.records = RECORDS});
    rig_train(&rig);
    const float *gradients = rig_tensor(&rig, BLOCK_GRADIENTS, "a.weight");
    const double kept = 3 * gradients[0] * 0.75 * RECORDS;
    assert_true(fabs(kept - round(kept)) < 0.01 && fabs(kept - 0.75 * RECORDS) < 30);
    assert_true(gradients[1] == gradients[0] && gradients[2] == gradients[0]);
    rig_close(&rig);
}

static void assert_refused(const char *text, const char *part) {
    Rig rig;
    assert_fails(rig_try(&rig, text, (RigOptions){0}), &rig.error, STATUS_INPUT, part);
    assert_contains(rig.error.message, "net.ini");
    rig_close(&rig);
}

static void faulty_nets_are_refused_with_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"[train]|steps=1", "there are no layers"},
        {"[trian]|steps=1", "name it [train]"},
        {"[a]|type=convv", "net.ini:2: [a] unknown type `convv`; did you mean `conv`?"},
        {"[a]|type=conv|filter=3|kernel=1", "filters\"?"},
        {"[a]|type=conv|filters=3", "kernel is missing"},
        {"[a]|type=relu|filters=3", "filters"},
        {"[Loss]|type=relu", "cannot name a layer"},
        {"[optimizer.a]|type=relu", "cannot name a layer"},
        {"[caf\xe9]|type=relu", "not UTF-8"},
        {"[first]|type=relu|[b]|type=relu|input=frist", "did you mean `first`?"},
        {"[a]|type=relu|input=b|[b]|type=relu", "does not come before"},
        {"[a]|type=relu|input=a", "does not come before"},
        {"[a]|type=relu|input=data,data", "takes one input"},
        {"[a]|type=add", "two or more inputs"},
        {"[a]|type=add|input=data,,data", "empty name"},
        {"[a]|type=dense|units=2|[b]|type=add|input=a,data", "add `a` (2x1x1) and `data` (3x5x4)"},
        {"[a]|type=dense|units=1|[b]|type=crop|crop=1x0|input=data|[c]|type=mul|input=a,b,data",
         "multiply `b` (3x3x4) and `data` (3x5x4), as each side must be equal or 1"},
        {"[a]|type=add|input=data,data|factors=1, 2, 3", "has 2 inputs, but `factors` gives 3"},
        {"[a]|type=max|input=data,data|factors=1, 2", "unknown key"},
        {"[a]|type=scale|factor=1, 2", "2 numbers for 3 channels"},
        {"[a]|type=scale|shared=true|shift=1, 2, 3", "the layer has one value"},
        {"[a]|type=slice|count=2|[b]|type=scale|factor=0,5", "write decimals with a point"},
        {"[a]|type=scale|bias_init=1", "from `shift`"},
        {"[a]|type=scale|bare_name=true", "only one tensor"},
        {"[__metadata__]|type=scale|affine=shift|bare_name=true", "safetensors files use that name"},
        {"[a.bias]|type=scale|affine=scale|bare_name=true|[a]|" CONV, "both make a tensor named `a.bias`"},
        {"[a]|type=elu|alpha=-1", "too small"},
        {"[a]|type=group_norm", "groups is missing"},
        {"[a]|type=group_norm|groups=2", "2 groups do not divide 3 channels"},
        {"[a]|type=channel_shuffle|groups=6", "6 groups do not divide 3 channels"},
        {"[a]|type=slice|first=3", "channels 0 to 2"},
        {"[a]|type=slice|first=1|count=3", "`count` of at most 2"},
        {"[a]|type=pad|pad=0,0,0,4|mode=reflect", "at most 4x3 pixels"},
        {"[a]|type=pad|pad=1, 2", "top, left, bottom, right"},
        {"[a]|type=crop|crop=1x2", "leaves nothing"},
        {"[a]|type=crop", "does not say what to cut"},
        {"[a]|type=crop|crop=1|size=2", "both given"},
        {"[a]|type=crop|size=6x1", "cannot cut 6x1 pixels"},
        {"[a]|type=crop|size=3|offset=2", "`offset` of at most 2x1"},
        {"[a]|type=upsample", "has no size"},
        {"[a]|type=deconv", "did you mean `conv_transpose`?"},
        {"[a]|type=upsample|scale_factor=2", "factor\"?"},
        {"[a]|type=upsample|factor=2|size=data", "both given"},
        {"[a]|type=upsample|size=0x4", "too small"},
        {"[a]|type=upsample|size=8,8", "write it like 3 or 1x7, or name an earlier layer"},
        {"[skip]|type=relu|[a]|type=upsample|size=skipp", "did you mean `skip`?"},
        {"[a]|type=upsample|size=b|[b]|type=relu", "does not come before"},
        {"[a]|type=conv_transpose|filters=4|kernel=1|groups=3", "3 groups do not divide"},
        {"[a]|type=conv_transpose|filters=1|kernel=2|stride=2|output_pad=2", "use at most 1x1"},
        {"[a]|type=conv_transpose|filters=1|kernel=1|pad=2", "leaves nothing"},
        {"[a]|type=dense|units=2|init=bilinear", "no window"},
        {"[a]|type=flatten", "`type = reshape`"},
        {"[a]|type=reshape|shape=4x4x4", "4x4x4 holds 64 values, but its input of 3x5x4 has 60"},
        {"[a]|type=reshape|split=3, 20", "give both"},
        {"[a]|type=reshape|split=3, 21|order=1, 0", "make 63 values"},
        {"[a]|type=reshape|split=1.5, 40|order=1, 0", "whole numbers"},
        {"[a]|type=reshape|split=3, 20|order=1, 1", "each of the axes 0 to 1 once"},
        {"[a]|type=reshape|split=3, 20|order=0, 2", "each of the axes 0 to 1 once"},
        {"[a]|type=reshape|split=60 1 1 1 1 1 1 1 1|order=0", "use at most 8"},
        {"[a]|type=dense|units=256|[b]|type=reshape|split=2 2 2 2 2 2 2 2|order=7 6 5 4 3 2 1 0",
         "two `reshape` layers"},
        {"[a]|type=drop_path|rate=1", "such as 0.1"},
        {"[a]|type=conv|filters=1|kernel=7x1|pad=0,9,1,9", "spans 7x1"},
        {"[a]|type=max_pool|kernel=2|pad=0,0,2,0", "whole windows"},
        {"[a]|type=dense|units=3|[b]|type=concat|input=a,data", "one height and width"},
        {"[a]|type=accuracy|[b]|type=relu|input=a", "yields no tensor"},
        {"[a]|type=conv|filters=4|kernel=1|groups=3", "3 groups do not divide"},
        {"[a]|type=conv|filters=4|kernel=3|dilation=2", "spans 5x5"},
        {"[a]|type=max_pool", "has no window"},
        {"[a]|type=max_pool|kernel=6", "larger than its input"},
        {"[a]|type=avg_pool|kernel=2|pad=2", "whole windows"},
        {"[a]|type=lrn|size=4", "odd `size`"},
        {"[a]|type=dropout|rate=1", "would zero everything"},
        {"[a]|type=dense|units=1|init=uniform|init_min=2", "above `init_max`"},
        {"[a]|" CONV "|batch_norm=true|[a.bn]|type=relu", "both make a layer named `a.bn`"},
        {"[a]|type=dense|units=1|[b]|type=softmax_loss", "`sigmoid_loss`"},
        {"[a]|type=dense|units=3|[b]|type=mse_loss|target=lable", "did you mean `label`?"},
        {"[a]|type=dense|units=3|[b]|type=mse_loss|target=winner", "which the data lacks"},
        {"[a]|type=dense|units=4|[b]|type=mse_loss|target=policy", "make that layer yield 3"},
        {"[a]|type=dense|units=4|[b]|type=mse_loss|target=data", "make them agree"},
        {"[a]|type=dense|units=3", "no loss to train on"},
        {"[a]|type=dense|units=3|lr_mult=0|[b]|type=softmax_loss", "no weights"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

// `opening`, then `count` times `part` between numbers. The caller frees it.
static char *repeated(const char *opening, const char *before, const char *after, size_t count) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    fputs(opening, out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%.*zu%s", before, *after != '\0', *after ? i : 0, after);
    fclose(out);
    return text;
}

static void limits_hold_exactly(void **state) {
    (void)state;
    static const struct {
        const char *opening, *before, *after;
        size_t most;
        const char *message;
    } cases[] = {
        {"", "|[n", "]|type=tanh", NET_MAX_LAYERS - 1, "past 4096 layers"},
        {"", "|[n", "]|type=accuracy", MAX_HEADS, "past 64 losses and metrics"},
        {"[sum]|type=add|input=data", ",data", "", NET_MAX_INPUTS - 1, "over 64 inputs"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char *fitting = repeated(cases[i].opening, cases[i].before, cases[i].after, cases[i].most);
        char *beyond = repeated(cases[i].opening, cases[i].before, cases[i].after, cases[i].most + 1);
        Rig rig;
        rig_open(&rig, fitting, (RigOptions){.test_only = true});
        rig_infer(&rig);
        rig_close(&rig);
        assert_refused(beyond, cases[i].message);
        free(fitting);
        free(beyond);
    }
}

static void huge_sizes_are_refused_before_any_memory_is_taken(void **state) {
    (void)state;
    assert_refused("[a]|type=residual|filters=3|blocks=4096", "past 4096 layers");
    assert_refused("[a]|type=conv|filters=16777216|kernel=1|pad=32768", "over the limit of 2147483647");
    assert_refused("[a]|type=dense|units=16777216|[b]|type=dense|units=16777216", "weights in one tensor");
    assert_refused("[a]|type=dense|units=18446744073709551617", "units");
    assert_refused("[a]|type=max_pool|kernel=257|pad=128", "over 65536 pixels");
}

static void keys_without_effect_are_pointed_out(void **state) {
    (void)state;
    Rig rig;
    capture_messages();
    const bool planned = rig_try(&rig, "[a]|" CONV "|slope=0.1|alpha=2|init_std=1|epsilon=1" HEAD, (RigOptions){0});
    const char *messages = captured_messages();
    assert_succeeds(planned, &rig.error);
    assert_contains(messages, "`slope` has no effect");
    assert_contains(messages, "`alpha` has no effect");
    assert_contains(messages, "`init_std` has no effect");
    assert_contains(messages, "`epsilon` has no effect");
    rig_close(&rig);
}

int main(void) {
    log_set_quiet(true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_matches_finite_differences),
        cmocka_unit_test(a_new_type_may_hand_on_a_shared_gradient),
        cmocka_unit_test(uneven_micro_batches_with_ignored_labels_give_the_whole_gradient),
        cmocka_unit_test(a_batch_of_ignored_labels_has_no_gradient),
        cmocka_unit_test(a_layer_as_target_is_held_constant),
        cmocka_unit_test(frozen_layers_cost_no_gradient_work),
        cmocka_unit_test(start_values_have_the_stated_spread),
        cmocka_unit_test(identity_start_values_pass_the_input_on),
        cmocka_unit_test(keys_give_tensors_their_names_values_and_rates),
        cmocka_unit_test(alpha_is_the_elus_unless_the_type_has_its_own),
        cmocka_unit_test(drop_path_keeps_or_drops_whole_records),
        cmocka_unit_test(faulty_nets_are_refused_with_the_cause),
        cmocka_unit_test(limits_hold_exactly),
        cmocka_unit_test(huge_sizes_are_refused_before_any_memory_is_taken),
        cmocka_unit_test(keys_without_effect_are_pointed_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
