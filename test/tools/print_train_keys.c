// Prints the table of [train] keys that docs/config.md holds.
#include "test/support/option_table.h"
#include "trainer/train_options.h"

int main(void) {
    options_print(stdout, train_options);
    return 0;
}
