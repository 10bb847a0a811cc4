#include "interop/onnx/importer.h"

#include <stdarg.h>

enum { FREE_BYTES = 64 << 20, BYTES_A_NODE = 2048, BYTES_A_STORED_BYTE = 4 };
enum { FREE_WORK = 1 << 25, WORK_A_NODE = 1024, WORK_A_STORED_BYTE = 8 };

void *importer_refuse(Importer *importer, const char *format, ...) {
    if (importer->failed)
        return NULL;
    char cause[sizeof importer->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    importer->failed = true;
    error_set(importer->error, STATUS_INPUT, "%s", cause);
    if (importer->node)
        error_prefix(importer->error, "%.60s at node \"%.200s\"", importer->node->operation, importer->node->name);
    return NULL;
}

bool importer_check(Importer *importer, bool done) {
    importer->failed |= !done;
    return done;
}

static void *refuse_excess(Importer *importer) {
    return importer_refuse(importer, "the graph makes far more values than its file holds, so it is damaged or has no "
                                     "real weights; export it again, with its weights");
}

void *importer_allocate(Importer *importer, size_t count, size_t size) {
    const size_t limit =
        FREE_BYTES + BYTES_A_NODE * importer->model->node_count + BYTES_A_STORED_BYTE * importer->stored_bytes;
    if (importer->failed || count > limit / size || importer->region.bytes + count * size > limit)
        return refuse_excess(importer);
    void *memory = allocated_or_fail(region_allocate(&importer->region, count, size), importer->error);
    importer_check(importer, memory);
    return memory;
}

char *importer_print(Importer *importer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = importer_allocate(importer, size, 1);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

bool importer_spend(Importer *importer, size_t values) {
    const size_t limit =
        FREE_WORK + WORK_A_NODE * importer->model->node_count + WORK_A_STORED_BYTE * importer->stored_bytes;
    if (importer->failed || values > limit - importer->work)
        return refuse_excess(importer);
    importer->work += values;
    return true;
}

void *importer_entry(Importer *importer, KeyTable *table, const char *name, size_t length, size_t size) {
    static const max_align_t zeros[4];
    if (importer->failed)
        return NULL;
    void *entry = size <= sizeof zeros ? key_table_value(table, digest_bytes(0, name, length), zeros, size) : NULL;
    importer_check(importer, allocated_or_fail(entry, importer->error));
    return entry;
}
