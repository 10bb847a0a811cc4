// Each activation's values and derivatives, as PyTorch computes them in float64, at its kinks and between them.
#include "cpu/cpu.h"
#include "device/reference/reference.h"
#include "test/support/testing.h"

#include <math.h>

enum { POINTS = 12 };

static const float points[POINTS] = {-20, -4, -3, -2.5F, -1, -1e-3F, 0, 0.5F, 2.5F, 3, 6, 6.5F};

// Values, then derivatives. The leaky ReLU's slope and the ELU's alpha are 0.25.
static const double expected[ACTIVATION_COUNT][2][POINTS] = {
    [ACTIVATION_RELU] = {{0, 0, 0, 0, 0, 0, 0, 0.5, 2.5, 3, 6, 6.5}, {0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1}},
    [ACTIVATION_LEAKY_RELU] = {{-5, -1, -0.75, -0.625, -0.25, -0.00025, 0, 0.5, 2.5, 3, 6, 6.5},
                               {0.25, 0.25, 0.25, 0.25, 0.25, 0.25, 0.25, 1, 1, 1, 1, 1}},
    [ACTIVATION_TANH] = {{-1, -0.9993293, -0.9950548, -0.9866143, -0.7615942, -0.0009999997, 0, 0.4621172, 0.9866143,
                          0.9950548, 0.9999877, 0.9999955},
                         {0, 0.001340951, 0.009866037, 0.02659223, 0.4199743, 0.999999, 1, 0.7864477, 0.02659223,
                          0.009866037, 2.457655e-05, 9.041277e-06}},
    [ACTIVATION_SIGMOID] = {{2.061154e-09, 0.01798621, 0.04742587, 0.07585818, 0.2689414, 0.49975, 0.5, 0.6224593,
                             0.9241418, 0.9525741, 0.9975274, 0.9984988},
                            {2.061154e-09, 0.01766271, 0.04517666, 0.07010372, 0.1966119, 0.2499999, 0.25, 0.2350037,
                             0.07010372, 0.04517666, 0.002466509, 0.001498929}},
    [ACTIVATION_GELU] = {{0, -0.000126685, -0.004049694, -0.01552416, -0.1586553, -0.0004996011, 0, 0.3457312, 2.484476,
                          2.99595, 6, 6.5},
                         {0, -0.0005036497, -0.01194565, -0.03761109, -0.08331547, 0.4992021, 0.5, 0.8674951, 1.037611,
                          1.011946, 1, 1}},
    [ACTIVATION_SILU] = {{-4.122307e-08, -0.07194484, -0.1422776, -0.1896455, -0.2689414, -0.00049975, 0, 0.3112297,
                          2.310355, 2.857722, 5.985164, 6.490242},
                         {-3.916192e-08, -0.05266461, -0.08810411, -0.09940111, 0.07232949, 0.4995, 0.5, 0.7399612,
                          1.099401, 1.088104, 1.012326, 1.008242}},
    [ACTIVATION_RELU6] = {{0, 0, 0, 0, 0, 0, 0, 0.5, 2.5, 3, 6, 6}, {0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 0, 0}},
    [ACTIVATION_HARD_SIGMOID] = {{0, 0, 0, 0.08333333, 0.3333333, 0.4998333, 0.5, 0.5833333, 0.9166667, 1, 1, 1},
                                 {0, 0, 0, 0.1666667, 0.1666667, 0.1666667, 0.1666667, 0.1666667, 0.1666667, 0, 0, 0}},
    [ACTIVATION_HARD_SWISH] = {{0, 0, 0, -0.2083333, -0.3333333, -0.0004998333, 0, 0.2916667, 2.291667, 3, 6, 6.5},
                               {0, 0, 0, -0.3333333, 0.1666667, 0.4996667, 0.5, 0.6666667, 1.333333, 1, 1, 1}},
    [ACTIVATION_MISH] = {{-4.122307e-08, -0.07259174, -0.1456475, -0.1968162, -0.3034015, -0.00059968, 0, 0.3752452,
                          2.471392, 2.986535, 5.999927, 6.499971},
                         {-3.916192e-08, -0.05377321, -0.09339311, -0.1097436, 0.05921676, 0.59936, 0.6, 0.8864244,
                          1.04113, 1.021107, 1.000134, 1.000054}},
    [ACTIVATION_ELU] = {{-0.25, -0.2454211, -0.2375532, -0.2294788, -0.1580301, -0.000249875, 0, 0.5, 2.5, 3, 6, 6.5},
                        {5.152884e-10, 0.00457891, 0.01244677, 0.02052125, 0.09196986, 0.2497501, 0.25, 1, 1, 1, 1, 1}},
    [ACTIVATION_GELU_TANH] = {{0, -7.024595e-05, -0.003637392, -0.01508427, -0.158808, -0.0004996011, 0, 0.345714,
                               2.484916, 2.996363, 6, 6.5},
                              {0, -0.0003351232, -0.01158417, -0.03795158, -0.08296408, 0.4992021, 0.5, 0.8673699,
                               1.037952, 1.011584, 1, 1}},
};

static void check_device(Device *device) {
    static const char *const names[] = {ACTIVATION_NAMES};
    assert_non_null(device);
    for (ActivationKind kind = ACTIVATION_RELU; kind < ACTIVATION_COUNT; kind++) {
        const Activation activation = {kind, 0.25F};
        float ones[POINTS], results[2][POINTS];
        for (size_t i = 0; i < POINTS; i++)
            ones[i] = 1;
        const float *saved = activation_need(activation) == NEEDS_INPUT ? points : results[0];
        device->operations.activate(device, &(ActivateOp){activation, POINTS, points, results[0]});
        device->operations.activate_backward(device,
                                             &(ActivateBackwardOp){activation, POINTS, saved, ones, results[1]});
        for (size_t order = 0; order < 2; order++)
            for (size_t i = 0; i < POINTS; i++)
                if (!(fabs(results[order][i] - expected[kind][order][i]) <=
                      1e-6 * fmax(1, fabs(expected[kind][order][i]))))
                    fail_msg("%s%s(%g) is %.8g, not %.8g", names[kind], order ? "'" : "", points[i], results[order][i],
                             expected[kind][order][i]);
    }
    device->runtime.close(device);
}

static void the_reference_agrees_with_pytorch(void **state) {
    (void)state;
    Error error;
    check_device(reference_open(&error));
}

static void the_kernels_agree_with_pytorch(void **state) {
    (void)state;
    Error error;
    check_device(cpu_open(1, PRECISION_FP32, &error));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_reference_agrees_with_pytorch),
                                       cmocka_unit_test(the_kernels_agree_with_pytorch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
