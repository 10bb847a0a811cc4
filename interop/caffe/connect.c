#include "interop/caffe/connect.h"

#include "interop/caffe/translators.h"

#include <string.h>

static bool is_source(const Blob *blob, const char *name) {
    return strcmp(blob->section, name) == 0;
}

static void take_bottom(Graph *graph, const Entry *entry, LayerSite *site, const TextField *bottom) {
    Translation *t = graph->t;
    Blob *blob = find_blob(graph, field_text(t, bottom));
    const LayerRole role = entry->type->role;
    const bool is_target = role == ROLE_HEAD && site->input_count == 1;
    const bool renames = role == ROLE_SPLIT || role == ROLE_RESHAPE || role == ROLE_SILENCE;
    if (!blob) {
        refuse(t, bottom, "no earlier layer yields \"%s\"; correct the name", field_text(t, bottom));
        return;
    }
    const bool given = is_source(blob, "label") || is_source(blob, "data");
    const bool gives_size = role == ROLE_CROP && site->input_count == 1;
    if (is_target && !given)
        refuse(t, bottom, "layer \"%s\" compares with \"%s\"; ctrain imports only the label or the data there",
               entry->name, blob->name);
    else if (!is_target && !renames && !(gives_size && t->masks) && is_source(blob, "label"))
        refuse(t, bottom,
               "layer \"%s\" reads the label, which in ctrain only losses and accuracies do, as their second `bottom`",
               entry->name);
    // The data, the label and a Crop's model get no gradient in any case.
    const TextField *propagates = take_nth(entry->message, "propagate_down", site->input_count);
    bool flag;
    if (propagates && !given && !gives_size && !(prototxt_bool(propagates, &flag) && flag))
        take_only(t, entry->message, "propagate_down", true);
    site->inputs[site->input_count++] = blob;
}

typedef struct {
    size_t fewest, most;
} BottomCount;

static BottomCount bottoms_of(LayerRole role) {
    switch (role) {
    case ROLE_JOIN:
        return (BottomCount){1, NET_MAX_INPUTS};
    case ROLE_SCALE:
    case ROLE_BIAS:
        return (BottomCount){1, 2};
    case ROLE_CROP:
    case ROLE_HEAD:
        return (BottomCount){2, 2};
    case ROLE_AXPY:
        return (BottomCount){3, 3};
    default:
        return (BottomCount){1, 1};
    }
}

static void take_bottoms(Graph *graph, const Entry *entry, LayerSite *site) {
    Translation *t = graph->t;
    const BottomCount count = bottoms_of(entry->type->role);
    for (TextField *bottom = NULL; !t->failed && (bottom = take_next(entry->message, "bottom", bottom));) {
        if (site->input_count == count.most)
            refuse(t, bottom, "layer \"%s\" has more bottoms than the %zu that ctrain's %s takes; use several layers",
                   entry->name, count.most, entry->type->type);
        else
            take_bottom(graph, entry, site, bottom);
    }
    if (site->input_count < count.fewest)
        refuse(t, entry->message, "layer \"%s\" needs %zu of `bottom`%s; add what is missing", entry->name,
               count.fewest, entry->type->role == ROLE_HEAD ? ", the second of which is usually the label" : "");
}

// For a layer to which the shapes of its inputs matter.
static void make_vectors(Graph *graph, LayerSite *site) {
    for (size_t i = 0; i < site->input_count; i++)
        make_vector(graph, site->inputs[i]);
    site->output.flattened_by = NULL;
}

// Makes the site's section the one that yields `top`.
static void yield_top(Graph *graph, LayerSite *site, const TextField *top, bool open) {
    put_inputs(graph, site->section, site->inputs, site->input_count);
    if (site->has_weights && strcmp(site->section, site->name) != 0)
        put(graph->t, site->section, "caffe_name", "%s", site->name);
    if (site->inputs[0]->vector_section)
        site->output.flattened_by = NULL;
    site->output.vector_section = NULL;
    site->output.section = graph->previous = site->section;
    site->output.open = open;
    add_blob(graph, top, site->output);
}

static const char *title_of(const Entry *entry) {
    return *entry->name ? entry->name : entry->type->type;
}

static void connect_section(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    site->section = open_section(graph, title_of(entry));
    entry->type->translate(graph->t, site);
    yield_top(graph, site, top, entry->type->role != ROLE_ACTIVATION && entry->type->translate != translate_prelu);
}

static void rename_input(Graph *graph, LayerSite *site, const TextField *top) {
    site->inputs[0]->open = site->output.open = false;
    add_blob(graph, top, site->output);
}

static void connect_maps(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    if (site->input_count == 1 && entry->type->translate == translate_concat) {
        take_whole(site->settings);
        rename_input(graph, site, top);
        return;
    }
    make_vectors(graph, site);
    connect_section(graph, entry, site, top);
}

static void connect_activation(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    Blob *input = site->inputs[0];
    // An LRN has an `alpha` of its own.
    const bool clashes = entry->type->translate == translate_elu &&
                         config_entry(config_section(&graph->t->config, input->section), "alpha");
    if (!input->open || clashes || strcmp(input->name, field_text(graph->t, top)) != 0) {
        connect_section(graph, entry, site, top);
        return;
    }
    site->section = input->section;
    site->fused = true;
    entry->type->translate(graph->t, site);
    input->open = false;
}

// Whether a Scale layer is the only reader of a BatchNorm, and has a value for each channel.
static bool completes_norm(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    const Blob *input = site->inputs[0];
    return site->input_count == 1 && input->open &&
           config_chooses(&graph->t->config, input->section, "affine", "none") && !take_shared(graph->t, site) &&
           (strcmp(input->name, field_text(graph->t, top)) == 0 || blob_fate(graph, entry, input->name) != FATE_READ);
}

static void connect_scale(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    if (!completes_norm(graph, entry, site, top)) {
        make_vectors(graph, site);
        connect_section(graph, entry, site, top);
        return;
    }
    site->section = site->inputs[0]->section;
    site->fused = true;
    translate_scale(graph->t, site);
    put(graph->t, site->section, "caffe_scale_name", "%s", entry->name);
    add_blob(graph, top, site->output);
}

// Its bottoms are a, x and y, and its top is a · x + y, where a has one value for each channel of a record.
static void connect_axpy(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    make_vectors(graph, site);
    char name[NET_MAX_NAME];
    snprintf(name, sizeof name, "%s/product", title_of(entry));
    Blob product = {.section = open_section(graph, name)};
    put(graph->t, product.section, "type", "mul");
    put_inputs(graph, product.section, (Blob *[]){site->inputs[1], site->inputs[0]}, 2);
    LayerSite sum = {.section = open_section(graph, title_of(entry)),
                     .inputs = {&product, site->inputs[2]},
                     .input_count = 2,
                     .output = {.shape = site->inputs[1]->shape, .rank = site->inputs[1]->rank}};
    put(graph->t, sum.section, "type", "add");
    yield_top(graph, &sum, top, true);
}

static void connect_crop(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    const CropCut cut = take_crop_cut(graph->t, site);
    Blob channels = {0};
    if (crop_cuts_channels(graph->t, site, cut)) {
        char name[NET_MAX_NAME];
        snprintf(name, sizeof name, "%s/channels", title_of(entry));
        channels.section = open_section(graph, name);
        put_inputs(graph, channels.section, site->inputs, 1);
        put_crop_channels(graph->t, site, channels.section, cut);
        graph->previous = channels.section;
        site->inputs[0] = &channels;
    }
    site->section = open_section(graph, title_of(entry));
    put_crop(graph->t, site, cut);
    site->input_count = 1;
    yield_top(graph, site, top, true);
}

// The sections are named after the tops.
static void connect_slice(Graph *graph, const Entry *entry, LayerSite *site) {
    Translation *t = graph->t;
    make_vectors(graph, site);
    size_t tops = 0;
    for (TextField *top = NULL; (top = take_next(entry->message, "top", top));)
        tops++;
    SliceCuts cuts = take_slice_cuts(t, site, tops);
    for (TextField *top = NULL; !t->failed && (top = take_next(entry->message, "top", top));) {
        cut_next_slice(t, site, &cuts);
        const char *name = field_text(t, top);
        if (blob_fate(graph, entry, name) == FATE_SILENCED)
            continue;
        site->section = open_section(graph, *name ? name : title_of(entry));
        put_slice(t, site, &cuts);
        yield_top(graph, site, top, true);
    }
}

static void connect_reshape(Graph *graph, const Entry *entry, LayerSite *site, const TextField *top) {
    entry->type->translate(graph->t, site);
    const Shape in = site->inputs[0]->shape, out = site->output.shape;
    const bool was_vector = shape_pixels(in) == 1, is_vector = shape_pixels(out) == 1;
    // Only the built net can check a length that the data decides, and a wrong one would split the records.
    const bool checked = shape_size(in) || !out.c || out.c == in.c;
    if (is_vector && checked) {
        if (!was_vector)
            site->output.flattened_by = title_of(entry);
        rename_input(graph, site, top);
    } else if (shape_size(in) && shape_equal(in, out)) {
        rename_input(graph, site, top);
    } else {
        site->section = open_section(graph, title_of(entry));
        site->output.flattened_by = NULL;
        put_reshape(graph->t, site);
        yield_top(graph, site, top, true);
    }
}

static void connect_head(Graph *graph, const Entry *entry, LayerSite *site) {
    Translation *t = graph->t;
    site->section = open_section(graph, title_of(entry));
    put_inputs(graph, site->section, site->inputs, 1);
    if (!is_source(site->inputs[1], "label"))
        put(t, site->section, "target", "%s", site->inputs[1]->section);
    entry->type->translate(t, site);
    if (entry->phases == IN_TEST && entry->type->translate != translate_accuracy)
        put(t, site->section, "weight", "0");
}

static void connect_by_role(Graph *graph, const Entry *entry, LayerSite *site, TextField *top) {
    switch (entry->type->role) {
    case ROLE_MAP:
    case ROLE_BIAS:
    case ROLE_JOIN:
        connect_maps(graph, entry, site, top);
        break;
    case ROLE_ACTIVATION:
        connect_activation(graph, entry, site, top);
        break;
    case ROLE_SCALE:
        connect_scale(graph, entry, site, top);
        break;
    case ROLE_AXPY:
        connect_axpy(graph, entry, site, top);
        break;
    case ROLE_CROP:
        connect_crop(graph, entry, site, top);
        break;
    case ROLE_SLICE:
        connect_slice(graph, entry, site);
        break;
    case ROLE_RESHAPE:
        connect_reshape(graph, entry, site, top);
        break;
    case ROLE_SPLIT:
        for (; top; top = take_next(entry->message, "top", top))
            rename_input(graph, site, top);
        break;
    case ROLE_HEAD:
        connect_head(graph, entry, site);
        break;
    default:
        connect_section(graph, entry, site, top);
    }
}

void connect_layer(Graph *graph, const Entry *entry) {
    Translation *t = graph->t;
    const LayerRole role = entry->type->role;
    if (role == ROLE_SILENCE) {
        take_idle(entry->message, (const char *[]){"bottom", NULL});
        return;
    }
    LayerSite site = {.layer = entry->message,
                      .settings = take_message(t, entry->message, entry->type->settings),
                      .name = entry->name};
    take(t, site.settings, "engine");
    take_bottoms(graph, entry, &site);
    TextField *top = take_next(entry->message, "top", NULL);
    if (!top && role != ROLE_HEAD)
        refuse(t, entry->message, "layer \"%s\" needs a `top`; add it", entry->name);
    const Blob *replaced = top && role != ROLE_HEAD ? find_blob(graph, field_text(t, top)) : NULL;
    if (replaced && entry->phases != IN_BOTH && role != ROLE_DROPOUT)
        refuse(t, entry->message,
               "layer \"%s\" changes \"%s\" in one phase only; ctrain has one net for both, so give the layer to both "
               "phases or to neither, which changes one of them",
               entry->name, replaced->name);
    if (t->failed || site.input_count == 0)
        return;
    site.output = *site.inputs[0];
    connect_by_role(graph, entry, &site, top);
}
