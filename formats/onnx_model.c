// The file is read as a stream, and what is not needed is skipped, so time and memory follow the graph's size only.
#include "formats/onnx_model.h"

#include "base/bytes.h"
#include "base/key_table.h"
#include "formats/onnx_fields.h"
#include "formats/protobuf.h"

#include <errno.h>
#include <inttypes.h>

#define AGAIN "; copy, download or export it again"

enum { MAX_TEXT_BYTES = 1 << 20, MAX_NAME_BYTES = 4096, LONGEST_VARINT = 10, SHORT_SKIP = 512 };

typedef const char *Text;

typedef struct {
    FILE *stream;
    uint64_t at, size; // of the stream
    size_t fields;     // so far
    Region *region;
    Error *error;
    bool failed; // from then on, every message is empty
} Reader;

// The bytes from `at` to `end` are still to be read.
typedef struct {
    uint64_t at, end;
} Message;

typedef struct {
    uint64_t number;
    WireType wire;
    uint64_t value;  // of a varint
    Message content; // the value's bytes, for every wire type
} Field;

#define STOP(reader, failure) ((reader)->failed = (reader)->failed || !(failure), false)

static bool stop_damaged(Reader *reader) {
    return STOP(reader, fail_input(reader->error, "is damaged near byte %" PRIu64 AGAIN, reader->at));
}

static bool stop_large(Reader *reader) {
    return STOP(reader, fail_input(reader->error,
                                   "its graph has over %d nodes, %d fields or %d MiB beside the weights, so it is "
                                   "damaged or too large; export a smaller model",
                                   ONNX_MAX_NODES, ONNX_MAX_FIELDS, ONNX_MAX_GRAPH_BYTES >> 20));
}

static bool read_bytes(Reader *reader, uint64_t at, void *bytes, size_t size) {
    char skipped[SHORT_SKIP]; // seeking costs a system call
    const uint64_t gap = at - reader->at;
    const bool placed = at >= reader->at && gap <= sizeof skipped
                            ? fread_unlocked(skipped, 1, gap, reader->stream) == gap
                            : fseeko(reader->stream, (off_t)at, SEEK_SET) == 0;
    reader->at = at + size;
    return (placed && fread_unlocked(bytes, 1, size, reader->stream) == size) ||
           STOP(reader, fail_machine(reader->error, "cannot read it: %s",
                                     ferror(reader->stream) ? strerror(errno) : "it has just become shorter"));
}

static bool stop_overrun(Reader *reader, const Message *message) {
    return message->end < reader->size
               ? stop_damaged(reader)
               : STOP(reader,
                      fail_input(reader->error, "is cut short at %" PRIu64 " bytes, or damaged" AGAIN, reader->size));
}

static bool read_varint(Reader *reader, Message *message, uint64_t *value) {
    uint8_t bytes[LONGEST_VARINT];
    size_t size = 0;
    do {
        if (message->at == message->end || size == sizeof bytes)
            return size == sizeof bytes ? stop_damaged(reader) : stop_overrun(reader, message);
        if (!read_bytes(reader, message->at++, &bytes[size], 1))
            return false;
    } while (bytes[size++] >= 0x80);
    ProtoReader whole = proto_reader(bytes, size);
    return proto_next_varint(&whole, value);
}

static bool has_more(Reader *reader, const Message *message) {
    return !reader->failed && message->at < message->end && (++reader->fields <= ONNX_MAX_FIELDS || stop_large(reader));
}

static bool next_field(Reader *reader, Message *message, Field *field) {
    uint64_t tag = 0;
    if (!has_more(reader, message) || !read_varint(reader, message, &tag))
        return false;
    *field = (Field){.number = tag >> 3, .wire = (WireType)(tag & 7), .content = {message->at, message->at}};
    if (field->number == 0)
        return stop_damaged(reader);
    if (field->wire == WIRE_VARINT) {
        const bool read = read_varint(reader, message, &field->value);
        field->content.end = message->at;
        return read;
    }
    uint64_t size = field->wire == WIRE_FIXED32 ? 4 : 8;
    if (field->wire == WIRE_BYTES ? !read_varint(reader, message, &size)
                                  : field->wire != WIRE_FIXED32 && field->wire != WIRE_FIXED64)
        return stop_damaged(reader);
    if (size > message->end - message->at)
        return stop_overrun(reader, message);
    field->content = (Message){message->at, message->at + size};
    message->at += size;
    return true;
}

static void *allocate(Reader *reader, size_t size) {
    if (reader->failed || (reader->region->bytes + size > ONNX_MAX_GRAPH_BYTES && !stop_large(reader)))
        return NULL;
    void *memory = region_allocate(reader->region, 1, size);
    return memory || STOP(reader, fail_memory(reader->error)) ? memory : NULL;
}

static void append(Reader *reader, Bytes *list, const void *item, size_t size) {
    if (list->size > ONNX_MAX_GRAPH_BYTES / 4)
        stop_large(reader);
    else if (!bytes_append(list, item, size))
        (void)STOP(reader, fail_memory(reader->error));
}
#define APPEND(reader, list, Type, item) append(reader, list, (const Type[]){item}, sizeof(Type))

// Moves a list into the region.
static const void *keep(Reader *reader, Bytes *list, size_t item_size, size_t *count) {
    void *items = allocate(reader, list->size);
    *count = items ? list->size / item_size : 0;
    if (*count)
        memcpy(items, list->data, list->size);
    bytes_free(list);
    return items;
}

// A text over the limit is a user's own metadata, such as a vocabulary, and is cut.
static char *read_long_text(Reader *reader, const Field *field) {
    const size_t size = min_size(field->content.end - field->content.at, MAX_TEXT_BYTES);
    char *text = field->wire == WIRE_BYTES || stop_damaged(reader) ? allocate(reader, size + 1) : NULL;
    if (!text || !read_bytes(reader, field->content.at, text, size))
        return NULL;
    for (char *zero = text; (zero = memchr(zero, '\0', size - (size_t)(zero - text)));)
        *zero = '?';
    return text;
}

// A name may be looked at for each node and each layer, so its length must not multiply the work.
static const char *read_text(Reader *reader, const Field *field) {
    char *text = read_long_text(reader, field);
    const size_t length = text ? strlen(text) : 0, digits = 2 * sizeof(uint64_t);
    if (length > MAX_NAME_BYTES)
        snprintf(text + MAX_NAME_BYTES - digits, digits + 1, "%016" PRIx64,
                 digest_bytes(field->content.end - field->content.at, text, length));
    return text ? text : "";
}

// Repeated numbers come one to a field, or packed into one.
static bool next_integer(Reader *reader, Field *field, int64_t *value) {
    uint64_t bits = field->value;
    if (!has_more(reader, &field->content))
        return false;
    if (field->wire == WIRE_VARINT)
        field->content.at = field->content.end;
    else if (!read_varint(reader, &field->content, &bits))
        return false;
    *value = (int64_t)bits;
    return true;
}

static bool next_float(Reader *reader, Field *field, float *value) {
    if (!has_more(reader, &field->content))
        return false;
    if (field->wire == WIRE_VARINT || field->content.end - field->content.at < sizeof *value)
        return stop_damaged(reader);
    field->content.at += sizeof *value;
    return read_bytes(reader, field->content.at - sizeof *value, value, sizeof *value);
}

// The first field of that number; an empty one if there is none.
static Field find_field(Reader *reader, Message message, uint64_t number) {
    for (Field field; next_field(reader, &message, &field);)
        if (field.number == number)
            return field;
    return (Field){.wire = WIRE_BYTES};
}

static const char *find_text(Reader *reader, Message message, uint64_t number) {
    const Field field = find_field(reader, message, number);
    return read_text(reader, &field);
}

static OnnxEntry read_entry(Reader *reader, Message message) {
    const char *key = find_text(reader, message, ENTRY_KEY);
    return (OnnxEntry){key, find_text(reader, message, ENTRY_VALUE)};
}

// It keeps nothing, since most entries are of no use.
static bool has_key(Reader *reader, Message entry, const char *key) {
    char stated[64];
    const Message text = find_field(reader, entry, ENTRY_KEY).content;
    const size_t length = strlen(key);
    return text.end - text.at == length && length <= sizeof stated && read_bytes(reader, text.at, stated, length) &&
           memcmp(stated, key, length) == 0;
}

static uint64_t parse_size(Reader *reader, const char *text) {
    if (!*text || text[strspn(text, "0123456789")])
        stop_damaged(reader);
    return strtoull(text, NULL, 10);
}

static void add_size(Reader *reader, Dims *dims, int64_t size, const char *name) {
    if (dims->rank == MAX_RANK || size < 0 || (uint64_t)size > ONNX_MAX_VALUES)
        (void)STOP(reader, fail_input(reader->error,
                                      "the tensor \"%.200s\" has over %d axes or an impossible size, so the file is "
                                      "damaged or holds no convolutional net",
                                      name, MAX_RANK));
    else
        dims->sizes[dims->rank++] = (size_t)size;
}

Dtype onnx_dtype(int64_t type) {
    static const struct {
        int64_t type;
        Dtype dtype;
    } types[] = {{DATA_FLOAT, DTYPE_F32},  {DATA_FLOAT16, DTYPE_F16}, {DATA_BFLOAT16, DTYPE_BF16},
                 {DATA_DOUBLE, DTYPE_F64}, {DATA_INT64, DTYPE_I64},   {DATA_INT32, DTYPE_I32},
                 {DATA_UINT8, DTYPE_U8},   {DATA_BOOL, DTYPE_U8}};
    for (size_t i = 0; i < LENGTH(types); i++)
        if (types[i].type == type)
            return types[i].dtype;
    return DTYPE_OTHER;
}

// Every value takes at least a byte, so no tensor claims more memory than its file can fill.
static void check_size(Reader *reader, OnnxTensor *tensor) {
    const size_t count = dims_count(&tensor->dims);
    const bool known = tensor->dtype != DTYPE_OTHER && count <= ONNX_MAX_VALUES;
    if (known && tensor->location && tensor->bytes == UINT64_MAX)
        tensor->bytes = count * dtype_bytes(tensor->dtype);
    if (count > ONNX_MAX_VALUES ||
        (known && (tensor->is_array ? tensor->bytes != count * dtype_bytes(tensor->dtype) : tensor->bytes < count)))
        (void)STOP(reader,
                   fail_input(reader->error, "the tensor \"%.200s\" does not hold the values of its shape %s" AGAIN,
                              tensor->name, dims_format(&tensor->dims).text));
}

static OnnxTensor read_tensor(Reader *reader, Message message) {
    OnnxTensor tensor = {.name = "", .dtype = DTYPE_OTHER, .offset = message.at, .bytes = message.end - message.at};
    OnnxTensor outside = {.location = "", .bytes = UINT64_MAX};
    bool lies_outside = false;
    for (Field field; next_field(reader, &message, &field);)
        if (field.number == TENSOR_DIMS)
            for (int64_t size; next_integer(reader, &field, &size);)
                add_size(reader, &tensor.dims, size, tensor.name);
        else if (field.number == TENSOR_TYPE)
            tensor.dtype = onnx_dtype((int64_t)field.value);
        else if (field.number == TENSOR_NAME)
            tensor.name = read_text(reader, &field);
        else if (field.number == TENSOR_LOCATION)
            lies_outside = field.value != 0;
        else if (field.number == TENSOR_RAW_DATA) {
            tensor.is_array = true;
            tensor.offset = field.content.at;
            tensor.bytes = field.content.end - field.content.at;
        } else if (field.number == TENSOR_EXTERNAL_DATA) {
            const OnnxEntry entry = read_entry(reader, field.content);
            if (strcmp(entry.key, "location") == 0)
                outside.location = entry.value;
            else if (strcmp(entry.key, "offset") == 0)
                outside.offset = parse_size(reader, entry.value);
            else if (strcmp(entry.key, "length") == 0)
                outside.bytes = parse_size(reader, entry.value);
        }
    if (lies_outside)
        tensor =
            (OnnxTensor){tensor.name, tensor.dims, tensor.dtype, true, outside.offset, outside.bytes, outside.location};
    check_size(reader, &tensor);
    return tensor;
}

static OnnxAttribute read_attribute(Reader *reader, Message message) {
    OnnxAttribute attribute = {.name = "", .text = ""};
    Bytes numbers = {0};
    bool is_number = false;
    for (Field field; next_field(reader, &message, &field);)
        if (field.number == ATTRIBUTE_NAME)
            attribute.name = read_text(reader, &field);
        else if (field.number == ATTRIBUTE_KIND)
            is_number = field.value == HOLDS_FLOAT || field.value == HOLDS_INTEGER;
        else if (field.number == ATTRIBUTE_TEXT)
            attribute.text = read_text(reader, &field);
        else if (field.number == ATTRIBUTE_FLOAT || field.number == ATTRIBUTE_FLOATS)
            for (float value; next_float(reader, &field, &value);)
                APPEND(reader, &numbers, double, value);
        else if (field.number == ATTRIBUTE_INTEGER || field.number == ATTRIBUTE_INTEGERS)
            for (int64_t value; next_integer(reader, &field, &value);)
                APPEND(reader, &numbers, double, (double)value);
        else if (field.number == ATTRIBUTE_TENSOR) {
            OnnxTensor *tensor = allocate(reader, sizeof *tensor);
            if ((attribute.tensor = tensor))
                *tensor = read_tensor(reader, field.content);
        }
    if (is_number && !numbers.size) // a writer that follows proto3 leaves out a 0
        APPEND(reader, &numbers, double, 0);
    attribute.numbers = keep(reader, &numbers, sizeof(double), &attribute.count);
    return attribute;
}

static OnnxNode read_node(Reader *reader, Message message) {
    OnnxNode node = {.name = "", .operation = "", .domain = "", .scopes = ""};
    Bytes inputs = {0}, outputs = {0}, attributes = {0};
    for (Field field; next_field(reader, &message, &field);)
        if (field.number == NODE_INPUT || field.number == NODE_OUTPUT)
            APPEND(reader, field.number == NODE_INPUT ? &inputs : &outputs, Text, read_text(reader, &field));
        else if (field.number == NODE_NAME)
            node.name = read_text(reader, &field);
        else if (field.number == NODE_OPERATION)
            node.operation = read_text(reader, &field);
        else if (field.number == NODE_DOMAIN)
            node.domain = read_text(reader, &field);
        else if (field.number == NODE_ATTRIBUTE && attributes.size == ONNX_MAX_ATTRIBUTES * sizeof(OnnxAttribute))
            (void)STOP(reader, fail_input(reader->error, "a node has over %d attributes, so the file is damaged" AGAIN,
                                          ONNX_MAX_ATTRIBUTES));
        else if (field.number == NODE_ATTRIBUTE)
            APPEND(reader, &attributes, OnnxAttribute, read_attribute(reader, field.content));
        else if (field.number == NODE_METADATA && has_key(reader, field.content, "pkg.torch.onnx.name_scopes"))
            node.scopes = find_text(reader, field.content, ENTRY_VALUE);
    node.inputs = keep(reader, &inputs, sizeof(char *), &node.input_count);
    node.outputs = keep(reader, &outputs, sizeof(char *), &node.output_count);
    node.attributes = keep(reader, &attributes, sizeof(OnnxAttribute), &node.attribute_count);
    if (!*node.name && node.output_count)
        node.name = node.outputs[0];
    return node;
}

static OnnxPort read_port(Reader *reader, Message message) {
    OnnxPort port = {.name = find_text(reader, message, VALUE_NAME)};
    const Message type = find_field(reader, message, VALUE_TYPE).content;
    Message shape = find_field(reader, find_field(reader, type, TYPE_TENSOR).content, TYPE_SHAPE).content;
    for (Field field; next_field(reader, &shape, &field);) {
        const int64_t size = (int64_t)find_field(reader, field.content, DIM_VALUE).value;
        add_size(reader, &port.dims, size < 0 ? 0 : size, port.name);
    }
    return port;
}

static void read_folded(Reader *reader, const Message value, Bytes *folded) {
    Message message = value;
    for (Field field; next_field(reader, &message, &field);)
        if (field.number == VALUE_METADATA && has_key(reader, field.content, "pkg.onnxscript.optimizer.folded_from")) {
            const OnnxEntry entry = {find_text(reader, value, VALUE_NAME),
                                     find_text(reader, field.content, ENTRY_VALUE)};
            APPEND(reader, folded, OnnxEntry, entry);
            return;
        }
}

// A part of one would mislead.
static const char *read_signature(Reader *reader, Message entry) {
    const Field value = find_field(reader, entry, ENTRY_VALUE);
    const char *text = value.content.end - value.content.at <= MAX_TEXT_BYTES ? read_long_text(reader, &value) : NULL;
    return text ? text : "";
}

static void read_graph(Reader *reader, Message message, OnnxModel *model) {
    Bytes nodes = {0}, initializers = {0}, inputs = {0}, outputs = {0}, folded = {0};
    for (Field field; next_field(reader, &message, &field);)
        if (field.number == GRAPH_NODE && nodes.size == ONNX_MAX_NODES * sizeof(OnnxNode))
            stop_large(reader);
        else if (field.number == GRAPH_NODE)
            APPEND(reader, &nodes, OnnxNode, read_node(reader, field.content));
        else if (field.number == GRAPH_INITIALIZER)
            APPEND(reader, &initializers, OnnxTensor, read_tensor(reader, field.content));
        else if (field.number == GRAPH_INPUT || field.number == GRAPH_OUTPUT)
            APPEND(reader, field.number == GRAPH_INPUT ? &inputs : &outputs, OnnxPort,
                   read_port(reader, field.content));
        else if (field.number == GRAPH_VALUE)
            read_folded(reader, field.content, &folded);
        else if (field.number == GRAPH_METADATA &&
                 has_key(reader, field.content, "pkg.torch.export.ExportedProgram.graph_signature"))
            model->signature = read_signature(reader, field.content);
        else if (field.number == GRAPH_SPARSE_INITIALIZER)
            (void)STOP(reader, fail_input(reader->error, "holds sparse tensors, which ctrain does not read; export it "
                                                         "with dense ones"));
    model->folded = keep(reader, &folded, sizeof(OnnxEntry), &model->folded_count);
    model->nodes = keep(reader, &nodes, sizeof(OnnxNode), &model->node_count);
    model->initializers = keep(reader, &initializers, sizeof(OnnxTensor), &model->initializer_count);
    model->inputs = keep(reader, &inputs, sizeof(OnnxPort), &model->input_count);
    model->outputs = keep(reader, &outputs, sizeof(OnnxPort), &model->output_count);
}

static void read_operator_set(Reader *reader, Message message, OnnxModel *model) {
    const char *domain = find_text(reader, message, SET_DOMAIN);
    if (!*domain || strcmp(domain, "ai.onnx") == 0)
        model->operator_set = (int64_t)find_field(reader, message, SET_VERSION).value;
}

bool onnx_model_read(OnnxModel *model, FILE *stream, Error *error) {
    *model = (OnnxModel){.stream = stream, .producer = "", .signature = ""};
    const off_t size = fseeko(stream, 0, SEEK_END) == 0 ? ftello(stream) : -1;
    if (size < 0)
        return fail_input(error, "cannot seek in it: %s; give an ordinary file", strerror(errno));
    if ((uint64_t)size > ONNX_MAX_FILE_BYTES)
        return fail_input(error,
                          "is over 2 GiB, which no ONNX file can be; export it with its weights in a second file");
    Reader reader = {stream, (uint64_t)size, (uint64_t)size, .region = &model->region, .error = error};
    Message message = {0, reader.size}, graph = {0};
    Bytes metadata = {0};
    for (Field field; next_field(&reader, &message, &field);)
        if (field.number == MODEL_PRODUCER)
            model->producer = read_text(&reader, &field);
        else if (field.number == MODEL_GRAPH)
            graph = field.content;
        else if (field.number == MODEL_OPERATOR_SET)
            read_operator_set(&reader, field.content, model);
        else if (field.number == MODEL_FUNCTION)
            model->has_functions = true;
        else if (field.number == MODEL_METADATA)
            APPEND(&reader, &metadata, OnnxEntry, read_entry(&reader, field.content));
    model->metadata = keep(&reader, &metadata, sizeof(OnnxEntry), &model->metadata_count);
    if (graph.at == graph.end || model->operator_set <= 0)
        (void)STOP(&reader, fail_input(error, "lacks its %s, so it is cut short or damaged" AGAIN,
                                       graph.at == graph.end ? "graph" : "operator set"));
    read_graph(&reader, graph, model);
    if (reader.failed)
        onnx_model_free(model);
    return !reader.failed;
}

void onnx_model_free(OnnxModel *model) {
    region_free(&model->region);
    *model = (OnnxModel){0};
}

const OnnxAttribute *onnx_attribute(const OnnxNode *node, const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

const char *onnx_metadata(const OnnxModel *model, const char *key) {
    for (size_t i = 0; i < model->metadata_count; i++)
        if (strcmp(model->metadata[i].key, key) == 0)
            return model->metadata[i].value;
    return NULL;
}
