#include "cli/init/draft.h"

#include <stdarg.h>

enum { COMMENT_COLUMN = 30 };

static void end_line(FILE *out, long start, const char *comment) {
    const long used = ftell(out) - start;
    if (comment)
        fprintf(out, "%*s; %s", used < COMMENT_COLUMN ? (int)(COMMENT_COLUMN - used) : 1, "", comment);
    fputc('\n', out);
}

void draft_line(FILE *out, const char *comment, const char *format, ...) {
    const long start = ftell(out);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    end_line(out, start, comment);
}

void draft_text(FILE *out, const char *comment, const char *key, const char *value) {
    const long start = ftell(out);
    fprintf(out, "%s = ", key);
    config_print_value(out, value);
    end_line(out, start, comment);
}

LayerName draft_free_name(const ConfigDraft *draft, const char *wanted) {
    LayerName name;
    snprintf(name.text, sizeof name.text, "%s", wanted);
    for (size_t number = 2; draft->base; number++) {
        const size_t layer = net_find_section(&draft->base->net, name.text);
        if (layer == NET_NONE ? !config_section(&draft->base->written, name.text)
                              : layer_is_head(&draft->base->net.layers[layer]))
            break;
        snprintf(name.text, sizeof name.text, "%s%zu", wanted, number);
    }
    return name;
}

void draft_section(FILE *out, const ConfigDraft *draft, const char *name, const char *type, const char *comment) {
    fputc('\n', out);
    draft_line(out, comment, "[%s]", draft_free_name(draft, name).text);
    draft_line(out, NULL, "type = %s", type);
}
