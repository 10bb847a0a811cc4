// Lists the convolution algorithms, and turns each pass into jobs for the chosen family.
#include "cpu/kernels/algorithm.h"
#include "cpu/kernels/norm_blocks.h"
#include "cpu/kernels/operations.h"

#include <stdio.h>

static const Family *const FAMILIES[] = {
    &direct_family, &depthwise_family, &winograd_family, &transposed_winograd_family, &im2col_family, &bf16_family};

static const Family *family_of(uint32_t id) {
    return FAMILIES[id % LENGTH(FAMILIES)];
}

static size_t variant_of(uint32_t id) {
    return id / LENGTH(FAMILIES);
}

static size_t phase_count(const ConvShape *shape) {
    return shape->stride.h * shape->stride.w;
}

// Where windows lie side by side, as in a 2×2 transposed convolution, a row of a window can count as one pixel with all
// its channels. Nothing moves in memory, and the data gradient takes fewer and wider sweeps.
static ConvShape gradient_shape(const ConvShape *shape) {
    ConvShape s = *shape;
    if (s.groups > 1 || s.stride.h == 1 || s.kernel.w != s.stride.w || s.dilation.w > 1 || s.pad.w > 0 ||
        s.in.w != s.out.w * s.kernel.w)
        return s;
    s.in = (Shape){s.in.c * s.kernel.w, s.in.h, s.out.w};
    s.kernel.w = s.stride.w = 1;
    return s;
}

static bool has_work(const Sweep *sweep) {
    return sweep->y.count && sweep->x.count && sweep_taps(sweep);
}

// Every workspace opens with room for the sums behind moments, bias gradients and fused norms.
static size_t sums_floats(const Cpu *cpu, const ConvShape *shape) {
    return channel_sums_floats(cpu, max_size(shape->out.c, shape->in.c));
}

static bool family_fuses_norms(const Family *family, const ConvShape *shape) {
    return family->fuses_norms && family->fuses_norms(shape);
}

// A task works out the rows around its own again, so an expansion gains only on large images.
Fusible conv_fusions(const ConvShape *shape) {
    const bool depthwise = family_fuses_norms(&depthwise_family, shape);
    const bool expands = depthwise && min_size(shape->in.h, shape->in.w) >= 8 * shape->kernel.h;
    return (Fusible){depthwise || family_fuses_norms(&direct_family, shape), expands ? EXPANSION_CHANNELS : 0};
}

// The three kinds of job, with all that their workspace depends on.
static SweepJob sweep_job(const Cpu *cpu, const ConvShape *shape, uint32_t id) {
    return (SweepJob){.cpu = cpu,
                      .sweep = sweep_forward(shape),
                      .variant = variant_of(id),
                      .transposed = family_of(id)->transposed,
                      .bf16 = family_of(id)->bf16};
}

static GradientJob gradient_job(const Cpu *cpu, const ConvShape *shape, uint32_t id) {
    return (GradientJob){
        .cpu = cpu, .sweep = sweep_forward(shape), .variant = variant_of(id), .bf16 = family_of(id)->bf16};
}

static BackwardJob backward_job(const Cpu *cpu, const ConvShape *shape, uint32_t id) {
    return (BackwardJob){.cpu = cpu, .shape = *shape, .bf16 = family_of(id)->bf16};
}

static size_t family_floats(const Cpu *cpu, const ConvShape *shape, ConvPass pass, uint32_t id) {
    const Family *family = family_of(id);
    SweepJob job = sweep_job(cpu, shape, id);
    const GradientJob gradient = gradient_job(cpu, shape, id);
    const BackwardJob backward = backward_job(cpu, shape, id);
    if (pass == PASS_FORWARD || job.transposed)
        return family->sweep_floats(&job);
    if (pass == PASS_WEIGHT_GRADIENT)
        return family->gradient ? family->gradient_floats(&gradient) : family->backward_floats(&backward);
    size_t floats = family_fuses_norms(family, shape) ? family->backward_floats(&backward) : 0;
    for (size_t phase = 0; phase < phase_count(shape); phase++) {
        job.sweep = sweep_backward(shape, phase);
        if (has_work(&job.sweep))
            floats = max_size(floats, family->sweep_floats(&job));
    }
    return floats;
}

static ConvAlgorithm describe(const Cpu *cpu, const ConvShape *shape, ConvPass pass, uint32_t id, float tolerance) {
    const Family *family = family_of(id);
    ConvAlgorithm algorithm = {.id = id,
                               .workspace_bytes =
                                   (sums_floats(cpu, shape) + family_floats(cpu, shape, pass, id)) * sizeof(float),
                               .tolerance = tolerance,
                               .deterministic = true,
                               .fuses = family_fuses_norms(family, shape)};
    if (pass == PASS_FORWARD && family->prepared_floats) {
        const SweepJob job = sweep_job(cpu, shape, id);
        algorithm.prepared_bytes = family->prepared_floats(&job) * sizeof(float);
    }
    if (variant_of(id))
        snprintf(algorithm.name, sizeof algorithm.name, "%s-%zu", family->name, variant_of(id));
    else
        snprintf(algorithm.name, sizeof algorithm.name, "%s", family->name);
    return algorithm;
}

size_t conv_algorithms(Device *device, const ConvShape *given, ConvPass pass, ConvAlgorithm out[MAX_CONV_ALGORITHMS]) {
    const Cpu *cpu = cpu_of(device);
    const ConvShape shape = pass == PASS_DATA_GRADIENT ? gradient_shape(given) : *given;
    double costs[MAX_CONV_ALGORITHMS];
    size_t count = 0;
    for (size_t f = 0; f < LENGTH(FAMILIES); f++) {
        if ((FAMILIES[f] == &im2col_family && !cpu->has_blas) ||
            (FAMILIES[f]->bf16 && device->precision != PRECISION_BF16))
            continue;
        Variant variants[MAX_VARIANTS];
        const size_t variant_count = FAMILIES[f]->variants(&shape, pass, variants);
        for (const Variant *variant = variants; variant < variants + variant_count; variant++) {
            size_t place = count++;
            for (; place > 0 && costs[place - 1] > variant->cost; place--) {
                costs[place] = costs[place - 1];
                out[place] = out[place - 1];
            }
            costs[place] = variant->cost;
            out[place] =
                describe(cpu, &shape, pass, (uint32_t)(f + variant->variant * LENGTH(FAMILIES)), variant->tolerance);
        }
    }
    return count;
}

void conv_forward(Device *device, const ConvForwardOp *op) {
    const Cpu *cpu = cpu_of(device);
    const ConvShape *shape = &op->shape;
    const bool in_registers = finish_applies(op->activation) && !op->preactivation;
    SweepJob job = sweep_job(cpu, shape, op->algorithm);
    job.source = op->x;
    job.source_norm = op->x_norm;
    job.expansion = op->expansion;
    job.weights = op->weights;
    job.prepared = op->prepared;
    job.is_prepared = op->prepared && op->is_prepared;
    job.result = op->preactivation ? op->preactivation : op->y;
    job.finish = (Finish){op->scale, op->bias, op->residual, in_registers ? op->activation : (Activation){0}};
    job.activation = in_registers ? (Activation){0} : op->activation;
    job.activated = op->y;
    job.sums = channel_sums_start(cpu, op->moments ? op->workspace : NULL, shape->out.c);
    job.workspace = (float *)op->workspace + sums_floats(cpu, shape);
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

static void sum_bias_gradient(const Cpu *cpu, const ConvShape *shape, void *workspace, const float *dy, float *dbias,
                              bool accumulate) {
    if (dbias)
        channel_totals(cpu, workspace, dy, shape->batch * shape_pixels(shape->out), shape->out.c, dbias, accumulate);
}

static void fused_gradients(const Cpu *cpu, const ConvDataGradientOp *op, const FusedGradients *fused) {
    const ConvShape *shape = &op->shape;
    sum_bias_gradient(cpu, shape, op->workspace, op->dy, fused->dbias, fused->accumulate);
    BackwardJob job = backward_job(cpu, shape, op->algorithm);
    job.dy = op->dy;
    job.weights = op->weights;
    job.dx = op->dx;
    job.accumulate = op->accumulate;
    job.fused = *fused;
    job.sums = channel_sums_start(cpu, fused->x_norm.coefficients ? op->workspace : NULL, shape->in.c);
    job.workspace = (float *)op->workspace + sums_floats(cpu, shape);
    family_of(op->algorithm)->backward(&job);
    if (job.sums.all)
        norm_sums_finish(cpu, job.sums, shape->batch * shape_pixels(shape->in), fused->x_norm.coefficients,
                         fused->x_means, fused->dgamma, fused->dbeta, fused->accumulate);
}

void conv_data_gradient(Device *device, const ConvDataGradientOp *op) {
    const Cpu *cpu = cpu_of(device);
    if (op->fused) {
        fused_gradients(cpu, op, op->fused);
        return;
    }
    const ConvShape shape = gradient_shape(&op->shape);
    SweepJob job = sweep_job(cpu, &shape, op->algorithm);
    job.source = op->dy;
    job.weights = op->weights;
    job.result = op->dx;
    job.finish.residual = op->accumulate ? op->dx : NULL;
    job.workspace = (float *)op->workspace + sums_floats(cpu, &shape);
    if (job.transposed) {
        family_of(op->algorithm)->sweep(&job);
        return;
    }
    for (size_t phase = 0; phase < phase_count(&shape); phase++) {
        job.sweep = sweep_backward(&shape, phase);
        if (has_work(&job.sweep))
            family_of(op->algorithm)->sweep(&job);
        else if (!op->accumulate)
            workers_run(cpu->workers, shape.batch, zero_image, &job);
    }
}

void conv_weight_gradient(Device *device, const ConvWeightGradientOp *op) {
    const Cpu *cpu = cpu_of(device);
    const ConvShape *shape = &op->shape;
    const Family *family = family_of(op->algorithm);
    float *workspace = (float *)op->workspace + sums_floats(cpu, shape);
    sum_bias_gradient(cpu, shape, op->workspace, op->dy, op->dbias, op->accumulate);
    if (!family->gradient) {
        BackwardJob job = backward_job(cpu, shape, op->algorithm);
        job.dy = op->dy;
        job.fused = (FusedGradients){op->x, op->dweights, .accumulate = op->accumulate};
        job.workspace = workspace;
        family->backward(&job);
        return;
    }
    GradientJob job = gradient_job(cpu, shape, op->algorithm);
    job.x = op->x;
    job.dy = op->dy;
    job.dweights = op->dweights;
    job.accumulate = op->accumulate;
    job.workspace = workspace;
    family->gradient(&job);
}
