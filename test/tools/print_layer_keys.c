// Prints the end of docs/layers.md, from "## Types" on, out of the registry and the option tables.
#include "net/type.h"
#include "test/support/option_table.h"

static void print_type(size_t index) {
    const LayerType *type = layer_types[index];
    printf("\n### `%s`\n\n%s", type->name, type->help);
    const char *before = " Shared keys: ";
    for (SharedKeys keys = 0; keys < KEYS_COUNT; keys++)
        if (type->takes[keys]) {
            printf("%s%s", before, shared_tables[keys].title);
            before = ", ";
        }
    puts(*before == ',' ? "." : "");
    if (type->options && index > 0 && type->options == layer_types[index - 1]->options) {
        printf("\nIts own keys are those of `%s`.\n", layer_types[index - 1]->name);
    } else if (type->options) {
        putchar('\n');
        options_print(stdout, type->options);
    }
}

int main(void) {
    puts("## Types");
    for (size_t i = 0; i < layer_type_count; i++)
        print_type(i);
    puts("\n## Shared keys");
    for (SharedKeys keys = 0; keys < KEYS_COUNT; keys++) {
        printf("\n### %s\n\n", shared_tables[keys].title);
        options_print(stdout, shared_tables[keys].options);
    }
    return 0;
}
