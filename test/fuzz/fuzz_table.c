// CSV tables of labels. The first byte chooses the keys.
#include "data/sources/table_file.h"
#include "test/fuzz/fuzz.h"

static void require_sound(const Table *table, size_t input_size) {
    const ImageList *const images = &table->images;
    require(images->count > 0 && images->lines.size == images->count * sizeof(uint32_t));
    if (table->kind == LABELS_ONE_CLASS) {
        ClassNames names = {0};
        require(class_names_set(&names, images->class_names, &(Error){0}));
        require(images->labels.size == images->count * sizeof(int32_t));
        for (size_t i = 0; names.count && i < images->count; i++)
            require((size_t)((const int32_t *)images->labels.data)[i] < names.count);
        class_names_free(&names);
        return;
    }
    require(table->names.count > 0);
    float *const label = floats_for(table->names.count, input_size);
    for (size_t image = 0; image < images->count; image++) {
        table_label(table, image, NULL, label);
        for (size_t i = 0; i < table->names.count; i++)
            require(table->kind == LABELS_NUMBERS ? isfinite(label[i]) : label[i] == 0 || label[i] == 1);
    }
    free(label);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *const text = size ? strndup((const char *)data + 1, size - 1) : NULL;
    if (!text)
        return 0;
    const DataSettings keys = {.label_kind = (LabelKind)(data[0] & 3),
                               .label_columns = data[0] & 4 ? "2 .. 3" : NULL,
                               .label_separator = data[0] & 8 ? "space" : NULL};
    Table table;
    Error error;
    // No folder lies at or near this path, so the disk has no say.
    if (accepted(table_parse(&table, "/dev/null/t.csv", text, &(TableRequest){.keys = &keys}, &error), &error))
        require_sound(&table, size);
    table_free(&table);
    free(text);
    return 0;
}
