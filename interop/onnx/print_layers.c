#include "interop/onnx/print_layers.h"

#include "interop/onnx/names.h"

enum { MAX_LISTED = 16 }; // constants that are written into the config, and not only into the weights

#define FIXED_KEYS "lr_mult = 0\nfresh = false\n" // the tensors come from the weights, and stay as they are

static void print_number(FILE *out, const char *key, double value, double usual) {
    if ((float)value != (float)usual)
        fprintf(out, "%s = %s\n", key, key_number(value).text);
}

static void print_affine(const Draft *layer, FILE *out) {
    const bool scales = layer->tensors[DRAFT_WEIGHT], shifts = layer->tensors[DRAFT_BIAS];
    if (!scales || !shifts)
        fprintf(out, "affine = %s\n", scales ? "scale" : shifts ? "shift" : "none");
}

static void print_constants(Importer *importer, const Draft *layer, FILE *out) {
    fputs("learn = false\n", out);
    for (size_t tensor = DRAFT_WEIGHT; tensor <= DRAFT_BIAS; tensor++) {
        const Constant *constant = layer->tensors[tensor];
        const size_t count = constant ? constant_count(constant) : 0;
        if (!constant_load(importer, constant))
            continue;
        fputs(tensor == DRAFT_WEIGHT ? "factor = " : "shift = ", out);
        for (size_t i = 0; i < count; i++)
            fprintf(out, "%s%s", key_number(constant_at(constant, i)).text, i + 1 < count ? ", " : "\n");
    }
}

static void print_channel_keys(Importer *importer, const Draft *layer, FILE *out) {
    const size_t count = constant_count(layer->tensors[layer->tensors[DRAFT_WEIGHT] ? DRAFT_WEIGHT : DRAFT_BIAS]);
    if (count < layer->shape.c)
        fputs("shared = true\n", out);
    if (layer->kind == DRAFT_SCALE)
        print_affine(layer, out);
    if (has_bare_name(layer))
        fputs("bare_name = true\n", out);
    // With `learn = false`, a layer has tensors only if it lists several numbers.
    if (layer->fixed && layer->kind == DRAFT_SCALE && count > 1 && count <= MAX_LISTED)
        print_constants(importer, layer, out);
    else if (layer->fixed)
        fputs(FIXED_KEYS, out);
}

static void print_own_keys(Importer *importer, const Draft *layer, FILE *out) {
    switch (layer->kind) {
    case DRAFT_CONV:
    case DRAFT_CONV_TRANSPOSE:
    case DRAFT_DENSE:
        fputs(layer->tensors[DRAFT_BIAS] ? "" : "bias = false\n", out);
        fputs(layer->fixed ? FIXED_KEYS : "", out);
        break;
    case DRAFT_CHANNEL_MEAN:
        fputs("lr_mult = 0\n", out);
        break;
    case DRAFT_BATCH_NORM:
    case DRAFT_GROUP_NORM:
    case DRAFT_INSTANCE_NORM:
    case DRAFT_LAYER_NORM:
        print_affine(layer, out);
        break;
    case DRAFT_SCALE:
    case DRAFT_PRELU:
        print_channel_keys(importer, layer, out);
        break;
    case DRAFT_POWER:
        fputs(layer->power.exponent == 1 ? "learn = false\n" : "", out);
        print_number(out, "factor", layer->power.factor, 1);
        print_number(out, "shift", layer->power.shift, 0);
        print_number(out, "exponent", layer->power.exponent, 1);
        break;
    case DRAFT_ADD:
        if (layer->factors[1] != 1)
            fprintf(out, "factors = 1, %s\n", key_number(layer->factors[1]).text);
        break;
    case DRAFT_PAD:
    case DRAFT_CROP:
        fprintf(out, "%s = %s\n", draft_type(layer), key_sides(layer->sides).text);
        if (layer->pad_mode)
            fprintf(out, "mode = %s\n", layer->pad_mode);
        print_number(out, "value", layer->pad_value, 0);
        break;
    default:
        break;
    }
}

static void print_layer(Importer *importer, const Draft *layer, const Draft *before, FILE *out) {
    fprintf(out, "\n[%s]\ntype = %s\n", layer->name, draft_type(layer));
    for (size_t i = 0; (layer->input_count > 1 || layer->inputs[0] != before) && i < layer->input_count; i++)
        fprintf(out, "%s%s%s", i ? ", " : "input = ", layer->inputs[i]->name, i + 1 < layer->input_count ? "" : "\n");
    fputs(layer->keys, out);
    print_own_keys(importer, layer, out);
    const Activation activation = layer->activation;
    if (activation.kind != ACTIVATION_NONE && layer->kind != DRAFT_ACTIVATION)
        fprintf(out, "activation = %s\n", activation_name(activation));
    if (activation.kind == ACTIVATION_LEAKY_RELU)
        print_number(out, "slope", activation.slope, 0.01);
    if (activation.kind == ACTIVATION_ELU)
        print_number(out, "alpha", activation.slope, 1);
}

void print_layers(Importer *importer, const Sections *sections, FILE *out) {
    for (size_t i = 1; i < sections->count; i++)
        print_layer(importer, sections->layers[i], sections->layers[i - 1], out);
    const Shape output = sections->layers[sections->count - 1]->shape;
    const bool classifies =
        sections->ending != ENDS_IN_SIGMOID && (sections->segments ? output.c : shape_size(output)) > 1;
    fprintf(out, "\n[" LOSS_SECTION "]\ntype = %s\n",
            classifies                                                  ? "softmax_loss"
            : sections->ending == ENDS_IN_SIGMOID || sections->segments ? "sigmoid_loss"
                                                                        : "mse_loss");
    if (classifies || sections->segments)
        fputs("\n[" ACCURACY_SECTION "]\ntype = accuracy\n", out);
    if (sections->segments)
        fputs("\n[" IOU_SECTION "]\ntype = iou\n", out);
}
