// Prints the table of [data] keys that docs/data.md holds.
#include "data/data.h"
#include "test/support/option_table.h"

int main(void) {
    options_print(stdout, data_options);
    return 0;
}
