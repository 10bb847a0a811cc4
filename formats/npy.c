#include "formats/npy.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the header says that floats are little-endian");

enum { HEADER_BYTES = 128, PREAMBLE_BYTES = 10, TEXT_BYTES = HEADER_BYTES - PREAMBLE_BYTES };

void npy_write_header(FILE *out, size_t rows, size_t columns) {
    // The mark, the version, and the length of the text.
    static const uint8_t preamble[PREAMBLE_BYTES] = {0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, TEXT_BYTES, 0};
    char text[TEXT_BYTES];
    snprintf(text, sizeof text, "{'descr': '<f4', 'fortran_order': False, 'shape': (%zu, %zu), }", rows, columns);
    fwrite(preamble, 1, sizeof preamble, out);
    fprintf(out, "%-*s\n", TEXT_BYTES - 1, text);
}
