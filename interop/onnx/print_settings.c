#include "interop/onnx/print_settings.h"

#include "base/file.h"
#include "base/log.h"
#include "interop/onnx/free_sides.h"
#include "interop/onnx/names.h"

#include <math.h>
#include <stdarg.h>

enum { COMMENT_WIDTH = 116, DEEP_NET = 12 }; // a net of so many convolutions was seldom trained without norms

typedef enum { NOTE_SILENT, NOTE_INFO, NOTE_WARNING } NoteLevel;

static void note(FILE *out, NoteLevel level, const char *format, ...) PRINTF_LIKE(3);
static void note(FILE *out, NoteLevel level, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (level != NOTE_SILENT)
        (level == NOTE_INFO ? log_info : log_warning)("%s", text);
    for (const char *line = text, *end; *line; line = end + (*end == ' ')) {
        end = strlen(line) > COMMENT_WIDTH ? memrchr(line, ' ', COMMENT_WIDTH) : NULL;
        end = end ? end : strchr(line, '\0');
        fprintf(out, "; %s%.*s\n", line == text ? "- " : "  ", (int)(end - line), line);
    }
}

static PlainName file_name(const char *path, const char *otherwise) {
    return plain_text(path ? path_name(path) : otherwise);
}

// Each of PyTorch's exporters names the bias that it makes of a norm in its own way.
static bool took_in_norm(const Draft *layer) {
    const Constant *bias =
        layer->kind == DRAFT_CONV || layer->kind == DRAFT_CONV_TRANSPOSE ? layer->tensors[DRAFT_BIAS] : NULL;
    return bias &&
           (path_ends_with(bias->name, ".weight_bias") || strncmp(bias->name, "onnx::Conv", strlen("onnx::Conv")) == 0);
}

static void note_norms(const Importer *importer, const Sections *sections, FILE *out) {
    size_t folded = 0, norms = 0, biased = 0;
    for (size_t i = 1; i < sections->count; i++) {
        const Draft *layer = sections->layers[i];
        folded += took_in_norm(layer);
        norms += draft_is_norm(layer) || layer->tensors[DRAFT_GAIN];
        biased += layer->kind == DRAFT_CONV && layer->tensors[DRAFT_BIAS];
    }
    if (folded)
        note(out, NOTE_WARNING,
             "The exporter folded %zu batch norm%s into the convolutions. The net gives the same outputs, but "
             "fine-tunes worse. To keep them, give torch.onnx.export either optimize=False, or dynamo=False and "
             "do_constant_folding=False.",
             folded, folded > 1 ? "s" : "");
    else if (!norms && biased >= DEEP_NET && strcmp(importer->model->producer, "ctrain") != 0)
        note(out, NOTE_INFO,
             "The net has no norms. If the model had batch norms, its exporter folded them into the "
             "convolutions, and it will fine-tune worse; then export it without optimisations.");
}

static const Draft *first_with_computed_weights(const Sections *sections) {
    for (size_t i = 1; i < sections->count; i++) {
        const Draft *layer = sections->layers[i];
        const Constant *weights = layer->tensors[DRAFT_WEIGHT];
        if (weights && (weights->computed || weights->storage->count < constant_count(weights)) && !layer->fixed)
            return layer;
    }
    return NULL;
}

static const Draft *first_with_shared_weights(Importer *importer, const Sections *sections) {
    KeyTable seen = {0};
    const Draft *found = NULL;
    for (size_t i = 1; !found && i < sections->count; i++) {
        const Draft *layer = sections->layers[i];
        const Constant *weights = draft_has_filters(layer) ? layer->tensors[DRAFT_WEIGHT] : NULL;
        bool *used = weights && !layer->fixed
                         ? importer_entry(importer, &seen, weights->name, strlen(weights->name), sizeof *used)
                         : NULL;
        found = used && *used ? layer : NULL;
        if (used)
            *used = true;
    }
    key_table_free(&seen);
    return found;
}

static const Draft *first_with_fixed_weights(const Sections *sections) {
    for (size_t i = 1; i < sections->count; i++)
        if (sections->layers[i]->fixed && sections->layers[i]->follows_weights)
            return sections->layers[i];
    return NULL;
}

static void note_weights(Importer *importer, const Sections *sections, FILE *out) {
    const Draft *computed = first_with_computed_weights(sections),
                *shared = first_with_shared_weights(importer, sections), *fixed = first_with_fixed_weights(sections);
    if (fixed)
        note(out, NOTE_INFO, "Some layers, such as [%s], hold constants of the model, and do not learn.", fixed->name);
    if (importer->frozen)
        note(out, NOTE_WARNING, "Some parameters, such as %s, are numbers in the config here, and do not learn.",
             plain_text(importer->frozen).text);
    if (computed)
        note(out, NOTE_WARNING,
             "The model computes the weights of some layers, such as [%s], from other parameters. Here "
             "the results themselves are learnt, so training takes other steps than the original's.",
             computed->name);
    if (shared)
        note(out, NOTE_WARNING,
             "Some layers, such as [%s], have the same weights as another. Here each learns its own copy.",
             shared->name);
}

static void note_ends(const Importer *importer, const Sections *sections, FILE *out) {
    const Draft *output = sections->layers[sections->count - 1], *sized = NULL, *head = output;
    const OnnxModel *model = importer->model;
    for (size_t i = sections->count; i-- > 1;)
        sized = sections->layers[i]->sized ? sections->layers[i] : sized;
    while (head->input_count == 1 && !draft_has_filters(head))
        head = head->inputs[0];
    if (sections->segments)
        note(out, NOTE_INFO,
             "The model gives a score for each pixel, so the net learns from masks. It trains on crops of `shape`, and "
             "tests on whole images.");
    if (!importer->size_is_fixed && !importer->job->shape.c && !onnx_metadata(model, ONNX_TRAINED_SIZE))
        note(out, NOTE_INFO,
             "The model leaves its input's size free, so `shape` is a guess. To set it, import with --shape.");
    if (sized && sections->segments)
        note(out, NOTE_INFO,
             "Some layers, such as [%s], were made for this `shape`. On images of other sizes the net may differ from "
             "the model.",
             sized->name);
    else if (sized)
        note(out, NOTE_SILENT, "Some layers, such as [%s], suit only this `shape`. For another, import with --shape.",
             sized->name);
    if (model->output_count > 1)
        note(out, NOTE_WARNING, "The model has %zu outputs. Only the first, %s, was imported.", model->output_count,
             plain_text(model->outputs[0].name).text);
    if (sections->ending != ENDS_IN_SCORES)
        note(out, NOTE_SILENT, "The model's last %s is left to the loss. `predict` applies it, and an export does not.",
             sections->ending == ENDS_IN_SOFTMAX ? "softmax" : "sigmoid");
    if (shape_pixels(output->shape) > 1 && !sections->segments)
        note(out, NOTE_WARNING,
             "The model gives a map of %zux%zux%zu, not a score for each class. Add a head before [" LOSS_SECTION "], "
             "such as a global `avg_pool` and a `dense` layer. For masks, add an `upsample` with `size = data`, and "
             "`label_kind = mask` to [data].",
             output->shape.c, output->shape.h, output->shape.w);
    else if (draft_has_filters(head))
        note(out, NOTE_SILENT, "For other classes, change `%s` of [%s].",
             head->kind == DRAFT_DENSE ? "units" : "filters", head->name);
}

// How the input is to be normalised, which no model states.
typedef enum { INPUT_UNKNOWN, INPUT_IMAGENET, INPUT_RAW } InputKind;

static InputKind input_kind(const Importer *importer, const Sections *sections) {
    const Draft *data = sections->layers[0];
    if (strcmp(importer->model->producer, "ctrain") == 0)
        return INPUT_RAW;
    for (size_t i = 1; i < sections->count; i++)
        if (!sections->layers[i]->follows_weights &&
            (sections->layers[i]->kind == DRAFT_SCALE || sections->layers[i]->kind == DRAFT_POWER))
            return INPUT_UNKNOWN;
    const bool photograph = data->shape.c == 3 && data->shape.h == data->shape.w && data->shape.h >= 64;
    return photograph && strcmp(importer->model->producer, "pytorch") == 0 ? INPUT_IMAGENET : INPUT_UNKNOWN;
}

static void print_data(const Importer *importer, const Sections *sections, InputKind kind, FILE *out) {
    const Shape shape = sections->layers[0]->shape;
    const bool image = (shape.c == 1 || shape.c == 3) && shape.h > 1 && shape.w > 1;
    const char *order = onnx_metadata(importer->model, "channel_order");
    fprintf(out, "\n[data]\nformat = %s\nshape = %zux%zux%zu\n", image ? "folder" : "idx", shape.c, shape.h, shape.w);
    fputs(sections->segments ? "label_kind = mask\n" : "", out);
    if (!image)
        return;
    if (shape.c == 3)
        fprintf(out, "channel_order = %s\n", order && strcmp(order, "bgr") == 0 ? "bgr" : "rgb");
    fputs(kind == INPUT_IMAGENET ? "mean = 123.675, 116.28, 103.53\nstd = 58.395, 57.12, 57.375\n"
          : kind == INPUT_RAW    ? "mean = 0 ; the first layers normalise the input\n"
                                 : "; mean = 127.5\n; std = 127.5\n",
          out);
    if (sections->segments)
        fprintf(out, "crop = %s\nmirror = true\n", key_pair((Pair){shape.h, shape.w}).text);
    else if (kind == INPUT_IMAGENET)
        fprintf(out, "resize = %zu\ncrop = %zu\nresized_crop = 0.35\nmirror = true\n", shape.h * 8 / 7, shape.h);
    else
        fprintf(out, "resize = %zux%zu\n", shape.h, shape.w);
}

static double fine_tuning_rate(Importer *importer, const Sections *sections) {
    double sum = 0;
    size_t count = 0;
    for (size_t i = 1; i < sections->count; i++) {
        const Draft *layer = sections->layers[i];
        const Constant *weights = draft_has_filters(layer) && !layer->fixed ? layer->tensors[DRAFT_WEIGHT] : NULL;
        sum += weights ? constant_absolute_sum(importer, weights) : 0;
        count += weights ? constant_count(weights) : 0;
    }
    return weights_fine_tuning_rate(count ? sum / (double)count : INFINITY);
}

void print_settings(Importer *importer, const Sections *sections, FILE *out) {
    const ImportJob *job = importer->job;
    const InputKind kind = input_kind(importer, sections);
    fprintf(out, "; Imported from %s. To fine-tune it:\n;     ctrain -c %s -w %s %s\n", file_name(job->path, "").text,
            file_name(job->config_path, "NET.ini").text, file_name(job->weights_path, "NET.safetensors").text,
            sections->segments ? "--data IMAGES --set data.train_labels=MASKS --set data.test_share=0.1"
                               : "--data TRAIN --test-data TEST");
    note_norms(importer, sections, out);
    note_weights(importer, sections, out);
    note_ends(importer, sections, out);
    if (kind != INPUT_RAW)
        note(out, NOTE_INFO, "An ONNX file does not say how its input was prepared. %s",
             kind == INPUT_IMAGENET
                 ? "[data] has ImageNet's `mean` and `std`, as most of PyTorch's models do; change them if this one "
                   "differs."
                 : "Set `mean` and `std` in [data] as the model was trained; pixels are 0 to 255 before those.");
    fprintf(
        out,
        "\n[train]\nbatch_size = %d\nepochs = %d\noptimizer = adamw\nlearning_rate = %.2g ; suits the size of these "
        "weights\nschedule = cosine\nwarmup_steps = 0.5 epochs\nweight_decay = 0.05\n",
        sections->segments ? 8 : 32, sections->segments ? 30 : 8, fine_tuning_rate(importer, sections));
    print_data(importer, sections, kind, out);
}
