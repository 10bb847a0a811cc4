// `ctrain import` and `ctrain export`.
#include "trainer/commands.h"

#include "base/file.h"
#include "base/log.h"
#include "trainer/interop/caffe_import.h"
#include "trainer/interop/caffe_weights.h"
#include "trainer/interop/leela.h"
#include "trainer/interop/onnx_export.h"
#include "trainer/session.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool spares(const char *out, const char *input, Error *error) {
    struct stat a, b;
    if (out && input && stat(out, &a) == 0 && stat(input, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino)
        return fail_input(error, "%s: --out would replace the input; give another name", out);
    return true;
}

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

bool command_import(const Flags *flags, Error *error) {
    const char *path = flags->arguments.items[0];
    char *text = spares(flags->out, path, error) ? import_file(path, flags->out, error) : NULL;
    if (!text)
        return false;
    const bool done = !flags->out || file_write(flags->out, text, strlen(text), error);
    if (!flags->out)
        fputs(text, stdout);
    else if (done)
        log_info("Wrote %s", flags->out);
    free(text);
    return done;
}

static void keep_tensor(void *block, const NetTensor *tensor, const float *values) {
    memcpy((float *)block + tensor->offset, values, tensor->count * sizeof(float));
}

static bool export_session(Session *session, ExportFormat format, Error *error) {
    static bool (*const exporters[])(const Model *, const char *, Error *) = {
        [EXPORT_LEELAZ] = leela_export, [EXPORT_CAFFE] = caffe_export, [EXPORT_ONNX] = onnx_export};
    float *values = calloc(session->net.block_floats + 1, sizeof(float));
    if (!values)
        return fail_memory(error);
    const BatchLayout layout = data_layout(session->data, 1);
    const Model model = {&session->net, &session->config, &layout, data_notes(session->data).class_names, values};
    const bool done = session_read_weights(session, keep_tensor, values, error) &&
                      exporters[format](&model, session->flags->out, error);
    free(values);
    return done;
}

static ExportFormat choose_format(const Flags *flags) {
    if (flags->format != EXPORT_UNSET)
        return flags->format;
    if (path_ends_with(flags->out, ".onnx"))
        return EXPORT_ONNX;
    return path_ends_with(flags->out, ".caffemodel") ? EXPORT_CAFFE : EXPORT_UNSET;
}

bool command_export(const Flags *flags, Error *error) {
    if (!flags->weights || !flags->out)
        return fail_input(error, "export needs %s",
                          flags->weights ? "a file to write; add -o FILE" : "weights; add -w FILE");
    const ExportFormat format = choose_format(flags);
    if (format == EXPORT_UNSET)
        return fail_input(error, "export needs a format; add --format leelaz, caffe or onnx");
    // Only ONNX holds the input's normalisation, so only it needs the mean file.
    Session session = {0};
    const bool done =
        spares(flags->out, flags->weights, error) && spares(flags->out, flags->config, error) &&
        session_open(&session, flags, format == EXPORT_ONNX ? DATA_FOR_PREDICT : DATA_FOR_SHAPES, error) &&
        export_session(&session, format, error);
    session_close(&session);
    if (done)
        log_info("Wrote %s", flags->out);
    return done;
}
