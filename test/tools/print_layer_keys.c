// Prints the end of docs/layers.md, from "## Types" on, out of the registry and the option tables.
#include "layers/registry.h"
#include "net/section.h"
#include "test/support/option_table.h"

// The tables of shared keys, in the order of their first use.
static const SharedKeys *tables[64] = {&common_keys, &activation_keys};

static void print_type(size_t index) {
    const LayerType *type = layer_registry.types[index], *previous = layer_registry.types[index ? index - 1 : 0];
    printf("\n### `%s`\n\n%s", type->name, type->help);
    for (size_t i = 0; i < LAYER_MAX_SHARED_KEYS && type->shared_keys[i]; i++) {
        printf("%s%s", i ? ", " : "\nShared keys: ", type->shared_keys[i]->title);
        const SharedKeys **place = tables;
        while (*place && *place != type->shared_keys[i])
            place++;
        *place = type->shared_keys[i];
    }
    puts(type->shared_keys[0] ? "." : "");
    if (type->options && index > 0 && type->options == previous->options) {
        printf("\nIts own keys are those of `%s`.\n", previous->name);
    } else if (type->options) {
        putchar('\n');
        options_print(stdout, type->options);
    }
}

int main(void) {
    puts("## Types");
    for (size_t i = 0; i < layer_registry.count; i++)
        print_type(i);
    puts("\n## Shared keys");
    for (const SharedKeys *const *table = tables; *table; table++) {
        printf("\n### %s\n\n", (*table)->title);
        options_print(stdout, (*table)->options);
    }
    return 0;
}
