// Tensor cores want channels in multiples of 8, and many of them. These are the ways to get there.
#include "gpu/staging.h"

#include "gpu/launch.h"

enum { MAX_SPLIT_GROUPS = 4 };

// Smaller products are not padded: the extra launches would take as long as cuBLAS's kernels for unaligned rows.
#define PADDING_PAYS_PRODUCTS ((size_t)1 << 28)

// An operand as an NHWC tensor. The weights' records are the filters.
typedef struct {
    size_t records;
    Shape shape;
} Tensor;

static Tensor tensor_of(const ConvShape *s, Operand operand) {
    if (operand == OPERAND_WEIGHTS)
        return (Tensor){s->out.c, {s->in.c / s->groups, s->kernel.h, s->kernel.w}};
    return (Tensor){s->batch, operand == OPERAND_X ? s->in : s->out};
}

static size_t tensor_size(Tensor tensor) {
    return tensor.records * shape_size(tensor.shape);
}

static size_t staged_size(const Form *form, Operand operand) {
    return tensor_size(tensor_of(&form->product.shape, operand)) * form->product.parts;
}

static bool plain_is_bf16(const Gpu *gpu, Operand operand) {
    return gpu_is_bf16(gpu) && operand != OPERAND_WEIGHTS;
}

static bool staged_is_bf16(const Form *form, Operand operand) {
    const bool is_weight_gradient = operand == OPERAND_WEIGHTS && form->product.pass == PASS_WEIGHT_GRADIENT;
    return form->product.bf16 && !(form->by_cublas && is_weight_gradient);
}

static bool is_folded(const Form *form, Operand operand) {
    return form->fold.h * form->fold.w > 1 && operand != OPERAND_Y;
}

// The weights hold their groups one after another as they are.
static bool is_split(const Form *form, Operand operand) {
    return form->product.parts > 1 && operand != OPERAND_WEIGHTS;
}

static bool is_reshaped(const Form *form, Operand operand) {
    return is_folded(form, operand) || staged_size(form, operand) != tensor_size(tensor_of(&form->plain, operand));
}

bool form_stages_y_as_is(const Gpu *gpu, const Form *form) {
    return form->staged[OPERAND_Y] && staged_is_bf16(form, OPERAND_Y) == plain_is_bf16(gpu, OPERAND_Y);
}

static uint32_t dy_form_of(const Gpu *gpu, const Form *form) {
    enum { DY_PLAIN, DY_SPLIT, DY_PADDED, DY_WIDENED };
    if (form->product.pass == PASS_FORWARD || !form->staged[OPERAND_Y])
        return DY_PLAIN;
    return is_split(form, OPERAND_Y) ? DY_SPLIT : form_stages_y_as_is(gpu, form) ? DY_PADDED : DY_WIDENED;
}

// False if a staged operand would be too large to index. y comes first, so that both gradients find it in one place.
static bool lay_out(const Gpu *gpu, Form *form) {
    static const Operand order[] = {OPERAND_Y, OPERAND_X, OPERAND_WEIGHTS};
    for (size_t i = 0; i < LENGTH(order); i++) {
        const Operand operand = order[i];
        const bool bf16 = staged_is_bf16(form, operand);
        // Adding cuDNN's weight gradient to the old one while unstaging it saves planning every engine twice.
        const bool added = !form->by_cublas && operand == pass_result(form->product.pass) &&
                           (operand == OPERAND_WEIGHTS || form->stages_dx);
        const bool moved = added || is_split(form, operand) || is_reshaped(form, operand);
        if (!moved && bf16 == plain_is_bf16(gpu, operand))
            continue;
        const size_t count = staged_size(form, operand);
        if (count > TENSOR_MAX_ELEMENTS)
            return false;
        const size_t bytes = round_up(count * (bf16 ? sizeof(uint16_t) : sizeof(float)), DEVICE_ALIGNMENT);
        if (!moved && operand == OPERAND_WEIGHTS) {
            form->narrowing_bytes = bytes;
            continue;
        }
        form->staged[operand] = true;
        form->offsets[operand] = form->staged_bytes;
        form->staged_bytes += bytes;
    }
    form->dy_form = dy_form_of(gpu, form);
    return true;
}

static Form padded(Form form, const char *name) {
    form.name = name;
    form.product.shape.in.c = round_up(form.product.shape.in.c, PACK);
    form.product.shape.out.c = round_up(form.product.shape.out.c, PACK);
    return form;
}

// A stride's worth of pixels becomes one: 11×11 with stride 4 on 3 channels is 3×3 with stride 1 on 48.
static Form folded(Form form) {
    ConvShape *s = &form.product.shape;
    form.fold = s->stride;
    s->kernel = (Pair){divide_up(s->kernel.h, s->stride.h), divide_up(s->kernel.w, s->stride.w)};
    s->in = (Shape){s->in.c * s->stride.h * s->stride.w, s->out.h + s->kernel.h - 1, s->out.w + s->kernel.w - 1};
    s->stride = (Pair){1, 1};
    s->pad = (Pair){0, 0};
    return padded(form, "cudnn-folded");
}

// Each group as a convolution of its own, for which cuDNN has faster engines. They want dense tensors, and would
// copy a strided view themselves.
static Form split(Form form) {
    ConvShape *s = &form.product.shape;
    form.name = "cudnn-split";
    form.product.parts = s->groups;
    s->in.c /= s->groups;
    s->out.c /= s->groups;
    s->groups = 1;
    return form;
}

// A dense layer has more weights than activations, so where the plan has no room for a bf16 copy of the weights,
// widening the activations is the cheaper conversion.
static Form widened(Form form) {
    form.name = "cublas-tf32";
    form.product.bf16 = false;
    return form;
}

static size_t area(Pair pair) {
    return pair.h * pair.w;
}

static size_t cudnn_forms(Form direct, Form *forms) {
    const ConvShape *s = &direct.plain;
    size_t count = 0;
    if (s->groups == 1 && s->in.c < PACK && area(s->stride) > 1 && area(s->dilation) == 1 &&
        s->stride.h <= s->kernel.h && s->stride.w <= s->kernel.w)
        forms[count++] = folded(direct);
    if (s->groups == 1 && !is_wide(s->in.c | s->out.c))
        forms[count++] = padded(direct, "cudnn-padded");
    if (s->groups > 1 && s->groups <= MAX_SPLIT_GROUPS && is_wide(s->in.c / s->groups | s->out.c / s->groups))
        forms[count++] = split(direct);
    forms[count] = direct;
    forms[count++].frugal = true;
    if (direct.product.pass == PASS_DATA_GRADIENT) {
        direct.name = "cudnn-added";
        direct.stages_dx = true;
        forms[count++] = direct;
    }
    return count;
}

static size_t cublas_forms(Form direct, bool dense, Form *forms) {
    const ConvProduct *product = &direct.product;
    direct.name = "cublas-direct";
    direct.by_cublas = true;
    size_t count = 0;
    const ConvShape *s = &product->shape;
    const bool odd = !is_wide(s->in.c | s->out.c);
    const bool large = s->batch * shape_pixels(s->out) * conv_weight_count(s) >= PADDING_PAYS_PRODUCTS;
    if (odd && large)
        forms[count++] = padded(direct, "cublas-padded");
    forms[count++] = direct;
    if (odd && !large)
        forms[count++] = padded(direct, "cublas-padded");
    if (dense && product->bf16 && product->pass != PASS_WEIGHT_GRADIENT)
        forms[count++] = widened(direct);
    return count;
}

size_t forms_list(const Gpu *gpu, const ConvShape *shape, ConvPass pass, Form forms[MAX_FORMS]) {
    const Form direct = {"cudnn-direct", .plain = *shape, .product = {*shape, pass, gpu_is_bf16(gpu), 1},
                         .fold = {1, 1}};
    const bool pointwise = area(shape->kernel) == 1 && shape->pad.h + shape->pad.w == 0 &&
                           pair_equal(conv_pad_end(shape), shape->pad) && shape->groups == 1 &&
                           shape_pixels(shape->in) == shape_pixels(shape->out);
    const bool dense = pointwise && shape_pixels(shape->in) == 1;
    size_t listed = pointwise ? cublas_forms(direct, dense, forms) : 0;
    if (!dense)
        listed += cudnn_forms(direct, forms + listed);
    size_t count = 0;
    for (size_t i = 0; i < listed; i++)
        if (lay_out(gpu, &forms[i]))
            forms[count++] = forms[i];
    return count;
}

static StageArguments stage_arguments(const Form *form, Operand operand, ConvertArguments copy) {
    const Tensor plain = tensor_of(&form->plain, operand);
    const Tensor staged = tensor_of(&form->product.shape, operand);
    const Pair fold = is_folded(form, operand) ? form->fold : (Pair){1, 1};
    const Pair pad = is_folded(form, operand) && operand == OPERAND_X ? form->plain.pad : (Pair){0, 0};
    return (StageArguments){.copy = copy,
                            .staged = extent_of(staged.records, staged.shape),
                            .records = (uint32_t)plain.records,
                            .top = (uint32_t)pad.h,
                            .left = (uint32_t)(pad.w * plain.shape.c),
                            .height = divisor_of(plain.shape.h),
                            .row = divisor_of(plain.shape.w * plain.shape.c),
                            .fold_h = divisor_of(fold.h),
                            .run = divisor_of(fold.w * plain.shape.c)};
}

static void transfer(Gpu *gpu, const Form *form, Operand operand, ConvertArguments copy, bool staging) {
    copy.count = tensor_size(tensor_of(&form->plain, operand));
    copy.aligned = is_aligned(copy.from) && is_aligned(copy.to);
    if (is_split(form, operand)) {
        const Tensor part = tensor_of(&form->product.shape, operand);
        launch_regroup(gpu, kernel_blocks(gpu, KERNEL_regroup, copy.count / PACK),
                       &(RegroupArguments){copy, divisor_of(part.shape.c), divisor_of(form->product.parts),
                                           (uint32_t)(part.records * shape_pixels(part.shape)), staging});
        return;
    }
    if (!is_reshaped(form, operand)) {
        launch_convert(gpu, kernel_blocks(gpu, KERNEL_convert, divide_up(copy.count, PACK)), &copy);
        return;
    }
    const StageArguments arguments = stage_arguments(form, operand, copy);
    if (staging)
        launch_stage(gpu, kernel_blocks(gpu, KERNEL_stage, arguments.staged.count / PACK), &arguments);
    else
        launch_unstage(gpu, kernel_blocks(gpu, KERNEL_unstage, copy.count), &arguments);
}

void form_stage(Gpu *gpu, const Form *form, Operand operand, const void *plain, void *staged) {
    const ConvertArguments copy = {.from = plain,
                                   .to = staged,
                                   .from_bf16 = plain_is_bf16(gpu, operand),
                                   .to_bf16 = staged_is_bf16(form, operand)};
    transfer(gpu, form, operand, copy, true);
}

void form_unstage(Gpu *gpu, const Form *form, Operand operand, const void *staged, void *plain, bool accumulate) {
    const ConvertArguments copy = {.from = staged,
                                   .to = plain,
                                   .from_bf16 = staged_is_bf16(form, operand),
                                   .to_bf16 = plain_is_bf16(gpu, operand),
                                   .accumulate = accumulate};
    transfer(gpu, form, operand, copy, false);
}
