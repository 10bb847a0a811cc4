#include "formats/datum.h"

#include "base/file_kind.h"

#include <string.h>

enum { FIELD_CHANNELS = 1, FIELD_HEIGHT, FIELD_WIDTH, FIELD_DATA, FIELD_LABEL, FIELD_FLOATS, FIELD_ENCODED };

static bool has_right_wire(const ProtoField *field) {
    if (field->number == FIELD_DATA)
        return field->wire == WIRE_BYTES;
    if (field->number == FIELD_FLOATS)
        return field->wire == WIRE_FIXED32 || (field->wire == WIRE_BYTES && field->size % sizeof(float) == 0);
    return field->number > FIELD_ENCODED || field->wire == WIRE_VARINT;
}

static bool check_shape(const int32_t sides[3], size_t values, Shape *shape, Error *error) {
    if (!values)
        return fail_input(error, "the Datum holds no pixels; write the database again");
    *shape = (Shape){(size_t)sides[0], (size_t)sides[1], (size_t)sides[2]};
    const bool fits = sides[0] > 0 && sides[1] > 0 && sides[2] > 0 && shape_pixels(*shape) <= values / shape->c;
    if (!fits || shape_size(*shape) != values)
        return fail_input(error,
                          "the Datum claims %dx%dx%d but holds %zu values; correct its channels, height and "
                          "width, or set `encoded` in it if it holds an image file",
                          sides[0], sides[1], sides[2], values);
    return true;
}

// Other programs fill their databases with pickles, arrays or bare image files.
static bool fail_not_datum(const void *bytes, size_t size, Error *error) {
    const FileType type = bytes_type(bytes, size);
    const bool known = type.kind != KIND_UNKNOWN;
    return fail_input(error,
                      "not a Caffe Datum, %s %s; make the database with `ctrain pack` or Caffe's convert_imageset",
                      known ? "but" : "or", known ? file_type_name(type).text : "a damaged one");
}

bool datum_parse(const void *bytes, size_t size, Datum *datum, Error *error) {
    ProtoReader reader = proto_reader(bytes, size);
    *datum = (Datum){.data = bytes, .message = reader}; // without a data field, an empty file that is skipped
    int32_t sides[3] = {0};
    size_t floats = 0;
    bool encoded = false;
    for (ProtoField field; !reader.damaged && proto_next(&reader, &field);) {
        if (!has_right_wire(&field)) {
            reader.damaged = true;
        } else if (field.number >= FIELD_CHANNELS && field.number <= FIELD_WIDTH) {
            sides[field.number - FIELD_CHANNELS] = (int32_t)field.value;
        } else if (field.number == FIELD_DATA) {
            datum->data = field.data;
            datum->size = field.size;
        } else if (field.number == FIELD_LABEL) {
            datum->label = (int32_t)field.value;
        } else if (field.number == FIELD_FLOATS) {
            floats += field.size / sizeof(float);
        } else if (field.number == FIELD_ENCODED) {
            encoded = field.value != 0;
        }
    }
    if (reader.damaged)
        return fail_not_datum(bytes, size, error);
    if (encoded) {
        datum->kind = DATUM_ENCODED;
        return true;
    }
    datum->kind = datum->size ? DATUM_BYTES : DATUM_FLOATS;
    return check_shape(sides, datum->size ? datum->size : floats, &datum->shape, error);
}

void datum_floats(const Datum *datum, float *values) {
    ProtoReader reader = datum->message;
    for (ProtoField field; proto_next(&reader, &field);) {
        if (field.number == FIELD_FLOATS) {
            memcpy(values, field.data, field.size);
            values += field.size / sizeof(float);
        }
    }
}

void datum_put(ProtoWriter *writer, const Datum *datum) {
    writer->size = 0;
    if (datum->kind != DATUM_ENCODED) {
        proto_put_integer(writer, FIELD_CHANNELS, (int64_t)datum->shape.c);
        proto_put_integer(writer, FIELD_HEIGHT, (int64_t)datum->shape.h);
        proto_put_integer(writer, FIELD_WIDTH, (int64_t)datum->shape.w);
    }
    proto_put_bytes(writer, datum->kind == DATUM_FLOATS ? FIELD_FLOATS : FIELD_DATA, datum->data, datum->size);
    proto_put_integer(writer, FIELD_LABEL, datum->label);
    if (datum->kind == DATUM_ENCODED)
        proto_put_integer(writer, FIELD_ENCODED, 1);
}
