#include "interop/onnx/graph.h"

#include "interop/onnx/fold.h"
#include "interop/onnx/free_sides.h"
#include "interop/onnx/lacking.h"
#include "interop/onnx/operators.h"
#include "interop/onnx/parameters.h"
#include "net/builder.h"

enum { FREE_SIDE = 224 }; // stands in for a size that the file leaves free

static const Operator *find_operator(const OnnxNode *node) {
    static const Operator *const tables[] = {shape_operators,  index_operators,  arithmetic_operators,
                                             window_operators, resize_operators, norm_operators};
    for (size_t i = 0; i < LENGTH(tables); i++)
        for (const Operator *row = tables[i]; row->name; row++)
            if (is_operation(node, row->name))
                return row;
    return NULL;
}

static Slot *define(Importer *importer, const char *name) {
    Slot *slot = slot_of(importer, name);
    if (!slot || slot->defined)
        return importer_refuse(importer, "\"%.200s\" is defined twice, so the file is damaged; export it again", name);
    slot->defined = true;
    return slot;
}

// Defines the initializers. Older files list those among the inputs too.
static const OnnxPort *find_input(Importer *importer) {
    const OnnxModel *model = importer->model;
    const OnnxPort *input = NULL;
    for (size_t i = 0; i < model->initializer_count; i++)
        define(importer, model->initializers[i].name);
    for (const OnnxPort *port = model->inputs; port < model->inputs + model->input_count; port++) {
        Slot *slot = slot_of(importer, port->name);
        if (!slot || slot->defined)
            continue;
        if (input)
            return importer_refuse(
                importer,
                "has more than one input, \"%.200s\" and \"%.200s\", but ctrain feeds a net one; export "
                "it with one input and with its weights (export_params=True)",
                input->name, port->name);
        input = port;
        slot->defined = slot->varies = true;
    }
    return input && model->output_count ? input
                                        : importer_refuse(importer, "has no input or no output, so it holds no net");
}

// Marks what depends on the data, and returns whether the node's results do.
static bool mark_varying(Importer *importer, const OnnxNode *node) {
    bool varies = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const Slot *slot = *node->inputs[i] ? slot_of(importer, node->inputs[i]) : NULL;
        if (slot && !slot->defined)
            importer_refuse(importer,
                            "reads \"%.200s\", which nothing before it gives, so the file is damaged or its "
                            "nodes are out of order; export it again",
                            node->inputs[i]);
        varies |= slot && slot->varies && reads_values(node, i);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        Slot *slot = *node->outputs[i] ? define(importer, node->outputs[i]) : NULL;
        if (slot)
            slot->varies = varies;
    }
    return varies;
}

static bool mark_needed(Importer *importer, const OnnxNode *node, bool varies) {
    bool needed = false;
    for (size_t i = 0; i < node->output_count; i++) {
        const Slot *slot = *node->outputs[i] ? slot_of(importer, node->outputs[i]) : NULL;
        needed |= slot && slot->needed;
    }
    // In training mode a batch norm measures its input itself, so the statistics that it is handed are not needed.
    const OnnxAttribute *mode =
        !varies && is_operation(node, "BatchNormalization") ? onnx_attribute(node, "training_mode") : NULL;
    const size_t count =
        mode && mode->count && mode->numbers[0] != 0 ? min_size(node->input_count, 3) : node->input_count;
    for (size_t i = 0; needed && i < count; i++) {
        Slot *slot = slot_of(importer, node->inputs[i]);
        if (slot)
            slot->needed = true;
    }
    return needed;
}

static bool is_known(const OnnxNode *node, bool varies) {
    const Operator *found = find_operator(node);
    return (!*node->domain || strcmp(node->domain, "ai.onnx") == 0) &&
           (varies ? found && !found->constants_only : found || fold_find(node->operation));
}

typedef struct {
    bool varies, needed;
} NodeUse;

// Finds the nodes that lead to the output, and refuses all unknown ones among them at once.
static const NodeUse *survey(Importer *importer) {
    const OnnxModel *model = importer->model;
    NodeUse *uses = importer_allocate(importer, model->node_count, sizeof *uses);
    const OnnxNode **lacking = importer_allocate(importer, model->node_count, sizeof(OnnxNode *));
    for (size_t i = 0; !importer->failed && i < model->node_count; i++)
        uses[i].varies = mark_varying(importer, importer->node = &model->nodes[i]);
    importer->node = NULL;
    Slot *output = slot_of(importer, model->outputs[0].name);
    if (!output)
        return NULL;
    const bool varies = output->varies;
    output->needed = true;
    for (size_t i = model->node_count; i-- > 0;)
        uses[i].needed = mark_needed(importer, &model->nodes[i], uses[i].varies);
    size_t count = 0;
    for (size_t i = 0; i < model->node_count; i++)
        if (uses[i].needed && !is_known(&model->nodes[i], uses[i].varies))
            lacking[count++] = &model->nodes[i];
    if (count) // an If or a Loop may read the input without naming it
        return refuse_lacking(importer, lacking, count);
    return varies ? uses
                  : importer_refuse(importer, "its output \"%.200s\" does not depend on its input",
                                    model->outputs[0].name);
}

// The first node on the data's way that is not element-wise, which shows how the model reads its axes.
static const OnnxNode *first_spatial_node(const Importer *importer, const NodeUse *uses) {
    static const OnnxNode none = {.operation = ""};
    for (size_t i = 0; i < importer->model->node_count; i++) {
        const OnnxNode *node = &importer->model->nodes[i];
        if (uses[i].varies && uses[i].needed && !fold_find(node->operation) && !is_operation(node, "Cast") &&
            !is_operation(node, "Identity") && !is_operation(node, "Pad"))
            return node;
    }
    return &none;
}

static bool has_channels_first(const OnnxNode *node) {
    static const char *const operations[] = {"Conv",
                                             "ConvTranspose",
                                             "MaxPool",
                                             "AveragePool",
                                             "GlobalMaxPool",
                                             "GlobalAveragePool",
                                             "LRN",
                                             "BatchNormalization",
                                             "InstanceNormalization",
                                             "GroupNormalization"};
    for (size_t i = 0; i < LENGTH(operations); i++)
        if (is_operation(node, operations[i]))
            return true;
    return false;
}

// A model from TensorFlow has its channels last, and moves them before its first convolution.
static Placement input_placement(Dims dims, const OnnxNode *first) {
    Placement placement = placement_image(dims.rank);
    const OnnxAttribute *order = is_operation(first, "Transpose") ? onnx_attribute(first, "perm") : NULL;
    const size_t last = dims.rank - 1;
    const bool moves_last = order && order->count == dims.rank && order->numbers[1] == (double)last &&
                            order->numbers[last] == (double)last - 1;
    const bool looks_last =
        dims.rank == 4 && !has_channels_first(first) && dims.sizes[last] - 1 < 4 && dims.sizes[1] - 1 >= 4;
    if (dims.rank > 2 && (moves_last || looks_last))
        return placement_channels_last(dims.rank);
    if (dims.rank == 3 && !has_channels_first(first)) // a grey image
        placement.roles[1] = ON_ROWS;
    return placement;
}

// What stands in for the sizes that the file leaves free. An export of ctrain's own says what it was trained on.
static Shape usual_shape(const OnnxModel *model) {
    static const Option option = {.name = ONNX_TRAINED_SIZE, .kind = OPTION_PAIR, .min = 1, .max = MAX_SIDE};
    const char *text = onnx_metadata(model, option.name);
    Pair size;
    Error ignored;
    return text && option_parse_value(&option, text, &size, &ignored) ? (Shape){3, size.h, size.w}
                                                                      : (Shape){3, FREE_SIDE, FREE_SIDE};
}

static const View *read_input(Importer *importer, const OnnxPort *port, const OnnxNode *first) {
    const Shape wanted = importer->job->shape, usual = usual_shape(importer->model);
    Dims dims = port->dims.rank ? port->dims : (Dims){.rank = 4};
    if (dims.rank < 2 || dims.rank > 4)
        return importer_refuse(importer, "its input is %s, but ctrain takes a batch of images, sequences or vectors",
                               dims_format(&dims).text);
    importer->batch_is_free = !dims.sizes[0];
    importer->batch = dims.sizes[0] ? dims.sizes[0] : importer->batch;
    dims.sizes[0] = 1;
    const Placement placement = input_placement(dims, first);
    importer->size_is_fixed = true;
    for (size_t axis = 1; axis < dims.rank; axis++) {
        const Role role = placement.roles[axis];
        const size_t stated = dims.sizes[axis], given = (size_t[]){wanted.c, wanted.h, wanted.w}[role];
        dims.sizes[axis] = given ? given : stated ? stated : (size_t[]){usual.c, usual.h, usual.w}[role];
        importer->size_is_free |= !stated && role != ON_CHANNELS;
        importer->size_is_fixed &= dims.sizes[axis] == stated;
    }
    const Shape shape = placement_shape(&placement, dims);
    if (wanted.c && !shape_equal(shape, wanted))
        return importer_refuse(importer, "its input has %zu axes beside the batch, so --shape could be %zux%zux%zu",
                               dims.rank - 1, shape.c, shape.h, shape.w);
    return view_of(importer, draft_join(importer, DRAFT_DATA, NULL, 0, shape), dims, &placement);
}

static void give(Importer *importer, const char *name, Value value) {
    Slot *slot = slot_of(importer, name);
    if (slot)
        slot->value = value;
}

static void read_node(Importer *importer, bool varies) {
    const OnnxNode *node = importer->node;
    const Fold *fold = varies ? NULL : fold_find(node->operation);
    if (!fold) {
        const Operator *found = find_operator(node);
        found->read(importer, found->variant);
        return;
    }
    const Constant *inputs[FOLD_MAX_INPUTS];
    for (size_t i = 0; i < FOLD_MAX_INPUTS; i++)
        inputs[i] = i < fold->inputs ? node_constant(importer, i) : node_optional_constant(importer, i);
    if (fold->inputs == 2 && inputs[0])
        inputs[1] = node_operand(importer, 1, inputs[0]->dims.rank).constant;
    if (is_operation(node, "Mod") && node_integer(importer, "fmod", 0))
        fold = &FOLD_FMOD;
    for (size_t i = 1; is_operation(node, "Clip") && i < FOLD_MAX_INPUTS; i++) {
        const OnnxAttribute *bound = onnx_attribute(node, i == 1 ? "min" : "max");
        inputs[i] = bound && bound->count ? constant_of_numbers(importer, (Dims){0}, bound->numbers, false) : inputs[i];
    }
    if (node->input_count > FOLD_MAX_INPUTS)
        importer_refuse(importer, "has over %d constant inputs", FOLD_MAX_INPUTS);
    node_give_constant(importer, importer->failed ? NULL : fold_elements(importer, fold, inputs));
}

// Whether it is its layer as an image of the input's size, with the channels last.
static bool is_map_with_channels_last(const View *view, const Draft *data) {
    return draft_has_size_of(view->layer, data) && view->run_count == 2 && view->runs[0].stride == 1 &&
           view->runs[0].size == shape_pixels(data->shape);
}

Draft *graph_read(Importer *importer) {
    const OnnxModel *model = importer->model;
    const OnnxPort *input = find_input(importer);
    const NodeUse *uses = input ? survey(importer) : NULL;
    if (!uses)
        return NULL;
    const View *data = read_input(importer, input, first_spatial_node(importer, uses));
    const Dims *stated = &model->outputs[0].dims;
    importer->gives_map = stated->rank == 4 && stated->sizes[2] != 1;
    give(importer, input->name, (Value){.view = data});
    parameters_survey(importer);
    for (const OnnxTensor *tensor = model->initializers; tensor < model->initializers + model->initializer_count;
         tensor++) {
        const Slot *slot = slot_of(importer, tensor->name);
        if (slot && slot->needed)
            give(importer, tensor->name, (Value){.constant = parameter_stored(importer, tensor)});
    }
    for (size_t i = 0; !importer->failed && i < model->node_count; i++)
        if (uses[i].needed) {
            importer->node = &model->nodes[i];
            read_node(importer, uses[i].varies);
        }
    const Slot *slot = slot_of(importer, model->outputs[0].name);
    const View *output = slot ? slot->value.view : NULL;
    if (!data || !output || !importer->node)
        return importer_refuse(importer, "its output \"%.200s\" is nothing that a layer computes",
                               model->outputs[0].name);
    const Placement placement = placement_image(output->dims.rank);
    Draft *last = output->run_count <= 1 || is_map_with_channels_last(output, data->layer)
                      ? output->layer
                      : view_place(importer, output, &placement);
    importer->node = NULL;
    return last;
}
