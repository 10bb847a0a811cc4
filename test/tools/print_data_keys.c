// Prints the table of [data] keys that docs/data.md holds.
#include "data/data.h"

int main(void) {
    options_print(stdout, data_options);
    return 0;
}
