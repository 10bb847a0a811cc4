// ctrain predict
#include "base/log.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/setup/setup.h"
#include "layers/registry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// What the net's output stands for.
typedef enum {
    OUTPUT_LOGITS,
    OUTPUT_SEPARATE_LOGITS,
    OUTPUT_BINARY_LOGIT, // one score, of class 1 against class 0
    OUTPUT_PROBABILITIES,
    OUTPUT_BINARY_PROBABILITY,
    OUTPUT_VALUES,
} OutputKind;

typedef struct {
    Setup setup;
    OutputKind kind;
    size_t width;
    const char **files; // of the batch
    float *outputs;
    size_t *ranking;
    Workspace workspace;
} Predictor;

// The loss that reads the layer, or NULL.
static const Layer *loss_of(const Net *net, size_t layer) {
    for (size_t i = net->head_count; i-- > 0;) {
        const Layer *head = &net->layers[net->heads[i]];
        if (layer_is(head, TRAIT_LOSS) && head->inputs[0] == layer)
            return head;
    }
    return NULL;
}

// Outputs are known to be logits only if a loss reads them. A sigmoid layer on those logits gives probabilities.
static OutputKind output_kind(const Net *net) {
    const Layer *output = &net->layers[net->output];
    if (net->classifier != NET_NONE)
        return OUTPUT_LOGITS;
    if (output->type == &softmax_type && shape_pixels(output->shape) == 1)
        return OUTPUT_PROBABILITIES;
    const bool single = shape_size(output->shape) == 1;
    const Layer *loss = loss_of(net, net->output);
    if (loss)
        return loss->head.link != LINK_SIGMOID ? OUTPUT_VALUES : single ? OUTPUT_BINARY_LOGIT : OUTPUT_SEPARATE_LOGITS;
    const bool sigmoid = layer_activation(output).kind == ACTIVATION_SIGMOID;
    loss = sigmoid ? loss_of(net, output->inputs[0]) : NULL;
    if (!loss || loss->head.link != LINK_SIGMOID)
        return OUTPUT_VALUES;
    return single ? OUTPUT_BINARY_PROBABILITY : OUTPUT_PROBABILITIES;
}

// Largest first; of equals, the lower class.
static int compare_scores(const void *a, const void *b, void *scores) {
    const size_t first = *(const size_t *)a;
    const size_t second = *(const size_t *)b;
    const float *const values = scores;
    if (values[first] != values[second])
        return values[first] > values[second] ? -1 : 1;
    return first < second ? -1 : 1;
}

static void rank_classes(const Predictor *predictor, float *values, size_t width) {
    for (size_t i = 0; i < width; i++)
        predictor->ranking[i] = i;
    qsort_r(predictor->ranking, width, sizeof(size_t), compare_scores, values);
    if (predictor->kind == OUTPUT_LOGITS || predictor->kind == OUTPUT_BINARY_LOGIT) {
        const float largest = values[predictor->ranking[0]];
        double sum = 0;
        for (size_t i = 0; i < width; i++)
            sum += values[i] = expf(values[i] - largest);
        for (size_t i = 0; i < width; i++)
            values[i] = (float)(values[i] / sum);
    }
    for (size_t i = 0; predictor->kind == OUTPUT_SEPARATE_LOGITS && i < width; i++)
        values[i] = 1 / (1 + expf(-values[i]));
}

static json_t *json_name(const char *name) {
    char *const text = text_as_utf8(name);
    json_t *const string = json_string(text);
    free(text);
    return string;
}

static bool print_values(const Predictor *predictor, const char *file, const float *values, Error *error) {
    if (!predictor->setup.flags->json) {
        printf("%s:", file);
        for (size_t i = 0; i < predictor->width; i++)
            printf(" %.6g", values[i]);
        putchar('\n');
        return true;
    }
    json_t *const numbers = json_array();
    for (size_t i = 0; i < predictor->width; i++)
        json_array_append_new(numbers, json_real(values[i]));
    return print_json_line(json_pack("{so so}", "file", json_name(file), "values", numbers), error);
}

static void print_classes(const Predictor *predictor, const char *file, const float *values, size_t count) {
    printf("%s:", file);
    for (size_t i = 0; i < count; i++) {
        const size_t label = predictor->ranking[i];
        const char *const name = data_class_name(predictor->setup.session.data, label);
        char *const text = name ? text_as_utf8(name) : NULL;
        if (text)
            printf(" %s", text);
        else
            printf(" %zu", label);
        free(text);
        printf(" (%.1f%%)%s", 100.0 * values[label], i + 1 < count ? "," : "\n");
    }
}

static bool print_classes_as_json(const Predictor *predictor, const char *file, const float *values, size_t count,
                                  Error *error) {
    json_t *const classes = json_array();
    json_t *const labels = json_array();
    json_t *const probabilities = json_array();
    for (size_t i = 0; i < count; i++) {
        const size_t label = predictor->ranking[i];
        const char *const name = data_class_name(predictor->setup.session.data, label);
        json_array_append_new(classes, name ? json_name(name) : json_integer((json_int_t)label));
        json_array_append_new(labels, json_integer((json_int_t)label));
        json_array_append_new(probabilities, json_real(values[label]));
    }
    return print_json_line(json_pack("{so so so so}", "file", json_name(file), "classes", classes, "probabilities",
                                     probabilities, "labels", labels),
                           error);
}

static bool print_result(const Predictor *predictor, const char *file, float *values, Error *error) {
    const Flags *const flags = predictor->setup.flags;
    for (size_t i = 0; i < predictor->width; i++) {
        if (!isfinite(values[i])) {
            error_set(error, STATUS_DIVERGED, "%s: the net's output is not finite; check the weights in %s", file,
                      flags->weights);
            return false;
        }
    }
    if (predictor->kind == OUTPUT_VALUES)
        return print_values(predictor, file, values, error);
    const bool logit = predictor->kind == OUTPUT_BINARY_LOGIT;
    float pair[] = {logit ? 0 : 1 - values[0], values[0]}; // the softmax of 0 and x is 1 − sigmoid and sigmoid
    const bool binary = logit || predictor->kind == OUTPUT_BINARY_PROBABILITY;
    const size_t classes = binary ? LENGTH(pair) : predictor->width;
    values = binary ? pair : values;
    rank_classes(predictor, values, classes);
    const size_t count = min_size(flags->top_k, classes);
    if (flags->json)
        return print_classes_as_json(predictor, file, values, count, error);
    print_classes(predictor, file, values, count);
    return true;
}

static bool run_batch(Predictor *predictor, size_t count, Error *error) {
    Runner *const runner = &predictor->setup.runner;
    runner_infer(runner, (HostBatch){STREAM_TEST, 0, count}, BLOCK_WEIGHTS);
    plan_read_output(runner->plan, 0, count, predictor->outputs);
    if (!runner->device->runtime.synchronize(runner->device, error))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!print_result(predictor, predictor->files[i], predictor->outputs + i * predictor->width, error))
            return false;
    return true;
}

// A file that cannot be read is named, and fails the command only once the others have their results.
static bool run_files(Predictor *predictor, Words files, Error *error) {
    const BatchLayout *const layout = &predictor->setup.runner.layouts[PHASE_TEST];
    void *const batch = memset(runner_buffer(&predictor->setup.runner, STREAM_TEST, 0), 0, layout->bytes);
    size_t count = 0, unreadable = 0;
    for (size_t i = 0; i < files.count; i++) {
        if (data_put_image(predictor->setup.session.data, files.items[i], &predictor->workspace, layout, batch, count,
                           error)) {
            predictor->files[count++] = files.items[i];
        } else if (error->status != STATUS_INPUT || files.count == 1) {
            return false;
        } else {
            log_warning("%s; skipped", error->message);
            unreadable++;
        }
        if (count == layout->capacity || (count && i + 1 == files.count)) {
            if (!run_batch(predictor, count, error))
                return false;
            count = 0;
        }
    }
    return !unreadable ||
           fail_input(error, "%zu of %zu files could not be read; name whole image files", unreadable, files.count);
}

static bool predict(Predictor *predictor, Words files, Error *error) {
    Session *const session = &predictor->setup.session;
    const Net *const net = &session->net;
    const size_t channels = net->layers[0].shape.c;
    if (channels != 1 && channels != 3)
        return fail_input(error, "%s: the net takes %zu channels, but image files give 1 or 3; use `ctrain test`",
                          session->config.file, channels);
    const size_t capacity = session->train.test_batch_size = min_size(session->train.test_batch_size, files.count);
    predictor->kind = output_kind(net);
    predictor->width = shape_size(net->layers[net->output].shape);
    predictor->files = calloc(capacity, sizeof *predictor->files);
    predictor->outputs = calloc(capacity * predictor->width, sizeof *predictor->outputs);
    predictor->ranking = calloc(max_size(predictor->width, 2), sizeof *predictor->ranking);
    if (!predictor->files || !predictor->outputs || !predictor->ranking)
        return fail_memory(error);
    const RunnerRequest request = {.test = true, .predict = true};
    return setup_open_runner(&predictor->setup, request, error) && setup_load_weights(&predictor->setup, error) &&
           run_files(predictor, files, error);
}

static bool command_predict(const Flags *flags, Error *error) {
    if (!flags->weights)
        return fail_input(error, "no weights to predict with; add --weights FILE, such as a run's best.safetensors");
    Predictor predictor = {0};
    const bool ok =
        setup_open(&predictor.setup, flags, DATA_FOR_PREDICT, error) && predict(&predictor, flags->arguments, error);
    setup_close(&predictor.setup);
    free((void *)predictor.files);
    free(predictor.outputs);
    free(predictor.ranking);
    workspace_free(&predictor.workspace);
    return ok;
}

const Command predict_command = {.name = "predict",
                                 .usage = "[-c NET.ini] -w WEIGHTS [FLAGS] FILE...",
                                 .summary = "Give the best classes for image files",
                                 .flags = NET_FLAGS RUNNER_FLAGS "weights-order average data top-k json",
                                 .run = command_predict,
                                 .min_arguments = 1,
                                 .max_arguments = SIZE_MAX,
                                 .evaluates = true,
                                 .reads_image_files = true,
                                 .verifies_gpu = true};
