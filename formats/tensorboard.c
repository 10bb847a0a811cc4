#include "formats/tensorboard.h"

#include "formats/protobuf.h"

#include <stdlib.h>

enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5, EVENT_SESSION_LOG = 7 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SIMPLE = 2, SESSION_STATUS = 1, SESSION_START = 1 };

// CRC-32C, not zlib's CRC-32, then TensorFlow's mask.
static uint32_t masked_crc(const void *data, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)data)[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

static bool write_checked(FILE *stream, const void *data, size_t size) {
    const uint32_t crc = masked_crc(data, size);
    return fwrite(data, 1, size, stream) == size && fwrite(&crc, sizeof crc, 1, stream) == 1;
}

static ProtoWriter begin_event(double time, uint64_t step) {
    ProtoWriter event = {0};
    proto_put_double(&event, EVENT_TIME, time);
    proto_put_integer(&event, EVENT_STEP, (int64_t)step);
    return event;
}

static bool end_event(FILE *stream, ProtoWriter *event) {
    const uint64_t length = event->size;
    const bool done = !event->failed && write_checked(stream, &length, sizeof length) &&
                      write_checked(stream, event->data, event->size);
    free(event->data);
    return done;
}

bool tensorboard_start(FILE *stream, double time, uint64_t step) {
    ProtoWriter event = begin_event(time, 0);
    proto_put_string(&event, EVENT_FILE_VERSION, "brain.Event:2");
    if (!end_event(stream, &event))
        return false;
    event = begin_event(time, step);
    const size_t log = proto_begin(&event, EVENT_SESSION_LOG);
    proto_put_integer(&event, SESSION_STATUS, SESSION_START);
    proto_end(&event, log);
    return end_event(stream, &event);
}

bool tensorboard_scalar(FILE *stream, double time, uint64_t step, const char *tag, float value) {
    ProtoWriter event = begin_event(time, step);
    const size_t summary = proto_begin(&event, EVENT_SUMMARY), entry = proto_begin(&event, SUMMARY_VALUE);
    proto_put_string(&event, VALUE_TAG, tag);
    proto_put_float(&event, VALUE_SIMPLE, value);
    proto_end(&event, entry);
    proto_end(&event, summary);
    return end_event(stream, &event);
}
