// `ctrain import` and `ctrain export`.
#include "cli/command_table.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/log.h"
#include "cli/output_file.h"
#include "interop/caffe/import.h"
#include "interop/caffe/weights.h"
#include "interop/leela/leela.h"
#include "interop/onnx/export.h"
#include "trainer/safetensors_export.h"
#include "trainer/session.h"

#include <stdlib.h>

// Reads the result as a run would. Without a shape, the layers have to wait for the data.
static bool verify(const char *text, Error *error) {
    static const Option shape_option = {.name = "shape", .kind = OPTION_SHAPE};
    Config config;
    if (!config_parse(&config, text, strlen(text), "as a config", error))
        return false;
    const char *shape_text = config_value(config_section(&config, "data"), "shape");
    TrainOptions train;
    Shape shape;
    Net net = {0};
    const bool sound = train_options_parse(&train, &config, true, error) &&
                       (!shape_text || (option_parse_value(&shape_option, shape_text, &shape, error) &&
                                        net_build(&net, &config, shape, error)));
    net_free(&net);
    config_free(&config);
    return sound;
}

static char *import_prototxt(const char *path, const char *out, Error *error) {
    char *folder = path_folder(out ? out : "."), *text = NULL;
    if (folder || fail_memory(error))
        text = caffe_import(path, folder, error);
    free(folder);
    if (!text || verify(text, error))
        return text;
    error_prefix(error, "%s", path);
    free(text);
    return NULL;
}

static char *import_file(const char *path, const char *out, Error *error) {
    WeightsKind kind;
    Error not_weights;
    if (!weights_kind(path, &kind, &not_weights))
        return import_prototxt(path, out, error);
    if (kind == WEIGHTS_LEELAZ)
        return leela_import(path, error);
    error_set(error, STATUS_INPUT, "%s: %s weights need no import; give them with --weights%s", path,
              kind == WEIGHTS_CAFFE ? "Caffe's" : "safetensors",
              kind == WEIGHTS_CAFFE ? ", and import the prototxt" : "");
    return NULL;
}

// Of a checkpoint's paths, some may be gone.
static bool spares_data(const OutputFile *output, const Config *config, Error *error) {
    for (const Option *option = data_options; option->name; option++)
        if (option->kind == OPTION_PATH &&
            !output_file_spares(output, config_value(config_section(config, "data"), option->name), error))
            return false;
    return true;
}

// The files that a solver names are inputs too: its nets, which are prototxt files, and the data.
static bool may_write_config(const OutputFile *output, const char *text, Error *error) {
    if (file_type(output->path).kind == KIND_PROTOTXT)
        return fail_input(error, "%s: is a prototxt, which an import never replaces; give another name", output->path);
    Config config;
    if (!config_parse(&config, text, strlen(text), output->path, error))
        return false;
    const bool ok = options_resolve_paths(&config, "data", data_options, error) &&
                    spares_data(output, &config, error) && output_file_check(output, error);
    config_free(&config);
    return ok;
}

// A link stays a link, and its target is renewed.
static bool write_through_link(const char *path, const char *text, Error *error) {
    char *target = path_resolve(path);
    const bool ok = target ? file_write(target, text, strlen(text), error) : fail_memory(error);
    free(target);
    return ok;
}

bool command_import(const Flags *flags, Error *error) {
    const char *path = flags->arguments.items[0];
    const OutputFile output = {flags->out, "import", flags->force};
    char *text = !flags->out || output_file_spares(&output, path, error) ? import_file(path, flags->out, error) : NULL;
    if (!text)
        return false;
    const bool done =
        !flags->out || (may_write_config(&output, text, error) && write_through_link(flags->out, text, error));
    if (!flags->out) {
        fputs(text, stdout);
    } else if (done) {
        output_file_sign(&output);
        log_info("Wrote %s", flags->out);
    }
    free(text);
    return done;
}

static void keep_tensor(void *block, const NetTensor *tensor, const float *values) {
    memcpy((float *)block + tensor->offset, values, tensor->count * sizeof(float));
}

static bool export_session(Session *session, ExportFormat format, Error *error) {
    static bool (*const exporters[])(const Model *, const char *,
                                     Error *) = {[EXPORT_LEELAZ] = leela_export,
                                                 [EXPORT_CAFFE] = caffe_export,
                                                 [EXPORT_ONNX] = onnx_export,
                                                 [EXPORT_SAFETENSORS] = safetensors_export};
    float *values = calloc(session->net.block_floats + 1, sizeof(float));
    char *target = path_resolve(session->flags->out);
    const BatchLayout layout = data_layout(session->data, 1);
    const Model model = {&session->net, &session->config, &layout, session->data, values};
    const bool done = ((values && target) || fail_memory(error)) &&
                      session_read_weights(session, keep_tensor, values, error) &&
                      exporters[format](&model, target, error);
    free(target);
    free(values);
    return done;
}

static ExportFormat choose_format(const Flags *flags) {
    if (flags->format != EXPORT_UNSET)
        return flags->format;
    if (path_ends_with(flags->out, ".onnx"))
        return EXPORT_ONNX;
    if (path_ends_with(flags->out, ".safetensors"))
        return EXPORT_SAFETENSORS;
    return path_ends_with(flags->out, ".caffemodel") ? EXPORT_CAFFE : EXPORT_UNSET;
}

bool command_export(const Flags *flags, Error *error) {
    if (!flags->weights || !flags->out)
        return fail_input(error, "export needs %s",
                          flags->weights ? "a file to write; add -o FILE" : "weights; add -w FILE");
    const OutputFile output = {flags->out, "export", flags->force};
    if (!output_file_spares(&output, flags->weights, error) || !output_file_spares(&output, flags->config, error))
        return false;
    const ExportFormat format = choose_format(flags);
    if (format == EXPORT_UNSET)
        return fail_input(error, "export needs a format; add --format leelaz, caffe, onnx or safetensors");
    // The other formats do not hold the input's normalisation, and so need no mean image.
    const DataUse use = format == EXPORT_ONNX || format == EXPORT_SAFETENSORS ? DATA_FOR_PREDICT : DATA_FOR_SHAPES;
    Session session = {0};
    const bool done = output_file_check(&output, error) && session_open(&session, flags, use, error) &&
                      spares_data(&output, &session.config, error) && export_session(&session, format, error);
    session_close(&session);
    if (done) {
        output_file_sign(&output);
        log_info("Wrote %s", flags->out);
    }
    return done;
}
