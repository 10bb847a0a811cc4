// Writes Datum records that hold a small JPEG or PNG into the working folder, as seeds for fuzzing.
#include "base/file.h"
#include "formats/datum.h"
#include "formats/image.h"

#include <stdlib.h>

static bool write_datum(const char *path, ImageKind kind, size_t channels, Error *error) {
    uint8_t pixels[3 * 17 * 20];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (uint8_t)(i / 5);
    Bytes image = {0};
    ProtoWriter record = {0};
    bool ok = image_encode(kind, pixels, (Shape){channels, 17, 20}, &image, error);
    if (ok) {
        datum_put(&record, &(Datum){.kind = DATUM_ENCODED, .label = 2, .data = image.data, .size = image.size});
        ok = file_write(path, record.data, record.size, error);
    }
    free(record.data);
    free(image.data);
    return ok;
}

int main(void) {
    Error error;
    if (write_datum("colour-jpeg", IMAGE_JPEG, 3, &error) && write_datum("grey-jpeg", IMAGE_JPEG, 1, &error) &&
        write_datum("colour-png", IMAGE_PNG, 3, &error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return (int)error.status;
}
