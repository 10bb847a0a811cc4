// An imported net starts from the distributions that Caffe's fillers draw from.
#include "base/file.h"
#include "interop/caffe/import.h"
#include "layers/registry.h"
#include "net/build.h"
#include "net/weights.h"
#include "test/support/testing.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { COUNT = 20000 }; // the input's channels, and the outputs of each layer

typedef struct {
    double mean, deviation;
    double reach; // the greatest distance from the mean, in deviations
    double zero_share;
} Sample;

static void import_net(const char *layers, Config *config, Net *net) {
    char text[1024], path[4096];
    snprintf(path, sizeof path, "%s/ctrain-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    snprintf(text, sizeof text, "input: 'data' input_dim: [1, %d, 1, 1] %s", COUNT, layers);
    Error error;
    assert_int_equal(close(mkstemp(path)), 0);
    assert_succeeds(file_write(path, text, strlen(text), &error), &error);
    char *ini = caffe_import(path, ".", &error);
    unlink(path);
    assert_succeeds(ini && config_parse(config, ini, strlen(ini), "net.ini", &error), &error);
    assert_succeeds(net_build(net, &layer_registry, config, (Shape){COUNT, 1, 1}, &error), &error);
    free(ini);
}

// Of the first COUNT values.
static Sample sample_of(const char *layers, const char *tensor_name) {
    Config config;
    Net net;
    import_net(layers, &config, &net);
    const NetTensor *tensor = net_find_tensor(&net, tensor_name);
    assert_non_null(tensor);
    static float values[COUNT];
    net_fill_tensor(tensor, 1, 0, COUNT, values);
    net_free(&net);
    config_free(&config);
    Sample sample = {0};
    double sum = 0, squares = 0, farthest = 0;
    for (size_t i = 0; i < COUNT; i++)
        sum += values[i];
    sample.mean = sum / COUNT;
    for (size_t i = 0; i < COUNT; i++) {
        sample.zero_share += values[i] == 0 ? 1.0 / COUNT : 0;
        squares += pow(values[i] - sample.mean, 2);
        farthest = fmax(farthest, fabs(values[i] - sample.mean));
    }
    sample.deviation = sqrt(squares / COUNT);
    sample.reach = farthest ? farthest / sample.deviation : 0;
    return sample;
}

#define LAYER(type, settings) "layer { name: 'a' type: '" type "' bottom: 'data' top: 'a' " settings " }"

static void every_bias_takes_every_filler(void **state) {
    (void)state;
    static const char *const places[] = {
        "layer { type: 'InnerProduct' inner_product_param { num_output: 20000 bias_filler",
        "layer { type: 'Scale' scale_param { bias_term: true bias_filler",
        "layer { type: 'Bias' bias_param { filler",
        ("layer { name: 'a' type: 'BatchNorm' bottom: 'data' top: 'data' } "
         "layer { type: 'Scale' scale_param { bias_term: true bias_filler"),
    };
    const struct {
        const char *fields;
        double mean, deviation;
        bool uniform;
    } fillers[] = {
        {"value: 0.5", 0.5, 0, false},
        {"type: 'positive_unitball'", 1, 0, false},
        {"type: 'gaussian' mean: -1 std: 0.3", -1, 0.3, false},
        {"type: 'uniform' min: -1 max: 2", 0.5, 3 / sqrt(12), true},
        {"type: 'xavier' std: 0.1", 0, 1, true},
        {"type: 'xavier' variance_norm: FAN_OUT", 0, sqrt(1.0 / COUNT), true},
        {"type: 'msra'", 0, sqrt(2), false},
        {"type: 'msra' variance_norm: AVERAGE", 0, sqrt(4.0 / (1 + COUNT)), false},
    };
    for (size_t place = 0; place < LENGTH(places); place++)
        for (size_t i = 0; i < LENGTH(fillers); i++) {
            char layers[512];
            snprintf(layers, sizeof layers, "%s { %s } } name: 'a' bottom: 'data' top: 'a' }", places[place],
                     fillers[i].fields);
            const Sample sample = sample_of(layers, "a.bias");
            assert_true(fabs(sample.mean - fillers[i].mean) <= 0.03 * fillers[i].deviation);
            assert_true(fabs(sample.deviation - fillers[i].deviation) <= 0.02 * fillers[i].deviation);
            assert_true(fillers[i].deviation == 0 || (fillers[i].uniform ? sample.reach < 1.8 : sample.reach > 3));
        }
}

static void sparse_keeps_that_many_of_the_outputs(void **state) {
    (void)state;
    const Sample samples[] = {
        sample_of(LAYER("InnerProduct",
                        "inner_product_param { num_output: 60 weight_filler { type: 'gaussian' sparse: 15 } }"),
                  "a.weight"),
        sample_of(LAYER("Bias", "bias_param { filler { type: 'gaussian' sparse: 5000 } }"), "a.bias"),
    };
    for (size_t i = 0; i < LENGTH(samples); i++) {
        assert_true(fabs(samples[i].zero_share - 0.75) < 0.01);
        assert_true(fabs(samples[i].mean) < 0.015);
        assert_true(fabs(samples[i].deviation - sqrt(0.25)) < 0.02);
    }
}

static void slopes_and_factors_start_at_their_constants(void **state) {
    (void)state;
    assert_true(sample_of(LAYER("PReLU", ""), "a.weight").mean == 0.25);
    assert_true(sample_of(LAYER("PReLU", "prelu_param { filler { value: 0.5 } }"), "a.weight").mean == 0.5);
    assert_true(sample_of(LAYER("PReLU", "prelu_param { filler { } }"), "a.weight").mean == 0);
    assert_true(sample_of(LAYER("Scale", ""), "a.weight").mean == 1);
    assert_true(sample_of(LAYER("Scale", "scale_param { filler { value: 3 } }"), "a.weight").mean == 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bias_takes_every_filler),
        cmocka_unit_test(sparse_keeps_that_many_of_the_outputs),
        cmocka_unit_test(slopes_and_factors_start_at_their_constants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
