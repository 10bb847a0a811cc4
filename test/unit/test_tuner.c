// The tuner on mock devices. Their algorithms move a clock of this program's own, so no test depends on real time.
#include "base/file.h"
#include "device/reference/reference.h"
#include "test/support/rig.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now;

// Takes the place of the C library's.
int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    (void)clock_id;
    *tp = (struct timespec){(time_t)now, (long)(fmod(now, 1) * 1e9)};
    return 0;
}

typedef struct {
    const char *name;
    double seconds[PASS_COUNT];
    size_t workspace_bytes;
    float fault;       // added to the last value of its results
    bool unrepeatable; // not deterministic
    size_t runs;
} MockAlgorithm;

enum { UNREPEATABLE, PLAIN, TILED_2, TILED_4, ALGORITHMS };

static struct {
    Device *device;
    DeviceOperations reference;
    MockAlgorithm algorithms[ALGORITHMS];
    size_t spoilt_run;  // of TILED_4, from 1: it takes half as long again
    size_t stalled_run; // of all, from 1: it takes 0.2 s more
    size_t runs;
    char folder[256];
} mock;

static size_t list_algorithms(Device *device, const ConvShape *shape, ConvPass pass, ConvAlgorithm *out) {
    (void)device, (void)shape, (void)pass;
    for (uint32_t i = 0; i < ALGORITHMS; i++) {
        const MockAlgorithm *own = &mock.algorithms[i];
        out[i] = (ConvAlgorithm){"", i, own->workspace_bytes, 1e-5F, .deterministic = !own->unrepeatable};
        snprintf(out[i].name, sizeof out[i].name, "%s", own->name);
    }
    return ALGORITHMS;
}

static void finish_run(uint32_t id, ConvPass pass, float *result, size_t count) {
    MockAlgorithm *algorithm = &mock.algorithms[id];
    const bool spoilt = ++algorithm->runs == mock.spoilt_run && id == TILED_4;
    now += algorithm->seconds[pass] * (spoilt ? 1.5 : 1) + (++mock.runs == mock.stalled_run ? 0.2 : 0);
    result[count - 1] += algorithm->fault;
}

static void forward(Device *device, const ConvForwardOp *op) {
    mock.reference.conv_forward(device, op);
    finish_run(op->algorithm, PASS_FORWARD, op->y, op->shape.batch * shape_size(op->shape.out));
}

static void data_gradient(Device *device, const ConvDataGradientOp *op) {
    mock.reference.conv_data_gradient(device, op);
    finish_run(op->algorithm, PASS_DATA_GRADIENT, op->dx, op->shape.batch * shape_size(op->shape.in));
}

static void weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    mock.reference.conv_weight_gradient(device, op);
    finish_run(op->algorithm, PASS_WEIGHT_GRADIENT, op->dweights, conv_weight_count(&op->shape));
}

// Empty if there is none.
static const char *cache_file(void) {
    static char path[512];
    snprintf(path, sizeof path, "%s/tuning-*.json", mock.folder);
    glob_t found;
    const bool any = glob(path, 0, NULL, &found) == 0;
    snprintf(path, sizeof path, "%s", any ? found.gl_pathv[0] : "");
    globfree(&found);
    return path;
}

static void clear_cache(void) {
    while (*cache_file())
        assert_int_equal(unlink(cache_file()), 0);
}

static int set_up(void **state) {
    (void)state;
    static const MockAlgorithm algorithms[ALGORITHMS] = {
        [UNREPEATABLE] = {"atomic", {0.05, 0.05, 0.01}, .unrepeatable = true},
        [PLAIN] = {"plain", {0.04, 0.01, 0.04}, .workspace_bytes = 0},
        [TILED_2] = {"tiled-2", {0.012, 0.02, 0.03}, .workspace_bytes = 1 << 10},
        [TILED_4] = {"tiled-4", {0.01, 0.03, 0.02}, .workspace_bytes = 1 << 20},
    };
    Error error;
    memset(&mock, 0, sizeof mock);
    memcpy(mock.algorithms, algorithms, sizeof algorithms);
    mock.device = reference_open(&error);
    DeviceOperations *operations = &mock.device->operations;
    mock.reference = *operations;
    operations->conv_algorithms = list_algorithms;
    operations->conv_forward = forward;
    operations->conv_data_gradient = data_gradient;
    operations->conv_weight_gradient = weight_gradient;
    snprintf(mock.folder, sizeof mock.folder, "%s/tuner-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return !mkdtemp(mock.folder) || setenv("CTRAIN_CACHE_DIR", mock.folder, 1) != 0;
}

static int tear_down(void **state) {
    (void)state;
    clear_cache();
    mock.device->runtime.close(mock.device);
    return rmdir(mock.folder);
}

typedef struct {
    char chosen[160]; // for the three passes of the layer `subject`
    size_t runs;      // of all algorithms
    const char *messages;
    char choices[1024];
} Outcome;

static Outcome plan_with(const char *keys, PlanRequest request) {
    char text[256];
    snprintf(text, sizeof text,
             "[norm]|type=batch_norm|[subject]|type=conv|filters=4|kernel=3|stride=2x1|pad=1|%s|[end]|type=mse_loss",
             keys);
    for (size_t i = 0; i < ALGORITHMS; i++)
        mock.algorithms[i].runs = 0;
    Rig rig;
    capture_messages();
    const bool planned = rig_try(&rig, text, (RigOptions){.device = mock.device, .request = request});
    Outcome outcome = {.messages = captured_messages()};
    assert_succeeds(planned, &rig.error);
    const size_t layer = rig_layer(&rig, "subject");
    snprintf(outcome.chosen, sizeof outcome.chosen, "%s %s %s",
             plan_algorithm(rig.plan, PHASE_TRAIN, layer, PASS_FORWARD),
             plan_algorithm(rig.plan, PHASE_TRAIN, layer, PASS_DATA_GRADIENT),
             plan_algorithm(rig.plan, PHASE_TRAIN, layer, PASS_WEIGHT_GRADIENT));
    for (size_t i = 0; i < ALGORITHMS; i++)
        outcome.runs += mock.algorithms[i].runs;
    char *choices = plan_choices(rig.plan);
    snprintf(outcome.choices, sizeof outcome.choices, "%s", choices);
    free(choices);
    rig_close(&rig);
    return outcome;
}

static Outcome plan_plainly(void) {
    return plan_with("", (PlanRequest){0});
}

static const char FASTEST[] = "tiled-4 plain atomic";

static void each_pass_gets_its_fastest_algorithm_also_behind_a_queue(void **state) {
    (void)state;
    for (int queued = 0; queued < 2; queued++) {
        mock.device->is_host = !queued;
        const Outcome outcome = plan_plainly();
        assert_string_equal(outcome.chosen, FASTEST);
        assert_contains(outcome.messages, "Timing the algorithms of 3 convolution passes");
        clear_cache();
    }
}

static void a_stall_costs_neither_the_favourite_nor_a_brief_winner(void **state) {
    (void)state;
    for (size_t i = 0; i < ALGORITHMS; i++) // the weight gradient stays long, and the first by the rule wins it
        for (ConvPass pass = 0; pass < PASS_WEIGHT_GRADIENT; pass++)
            mock.algorithms[i].seconds[pass] /= 10;
    for (mock.stalled_run = 1; mock.stalled_run <= 30; mock.stalled_run++) {
        mock.runs = 0;
        assert_string_equal(plan_plainly().chosen, FASTEST);
        clear_cache();
    }
}

static void one_slow_run_does_not_decide(void **state) {
    (void)state;
    for (mock.spoilt_run = 1; mock.spoilt_run <= 12; mock.spoilt_run++) {
        assert_string_equal(plan_plainly().chosen, FASTEST);
        clear_cache();
    }
}

static void a_wrong_result_is_rejected_wherever_it_stands(void **state) {
    (void)state;
    static const char *const without[ALGORITHMS] = {"tiled-4 plain tiled-4", "tiled-4 tiled-2 atomic", FASTEST,
                                                    "tiled-2 plain atomic"};
    const float faults[] = {0.01F, NAN};
    for (size_t i = 0; i < ALGORITHMS * LENGTH(faults); i++) {
        MockAlgorithm *faulty = &mock.algorithms[i % ALGORITHMS];
        faulty->fault = faults[i / ALGORITHMS];
        const Outcome first = plan_plainly();
        char warning[96];
        snprintf(warning, sizeof warning, "%s gives a wrong result in the data_gradient pass of subject", faulty->name);
        assert_contains(first.messages, warning);
        assert_string_equal(first.chosen, without[i % ALGORITHMS]);
        const Outcome second = plan_plainly();
        assert_string_equal(second.chosen, first.chosen);
        assert_int_equal(second.runs, 0);
        faulty->fault = 0;
        clear_cache();
    }
}

static void the_cache_serves_until_the_library_changes(void **state) {
    (void)state;
    strcpy(mock.device->identity, "mock, library 9.1");
    assert_true(plan_plainly().runs > 0);
    mock.algorithms[TILED_4].seconds[PASS_FORWARD] *= 2.5;
    const Outcome cached = plan_plainly();
    assert_string_equal(cached.chosen, FASTEST);
    assert_int_equal(cached.runs, 0);
    assert_string_equal(cached.messages, "");

    strcpy(mock.device->identity, "mock, library 9.2");
    assert_string_equal(plan_plainly().chosen, "tiled-2 plain atomic");
    strcpy(mock.device->identity, "mock, library 9.1");
    assert_int_equal(plan_plainly().runs, 0);
}

static void a_new_algorithm_or_shape_is_timed(void **state) {
    (void)state;
    plan_plainly();
    mock.algorithms[TILED_2] = (MockAlgorithm){.name = "novel", .seconds = {0.009, 0.009, 0.009}};
    assert_string_equal(plan_plainly().chosen, "novel novel novel");
    assert_true(plan_with("dilation=2", (PlanRequest){0}).runs > 0);
}

static void a_damaged_cache_is_measured_anew_and_mended(void **state) {
    (void)state;
    plan_plainly();
    Error error;
    FileContent sound;
    assert_succeeds(file_read(cache_file(), 1 << 20, &sound, &error), &error);
    char *cut = strndup(sound.data, strlen(sound.data) / 2), *negative = strdup(sound.data);
    for (char *time = negative; (time = strstr(time, ": 0."));)
        time[1] = '-';
    const char *const damaged[] = {"",  "\xff\xfe", "[1]", "{\"device\": \"reference\", \"problems\": 7}",
                                   cut, negative};
    for (size_t i = 0; i < LENGTH(damaged); i++) {
        assert_succeeds(file_write(cache_file(), damaged[i], strlen(damaged[i]), &error), &error);
        const Outcome outcome = plan_plainly();
        assert_string_equal(outcome.chosen, FASTEST);
        assert_true(outcome.runs > 0);
        assert_int_equal(plan_plainly().runs, 0);
    }
    free(cut);
    free(negative);
    free(sound.data);
}

static void a_cache_that_cannot_be_written_is_only_mentioned(void **state) {
    (void)state;
    plan_plainly();
    setenv("CTRAIN_CACHE_DIR", cache_file(), 1); // a file, where a folder belongs
    const Outcome outcome = plan_plainly();
    assert_string_equal(outcome.chosen, FASTEST);
    assert_contains(outcome.messages, "The next run will tune again");
}

static void the_algorithm_key_names_one_or_a_family(void **state) {
    (void)state;
    const Outcome one = plan_with("algorithm=Tiled-2", (PlanRequest){0});
    assert_string_equal(one.chosen, "tiled-2 tiled-2 tiled-2");
    assert_int_equal(one.runs, 0);
    assert_string_equal(plan_with("algorithm=tiled", (PlanRequest){0}).chosen, "tiled-4 tiled-2 tiled-4");
    assert_int_equal(mock.algorithms[PLAIN].runs, 0);
    const Outcome unknown = plan_with("algorithm=tile", (PlanRequest){0});
    assert_string_equal(unknown.chosen, FASTEST);
    assert_contains(unknown.messages, "no pass has the algorithm `tile`");
    assert_contains(unknown.messages, "atomic, plain, tiled-2, tiled-4");
}

static void deterministic_runs_follow_the_rule_whatever_the_cache_says(void **state) {
    (void)state;
    plan_plainly();
    const Outcome outcome = plan_with("", (PlanRequest){.deterministic = true});
    assert_string_equal(outcome.chosen, "plain plain plain");
    assert_int_equal(outcome.runs, 0);
}

static void a_limit_costs_workspace_before_the_single_pass(void **state) {
    (void)state;
    const PlanRequest request = {.byte_limit = 1 << 19};
    const Outcome outcome = plan_with("", request);
    assert_string_equal(outcome.chosen, "tiled-2 plain atomic");
    assert_int_equal(mock.algorithms[TILED_4].runs, 0);
    assert_null(strstr(outcome.messages, "micro-batches"));
    plan_plainly(); // now the loss is known
    assert_contains(plan_with("", request).messages, "algorithms with large workspaces");
}

static void a_resumed_run_keeps_its_choices_on_the_same_device(void **state) {
    (void)state;
    const Outcome first = plan_with("", (PlanRequest){.micro_batches = 2});
    clear_cache();
    mock.algorithms[TILED_4].seconds[PASS_FORWARD] = 1;
    const Outcome resumed = plan_with("", (PlanRequest){.choices = first.choices});
    assert_string_equal(resumed.choices, first.choices);
    assert_int_equal(resumed.runs, 0);
    strcpy(mock.device->identity, "another");
    const Outcome moved = plan_with("", (PlanRequest){.choices = first.choices});
    assert_string_equal(moved.chosen, "tiled-2 plain atomic");
    assert_contains(moved.messages, "chosen anew");
}

// The rest makes the mock compute nothing, and take as long as the arithmetic would.
static double flops_per_second;

static void pass_time(const ConvShape *shape) {
    now += 2 * (double)conv_weight_count(shape) * (double)(shape->batch * shape_pixels(shape->out)) / flops_per_second;
}

static void idle_forward(Device *device, const ConvForwardOp *op) {
    (void)device;
    pass_time(&op->shape);
}

static void idle_data_gradient(Device *device, const ConvDataGradientOp *op) {
    (void)device;
    pass_time(&op->shape);
}

static void idle_weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    (void)device;
    pass_time(&op->shape);
}

static void *allocate_nothing(Device *device, size_t bytes, Error *error) {
    (void)bytes, (void)error;
    return device;
}

static void release_nothing(Device *device, void *memory) {
    (void)device, (void)memory;
}

static void zero_nothing(Device *device, void *memory, size_t bytes) {
    (void)device, (void)memory, (void)bytes;
}

static void copy_nothing(Device *device, void *to, const void *from, size_t bytes) {
    (void)device, (void)to, (void)from, (void)bytes;
}

static void download_zeros(Device *device, void *host, const void *from, size_t bytes) {
    (void)device, (void)from;
    memset(host, 0, bytes);
}

static void make_idle(Device *device) {
    device->operations.conv_forward = idle_forward;
    device->operations.conv_data_gradient = idle_data_gradient;
    device->operations.conv_weight_gradient = idle_weight_gradient;
    device->runtime.allocate = allocate_nothing;
    device->runtime.release = release_nothing;
    device->runtime.zero = zero_nothing;
    device->runtime.copy = device->runtime.upload = copy_nothing;
    device->runtime.download = download_zeros;
}

// Returns the messages.
static const char *plan_file(Device *device, const char *path, Shape shape, size_t records) {
    Error error;
    FileContent text;
    assert_succeeds(file_read(path, 1 << 20, &text, &error), &error);
    for (char *target = text.data; (target = strstr(target, "\ntarget"));) // the rig has class numbers to offer
        target[1] = ';';
    Rig rig;
    const double start = now;
    capture_messages();
    const bool planned = rig_try(&rig, text.data, (RigOptions){device, shape, records, .test_only = false});
    const char *messages = captured_messages();
    assert_succeeds(planned, &rig.error);
    assert_true(now - start < 20);
    rig_close(&rig);
    free(text.data);
    return messages;
}

// Equal candidates are the worst case, as none drops out of the race.
static void large_nets_tune_within_twenty_seconds_and_show_progress(void **state) {
    (void)state;
    static const char resnet[] = "configs/resnet50.ini";
    Device *device = mock.device;
    make_idle(device);
    flops_per_second = 200e9;
    assert_contains(plan_file(device, "configs/leela-20x256.ini", (Shape){18, 19, 19}, 128), "Tuned in");
    assert_contains(plan_file(device, resnet, (Shape){3, 224, 224}, 32), "Tuned in");

    clear_cache();
    flops_per_second = 20e9;
    const char *messages = plan_file(device, resnet, (Shape){3, 224, 224}, 32);
    assert_contains(messages, "\ntuning ");
    assert_contains(messages, "until a later run times them");
    for (size_t before = SIZE_MAX; *messages; messages = plan_file(device, resnet, (Shape){3, 224, 224}, 32)) {
        const size_t untimed = strtoul(messages + strlen("Timing the algorithms of "), NULL, 10);
        assert_in_range(untimed, 1, before - 1);
        before = untimed;
    }
}

#define TUNER_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TUNER_TEST(each_pass_gets_its_fastest_algorithm_also_behind_a_queue),
        TUNER_TEST(one_slow_run_does_not_decide),
        TUNER_TEST(a_stall_costs_neither_the_favourite_nor_a_brief_winner),
        TUNER_TEST(a_wrong_result_is_rejected_wherever_it_stands),
        TUNER_TEST(the_cache_serves_until_the_library_changes),
        TUNER_TEST(a_new_algorithm_or_shape_is_timed),
        TUNER_TEST(a_damaged_cache_is_measured_anew_and_mended),
        TUNER_TEST(a_cache_that_cannot_be_written_is_only_mentioned),
        TUNER_TEST(the_algorithm_key_names_one_or_a_family),
        TUNER_TEST(deterministic_runs_follow_the_rule_whatever_the_cache_says),
        TUNER_TEST(a_limit_costs_workspace_before_the_single_pass),
        TUNER_TEST(a_resumed_run_keeps_its_choices_on_the_same_device),
        TUNER_TEST(large_nets_tune_within_twenty_seconds_and_show_progress),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
