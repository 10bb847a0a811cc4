// The self-test must pass a right device and catch each kind of wrong one.
#include "device/reference/reference.h"
#include "device/self_test/self_test.h"
#include "test/support/testing.h"

#include <stdlib.h>

static DeviceOperations right;

static void add_wrongly(Device *device, const AddOp *op) {
    right.add(device, op);
    ((float *)op->y)[op->count / 2] += 1e-3F;
}

static void add_past_the_end(Device *device, const AddOp *op) {
    right.add(device, op);
    ((float *)op->y)[op->count] = 0;
}

static void add_all_but_the_last(Device *device, const AddOp *op) {
    AddOp shorter = *op;
    shorter.count--;
    right.add(device, &shorter);
}

static void add_and_spoil_an_input(Device *device, const AddOp *op) {
    right.add(device, op);
    if (op->a != op->y)
        *(float *)op->a = 9;
}

static void add_without_minding_aliases(Device *device, const AddOp *op) {
    memmove(op->y, op->a, op->count * sizeof(float));
    right.add(device, &(AddOp){op->count, op->y, op->b, op->y});
}

static void add_differently_each_time(Device *device, const AddOp *op) {
    static unsigned calls;
    right.add(device, op);
    *(uint32_t *)op->y ^= calls++ % 2;
}

static size_t list_two(Device *device, const ConvShape *shape, ConvPass pass, ConvAlgorithm out[MAX_CONV_ALGORITHMS]) {
    right.conv_algorithms(device, shape, pass, out);
    out[1] = (ConvAlgorithm){.name = "sloppy-2", .id = 1, .workspace_bytes = sizeof(float), .tolerance = 1e-4F};
    return 2;
}

static void convolve_with_stale_workspace(Device *device, const ConvForwardOp *op) {
    right.conv_forward(device, op);
    if (op->algorithm == 1)
        *(float *)op->y += 0 * *(float *)op->workspace;
}

// Runs the self-test on the reference with some operations replaced. `finding` is NULL if it must pass.
static void expect(DeviceOperations changes, const char *filter, const char *finding) {
    Error error;
    Device *device = reference_open(&error);
    assert_non_null(device);
    right = device->operations;
    if (changes.add)
        device->operations.add = changes.add;
    if (changes.conv_forward) {
        device->operations.conv_algorithms = changes.conv_algorithms;
        device->operations.conv_forward = changes.conv_forward;
    }
    char *text = NULL;
    size_t size = 0;
    const SelfTestOptions options = {
        .filter = filter, .seed = 1, .cases = 10, .small = true, .out = open_memstream(&text, &size)};
    SelfTestResult result;
    assert_succeeds(self_test(device, &options, &result, &error), &error);
    fclose(options.out);
    assert_true(result.checks >= options.cases);
    assert_int_equal(result.failures > 0, finding != NULL);
    assert_contains(text, finding ? finding : "0% of its bound");
    free(text);
    device->runtime.close(device);
}

static void the_reference_passes(void **state) {
    (void)state;
    expect((DeviceOperations){0}, NULL, NULL);
}

static void faults_are_caught_and_named(void **state) {
    (void)state;
    expect((DeviceOperations){.add = add_wrongly}, "add", "bound 1e-05");
    expect((DeviceOperations){.add = add_past_the_end}, "add", "y was written past its end");
    expect((DeviceOperations){.add = add_all_but_the_last}, "add", "nan, not");
    expect((DeviceOperations){.add = add_and_spoil_an_input}, "add", "a is an input, but was changed");
    expect((DeviceOperations){.add = add_without_minding_aliases}, "add", "y is b");
    expect((DeviceOperations){.add = add_differently_each_time}, "add", "other bits in a second run");
    expect((DeviceOperations){.conv_algorithms = list_two, .conv_forward = convolve_with_stale_workspace},
           "conv_forward", "FAILED conv_forward sloppy-2");
}

static void a_filter_must_match(void **state) {
    (void)state;
    Error error;
    Device *device = reference_open(&error);
    SelfTestResult result;
    assert_fails(self_test(device, &(SelfTestOptions){.filter = "nonesuch"}, &result, &error), &error, STATUS_INPUT,
                 "nonesuch");
    device->runtime.close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_passes),
        cmocka_unit_test(faults_are_caught_and_named),
        cmocka_unit_test(a_filter_must_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
