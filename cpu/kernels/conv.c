// Lists the convolution algorithms, and turns each pass into jobs for the chosen family.
#include "cpu/kernels/algorithm.h"
#include "cpu/kernels/operations.h"

#include <stdio.h>

static const Family *const FAMILIES[] = {&direct_family, &depthwise_family, &winograd_family,
                                         &transposed_winograd_family, &im2col_family};

static const Family *family_of(uint32_t id) {
    return FAMILIES[id % LENGTH(FAMILIES)];
}

static size_t variant_of(uint32_t id) {
    return id / LENGTH(FAMILIES);
}

static size_t phase_count(const ConvShape *shape) {
    return shape->stride.h * shape->stride.w;
}

static bool has_work(const Sweep *sweep) {
    return sweep->y.count && sweep->x.count && sweep_taps(sweep);
}

// Every workspace opens with room for the sums behind moments and bias gradients.
static size_t sums_floats(const Cpu *cpu, const ConvShape *shape) {
    return channel_sums_floats(cpu, shape->out.c);
}

static size_t family_floats(const Cpu *cpu, const ConvShape *shape, ConvPass pass, uint32_t id) {
    SweepJob job = {
        .cpu = cpu, .sweep = sweep_forward(shape), .variant = variant_of(id), .transposed = family_of(id)->transposed};
    if (pass == PASS_FORWARD || job.transposed)
        return family_of(id)->sweep_floats(&job);
    if (pass == PASS_WEIGHT_GRADIENT)
        return family_of(id)->gradient_floats(&(GradientJob){.cpu = cpu, .sweep = job.sweep, .variant = job.variant});
    size_t floats = 0;
    for (size_t phase = 0; phase < phase_count(shape); phase++) {
        job.sweep = sweep_backward(shape, phase);
        if (has_work(&job.sweep))
            floats = max_size(floats, family_of(id)->sweep_floats(&job));
    }
    return floats;
}

size_t conv_algorithms(Device *device, const ConvShape *shape, ConvPass pass, ConvAlgorithm out[MAX_CONV_ALGORITHMS]) {
    const Cpu *cpu = cpu_of(device);
    double costs[MAX_CONV_ALGORITHMS];
    size_t count = 0;
    for (size_t f = 0; f < LENGTH(FAMILIES); f++) {
        if (FAMILIES[f] == &im2col_family && !cpu->has_blas)
            continue;
        Variant variants[MAX_VARIANTS];
        const size_t variant_count = FAMILIES[f]->variants(shape, pass, variants);
        for (const Variant *variant = variants; variant < variants + variant_count; variant++) {
            size_t place = count++;
            for (; place > 0 && costs[place - 1] > variant->cost; place--) {
                costs[place] = costs[place - 1];
                out[place] = out[place - 1];
            }
            const uint32_t id = (uint32_t)(f + variant->variant * LENGTH(FAMILIES));
            const size_t floats = sums_floats(cpu, shape) + family_floats(cpu, shape, pass, id);
            costs[place] = variant->cost;
            out[place] = (ConvAlgorithm){.id = id,
                                         .workspace_bytes = floats * sizeof(float),
                                         .tolerance = variant->tolerance,
                                         .deterministic = true};
            if (variant->variant)
                snprintf(out[place].name, sizeof out[place].name, "%s-%zu", FAMILIES[f]->name, variant->variant);
            else
                snprintf(out[place].name, sizeof out[place].name, "%s", FAMILIES[f]->name);
        }
    }
    return count;
}

void conv_forward(Device *device, const ConvForwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    const ConvShape *shape = &op->shape;
    const SweepJob job = {
        .cpu = cpu,
        .sweep = sweep_forward(shape),
        .variant = variant_of(op->algorithm),
        .source = op->x,
        .weights = op->weights,
        .result = op->preactivation ? op->preactivation : op->y,
        .finish = {op->scale, op->bias, op->residual, activation_slope(op->activation)},
        .sums = channel_sums_start(cpu, op->moments ? op->workspace : NULL, shape->out.c),
        .workspace = (float *)op->workspace + sums_floats(cpu, shape),
        .activation = activation_is_relu_like(op->activation) ? (Activation){0} : op->activation,
        .activated = op->y,
    };
    family_of(op->algorithm)->sweep(&job);
    channel_sums_to_moments(cpu, job.sums, shape->batch * shape_pixels(shape->out), op->moments);
}

// For the pixels that a stride larger than the kernel passes over.
static void zero_image(const void *context, size_t image, size_t thread) {
    (void)thread;
    const SweepJob *job = context;
    const Sweep *sweep = &job->sweep;
    for (size_t line = image * sweep->y.count; line < (image + 1) * sweep->y.count; line++)
        for (size_t place = 0; place < sweep->x.count; place++)
            zero_floats(job->result + sweep_result_line(sweep, line) + place * sweep->x.every * sweep->result.c,
                        sweep->result.c);
}

void conv_data_gradient(Device *device, const ConvDataGradientOp *op) {
    const Cpu *cpu = cpu_of(device);
    SweepJob job = {
        .cpu = cpu,
        .sweep = sweep_forward(&op->shape),
        .variant = variant_of(op->algorithm),
        .transposed = family_of(op->algorithm)->transposed,
        .source = op->dy,
        .weights = op->weights,
        .result = op->dx,
        .finish = {.residual = op->accumulate ? op->dx : NULL, .slope = 1},
        .workspace = (float *)op->workspace + sums_floats(cpu, &op->shape),
    };
    if (job.transposed) {
        family_of(op->algorithm)->sweep(&job);
        return;
    }
    for (size_t phase = 0; phase < phase_count(&op->shape); phase++) {
        job.sweep = sweep_backward(&op->shape, phase);
        if (has_work(&job.sweep))
            family_of(op->algorithm)->sweep(&job);
        else if (!op->accumulate)
            workers_run(cpu->workers, op->shape.batch, zero_image, &job);
    }
}

void conv_weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    const Cpu *cpu = cpu_of(device);
    const ConvShape *shape = &op->shape;
    if (op->dbias)
        channel_totals(cpu, op->workspace, op->dy, shape->batch * shape_pixels(shape->out), shape->out.c, op->dbias,
                       op->accumulate);
    const GradientJob job = {
        .cpu = cpu,
        .sweep = sweep_forward(shape),
        .variant = variant_of(op->algorithm),
        .x = op->x,
        .dy = op->dy,
        .dweights = op->dweights,
        .accumulate = op->accumulate,
        .workspace = (float *)op->workspace + sums_floats(cpu, shape),
    };
    family_of(op->algorithm)->gradient(&job);
}
