#include "formats/prototxt.h"
#include "test/fuzz/fuzz.h"

// Returns the number of fields inside.
static size_t walk(TextField *message) {
    size_t count = 0;
    for (TextField *field = NULL; (field = prototxt_next(message, NULL, field)); count++) {
        int64_t integer = 0;
        double real = 0;
        bool truth = false;
        require(*field->name && field->line > 0);
        prototxt_integer(field, &integer);
        prototxt_real(field, &real);
        prototxt_bool(field, &truth);
        if (!field->value)
            count += walk(field);
    }
    require(count == message->descendants);
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Prototxt parsed;
    Error error;
    if (accepted(prototxt_parse((const char *)data, size, "fuzz.prototxt", &parsed, &error), &error)) {
        walk(parsed.root);
        prototxt_free(&parsed);
    }
    return 0;
}
