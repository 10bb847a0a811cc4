// run_onnx MODEL IMAGE...
// What a user of an exported net does, knowing nothing but the file: prepares each image as the metadata says, runs the
// graph, and prints a JSON array of the first output. It knows the operators of small nets: unpadded convolutions with
// a stride of 1, dense layers, ReLU, the input's normalisation and the output's units.
#include "base/file.h"
#include "data/transforms/resize.h"
#include "formats/protobuf.h"

enum { MAX_VALUES = 64 };
enum { MODEL_GRAPH = 7, MODEL_METADATA = 14, GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_OUTPUT = 12 };

typedef struct {
    char text[1024];
} Text;

typedef struct {
    Text name;
    Shape shape; // of a constant, its last three sizes
    size_t count;
    float *values;
} Value;

typedef struct {
    ProtoField model, graph;
    Value values[MAX_VALUES];
    size_t count;
} Runner;

static _Noreturn void give_up(const char *cause, const char *name) {
    fprintf(stderr, "run_onnx: %s %s\n", cause, name);
    _Exit(1);
}

static void *allocate(size_t bytes) {
    void *const memory = calloc(max_size(bytes, 1), 1);
    if (!memory)
        give_up("out of", "memory");
    return memory;
}

// Occurrence `index` of a field; its number is 0 if there is none.
static ProtoField field_of(ProtoField message, uint32_t number, size_t index) {
    ProtoReader reader = proto_reader(message.data, message.size);
    for (ProtoField field; proto_next(&reader, &field);)
        if (field.number == number && index-- == 0)
            return field;
    return (ProtoField){.data = (const uint8_t *)""};
}

static Text text_of(ProtoField message, uint32_t number, size_t index) {
    const ProtoField field = field_of(message, number, index);
    Text result;
    snprintf(result.text, sizeof result.text, "%.*s", (int)field.size, (const char *)field.data);
    return result;
}

static Text metadata(const Runner *runner, const char *key) {
    ProtoField entry;
    for (size_t i = 0; (entry = field_of(runner->model, MODEL_METADATA, i)).number; i++)
        if (strcmp(text_of(entry, 1, 0).text, key) == 0)
            return text_of(entry, 2, 0);
    return (Text){""};
}

// The first two numbers of a text; 0 for those that it lacks.
static Pair numbers_in(const char *text) {
    char *rest = NULL;
    const size_t first = strtoul(text + strcspn(text, "0123456789"), &rest, 10);
    return (Pair){first, strtoul(rest + strcspn(rest, "0123456789"), NULL, 10)};
}

static Pixels new_pixels(const Pixels *like, Pair size) {
    const size_t row_bytes = size.w * like->shape.c * (like->floats ? sizeof(float) : 1);
    return (Pixels){allocate(size.h * row_bytes), {like->shape.c, size.h, size.w}, row_bytes, like->floats};
}

static void scale(Pixels *pixels, const char *step) {
    const Shape old = pixels->shape;
    Pair size = numbers_in(step);
    if (!size.h || (strstr(step, "only if") && old.h >= size.h && old.w >= size.w))
        return;
    if (strstr(step, "shorter side"))
        size.w = size.h;
    if (strstr(step, "shorter side") || strstr(step, "covers"))
        size = old.h * size.w <= old.w * size.h ? (Pair){size.h, size.h * old.w / old.h}
                                                : (Pair){size.w * old.h / old.w, size.w};
    const Pixels to = new_pixels(pixels, size);
    Bytes scratch = {0};
    if (!resize_pixels(pixels, (Box){0, 0, (double)old.h, (double)old.w}, strstr(step, "not anti"), &to, &scratch))
        give_up("out of", "memory");
    bytes_free(&scratch);
    free(pixels->bytes);
    *pixels = to;
}

// Crops the centre, or pads around it.
static void frame(Pixels *pixels, Pair size) {
    const Shape old = pixels->shape;
    if (!size.h)
        return;
    const Pixels to = new_pixels(pixels, size);
    const size_t pixel_bytes = pixels->row_bytes / old.w;
    const ptrdiff_t top = ((ptrdiff_t)old.h - (ptrdiff_t)size.h) / 2, left = ((ptrdiff_t)old.w - (ptrdiff_t)size.w) / 2;
    for (size_t y = 0; y < size.h; y++)
        for (size_t x = 0; x < size.w; x++)
            if (y + (size_t)top < old.h && x + (size_t)left < old.w)
                memcpy(to.bytes + y * to.row_bytes + x * pixel_bytes,
                       pixels->bytes + (y + (size_t)top) * pixels->row_bytes + (x + (size_t)left) * pixel_bytes,
                       pixel_bytes);
    free(pixels->bytes);
    *pixels = to;
}

static Pixels decode(const Runner *runner, const char *path) {
    const Text colours = metadata(runner, "decode"), values = metadata(runner, "values");
    ImageRequest request = {.channels = strncmp(colours.text, "grey", 4) == 0 ? 1 : 3,
                            .style.bgr = strncmp(colours.text, "BGR", 3) == 0};
    if (strstr(values.text, "not rounded")) {
        request.style.white = (float)numbers_in(values.text).w;
        request.style.white_level = strtof(strrchr(values.text, '/') + 1, NULL);
    }
    FileContent file;
    ImageHeader header;
    Image image = {0};
    Error error;
    if (!file_read(path, IMAGE_MAX_FILE_BYTES, &file, &error) ||
        !image_parse_header((uint8_t *)file.data, file.size, &header, &error) ||
        !image_decode((uint8_t *)file.data, file.size, &header, &request, &image, &error))
        give_up(error.message, path);
    const Pixels pixels = new_pixels(&(Pixels){.shape = image.shape, .floats = image.floats}, header.size);
    memcpy(pixels.bytes, image.pixels.data, header.size.h * pixels.row_bytes);
    image_free(&image);
    free(file.data);
    return pixels;
}

static Value *add_value(Runner *runner, Text name, Shape shape, size_t count) {
    if (runner->count == MAX_VALUES)
        give_up("too many values at", name.text);
    runner->values[runner->count] = (Value){name, shape, count, allocate(count * sizeof(float))};
    return &runner->values[runner->count++];
}

static void add_input(Runner *runner, const char *path) {
    Pixels pixels = decode(runner, path);
    scale(&pixels, metadata(runner, "stretch").text);
    scale(&pixels, metadata(runner, "resize").text);
    frame(&pixels, numbers_in(metadata(runner, "crop_to_mean").text));
    const Pair pad = numbers_in(metadata(runner, "pad").text);
    frame(&pixels, (Pair){pixels.shape.h + 2 * pad.h, pixels.shape.w + 2 * pad.w});
    frame(&pixels, numbers_in(metadata(runner, "crop").text));
    const Shape shape = pixels.shape;
    const Value *const input = add_value(runner, (Text){"data"}, shape, shape_size(shape));
    for (size_t i = 0; i < input->count; i++) {
        const size_t from = i % shape_pixels(shape) * shape.c + i / shape_pixels(shape);
        input->values[i] = pixels.floats ? ((const float *)pixels.bytes)[from] : (float)pixels.bytes[from];
    }
    free(pixels.bytes);
}

static void add_constant(Runner *runner, ProtoField tensor) {
    Shape shape = {1, 1, 1};
    ProtoField size;
    for (size_t i = 0; (size = field_of(tensor, 1, i)).number; i++)
        shape = (Shape){shape.h, shape.w, size.value};
    const ProtoField data = field_of(tensor, 9, 0);
    memcpy(add_value(runner, text_of(tensor, 8, 0), shape, data.size / sizeof(float))->values, data.data, data.size);
}

static const Value *find_value(const Runner *runner, Text name) {
    for (size_t i = 0; i < runner->count; i++)
        if (strcmp(runner->values[i].name.text, name.text) == 0)
            return &runner->values[i];
    give_up("no value", name.text);
}

// A dense layer is a convolution whose window is the whole input.
static void convolve(Runner *runner, ProtoField node, const Value *x, bool dense) {
    const Value *const weights = find_value(runner, text_of(node, 1, 1));
    const Value *const bias = find_value(runner, text_of(node, 1, 2));
    const Shape window = dense ? x->shape : weights->shape;
    const Shape shape = {bias->count, x->shape.h - window.h + 1, x->shape.w - window.w + 1};
    if (weights->count != shape.c * shape_size(window) || window.c != x->shape.c)
        give_up("the input does not fit", weights->name.text);
    const Value *const y = add_value(runner, text_of(node, 2, 0), shape, shape_size(shape));
    for (size_t i = 0; i < y->count; i++) {
        const size_t filter = i / shape_pixels(shape), row = i / shape.w % shape.h, column = i % shape.w;
        double sum = bias->values[filter];
        for (size_t k = 0; k < shape_size(window); k++)
            sum += (double)weights->values[filter * shape_size(window) + k] *
                   x->values[(k / shape_pixels(window) * x->shape.h + row + k / window.w % window.h) * x->shape.w +
                             column + k % window.w];
        y->values[i] = (float)sum;
    }
}

static void run_node(Runner *runner, ProtoField node) {
    const Text operation = text_of(node, 4, 0);
    const Value *const x = find_value(runner, text_of(node, 1, 0));
    if (strstr("Conv Gemm", operation.text)) {
        convolve(runner, node, x, operation.text[0] == 'G');
        return;
    }
    if (!strstr("Sub Add Mul Relu Flatten Identity", operation.text))
        give_up("unknown operator", operation.text);
    const Value *const other = strstr("Sub Add Mul", operation.text) ? find_value(runner, text_of(node, 1, 1)) : NULL;
    const Value *const y = add_value(runner, text_of(node, 2, 0), x->shape, x->count);
    for (size_t i = 0; i < x->count; i++) {
        const float a = x->values[i];
        const float b = other ? other->values[i / (x->count / other->count)] : 0;
        const float both = operation.text[0] == 'S' ? a - b : operation.text[0] == 'A' ? a + b : a * b;
        y->values[i] = other ? both : operation.text[0] == 'R' && a < 0 ? 0 : a;
    }
}

static void run_image(Runner *runner, const char *path) {
    add_input(runner, path);
    ProtoField field;
    for (size_t i = 0; (field = field_of(runner->graph, GRAPH_INITIALIZER, i)).number; i++)
        add_constant(runner, field);
    for (size_t i = 0; (field = field_of(runner->graph, GRAPH_NODE, i)).number; i++)
        run_node(runner, field);
    const Value *const output = find_value(runner, text_of(field_of(runner->graph, GRAPH_OUTPUT, 0), 1, 0));
    for (size_t i = 0; i < output->count; i++)
        printf("%c%.9g", i ? ',' : '[', (double)output->values[i]);
    puts("]");
    while (runner->count)
        free(runner->values[--runner->count].values);
}

int main(int argc, char **argv) {
    FileContent file;
    Error error;
    if (argc < 3 || !file_read(argv[1], INT32_MAX, &file, &error))
        give_up("usage:", "run_onnx MODEL IMAGE...");
    static Runner runner;
    runner.model = (ProtoField){.data = (const uint8_t *)file.data, .size = file.size};
    runner.graph = field_of(runner.model, MODEL_GRAPH, 0);
    for (int i = 2; i < argc; i++)
        run_image(&runner, argv[i]);
    free(file.data);
    return 0;
}
