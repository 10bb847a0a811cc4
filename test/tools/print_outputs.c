// print_outputs SECTION[,SECTION...] test FLAGS...
// What sections of a net yield for each test record: a JSON object a record, with an array for each section.
#include "base/log.h"
#include "cli/command_table.h"
#include "cli/setup/device_choice.h"
#include "cli/setup/setup.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OUTPUTS = 16 };

typedef struct {
    Setup setup;
    const char *names[MAX_OUTPUTS];
    size_t layers[MAX_OUTPUTS], count;
    LoaderRequest request;
} Printer;

static bool open_printer(Printer *printer, char *names, const Flags *flags, Error *error) {
    const Session *session = &printer->setup.session;
    Runner *runner = &printer->setup.runner;
    if (!setup_open(&printer->setup, flags, DATA_FOR_TEST, error))
        return false;
    for (const char *name; printer->count < MAX_OUTPUTS && (name = strsep(&names, ",")); printer->count++) {
        printer->names[printer->count] = name;
        printer->layers[printer->count] = net_find_section(&session->net, name);
        if (printer->layers[printer->count] == NET_NONE)
            return fail_input(error, "no section %s", name);
    }
    LoaderRequest *request = &printer->request;
    *request = (LoaderRequest){STREAM_TEST, .batch_size = 1, .count = 1, .layout = data_layout(session->data, 1)};
    request->buffers[request->buffer_count++] = aligned_alloc(DEVICE_ALIGNMENT, request->layout.bytes);
    BatchLayout without_targets = request->layout;
    without_targets.target_count = 0;
    const PlanRequest plan = {.test = &without_targets,
                              .outputs = printer->layers,
                              .output_count = printer->count,
                              .deterministic = flags->deterministic};
    runner->device = device_choose(flags, NULL, error);
    if (runner->device)
        runner->plan = planning_create(&session->net, runner->device, plan, flags->memory_cap, 0, error);
    return runner->plan && setup_load_weights(&printer->setup, error) &&
           (runner->device->is_host || fail_input(error, "needs --device cpu"));
}

static void print_record(Printer *printer, void *batch) {
    *(StepState *)batch = (StepState){.valid = 1};
    plan_infer(printer->setup.runner.plan, batch, BLOCK_WEIGHTS);
    for (size_t i = 0; i < printer->count; i++) {
        const size_t size = shape_size(printer->setup.session.net.layers[printer->layers[i]].shape);
        float *values = malloc(size * sizeof *values);
        if (!values)
            abort();
        plan_read_output(printer->setup.runner.plan, i, 1, values);
        printf("%s\"%s\":", i ? "," : "{", printer->names[i]);
        for (size_t k = 0; k < size; k++)
            printf("%c%.9g", k ? ',' : '[', (double)values[k]);
        putchar(']');
        free(values);
    }
    puts("}");
}

static bool print_records(Printer *printer, Error *error) {
    Loader *loader = loader_open(printer->setup.session.data, &printer->request, error);
    LoadedBatch batch;
    bool ok = loader != NULL;
    while (ok && (ok = loader_next(loader, &batch, error)) && batch.bytes) {
        if (batch.valid)
            print_record(printer, batch.bytes);
        loader_release(loader);
    }
    loader_close(loader);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return STATUS_INPUT;
    Flags flags;
    Printer printer = {0};
    Error error = {0};
    log_set_quiet(true);
    const bool ok = flags_parse(&flags, commands, argc - 1, argv + 1, &error) &&
                    open_printer(&printer, argv[1], &flags, &error) && print_records(&printer, &error);
    if (!ok)
        fprintf(stderr, "print_outputs: %s\n", error.message);
    free(printer.request.buffers[0]);
    setup_close(&printer.setup);
    flags_free(&flags);
    return ok ? 0 : (int)error.status;
}
