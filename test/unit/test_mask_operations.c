// The references of resizing and of the losses of masks, against values from PyTorch; and the CPU's long sums.
#include "cpu/cpu.h"
#include "device/reference/reference.h"
#include "test/support/testing.h"

#include <math.h>

static void assert_values(const float *actual, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!(fabsf(actual[i] - expected[i]) <= 5e-6F * fabsf(expected[i])))
            fail_msg("value %zu is %g, not %g", i, actual[i], expected[i]);
}

static void resizing_matches_interpolate(void **state) {
    (void)state;
    static const float x[6] = {1, 4, -2, 3, 0, 8}, dy[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    static const struct {
        float y[12], dx[6];
    } expected[] = {
        [UPSAMPLE_NEAREST] = {{1, 1, 4, -2, 1, 1, 4, -2, 3, 3, 0, 8}, {10, 8, 10, 17, 10, 11}},
        [UPSAMPLE_BILINEAR] = {{1, 2.875F, 1.75F, -2, 2, 2, 2.375F, 3, 3, 1.125F, 3, 8},
                               {3.3125F, 5.3125F, 8.375F, 14.3125F, 15.3125F, 19.375F}},
        [UPSAMPLE_CORNERS] = {{1, 3, 2, -2, 2, 2, 2.33333F, 3, 3, 1, 2.66667F, 8},
                              {3.16667F, 5.66667F, 8.16667F, 13.8333F, 16.3333F, 18.8333F}},
    };
    for (size_t mode = 0; mode < LENGTH(expected); mode++) {
        const UpsampleShape shape = {1, {1, 2, 3}, {1, 3, 4}, (UpsampleMode)mode};
        float y[12], dx[6];
        reference_upsample(NULL, &(UpsampleOp){shape, x, y});
        reference_upsample_backward(NULL, &(UpsampleBackwardOp){shape, dy, dx});
        assert_values(y, expected[mode].y, LENGTH(y));
        assert_values(dx, expected[mode].dx, LENGTH(dx));
    }
}

static const StepState one_record = {.valid = 1, .loss_scales = {1}};

// 2×2 pixels of three channels or one, the third of which is ignored.
static PixelHead small_head(size_t channels, Tally *tally) {
    static const float x[] = {0.5F, -1, 2, 1.5F, 0, -0.5F, 9, 9, 9, -2, 1, 0.25F};
    static const MaskLabel classes[] = {2, 1, 255, 0}, binary[] = {1, 1, 255, 0};
    *tally = (Tally){0};
    return (PixelHead){1,   0,           {channels, 2, 2}, x, channels == 1 ? binary : classes, true,
                       255, &one_record, .tally = tally};
}

static void assert_mean(const PixelHead *head, float *dx, float loss, const float *gradient) {
    for (size_t i = 0; i < shape_size(head->shape); i++)
        dx[i] /= (float)head->tally->count;
    assert_values(&(float){(float)(head->tally->sum / head->tally->count)}, &loss, 1);
    assert_values(dx, gradient, shape_size(head->shape));
}

static void pixel_losses_match_cross_entropy(void **state) {
    (void)state;
    static const float weights[] = {0.5F, 2, 1};
    Tally tally;
    float dx[12];
    for (int own_mean = 0; own_mean < 2; own_mean++) {
        PixelLossOp op = {small_head(3, &tally), LOSS_SOFTMAX, 0.1F, 0, dx, own_mean, false, weights};
        reference_pixel_loss(NULL, &op);
        assert_mean(&op.head, dx, 1.596358F,
                    (const float[]){0.0461558F, -0.00768635F, -0.0384694F, 0.398354F, -0.443386F, 0.045032F, 0, 0, 0,
                                    -0.128038F, 0.087318F, 0.0407197F});
        op = (PixelLossOp){small_head(1, &tally), LOSS_SIGMOID, 0, 0, dx, own_mean, false, weights};
        reference_pixel_loss(NULL, &op);
        assert_mean(&op.head, dx, 0.8650275F, (const float[]){-0.0629234F, -0.121843F, 0, 0.272525F});
    }
}

static void dice_matches_autograd(void **state) {
    (void)state;
    Tally tally;
    float dx[12];
    DiceLossOp op = {small_head(3, &tally), .smoothing = 1, .first_class = 1, .dx = dx};
    reference_dice_loss(NULL, &op);
    assert_mean(&op.head, dx, 0.3654621F,
                (const float[]){0.0252F, 0.00879842F, -0.0339984F, 0.023222F, -0.038907F, 0.015685F, 0, 0, 0,
                                -0.00302251F, -0.00736997F, 0.0103925F});
    op = (DiceLossOp){small_head(1, &tally), .smoothing = 1, .dx = dx};
    reference_dice_loss(NULL, &op);
    assert_mean(&op.head, dx, 0.4090431F, (const float[]){-0.070319F, -0.0588312F, 0, 0.0187173F});
}

// With equal terms all roundings lean one way, and a sum in floats would be off by several percent.
static void sums_over_millions_of_pixels_stay_accurate(void **state) {
    (void)state;
    const Shape shape = {2, affordable(2000), 2500};
    Error error;
    Device *device = cpu_open(2, PRECISION_FP32, &error);
    assert_non_null(device);
    void *zeros = calloc(shape_size(shape), sizeof(float));
    void *scratch = device->runtime.allocate(device, device->operations.pixel_head_scratch(device, 1, shape), &error);
    assert_true(zeros && scratch);
    Tally tally = {0};
    const PixelHead head = {1, 0, shape, zeros, zeros, .state = &one_record, &tally, scratch};
    device->operations.pixel_loss(device, &(PixelLossOp){head, .kind = LOSS_SOFTMAX});
    assert_true(tally.count == (double)shape_pixels(shape));
    assert_values(&(float){(float)(tally.sum / tally.count)}, &(float){logf(2)}, 1);
    device->runtime.release(device, scratch);
    free(zeros);
    device->runtime.close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resizing_matches_interpolate),
        cmocka_unit_test(pixel_losses_match_cross_entropy),
        cmocka_unit_test(dice_matches_autograd),
        cmocka_unit_test(sums_over_millions_of_pixels_stay_accurate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
