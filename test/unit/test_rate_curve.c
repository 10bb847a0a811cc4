// Suggestions for curves whose answers are known.
#include "base/random.h"
#include "test/support/testing.h"
#include "trainer/rate_curve.h"

#include <math.h>

enum { POINTS = 181 };

// Follows a function of the rate's exponent, with noise of that deviation, as a sweep would.
static RateAdvice judge(double (*loss)(double), double noise, uint64_t seed) {
    RatePoint points[POINTS];
    RateCurve curve = {points, .planned = POINTS};
    while (curve.count < POINTS && !curve.diverged) {
        const double rate = rate_curve_rate(&curve, curve.count);
        double draw = -6; // twelve uniform draws add up to a nearly normal one
        for (size_t i = 0; i < 12; i++)
            draw += random_uniform(random_bits(seed, curve.count), i);
        points[curve.count++] = (RatePoint){rate, .loss = loss(log10(rate)) + noise * draw};
        curve.diverged = rate_curve_has_exploded(&curve);
    }
    RateAdvice advice;
    assert_true(rate_curve_judge(&curve, &advice));
    return advice;
}

// From 3 at 1e-5 down to 1 at 1e-3, and up again from 1. Nine tenths of the fall are done at 10^-3.2.
static double valley(double x) {
    return x < 0 ? fmin(fmax(-2 - x, 1), 3) : 1 + 20 * x;
}

// Falls right up to an explosion at 1e-2.
static double cliff(double x) {
    return x < -2.01 ? fmin(-1 - x, 3) : 1e6;
}

static double flat_then_rising(double x) {
    return 3 + 10 * fmax(x, 0);
}

static double late_fall(double x) {
    return 3 - fmax(x, 0);
}

static double early_explosion(double x) {
    return pow(1000, x + 7);
}

static void the_rate_is_where_most_of_the_fall_is_done(void **state) {
    (void)state;
    assert_float_equal(log10(judge(valley, 0, 0).rate), -3.2, 0.06);
    for (uint64_t seed = 0; seed < 50; seed++) {
        const RateAdvice advice = judge(valley, 0.15, seed);
        assert_int_equal(advice.verdict, RATE_FOUND);
        assert_float_equal(log10(advice.rate), -3, 0.6);
    }
}

static void the_rate_keeps_clear_of_a_cliff(void **state) {
    (void)state;
    assert_true(judge(cliff, 0, 0).rate == 0.001);
}

static void noise_is_no_fall(void **state) {
    (void)state;
    size_t found = 0;
    for (uint64_t seed = 0; seed < 200; seed++)
        found += judge(flat_then_rising, 0.3, seed).verdict != RATE_NO_FALL;
    assert_in_range(found, 0, 2); // one in a hundred
}

static void other_curves_give_no_answer(void **state) {
    (void)state;
    assert_int_equal(judge(flat_then_rising, 0, 0).verdict, RATE_NO_FALL);
    assert_int_equal(judge(late_fall, 0.01, 0).verdict, RATE_STILL_FALLING);
    assert_int_equal(judge(early_explosion, 0, 0).verdict, RATE_DIVERGES_AT_ONCE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_is_where_most_of_the_fall_is_done), cmocka_unit_test(the_rate_keeps_clear_of_a_cliff),
        cmocka_unit_test(noise_is_no_fall), cmocka_unit_test(other_curves_give_no_answer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
