#include "data/sources/table.h"

void table_free(Table *table) {
    image_list_free(&table->images);
    image_list_free(&table->masks);
    class_names_free(&table->names);
    bytes_free(&table->classes);
    bytes_free(&table->numbers);
}

// The index in table->classes of the first class of this image or a later one.
static size_t first_class(const Table *table, size_t image) {
    const uint64_t *const pairs = table->classes.data;
    size_t first = 0;
    for (size_t end = table->classes.size / sizeof *pairs; first < end;) {
        const size_t middle = (first + end) / 2;
        if (pairs[middle] >> 32 < image)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static uint32_t class_at(const Table *table, size_t index) {
    return (uint32_t)((const uint64_t *)table->classes.data)[index];
}

const double *table_numbers(const Table *table, size_t image) {
    return (const double *)table->numbers.data + image * table->names.count;
}

void table_label(const Table *table, size_t image, const LabelUnits *units, float *label) {
    if (table->kind == LABELS_NUMBERS) {
        const double *const numbers = table_numbers(table, image);
        for (size_t i = 0; i < table->names.count; i++)
            label[i] = (float)(units ? (numbers[i] - units[i].offset) / units[i].factor : numbers[i]);
        return;
    }
    memset(label, 0, table->names.count * sizeof *label);
    for (size_t i = first_class(table, image), end = first_class(table, image + 1); i < end; i++)
        label[class_at(table, i)] = 1;
}

uint64_t table_label_digest(const Table *table, size_t image) {
    if (table->kind == LABELS_NUMBERS)
        return digest_bytes(0, table_numbers(table, image), table->names.count * sizeof(double));
    uint64_t digest = 0;
    for (size_t i = first_class(table, image), end = first_class(table, image + 1); i < end; i++)
        digest = digest_bytes(digest, &(uint32_t){class_at(table, i)}, sizeof(uint32_t));
    return digest;
}
