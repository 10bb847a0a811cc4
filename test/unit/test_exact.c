// The single values by which the tuner judges an algorithm, against the reference on seeded random shapes.
#include "base/random.h"
#include "device/reference/reference.h"
#include "plan/tuner/exact.h"
#include "test/support/testing.h"

#include <math.h>

static size_t draw(uint64_t seed, uint64_t number, size_t lowest, size_t highest) {
    return lowest + random_below(seed, number, highest - lowest + 1);
}

static ConvShape draw_shape(uint64_t seed) {
    ConvShape s = {.batch = draw(seed, 0, 1, 3),
                   .kernel = {draw(seed, 1, 1, 3), draw(seed, 2, 1, 3)},
                   .stride = {draw(seed, 3, 1, 3), draw(seed, 4, 1, 3)},
                   .pad = {draw(seed, 5, 0, 3), draw(seed, 6, 0, 3)},
                   .dilation = {draw(seed, 7, 1, 2), draw(seed, 8, 1, 2)},
                   .groups = draw(seed, 9, 1, 3)};
    s.in = (Shape){s.groups * draw(seed, 10, 1, 3), draw(seed, 11, 5, 8), draw(seed, 12, 5, 8)};
    s.out = (Shape){s.groups * draw(seed, 13, 1, 3),
                    (s.in.h + 2 * s.pad.h - (s.kernel.h - 1) * s.dilation.h - 1) / s.stride.h + 1,
                    (s.in.w + 2 * s.pad.w - (s.kernel.w - 1) * s.dilation.w - 1) / s.stride.w + 1};
    return s;
}

static void every_value_of_every_pass_is_the_references(void **state) {
    (void)state;
    static float x[INPUT_PERIOD], weights[INPUT_PERIOD], y[INPUT_PERIOD], results[PASS_COUNT][INPUT_PERIOD];
    for (size_t i = 0; i < INPUT_PERIOD; i++) {
        x[i] = random_normal(1, i);
        weights[i] = random_normal(2, i);
        y[i] = random_normal(3, i);
    }
    Error error;
    Device *device = reference_open(&error);
    assert_non_null(device);
    for (uint64_t seed = 0; seed < 200; seed++) {
        const ConvShape s = draw_shape(seed);
        const DeviceOperations *operations = &device->operations;
        operations->conv_forward(device, &(ConvForwardOp){s, .x = x, .weights = weights, .y = results[PASS_FORWARD]});
        operations->conv_data_gradient(
            device, &(ConvDataGradientOp){s, .dy = y, .weights = weights, .dx = results[PASS_DATA_GRADIENT]});
        operations->conv_weight_gradient(
            device, &(ConvWeightGradientOp){s, .x = x, .dy = y, .dweights = results[PASS_WEIGHT_GRADIENT]});
        const size_t counts[PASS_COUNT] = {s.batch * shape_size(s.out), s.batch * shape_size(s.in),
                                           conv_weight_count(&s)};
        for (ConvPass pass = 0; pass < PASS_COUNT; pass++)
            for (size_t i = 0; i < counts[pass]; i++) {
                const ExactValue exact = exact_value(&s, pass, &(PeriodicTensors){x, weights, y}, i);
                if (!(fabs(exact.value - results[pass][i]) <= 1e-6 * exact.typical))
                    fail_msg("seed %d, pass %d, value %zu: %g, not %g", (int)seed, pass, i, exact.value,
                             results[pass][i]);
            }
    }
    device->runtime.close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_value_of_every_pass_is_the_references)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
