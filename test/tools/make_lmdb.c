// make_lmdb FOLDER GROUP...
// Writes a database of raw records in groups of COUNT:CxHxW:LABEL[:float|:nan]. The keys are the records' numbers in 8
// digits. A label of `sorted` is 0 to 9 in equal runs.
#include "base/bytes.h"
#include "base/random.h"
#include "data/sources/lmdb_writer.h"
#include "formats/datum.h"

#include <stdio.h>

typedef struct {
    LmdbWriter writer;
    ProtoWriter record;
    Bytes values;
    size_t number;
} Maker;

static bool put_record(Maker *maker, Datum datum, bool spoilt, Error *error) {
    const size_t count = shape_size(datum.shape);
    datum.size = count * (datum.kind == DATUM_FLOATS ? sizeof(float) : 1);
    datum.data = bytes_resize(&maker->values, datum.size);
    if (!datum.data)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        const uint8_t value = (uint8_t)random_bits32(maker->number << 32, (uint32_t)i);
        if (datum.kind == DATUM_FLOATS)
            ((float *)maker->values.data)[i] = spoilt && i == count / 2 ? NAN : (float)value;
        else
            ((uint8_t *)maker->values.data)[i] = value;
    }
    datum_put(&maker->record, &datum);
    char key[24];
    snprintf(key, sizeof key, "%08zu", maker->number++);
    return lmdb_writer_put(&maker->writer, key, maker->record.data, maker->record.size, error);
}

static bool put_group(Maker *maker, char *group, Error *error) {
    size_t numbers[4];
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        numbers[i] = strtoull(group, &group, 10);
        if (!*group++)
            return fail_input(error, "write each group as COUNT:CxHxW:LABEL[:float|:nan]");
    }
    const bool spoilt = strstr(group, ":nan") != NULL;
    Datum datum = {.kind = spoilt || strstr(group, ":float") ? DATUM_FLOATS : DATUM_BYTES,
                   .shape = {numbers[1], numbers[2], numbers[3]}};
    for (size_t i = 0; i < numbers[0]; i++) {
        datum.label = strstr(group, "sorted") ? (int32_t)(10 * i / numbers[0]) : (int32_t)strtol(group, NULL, 10);
        if (!put_record(maker, datum, spoilt, error))
            return false;
    }
    return true;
}

int main(int argc, char **argv) {
    Maker maker = {0};
    Error error;
    bool ok = argc > 1 ? lmdb_writer_open(&maker.writer, argv[1], &error) : fail_input(&error, "name a folder");
    for (int i = 2; ok && i < argc; i++)
        ok = put_group(&maker, argv[i], &error);
    ok = ok && lmdb_writer_flush(&maker.writer, &error) && lmdb_writer_publish(&maker.writer, &error);
    lmdb_writer_close(&maker.writer);
    bytes_free(&maker.values);
    free(maker.record.data);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? 0 : 1;
}
