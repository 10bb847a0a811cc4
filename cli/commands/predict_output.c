#include "cli/commands/predict_output.h"

const SheetFormat *destination_format(const char *path) {
    static const SheetFormat *const formats[] = {&sheet_as_csv, &sheet_as_json, &sheet_as_npy};
    for (size_t i = 0; i < LENGTH(formats); i++)
        if (path_ends_with(path, formats[i]->ending))
            return formats[i];
    return NULL;
}

static bool choose_format(Destination *destination, const Flags *flags, Error *error) {
    destination->format = destination_format(flags->out);
    if (!destination->format)
        return fail_input(error, "%s: the ending must say what to write; end the name with .csv, .jsonl or .npy",
                          flags->out);
    return !flags->json || destination->format == &sheet_as_json ||
           fail_input(error, "%s: --json asks for another format; drop it, or end the name with .jsonl", flags->out);
}

static bool check_output(const OutputFile *output, const Flags *flags, Error *error) {
    if (!output_file_spares(output, flags->weights, error) || !output_file_spares(output, flags->config, error))
        return false;
    for (size_t i = 0; i < flags->arguments.count; i++)
        if (!output_file_spares(output, flags->arguments.items[i], error))
            return false;
    AtomicFile trial = {0};
    const bool ok = output_file_check(output, error) && output_file_open(&trial, output->path, error);
    atomic_file_abandon(&trial);
    return ok;
}

bool destination_choose(Destination *destination, const Flags *flags, Error *error) {
    destination->sheet = (Sheet){.top_k = flags->top_k, .out = stdout};
    if (!flags->out) {
        destination->format = flags->json ? &sheet_as_json : &sheet_as_text;
        return true;
    }
    if (!choose_format(destination, flags, error))
        return false;
    const SheetFormat *const format = destination->format;
    destination->outputs[destination->file_count++] = (OutputFile){flags->out, "predict", flags->force};
    if (format->index_ending) {
        snprintf(destination->index_path.text, sizeof destination->index_path.text, "%.*s%s",
                 (int)(strlen(flags->out) - strlen(format->ending)), flags->out, format->index_ending);
        destination->outputs[destination->file_count++] =
            (OutputFile){destination->index_path.text, "predict's index", flags->force};
    }
    for (size_t i = 0; i < destination->file_count; i++)
        if (!check_output(&destination->outputs[i], flags, error))
            return false;
    return true;
}

// Through a link, an image in a folder may be the output.
static bool spares_inputs(const OutputFile *output, Inputs *inputs, Error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < inputs->count; i++) {
        char *path = NULL;
        ok = inputs_next(inputs, &path, error) && output_file_spares(output, path, error);
        free(path);
    }
    inputs_rewind(inputs);
    return ok;
}

bool destination_spares(const Destination *destination, const Config *config, Inputs *inputs, Error *error) {
    for (size_t i = 0; i < destination->file_count; i++) {
        const OutputFile *const output = &destination->outputs[i];
        if (path_exists(output->path) &&
            !(output_file_spares_data(output, config, error) && spares_inputs(output, inputs, error)))
            return false;
    }
    return true;
}

bool destination_begin(Destination *destination, const Prediction *answer, Error *error) {
    Sheet *const sheet = &destination->sheet;
    sheet->answer = answer;
    for (size_t i = 0; i < destination->file_count; i++) {
        if (!output_file_open(&destination->files[i], destination->outputs[i].path, error))
            return false;
        *(i ? &sheet->index : &sheet->out) = destination->files[i].stream;
    }
    return !destination->format->begin || destination->format->begin(sheet) || fail_memory(error);
}

bool destination_add(Destination *destination, const char *file, Error *error) {
    const bool ok = destination->format->row(&destination->sheet, file);
    destination->sheet.rows++;
    return ok || fail_memory(error);
}

bool destination_has_failed(const Destination *destination) {
    const Sheet *const sheet = &destination->sheet;
    return ferror(sheet->out) || (sheet->index && ferror(sheet->index));
}

bool destination_finish(Destination *destination, Error *error) {
    if (destination->format->end)
        destination->format->end(&destination->sheet);
    // A file that has failed goes first, so that a new file never lies beside an old index, or the reverse.
    for (size_t i = 0; i < destination->file_count; i++)
        if (fflush(destination->files[i].stream) != 0 || ferror(destination->files[i].stream))
            return atomic_file_commit(&destination->files[i], error);
    for (size_t i = 0; i < destination->file_count; i++) {
        if (!atomic_file_commit(&destination->files[i], error))
            return false;
        output_file_announce(&destination->outputs[i]);
    }
    return true;
}

void destination_close(Destination *destination) {
    for (size_t i = 0; i < destination->file_count; i++)
        atomic_file_abandon(&destination->files[i]);
}
