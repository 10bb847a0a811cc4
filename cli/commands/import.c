// ctrain import
#include "base/file.h"
#include "base/file_kind.h"
#include "cli/flags.h"
#include "cli/output_file.h"
#include "interop/format.h"
#include "interop/weights_file.h"
#include "layers/registry.h"
#include "net/build.h"
#include "trainer/train_options.h"

#include <stdlib.h>
#include <string.h>

// Parses the imported config as a run would. Without a `shape`, the layers cannot be built until there is data.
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
                                        net_build(&net, &layer_registry, &config, shape, error)));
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

// Writes to the target of a symbolic link, and leaves the link in place.
static bool write_through_link(const char *path, const char *text, Error *error) {
    char *target = path_resolve(path);
    const bool ok = target ? file_write(target, text, strlen(text), error) : fail_memory(error);
    free(target);
    return ok;
}

static bool command_import(const Flags *flags, Error *error) {
    const char *path = flags->arguments.items[0];
    const OutputFile output = {flags->out, "import", flags->force};
    char *text = !flags->out || output_file_spares(&output, path, error) ? import_file(path, flags->out, error) : NULL;
    if (!text)
        return false;
    const bool done =
        !flags->out || (may_write_config(&output, text, error) && write_through_link(flags->out, text, error));
    if (!flags->out)
        fputs(text, stdout);
    else if (done)
        output_file_announce(&output);
    free(text);
    return done;
}

const Command import_command = {.name = "import",
                                .usage = "FILE [-o NET.ini]",
                                .summary = "Make a config from a Caffe prototxt or Leela Zero weights",
                                .flags = "out force",
                                .run = command_import,
                                .min_arguments = 1,
                                .max_arguments = 1,
                                .ranks = RANKS_REFUSED};
