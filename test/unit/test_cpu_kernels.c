// Holds the CPU's kernels to the reference, at each vector level and with one thread and several.
// SELF_TEST_FILTER, SELF_TEST_SEED and SELF_TEST_CASES narrow or widen the search.
#include "cpu/backend.h"
#include "cpu/cpu.h"
#include "device/self_test/cases.h"
#include "device/self_test/self_test.h"
#include "test/support/testing.h"

#include <stdlib.h>

typedef struct {
    const char *level;
    size_t threads;
    uint64_t seed; // each its own, so that together they try more shapes
    Precision precision;
} Setting;

static size_t number_from(const char *variable, size_t absent) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : absent;
}

static bool processor_has(const char *level) {
#ifdef __x86_64__
    if (strcmp(level, "avx512") == 0)
        return __builtin_cpu_supports("avx512vl");
    if (strcmp(level, "avx2") == 0)
        return __builtin_cpu_supports("avx2");
#endif
    return strcmp(level, "portable") == 0;
}

static void matches_the_reference(void **state) {
    const Setting *setting = *state;
    const bool bf16 = setting->precision == PRECISION_BF16;
    setenv("CTRAIN_CPU", setting->level, 1);
    if (strcmp(setting->level, "avx512") == 0)
        unsetenv("CTRAIN_EMULATE_BF16");
    else
        setenv("CTRAIN_EMULATE_BF16", "1", 1);
    if (!processor_has(setting->level) || (bf16 && !cpu_has_bf16()))
        skip();
    Error error;
    Device *device = cpu_open(setting->threads, setting->precision, &error);
    if (!device) {
        fail_msg("%s", error.message);
        return;
    }
    char *text = NULL;
    size_t size = 0;
    const char *filter = getenv("SELF_TEST_FILTER");
    const SelfTestOptions options = {
        .filter = bf16 && !filter ? "conv" : filter, // nothing else depends on the precision
        .seed = number_from("SELF_TEST_SEED", setting->seed),
        .cases = number_from("SELF_TEST_CASES", 0),
        .small = setting->threads == 1 || bf16 || getenv("TEST_EMULATOR"),
        .out = open_memstream(&text, &size),
    };
    SelfTestResult result;
    const bool ok = self_test(device, &options, &result, &error);
    fclose(options.out);
    if (result.failures || filter)
        fputs(text, stdout);
    free(text);
    device->runtime.close(device);
    assert_succeeds(ok, &error);
    assert_int_equal(result.failures, 0);
}

// The second device also takes every tensor for too large to cache, and so streams its results.
static void these_give_the_same_bits_with_any_threads(void **state) {
    (void)state;
    Case *const cases[] = {case_combine,
                           case_combine_backward,
                           case_scale,
                           case_scale_backward,
                           case_group_norm,
                           case_group_norm_backward,
                           case_power,
                           case_pool,
                           case_pad_backward,
                           case_upsample,
                           case_upsample_backward,
                           case_pixel_loss,
                           case_dice_loss,
                           case_copy_channels};
    unsetenv("CTRAIN_CPU");
    Error error;
    Device *one = cpu_open(1, PRECISION_FP32, &error), *several = cpu_open(4, PRECISION_FP32, &error);
    assert_succeeds(one && several, &error);
    ((Cpu *)several)->cache_floats = 0;
    for (size_t i = 0; i < 21 * LENGTH(cases); i++) {
        Trial expected = {one, .key = i, .index = i / LENGTH(cases), .large = true}, actual = expected;
        actual.device = several;
        Case *run = cases[i % LENGTH(cases)];
        assert_succeeds(trial_run(&expected, run, &error) && trial_run(&actual, run, &error), &error);
        const Comparison verdict = trial_compare(&expected, &actual, true);
        if (verdict.fault[0])
            fail_msg("%s: %s", actual.description, verdict.fault);
        trial_free(&expected);
        trial_free(&actual);
    }
    one->runtime.close(one);
    several->runtime.close(several);
}

// clang-format off
#define AT(level, threads, seed, PRECISION) \
    {#level "_with_" #threads "_threads_in_" #PRECISION, matches_the_reference, NULL, NULL, \
     &(Setting){#level, threads, seed, PRECISION_##PRECISION}}
// clang-format on

int main(void) {
    const struct CMUnitTest tests[] = {
        AT(avx512, 1, 1, FP32),   AT(avx512, 3, 2, FP32),
        AT(avx512, 2, 7, BF16),   AT(avx2, 1, 3, FP32),
        AT(avx2, 3, 4, FP32),     AT(avx2, 2, 8, BF16),
        AT(portable, 1, 5, FP32), AT(portable, 3, 6, FP32),
        AT(portable, 2, 9, BF16), cmocka_unit_test(these_give_the_same_bits_with_any_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
