#include "interop/caffe/translation.h"

#include "base/file.h"
#include "base/log.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[4096];
} Text;

#define FORMAT_INTO(result, format)                                       \
    do {                                                                  \
        va_list arguments;                                                \
        va_start(arguments, format);                                      \
        vsnprintf((result).text, sizeof(result).text, format, arguments); \
        va_end(arguments);                                                \
    } while (0)

void refuse(Translation *t, const TextField *place, const char *format, ...) {
    if (t->failed)
        return;
    Text message;
    FORMAT_INTO(message, format);
    error_set(t->error, STATUS_INPUT, "%s:%zu: %s", place->file, place->line, message.text);
    t->failed = true;
}

void refuse_for_memory(Translation *t) {
    t->failed = t->failed || !fail_memory(t->error);
}

void refuse_leftovers(Translation *t, TextField *message) {
    for (size_t i = 1; message && i <= message->descendants; i++)
        if (!message[i].used)
            refuse(t, &message[i],
                   "ctrain has nothing that does what `%s` does here; correct its name if that is misspelt. Without "
                   "the field the net may be another, to which trained weights do not apply",
                   message[i].name);
}

void note(Translation *t, const char *format, ...) {
    if (t->failed)
        return;
    Text message;
    FORMAT_INTO(message, format);
    for (char *c = message.text; *c; c++)
        if (iscntrl((unsigned char)*c))
            *c = ' ';
    fprintf(t->notes, "; %s\n", message.text);
    log_info("%s", message.text);
}

TextField *take_next(TextField *message, const char *name, TextField *previous) {
    TextField *field = prototxt_next(message, name, previous);
    if (field)
        field->used = true;
    return field;
}

TextField *take(Translation *t, TextField *message, const char *name) {
    TextField *field = take_next(message, name, NULL);
    const TextField *again = field ? take_next(message, name, field) : NULL;
    if (again)
        refuse(t, again, "`%s` was already given on line %zu; keep one", name, field->line);
    return field;
}

TextField *take_nth(TextField *message, const char *name, size_t n) {
    TextField *field = take_next(message, name, NULL);
    while (field && n-- > 0)
        field = take_next(message, name, field);
    return field;
}

TextField *take_message(Translation *t, TextField *message, const char *name) {
    TextField *field = take(t, message, name);
    if (field && field->value)
        refuse(t, field, "`%s` holds fields; write them in braces", name);
    return field;
}

const char *field_text(Translation *t, const TextField *field) {
    if (!field->quoted)
        refuse(t, field, "`%s` is a string; put it in quotes", field->name);
    return field->quoted ? field->value : "";
}

double field_real(Translation *t, const TextField *field) {
    double value;
    if (prototxt_real(field, &value) && isfinite(value))
        return value;
    refuse(t, field, "`%s` is not a finite number; write one such as 0.5 or 1e-4", field->name);
    return 0;
}

int64_t field_integer(Translation *t, const TextField *field, int64_t least) {
    int64_t value;
    if (prototxt_integer(field, &value) && value >= least && value <= INT32_MAX)
        return value;
    refuse(t, field, "`%s` is not a whole number from %" PRId64 " to %d; write one in plain digits", field->name, least,
           INT32_MAX);
    return least;
}

const char *take_text(Translation *t, TextField *message, const char *name, const char *preset) {
    const TextField *field = take(t, message, name);
    return field ? field_text(t, field) : preset;
}

bool take_bool(Translation *t, TextField *message, const char *name, bool preset) {
    const TextField *field = take(t, message, name);
    if (field && !prototxt_bool(field, &preset))
        refuse(t, field, "`%s` is a switch; write true or false", name);
    return preset;
}

double take_real(Translation *t, TextField *message, const char *name, double preset) {
    const TextField *field = take(t, message, name);
    return field ? field_real(t, field) : preset;
}

int64_t take_integer(Translation *t, TextField *message, const char *name, int64_t preset, int64_t least) {
    const TextField *field = take(t, message, name);
    return field ? field_integer(t, field, least) : preset;
}

size_t take_choice(Translation *t, TextField *message, const char *name, const char *const *names, size_t preset) {
    const TextField *field = take(t, message, name);
    if (!field)
        return preset;
    int64_t number;
    const bool numbered = prototxt_integer(field, &number);
    for (size_t i = 0; names[i] && field->value && !field->quoted; i++)
        if (numbered ? number == (int64_t)i : strcmp(field->value, names[i]) == 0)
            return i;
    refuse(t, field, "ctrain has no `%s: %s`; write a value such as %s, without quotes", name,
           field->value ? field->value : "{}", names[0]);
    return preset;
}

void take_only(Translation *t, TextField *message, const char *name, double value) {
    for (TextField *field = NULL; (field = take_next(message, name, field));) {
        bool flag;
        if ((prototxt_bool(field, &flag) ? flag : field_real(t, field)) != value)
            refuse(t, field,
                   "ctrain has no `%s: %s`; it has only the default, which does not give Caffe's results for this file",
                   name, field->value);
    }
}

void take_whole(TextField *field) {
    for (size_t i = 0; field && i <= field->descendants; i++)
        field[i].used = true;
}

void take_idle(TextField *message, const char *const *names) {
    for (; *names; names++)
        for (TextField *field = NULL; (field = prototxt_next(message, *names, field));)
            take_whole(field);
}

void put(Translation *t, const char *section, const char *key, const char *format, ...) {
    Text value;
    FORMAT_INTO(value, format);
    if (t->failed)
        return;
    if (strlen(value.text) + 1 == sizeof value.text)
        t->failed = !fail_input(t->error, "%s: the `%s` of [%s] is too long; shorten it", t->source, key, section);
    else if (!config_set(&t->config, section, key, value.text, t->error))
        t->failed = !fail_within(t->error, "%s", t->source);
}

void put_real(Translation *t, const char *section, const char *key, double value, double preset) {
    if (value != preset)
        put(t, section, key, "%.9g", value);
}

void put_more(Translation *t, const char *section, const char *key, const char *format, ...) {
    Text value;
    FORMAT_INTO(value, format);
    const char *before = config_value(config_section(&t->config, section), key);
    put(t, section, key, "%s%s%s", before ? before : "", before ? ", " : "", value.text);
}

static bool folder_has(const char *folder, const char *name) {
    char *path = path_join(folder, name);
    const bool found = path && path_exists(path);
    free(path);
    return found;
}

char *find_root(const Translation *t, const char *caffe_path) {
    if (path_exists(caffe_path))
        return path_absolute(".");
    char *folder = path_absolute(t->source);
    for (char *slash; folder && (slash = strrchr(folder, '/')) && slash != folder;) {
        *slash = '\0';
        if (folder_has(folder, caffe_path))
            return folder;
    }
    free(folder);
    return NULL;
}

// Relative if it lies under the config's folder, so that the two can move together.
void put_path(Translation *t, const char *section, const char *key, const char *caffe_path) {
    char *root = folder_has(t->root, caffe_path) ? NULL : find_root(t, caffe_path);
    char *joined = path_join(root ? root : t->root, caffe_path), *path = joined ? path_absolute(joined) : NULL;
    const size_t length = strlen(t->folder);
    if (!path)
        refuse_for_memory(t);
    else if (strncmp(path, t->folder, length) == 0 && path[length] == '/')
        put(t, section, key, "%s", path + length + 1);
    else
        put(t, section, key, "%s", path);
    free(path);
    free(joined);
    free(root);
}
