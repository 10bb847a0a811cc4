#include "cli/init/base_net.h"

#include "base/file_kind.h"
#include "base/log.h"
#include "cli/commands/import.h"
#include "cli/output_file.h"
#include "cli/setup/final_config.h"
#include "cli/setup/weights_match.h"
#include "config/blocks.h"
#include "config/expansion.h"
#include "config/includes.h"
#include "config/shipped.h"
#include "interop/weights_file.h"
#include "layers/registry.h"
#include "net/build.h"
#include "net/expand_blocks.h"

#include <math.h>
#include <stdlib.h>

static bool build(const Config *written, Shape shape, Config *flat, Net *net, Error *error) {
    return (flat->file = allocated_or_fail(strdup(written->file), error)) &&
           net_expand_blocks(flat, written, &layer_registry, shape, error) &&
           net_build_with(net, &layer_registry, flat, shape, config_chooses(written, "data", "label_kind", "mask"),
                          error);
}

// The last layer with filters gives the scores, unless a norm or a sum follows it, or, in a classifier, it is a
// convolution on a map.
static const Layer *find_head(const Net *net, bool segments) {
    const Layer *layer = &net->layers[net->output];
    bool activated = false;
    for (; layer->input_count == 1 && !layer_is(layer, TRAIT_CONVOLUTION | TRAIT_AFFINE);
         layer = &net->layers[layer->inputs[0]])
        activated |= layer_is(layer, TRAIT_ACTIVATION);
    const bool is_whole_section = layer->section && strcmp(layer->name, layer->section->name) == 0;
    return layer_is(layer, TRAIT_CONVOLUTION) && is_whole_section && !activated &&
                   (segments ? layer_conv(layer)->shape.groups == 1 : shape_pixels(net->layers[net->output].shape) == 1)
               ? layer
               : NULL;
}

static bool open_net(BaseNet *base, Error *error) {
    static const Option shape_option = {.name = "shape", .kind = OPTION_SHAPE};
    const char *text = config_value(config_section(&base->written, "data"), "shape");
    Shape shape;
    if (!text || config_chooses(&base->written, "data", "format", "leela"))
        return fail_input(error, "%s: is no net for images", base->weights.text);
    if (!option_parse_value(&shape_option, text, &shape, error) ||
        !build(&base->written, shape, &base->flat, &base->net, error))
        return false;
    base->segments = net_mask_head(&base->net) != NULL;
    base->head = find_head(&base->net, base->segments);
    return true;
}

static void close_net(BaseNet *base) {
    net_free(&base->net);
    config_free(&base->flat);
    config_free(&base->written);
}

// Whether the file has every tensor before the head, and none that the net lacks.
static bool fills(const BaseNet *base, const Weights *weights) {
    const Net *net = &base->net;
    const WeightsMatch match = {net, weights, weights->path, .starts_run = false};
    for (const NetTensor *tensor = net->tensors; tensor < net->tensors + net->tensor_count; tensor++)
        if (&net->layers[tensor->layer] != base->head && !weights_match(&match, tensor))
            return false;
    for (size_t i = 0; i < weights->count; i++)
        if (!net_find_tensor(net, weights->tensors[i].name))
            return false;
    return true;
}

static bool try_shipped(BaseNet *base, const char *name, const Weights *weights) {
    char text[CONFIG_MAX_NAME + 16];
    snprintf(text, sizeof text, "include = %s\n", name);
    Error no_net; // as for a file of blocks
    if (includes_parse(&base->written, text, strlen(text), name, &config_key_rules, &no_net) &&
        open_net(base, &no_net) && !base->segments &&
        !config_entry(config_section(&base->written, "data"), "mean_file") && fills(base, weights))
        return true;
    close_net(base);
    return false;
}

static bool open_shipped(BaseNet *base, Error *error) {
    Weights weights;
    if (!weights_open(&weights, base->weights.text, &base->net, error))
        return false;
    // Backwards, so that resnet18 comes before flowers, which has the same tensors.
    size_t count = 0;
    while (shipped_configs[count].name)
        count++;
    while (count > 0 && !try_shipped(base, shipped_configs[count - 1].name, &weights))
        count--;
    weights_close(&weights);
    if (!count)
        return fail_input(error,
                          "%s: these tensors are of no net that ctrain ships (ResNet-18 and -50, MobileNetV2 and V3, "
                          "EfficientNet-B0, ConvNeXt-T and -Atto, by timm's names); export the model to ONNX, and give "
                          "that file",
                          base->weights.text);
    base->include = path_below("", shipped_configs[count - 1].name);
    base->is_shipped = true;
    return true;
}

// NET.base.ini for NET.ini.
static PathText base_path(const char *config) {
    return path_with_ending(config, ".ini", ".base.ini");
}

static bool open_onnx(BaseNet *base, const Flags *flags, Error *error) {
    const PathText path = base_path(flags->out);
    const Flags import = {.arguments = {(const char *[]){flags->weights}, 1}, .out = path.text, .force = flags->force};
    if (!import_command.run(&import, error))
        return false;
    base->include = path_below("", path_name(path.text));
    base->weights = path_with_ending(path.text, ".ini", ".safetensors");
    return includes_read(&base->written, path.text, &config_key_rules, error) && open_net(base, error);
}

static bool write_layers(const BaseNet *base, const OutputFile *output, Error *error) {
    char *text = allocated_or_fail(config_text(&base->written), error);
    const bool ok = text && output_file_spares(output, base->weights.text, error) && output_file_check(output, error) &&
                    output_file_write(output, text, error);
    if (ok)
        log_info("Wrote %s", output->path);
    free(text);
    return ok;
}

static bool open_checkpoint(BaseNet *base, const Flags *flags, Error *error) {
    Config stored;
    if (!checkpoint_config(&base->checkpoint, &stored, error))
        return false;
    const PathText path = base_path(flags->out);
    base->include = path_below("", path_name(path.text));
    // The first release's checkpoints name their mean image, and do not hold it.
    const char *mean_file =
        base->checkpoint.notes.data.mean_image ? NULL : config_value(config_section(&stored, "data"), "mean_file");
    const bool ok = (base->written.file = allocated_or_fail(strdup(base->weights.text), error)) &&
                    checkpoint_strip_config(&base->written, &stored, error) &&
                    (!mean_file || config_set(&base->written, "data", "mean_file", mean_file, error));
    config_free(&stored);
    return ok && open_net(base, error) && write_layers(base, &(OutputFile){path.text, "init", flags->force}, error);
}

static bool open_safetensors(BaseNet *base, const Flags *flags, Error *error) {
    WeightsKind kind;
    if (!weights_kind(flags->weights, &kind, error))
        return false;
    if (kind != WEIGHTS_SAFETENSORS)
        return fail_input(error, "%s: %s", flags->weights,
                          kind == WEIGHTS_CAFFE
                              ? "a .caffemodel does not say all about its net; make a config of its prototxt with "
                                "`ctrain import`, and train that with -w"
                              : "Leela Zero's weights need no `init`; make their config with `ctrain import`");
    const Verdict verdict = checkpoint_open(&base->checkpoint, flags->weights, error);
    return verdict == CHECKPOINT_SOUND ? open_checkpoint(base, flags, error)
                                       : verdict == CHECKPOINT_FOREIGN && open_shipped(base, error);
}

static bool add_filters(const Weights *weights, const NetTensor *tensor, double *sum, size_t *count, Error *error) {
    const WeightsTensor *found = weights_find(weights, tensor->name);
    if (!found || dims_count(&found->dims) != tensor->count)
        return true;
    float *values = allocated_or_fail(malloc(tensor->count * sizeof *values), error);
    const bool ok = values && weights_read(weights, found, values, error);
    for (size_t i = 0; ok && i < tensor->count; i++)
        *sum += fabsf(values[i]);
    *count += tensor->count;
    free(values);
    return ok;
}

static bool measure_weights(BaseNet *base, Error *error) {
    const Net *net = &base->net;
    Weights weights;
    if (!weights_open(&weights, base->weights.text, net, error))
        return false;
    double sum = 0;
    size_t count = 0;
    bool ok = true;
    for (const Layer *layer = net->layers; ok && layer < net->layers + net->layer_count; layer++)
        ok = !layer_is(layer, TRAIT_CONVOLUTION) ||
             add_filters(&weights, layer_tensor(net, layer, TENSOR_WEIGHT), &sum, &count, error);
    weights_close(&weights);
    base->weight_size = sum / (double)max_size(count, 1);
    return ok;
}

// A segmenter's losses may be several, on the same scores.
static bool has_one_output(const BaseNet *base) {
    const Net *net = &base->net;
    for (size_t i = 0; base->segments && i < net->head_count; i++)
        if (net->layers[net->heads[i]].inputs[0] != net->output)
            return net->loss_count <= 1;
    return base->segments || net->loss_count <= 1;
}

bool base_net_open(BaseNet *base, const Flags *flags, Error *error) {
    *base = (BaseNet){.weights = path_below("", flags->weights)};
    if (path_is_folder(flags->weights))
        return fail_input(error, "%s: is a folder; name a file in it, such as best.safetensors", flags->weights);
    if (!(import_reads_as_onnx(flags->weights) ? open_onnx : open_safetensors)(base, flags, error))
        return false;
    if (!has_one_output(base))
        return fail_input(error,
                          "%s: the net has %zu losses, and `init` replaces only one; include %s in a config of "
                          "your own",
                          flags->weights, base->net.loss_count, base->include.text);
    const DataRequest request = {.use = DATA_FOR_PREDICT, .notes = base->checkpoint.notes.data};
    return (base->data = data_open(&base->written, &request, error)) && measure_weights(base, error);
}

void base_net_close(BaseNet *base) {
    data_close(base->data);
    close_net(base);
    checkpoint_close(&base->checkpoint);
}

bool base_net_knows_normalisation(const BaseNet *base) {
    return base->checkpoint.path || base->is_shipped || config_entry(config_section(&base->written, "data"), "mean") ||
           !layer_is(&base->net.layers[1], TRAIT_CONVOLUTION | TRAIT_MOVES);
}

bool base_net_takes(const BaseNet *base, Pair size) {
    Config flat = {0};
    Net net = {0};
    Error too_small;
    const bool takes =
        build(&base->written, (Shape){base->net.layers[0].shape.c, size.h, size.w}, &flat, &net, &too_small) &&
        net.parameter_count == base->net.parameter_count &&
        (!base->head || base->segments || shape_pixels(net.layers[net.output].shape) == 1);
    net_free(&net);
    config_free(&flat);
    return takes;
}

// The shortest name, cut at a dot, that covers this layer and no later one: `layer2` for the last layer of that stage.
static LayerName widest_name(const Net *net, const Layer *layer) {
    LayerName name = {""};
    for (const char *end = layer->name; *end;) {
        end = strchrnul(end + 1, '.');
        snprintf(name.text, sizeof name.text, "%.*s", (int)(end - layer->name), layer->name);
        const Layer *later = layer + 1;
        while (later < net->layers + net->layer_count && !name_is_below(later->name, name.text))
            later++;
        if (later == net->layers + net->layer_count)
            return name;
    }
    return (LayerName){""};
}

// Walks backwards. `earliest` is the first layer that any later one reads, so where it is this one, no path passes by.
LayerName base_net_cut(const BaseNet *base, double share) {
    const Net *net = &base->net;
    const Layer *best = NULL;
    double done = net->flops, best_distance = share / 2;
    bool filters_come_next = false;
    for (size_t i = net->output, earliest = i; i > 0; i--) {
        const Layer *layer = &net->layers[i];
        const double distance = fabs(done / net->flops - share);
        if (earliest == i && filters_come_next && distance < best_distance) {
            best = layer;
            best_distance = distance;
        }
        for (size_t k = 0; k < layer->input_count; k++)
            earliest = min_size(earliest, layer->inputs[k]);
        filters_come_next = layer_is(layer, TRAIT_CONVOLUTION);
        done -= layer->flops;
    }
    return best ? widest_name(net, best) : (LayerName){""};
}
