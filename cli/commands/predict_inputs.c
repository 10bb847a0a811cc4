#include "cli/commands/predict_inputs.h"

#include "base/file.h"
#include "base/folder_walk.h"
#include "base/log.h"
#include "data/sources/found_files.h"
#include "data/sources/image_list.h"

// An entry opens with its argument's number in this many hex digits, so that entries sort by that first. Its stem key
// then also tells apart equal names in different folders.
enum { NUMBER_DIGITS = 8 };

typedef struct {
    Inputs *inputs;
    size_t argument;
    const char *left_out; // resolved; or NULL
    size_t images;
    Strays others;
    Error failure; // of adding an entry
} Lister;

static uint64_t whole_key(const char *entry) {
    return digest_bytes(0, entry, strlen(entry));
}

static bool add_entry(Inputs *inputs, size_t argument, const char *name, Error *error) {
    char entry[NUMBER_DIGITS + PATH_MAX + 1];
    snprintf(entry, sizeof entry, "%0*x%s", NUMBER_DIGITS, (unsigned)argument, name);
    log_progress("list", ++inputs->count, 0, NULL);
    if (image_name_is_unread(entry) &&
        !(key_table_value(&inputs->unread, found_stem_key(entry), &(bool){false}, sizeof(bool)) &&
          key_table_value(&inputs->unread, whole_key(entry), &(bool){false}, sizeof(bool))))
        return fail_memory(error);
    return sorted_texts_add(&inputs->entries, entry, error);
}

static bool path_lies_in(const char *path, const char *resolved_folder) {
    char *const resolved = path_resolve(path_above(path).text);
    const bool inside = resolved && path_is_within(resolved, resolved_folder);
    free(resolved);
    return inside;
}

// A link that leads nowhere may have been a folder of images, so it is kept, to be named as unreadable.
static bool visit(void *context, const char *name, bool folder) {
    (void)folder;
    Lister *const lister = context;
    if (lister->left_out &&
        path_lies_in(path_below(lister->inputs->arguments.items[lister->argument], name).text, lister->left_out))
        return true;
    if (found_file_kind(lister->inputs->arguments.items[lister->argument], name, NULL) == FOUND_OTHER) {
        strays_add(&lister->others, name);
        return true;
    }
    lister->images++;
    return add_entry(lister->inputs, lister->argument, name, &lister->failure);
}

static bool list_folder(Inputs *inputs, size_t argument, const char *left_out, Error *error) {
    const char *const path = inputs->arguments.items[argument];
    const bool is_apart = left_out && !path_lies_in(path_below(path, "file").text, left_out);
    Lister lister = {inputs, argument, .left_out = is_apart ? left_out : NULL};
    if (!folder_walk(&(FolderWalk){path, "", true, visit, &lister}, error)) {
        if (lister.failure.status != STATUS_OK)
            *error = lister.failure;
        return false;
    }
    if (lister.images) {
        strays_warn(path, &lister.others, "file", "of other kinds");
        return true;
    }
    error_set(error, STATUS_INPUT, "%s: holds no images%s%s", path, lister.others.count ? ", only files such as " : "",
              lister.others.names[0]);
    if (inputs->count || argument + 1 < inputs->arguments.count) {
        log_warning("%s", error->message);
        return true;
    }
    const Error cause = *error;
    return fail_input(error, "%.4000s; name image files, or a folder that has some", cause.message);
}

// NULL unless the key is that of an unread image.
static bool *converted_flag(const Inputs *inputs, uint64_t key) {
    const size_t number = key_table_find(&inputs->unread, key);
    return number == KEY_ABSENT ? NULL : (bool *)inputs->unread.values.data + number;
}

static bool has_converted_copy(const Inputs *inputs, const char *entry) {
    return image_name_is_unread(entry) &&
           (*converted_flag(inputs, found_stem_key(entry)) || *converted_flag(inputs, whole_key(entry)));
}

// As in training, an image of an unread format is left out if a converted copy lies beside it.
static bool leave_out_converted(Inputs *inputs, Error *error) {
    const char *entry = NULL;
    bool ok = true;
    while ((ok = sorted_texts_next(&inputs->entries, &entry, error)) && entry) {
        bool *const converted = image_name_is_unread(entry) ? NULL : converted_flag(inputs, found_stem_key(entry));
        if (converted)
            *converted = true;
    }
    inputs_rewind(inputs);
    while (ok && (ok = sorted_texts_next(&inputs->entries, &entry, error)) && entry)
        inputs->count -= has_converted_copy(inputs, entry);
    inputs_rewind(inputs);
    return ok;
}

bool inputs_list(Inputs *inputs, Words arguments, const char *left_out, Error *error) {
    inputs->arguments = arguments;
    char *const resolved = left_out && path_is_folder(left_out) ? path_resolve(left_out) : NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < arguments.count; i++)
        ok = path_is_folder(arguments.items[i]) ? list_folder(inputs, i, resolved, error)
                                                : add_entry(inputs, i, "", error);
    free(resolved);
    log_progress_end();
    return ok && sorted_texts_finish(&inputs->entries, error) &&
           (!inputs->unread.count || leave_out_converted(inputs, error));
}

bool inputs_next(Inputs *inputs, char **path, Error *error) {
    const char *entry = NULL;
    *path = NULL;
    do {
        if (!sorted_texts_next(&inputs->entries, &entry, error))
            return false;
    } while (entry && has_converted_copy(inputs, entry));
    if (!entry)
        return true;
    char number[NUMBER_DIGITS + 1] = "";
    const char *const argument = inputs->arguments.items[strtoul(memcpy(number, entry, NUMBER_DIGITS), NULL, 16)];
    *path = entry[NUMBER_DIGITS] ? path_join(argument, entry + NUMBER_DIGITS) : strdup(argument);
    inputs->below_length = strlen(entry + NUMBER_DIGITS);
    return *path || fail_memory(error);
}

const char *inputs_short_name(const Inputs *inputs, const char *path) {
    return inputs->below_length ? path + strlen(path) - inputs->below_length : path_name(path);
}

void inputs_rewind(Inputs *inputs) {
    sorted_texts_rewind(&inputs->entries);
}

void inputs_free(Inputs *inputs) {
    sorted_texts_free(&inputs->entries);
    key_table_free(&inputs->unread);
}
