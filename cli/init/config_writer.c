#include "cli/init/config_writer.h"

#include "data/data.h"

#include <stdarg.h>
#include <stdlib.h>

enum { COMMENT_COLUMN = 30 };

static void end_line(FILE *out, long start, const char *comment) {
    const long used = ftell(out) - start;
    if (comment)
        fprintf(out, "%*s; %s", used < COMMENT_COLUMN ? (int)(COMMENT_COLUMN - used) : 1, "", comment);
    fputc('\n', out);
}

// `comment` may be NULL.
static void line(FILE *out, const char *comment, const char *format, ...) PRINTF_LIKE(3);
static void line(FILE *out, const char *comment, const char *format, ...) {
    const long start = ftell(out);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    end_line(out, start, comment);
}

static void text_line(FILE *out, const char *comment, const char *key, const char *value) {
    const long start = ftell(out);
    fprintf(out, "%s = ", key);
    config_print_value(out, value);
    end_line(out, start, comment);
}

// The path as the config must spell it: relative where it stays within the config's folder, so that both can move.
static void path_line(FILE *out, const char *key, const char *path, const char *config) {
    char *absolute = path_absolute(path), *home = path_absolute(path_above(config).text);
    const char *written = absolute ? absolute : path;
    const char *rest = home && strncmp(written, home, strlen(home)) == 0 ? written + strlen(home) : NULL;
    if (rest && !*rest)
        written = ".";
    else if (rest && rest[0] == '/' && rest[1] != '~')
        written = rest + 1;
    text_line(out, NULL, key, written);
    free(absolute);
    free(home);
}

// A section's name that the base does not have yet.
static LayerName free_name(const ConfigDraft *draft, const char *wanted) {
    LayerName name;
    snprintf(name.text, sizeof name.text, "%s", wanted);
    for (size_t number = 2; draft->base; number++) {
        const size_t layer = net_find_section(&draft->base->net, name.text);
        if (layer == NET_NONE ? !config_section(&draft->base->written, name.text)
                              : layer_is_head(&draft->base->net.layers[layer]))
            break;
        snprintf(name.text, sizeof name.text, "%s%zu", wanted, number);
    }
    return name;
}

static void section(FILE *out, const ConfigDraft *draft, const char *name, const char *type, const char *comment) {
    fputc('\n', out);
    line(out, comment, "[%s]", free_name(draft, name).text);
    line(out, NULL, "type = %s", type);
}

static bool replaces_head(const ConfigDraft *draft) {
    return draft->base->head && !draft->recipe->keeps_head;
}

// The base's settings, losses and metrics go, as do the layers after its output and the keys that filled its head.
static void print_preamble(FILE *out, const ConfigDraft *draft) {
    const BaseNet *base = draft->base;
    text_line(out, "the pretrained net's layers", "include", base->include.text);
    fprintf(out, "remove = %sdata", config_section(&base->written, "train") ? "train, " : "");
    for (const Layer *layer = base->net.layers + 1; layer < base->net.layers + base->net.layer_count; layer++)
        if ((layer_is_head(layer) || layer->section > base->net.layers[base->net.output].section) &&
            layer->section != layer[-1].section)
            fprintf(out, ", %s", layer->section->name);
    for (size_t i = 0; replaces_head(draft) && i < base->head->section->entry_count; i++) {
        const char *key = base->head->section->entries[i].key;
        if (strstr(key, "init_") || strncmp(key, "bias_init", strlen("bias_init")) == 0 ||
            strcmp(key, "bias_lr_mult") == 0)
            fprintf(out, ", %s.%s", base->head->name, key);
    }
    fputs("\n\n", out);
}

static void print_train(FILE *out, const ConfigDraft *draft) {
    const Recipe *recipe = draft->recipe;
    line(out, NULL, "[train]");
    if (draft->base)
        path_line(out, "weights", draft->base->weights.text, draft->path);
    if (*recipe->frozen.text)
        line(out, "a small set cannot improve the early layers", "freeze = up to %s", recipe->frozen.text);
    line(out, "more may do better", "epochs = %zu", recipe->epochs);
    line(out, NULL, "batch_size = %zu", recipe->batch_size);
    line(out, NULL, "optimizer = adamw");
    line(out, "`ctrain find-rate` tries others", "learning_rate = %.2g", recipe->learning_rate);
    line(out, NULL, "beta2 = 0.99");
    line(out, NULL, "schedule = cosine");
    line(out, NULL, "warmup_steps = %.2g epochs", 0.05 * (double)recipe->epochs);
    line(out, NULL, "weight_decay = 0.05");
    if (recipe->log_every)
        line(out, NULL, "log_every = %zu", recipe->log_every);
    if (recipe->tests_once) {
        line(out, "at the end; so few records would pick a best one by chance", "test_every = 0");
        return;
    }
    const bool has_accuracy = draft->facts->kind == LABELS_ONE_CLASS && !recipe->weighs_classes;
    const char *metric = draft->facts->kind == LABELS_NUMBERS ? "mae" : has_accuracy ? "accuracy" : "f1";
    line(out, "picks best.safetensors", "monitor = %s", recipe->monitors_loss ? "loss" : free_name(draft, metric).text);
}

static void print_channels(FILE *out, const char *comment, const char *key, const double *values, size_t count) {
    char text[1024] = "";
    bool alike = true;
    for (size_t c = 0; c < count; c++)
        alike &= values[c] == values[0];
    for (size_t c = 0; c < (alike ? 1 : count); c++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%.6g", c ? ", " : "", values[c]);
    text_line(out, comment, key, text);
}

// A mean image becomes a mean for each channel. `unit` is a stored value of this data over one of the base's.
static void print_base_normalisation(FILE *out, const BaseNet *base, double unit) {
    const BatchLayout layout = data_layout(base->data, 1);
    const size_t channels = min_size(layout.data.shape.c, OPTION_MAX_NUMBERS),
                 pixels = shape_pixels(layout.data.stored);
    double means[OPTION_MAX_NUMBERS] = {0}, deviations[OPTION_MAX_NUMBERS] = {0};
    for (size_t c = 0; c < channels; c++) {
        means[c] = unit * layout.mean[c];
        deviations[c] = unit / layout.scale[c];
        for (size_t i = 0; layout.mean_image && i < pixels; i++)
            means[c] += unit * layout.mean_image[c * pixels + i] / (double)pixels;
    }
    print_channels(out, "as the weights were trained", "mean", means, channels);
    print_channels(out, NULL, "std", deviations, channels);
}

static void print_normalisation(FILE *out, const ConfigDraft *draft) {
    static const char *const kept_keys[] = {"channel_order", "white_level", "stored_units", NULL};
    const DataProfile *profile = &draft->facts->profile;
    const BaseNet *base = draft->base;
    const ConfigSection *before = base ? config_section(&base->written, "data") : NULL;
    if (base && profile->encoded && profile->shape.c != base->net.layers[0].shape.c)
        line(out, "as the weights take them", "channels = %zu", base->net.layers[0].shape.c);
    for (const char *const *key = kept_keys; *key; key++)
        if (config_entry(before, *key))
            text_line(out, NULL, *key, config_value(before, *key));
    if (base && base_net_knows_normalisation(base)) {
        const bool is_in_bytes = !config_entry(before, "white_level");
        print_base_normalisation(out, base, is_in_bytes && profile->white > 0 ? profile->white / UINT8_MAX : 1);
        return;
    }
    line(out, "measured on a sample", "mean = %.4g", profile->mean);
    line(out, NULL, "std = %.4g", profile->deviation > 0 ? profile->deviation : 1);
}

static void print_size(FILE *out, const char *key, Pair size) {
    if (size.h == size.w)
        line(out, NULL, "%s = %zu", key, size.h);
    else
        line(out, NULL, "%s = %zux%zu", key, size.h, size.w);
}

static void print_geometry(FILE *out, const ConfigDraft *draft) {
    const Recipe *recipe = draft->recipe;
    if (recipe->least_crop > 0) {
        line(out, "the shorter side; tests take the centre", "resize = %zu", max_size(recipe->size.h, recipe->size.w));
        print_size(out, "crop", recipe->size);
        line(out, "training sees a random part, of at least this share", "resized_crop = %g", recipe->least_crop);
    }
    if (recipe->resizes)
        line(out, "the whole image, stretched", "resize = %zux%zu", recipe->size.h, recipe->size.w);
    if (recipe->shift) {
        line(out, "with `crop`, moves training images by up to this", "pad = %zu", recipe->shift);
        print_size(out, "crop", recipe->size);
    }
    if (recipe->mirrors)
        line(out, "remove it if left and right matter", "mirror = true");
    else if (recipe->size.h > 1 && recipe->size.w > 1)
        line(out, "if a mirrored image keeps its label", "; mirror = true");
}

static void print_data(FILE *out, const ConfigDraft *draft) {
    line(out, NULL, "\n[data]");
    for (const ConfigEntry *entry = draft->sets->entries; entry < draft->sets->entries + draft->sets->entry_count;
         entry++) {
        if (option_find(data_options, entry->key)->kind == OPTION_PATH)
            path_line(out, entry->key, entry->value, draft->path);
        else
            text_line(out, NULL, entry->key, entry->value);
    }
    if (draft->recipe->test_share > 0)
        line(out, "held out for tests, the same on every run", "test_share = %g", draft->recipe->test_share);
    print_normalisation(out, draft);
    print_geometry(out, draft);
}

static void print_pool(FILE *out, const ConfigDraft *draft) {
    section(out, draft, "average", "avg_pool", NULL);
    line(out, NULL, "global = true");
}

static void print_new_net(FILE *out, const ConfigDraft *draft) {
    const Recipe *recipe = draft->recipe;
    if (recipe->stages) {
        section(out, draft, "stem", "conv", NULL);
        fprintf(out, "filters = %zu\nkernel = 3\nstride = %zu\npad = same\nbatch_norm = true\nactivation = relu\n",
                recipe->stem_filters, recipe->stem_stride);
        section(out, draft, "stage", "residual", "each halves the map");
        fprintf(out, "repeat = %zu\nfilters = each(", recipe->stages);
        for (size_t i = 0; i < recipe->stages; i++)
            fprintf(out, "%s%zu", i ? ", " : "", recipe->filters[i]);
        fputs(")\nstride = each(", out);
        for (size_t i = 0; i < recipe->stages; i++)
            fputs(i ? ", 2" : "2", out);
        fputs(")\n", out);
        line(out, "more make it deeper", "blocks = 1");
    } else {
        section(out, draft, "norm", "batch_norm", NULL);
    }
    if (recipe->stages && draft->facts->kind != LABELS_NUMBERS) {
        print_pool(out, draft);
        return;
    }
    section(out, draft, "hidden", "dense",
            recipe->stages ? "reads the whole map, since a number may depend on where things are" : NULL);
    fputs("units = 128\nactivation = relu\n", out);
}

static void print_head(FILE *out, const ConfigDraft *draft) {
    const BaseNet *base = draft->base;
    if (base && base->head && !replaces_head(draft))
        return;
    if (base && !base->head && shape_pixels(base->net.layers[base->net.output].shape) > 1)
        print_pool(out, draft);
    const char *size_key = "units";
    if (base && base->head) {
        fputc('\n', out);
        line(out, "a new head", "[%s]", base->head->name);
        size_key = config_entry(base->head->section, "units") ? "units" : "filters";
    } else {
        section(out, draft, "head", "dense", NULL);
    }
    line(out, draft->facts->kind == LABELS_NUMBERS ? "one for each number" : NULL, "%s = classes", size_key);
    line(out, NULL, "init = gaussian");
    if (base) {
        line(out, "remove it to train on from a run of this config", "fresh = true");
        line(out, "it has the most to learn", "lr_mult = %.0f", draft->recipe->head_factor);
    }
}

static void print_judges(FILE *out, const ConfigDraft *draft) {
    if (draft->facts->kind == LABELS_NUMBERS) {
        section(out, draft, "error", "huber_loss", "an outlier weighs less than with mse_loss");
        section(out, draft, "mae", "mae", "the mean error, in the numbers' own units");
    } else if (draft->facts->kind == LABELS_SEVERAL_CLASSES) {
        section(out, draft, "cross_entropy", "sigmoid_loss", "each class is there or not");
        section(out, draft, "f1", "f1", NULL);
        section(out, draft, "auc", "auc", NULL);
    } else {
        section(out, draft, "cross_entropy", "softmax_loss", NULL);
        if (draft->recipe->weighs_classes)
            line(out, "some classes are rare", "class_weights = balanced");
        else
            line(out, NULL, "label_smoothing = 0.1");
        section(out, draft, "accuracy", "accuracy", NULL);
        section(out, draft, "f1", "f1", "counts each class alike");
    }
}

char *config_writer_text(const ConfigDraft *draft) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fputs("; Written by `ctrain init`. It trains as it is, and all of it may be changed.\n", out);
    if (draft->base)
        print_preamble(out, draft);
    else
        fputc('\n', out);
    print_train(out, draft);
    print_data(out, draft);
    if (!draft->base)
        print_new_net(out, draft);
    print_head(out, draft);
    print_judges(out, draft);
    return memstream_finish(out, &text);
}
