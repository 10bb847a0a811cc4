#include "cli/init/unet_writer.h"

#include "cli/init/mask_recipe.h"

static LayerName level_name(const char *way, size_t level) {
    LayerName name;
    snprintf(name.text, sizeof name.text, "%s%zu", way, level);
    return name;
}

static void print_new_unet(FILE *out, const ConfigDraft *draft) {
    const Recipe *recipe = draft->recipe;
    for (size_t i = 0; i < recipe->stages; i++) {
        draft_section(out, draft, level_name("down", i).text, i ? "unet_down" : "unet_convs",
                      i == 1 ? "each halves the map" : NULL);
        draft_line(out, NULL, "filters = %zu", recipe->filters[i]);
    }
    for (size_t i = recipe->stages - 1; i-- > 0;) {
        draft_section(out, draft, level_name("up", i).text, "unet_up",
                      i + 2 == recipe->stages ? "each doubles it, and joins it with `skip`" : NULL);
        draft_line(out, NULL, "filters = %zu", recipe->filters[i]);
        draft_line(out, NULL, "skip = %s", level_name("down", i).text);
    }
}

// From the encoder's stage `level` to the size of `skip`. `input` may be NULL.
static void print_up(FILE *out, const ConfigDraft *draft, size_t level, const char *input, EncoderStage skip,
                     size_t filters) {
    const Encoder *encoder = draft->recipe->encoder;
    const size_t factor = encoder->stages[level].stride / skip.stride;
    draft_section(out, draft, level_name("up", level).text, "unet_up", NULL);
    if (input)
        draft_text(out, NULL, "input", input);
    draft_line(out, NULL, "filters = %zu", filters);
    draft_text(out, NULL, "skip", skip.name);
    if (!encoder->is_exact)
        draft_text(out, NULL, "size", skip.stride == 1 && level == 0 ? "data" : skip.name);
    else if (factor != 2)
        draft_line(out, NULL, "factor = %zu", factor);
}

static void print_decoder(FILE *out, const ConfigDraft *draft) {
    const Recipe *recipe = draft->recipe;
    const Encoder *encoder = recipe->encoder;
    const bool needs_detail = encoder->stages[0].stride > 1 || !encoder->is_exact;
    const char *input = needs_detail ? encoder->stages[encoder->count - 1].name : NULL;
    fprintf(out,
            "\n; The decoder's layers are new, and have the most to learn.\n"
            "[unet_convs.conv]\nfresh = true\nlr_mult = %.0f\n\n[unet_up.narrow]\nfresh = true\nlr_mult = %.0f\n",
            recipe->head_factor, recipe->head_factor);
    if (needs_detail) {
        draft_section(out, draft, "detail", "unet_convs", "at the image's own size");
        draft_line(out, NULL, "input = data\nfilters = %zu", recipe->stem_filters);
    }
    for (size_t i = encoder->count - 1; i > 0; i--, input = NULL)
        print_up(out, draft, i, input, encoder->stages[i - 1], recipe->filters[i - 1]);
    if (needs_detail)
        print_up(out, draft, 0, input, (EncoderStage){draft_free_name(draft, "detail").text, 1}, recipe->stem_filters);
}

void unet_print_layers(FILE *out, const ConfigDraft *draft) {
    (draft->recipe->encoder ? print_decoder : print_new_unet)(out, draft);
}

// A single score is the second class's.
static void print_class_weights(FILE *out, const Facts *facts, bool has_one_score) {
    fputs("; Rare classes weigh more.\nclass_weights = ", out);
    if (has_one_score)
        fprintf(out, "%.2g", mask_recipe_class_weight(facts, 1) / mask_recipe_class_weight(facts, 0));
    for (size_t i = 0; !has_one_score && i < facts->outputs; i++)
        fprintf(out, "%s%.2g", i ? ", " : "", mask_recipe_class_weight(facts, i));
    fputc('\n', out);
}

void unet_print_judges(FILE *out, const ConfigDraft *draft) {
    const BaseNet *base = draft->base;
    const bool has_one_score = draft->recipe->keeps_head && base->net.layers[base->net.output].shape.c == 1;
    draft_section(out, draft, "cross_entropy", has_one_score ? "sigmoid_loss" : "softmax_loss", "of each pixel");
    if (draft->facts->has_void)
        draft_line(out, "such pixels count in no loss or metric", "ignore_label = %d", (int)draft->facts->void_label);
    if (draft->recipe->weighs_classes)
        print_class_weights(out, draft->facts, has_one_score);
    draft_section(out, draft, "dice", "dice_loss", "counts each class alike, however small");
    draft_section(out, draft, "accuracy", "accuracy", NULL);
    draft_section(out, draft, "iou", "iou", "the mean over the classes");
}
