#include "formats/caffe_model.h"

#include <stdlib.h>
#include <string.h>

#define DAMAGED "the .caffemodel is cut short or damaged; copy or download it again"

enum { NET_NAME = 1, NET_V1_LAYER = 2, NET_LAYER = 100, V1_WRAPPED_V0 = 1, LAYER_TYPE = 2 };
enum { MAX_LAYERS = 65536, MAX_BLOBS = 64 };

// The field numbers of each generation.
typedef struct {
    uint32_t name, blobs;
} LayerFields;
static const LayerFields CURRENT = {1, 7}, V1 = {4, 6}, V0 = {1, 50};

// A net may open with its name or its inputs (fields 3, 4, 6 and 8), but a layer must come next.
bool caffe_model_recognise(const void *start, size_t size) {
    ProtoReader reader = proto_reader(start, size);
    for (ProtoField field;;) {
        ProtoReader tag_reader = reader;
        uint64_t tag;
        if (!proto_next_varint(&tag_reader, &tag))
            return false;
        if (tag == (NET_LAYER << 3 | WIRE_BYTES) || tag == (NET_V1_LAYER << 3 | WIRE_BYTES))
            return true;
        if (!proto_next(&reader, &field) || field.number > 8 || (field.number == NET_NAME && field.wire != WIRE_BYTES))
            return false;
    }
}

static bool parse_layer(ProtoField message, LayerFields numbers, CaffeLayer *layer, Error *error) {
    ProtoField name = {.data = (const uint8_t *)""};
    CaffeBlob blobs[MAX_BLOBS];
    size_t count = 0;
    ProtoReader reader = proto_reader(message.data, message.size);
    for (ProtoField field; proto_next(&reader, &field);) {
        if (field.number == numbers.name)
            name = field;
        else if (field.number == numbers.blobs && count == MAX_BLOBS)
            return fail_input(error, DAMAGED);
        else if (field.number == numbers.blobs && !caffe_blob_parse(field.data, field.size, &blobs[count++], error))
            return fail_within(error, "layer %.*s", (int)min_size(name.size, 200), (const char *)name.data);
    }
    if (reader.damaged || message.wire != WIRE_BYTES)
        return fail_input(error, DAMAGED);
    if (count == 0)
        return true;
    layer->name = strndup((const char *)name.data, name.size);
    layer->blobs = malloc(count * sizeof *blobs);
    layer->blob_count = count;
    if (!layer->name || !layer->blobs)
        return fail_memory(error);
    memcpy(layer->blobs, blobs, count * sizeof *blobs);
    return true;
}

static bool parse_any_layer(ProtoField message, CaffeLayer *layer, Error *error) {
    if (message.number == NET_LAYER)
        return parse_layer(message, CURRENT, layer, error);
    ProtoReader reader = proto_reader(message.data, message.size);
    for (ProtoField field; proto_next(&reader, &field);)
        if (field.number == V1_WRAPPED_V0)
            return parse_layer(field, V0, layer, error);
    return parse_layer(message, V1, layer, error);
}

static bool is_layer(const ProtoField *field) {
    return field->number == NET_LAYER || field->number == NET_V1_LAYER;
}

bool caffe_model_parse(const void *data, size_t size, CaffeModel *model, Error *error) {
    *model = (CaffeModel){0};
    size_t count = 0;
    ProtoReader reader = proto_reader(data, size);
    for (ProtoField field; proto_next(&reader, &field);)
        count += is_layer(&field);
    if (reader.damaged || count > MAX_LAYERS)
        return fail_input(error, DAMAGED);
    model->layers = calloc(count + 1, sizeof *model->layers);
    if (!model->layers)
        return fail_memory(error);
    bool done = true;
    reader = proto_reader(data, size);
    for (ProtoField field; done && proto_next(&reader, &field);) {
        if (field.number == NET_NAME && field.wire == WIRE_BYTES && !model->name)
            done = (model->name = strndup((const char *)field.data, field.size)) || fail_memory(error);
        if (!is_layer(&field))
            continue;
        CaffeLayer *layer = &model->layers[model->layer_count];
        done = parse_any_layer(field, layer, error);
        model->layer_count += layer->blob_count > 0;
    }
    if (done && model->layer_count == 0)
        done = fail_input(error, "no layer of this Caffe net has weights; give a trained .caffemodel");
    if (!done)
        caffe_model_free(model);
    return done;
}

void caffe_model_free(CaffeModel *model) {
    for (size_t i = 0; i < model->layer_count; i++) {
        free(model->layers[i].name);
        free(model->layers[i].blobs);
    }
    free(model->layers);
    free(model->name);
    *model = (CaffeModel){0};
}

void caffe_model_put_name(ProtoWriter *writer, const char *name) {
    proto_put_string(writer, NET_NAME, name);
}

size_t caffe_model_begin_layer(ProtoWriter *writer, const char *name, const char *type) {
    const size_t start = proto_begin(writer, NET_LAYER);
    proto_put_string(writer, CURRENT.name, name);
    proto_put_string(writer, LAYER_TYPE, type);
    return start;
}

void caffe_model_put_blob(ProtoWriter *writer, const Dims *dims, const float *values) {
    const size_t start = proto_begin(writer, CURRENT.blobs);
    caffe_blob_put(writer, dims, values);
    proto_end(writer, start);
}
