// ctrain import
#include "cli/commands/import.h"

#include "base/file.h"
#include "base/file_kind.h"
#include "base/log.h"
#include "cli/output_file.h"
#include "interop/format.h"
#include "interop/weights_file.h"
#include "layers/registry.h"
#include "net/build.h"
#include "trainer/train_options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Parses the imported config as a run would. Without a `shape`, the layers cannot be built until there is data.
static bool verify(const char *text, Error *error) {
    static const Option shape_option = {.name = "shape", .kind = OPTION_SHAPE};
    Config config;
    if (!config_parse(&config, text, strlen(text), "as a config", error))
        return false;
    const char *shape_text = config_value(config_section(&config, "data"), "shape");
    const char *label_kind = config_value(config_section(&config, "data"), "label_kind");
    const bool masks = label_kind && strcmp(label_kind, "mask") == 0;
    TrainOptions train;
    Shape shape;
    Net net = {0};
    const bool sound = train_options_parse(&train, &config, true, error) &&
                       (!shape_text || (option_parse_value(&shape_option, shape_text, &shape, error) &&
                                        net_build_with(&net, &layer_registry, &config, shape, masks, error)));
    net_free(&net);
    config_free(&config);
    return sound;
}

static char *import_prototxt(const char *path, const char *out, Error *error) {
    char *folder = path_folder(out ? out : ".");
    char *text = folder || fail_memory(error) ? caffe_format.import(path, folder, error) : NULL;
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
        return leela_format.import(path, ".", error);
    error_set(error, STATUS_INPUT, "%s: %s weights need no import; give them with --weights%s", path,
              kind == WEIGHTS_CAFFE ? "Caffe's" : "safetensors",
              kind == WEIGHTS_CAFFE ? ", and import the prototxt" : "");
    return NULL;
}

// The files that a solver names are inputs too: its nets, which are prototxt files, and the data.
static bool may_write_config(const OutputFile *output, const char *text, Error *error) {
    if (file_type(output->path).kind == KIND_PROTOTXT)
        return fail_input(error, "%s: is a prototxt, which an import never replaces; give another name", output->path);
    Config config;
    if (!config_parse(&config, text, strlen(text), output->path, error))
        return false;
    const bool ok = options_resolve_paths(&config, "data", data_options, error) &&
                    output_file_spares_data(output, &config, error) && output_file_check(output, error);
    config_free(&config);
    return ok;
}

bool import_reads_as_onnx(const char *path) {
    const FileType type = file_type(path);
    return type.kind == KIND_ONNX ||
           (path_ends_with(path, onnx_format.ending) && type.kind != KIND_PROTOTXT && type.kind != KIND_LEELA_WEIGHTS);
}

// Fills `weights`, unless the config is only printed.
static char *import_onnx(const Flags *flags, const OutputFile *output, AtomicFile *weights, Error *error) {
    const char *path = flags->arguments.items[0];
    if (flags->out && !(output_file_spares(output, path, error) && output_file_check(output, error) &&
                        output_file_open(weights, output->path, error)))
        return NULL;
    const ImportJob job = {
        path, fopen(path, "rbe"), flags->shape, flags->out, flags->out ? output->path : NULL, weights->stream};
    if (!job.model && !fail_file(error, path, "open", errno))
        return NULL;
    char *text = onnx_format.import_model(&job, error);
    fclose(job.model);
    if (text && verify(text, error))
        return text;
    error_prefix(error, "%s", path);
    if (error->status == STATUS_INPUT)
        (void)fail_file_kind(error, path, KINDS(KIND_ONNX), "an ONNX model");
    free(text);
    return NULL;
}

// Both files are complete before either gets its name.
static bool write_outputs(const OutputFile *config, const char *text, const OutputFile *beside, AtomicFile *weights,
                          Error *error) {
    AtomicFile file = {0};
    const bool has_weights = weights->stream;
    const bool done = may_write_config(config, text, error) && output_file_open(&file, config->path, error) &&
                      (fputs(text, file.stream) >= 0 || fail_file(error, config->path, "write", errno)) &&
                      (!has_weights || atomic_file_commit(weights, error));
    if (done && has_weights)
        output_file_announce(beside);
    if (done && atomic_file_commit(&file, error)) {
        output_file_announce(config);
        return true;
    }
    atomic_file_abandon(&file);
    return false;
}

static bool command_import(const Flags *flags, Error *error) {
    const char *path = flags->arguments.items[0];
    const bool onnx = import_reads_as_onnx(path);
    const PathText weights_path = path_with_ending(flags->out ? flags->out : "", ".ini", ".safetensors");
    const OutputFile config = {flags->out, "import", flags->force},
                     beside = {weights_path.text, "import", flags->force};
    if (flags->shape.c && !onnx)
        return fail_input(error, "%s: --shape is only for an ONNX model; leave it out, and edit `shape` in the config",
                          path);
    if (flags->out && (!output_file_spares(&config, path, error) || (onnx && !output_file_check(&config, error))))
        return false;
    AtomicFile weights = {0};
    char *text = onnx ? import_onnx(flags, &beside, &weights, error) : import_file(path, flags->out, error);
    const bool done = text && (!flags->out || write_outputs(&config, text, &beside, &weights, error));
    if (done && !flags->out)
        fputs(text, stdout);
    if (done && !flags->out && onnx)
        log_warning("the weights were not written; add -o NET.ini to get NET.safetensors beside the config");
    atomic_file_abandon(&weights);
    free(text);
    return done;
}

const Command import_command = {.name = "import",
                                .usage = "FILE [-o NET.ini]",
                                .summary = "Make a config from an ONNX model, a Caffe prototxt or Leela Zero weights",
                                .flags = "out force shape",
                                .run = command_import,
                                .min_arguments = 1,
                                .max_arguments = 1,
                                .ranks = RANKS_REFUSED};
