#include "test/support/option_table.h"

void options_print(FILE *out, const Option *options) {
    fputs("| Key | Default | Meaning |\n|---|---|---|\n", out);
    for (const Option *option = options; option->name; option++) {
        fprintf(out, "| `%s` | ", option->name);
        if (option->preset)
            fprintf(out, "`%s` ", option->preset);
        else if (option->required)
            fputs("required ", out);
        fprintf(out, "| %s", option->help ? option->help : "");
        for (size_t i = 0; option->kind == OPTION_CHOICE && option->choices[i]; i++)
            fprintf(out, "%s`%s`%s", i ? ", " : " One of ", option->choices[i], option->choices[i + 1] ? "" : ".");
        fputs(" |\n", out);
    }
}
