// bench_loader NET.ini RECORDS [KEY=VALUE]...
// Takes that many training records from the loader on one thread, with no net, and prints a line of JSON: records per
// second of processor time (start-up and all threads included), and the peak memory after a tenth and at the end.
#include "data/loader/loader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { BATCH_SIZE = 64, BUFFERS = 3 };

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static bool measure(Data *data, size_t batches, Error *error) {
    LoaderRequest request = {.batch_size = BATCH_SIZE,
                             .count = BATCH_SIZE,
                             .layout = data_layout(data, BATCH_SIZE),
                             .buffer_count = BUFFERS};
    char *const memory = malloc(BUFFERS * request.layout.bytes);
    if (!memory)
        return fail_memory(error);
    for (size_t i = 0; i < BUFFERS; i++)
        request.buffers[i] = memory + i * request.layout.bytes;
    Loader *const loader = loader_open(data, &request, error);
    bool ok = loader != NULL;
    LoadedBatch batch = {0};
    long early_kib = 0;
    for (size_t done = 0; ok && done < batches; done++) {
        ok = loader_next(loader, &batch, error);
        loader_release(loader);
        early_kib = done == batches / 10 ? peak_kib() : early_kib;
    }
    loader_close(loader);
    free(memory);
    if (ok)
        printf("{\"records_per_cpu_second\": %.0f, \"epochs\": %.2f, \"early_peak_kib\": %ld, \"peak_kib\": %ld}\n",
               (double)(batches * BATCH_SIZE) * CLOCKS_PER_SEC / (double)clock(), batch.epoch, early_kib, peak_kib());
    return ok;
}

static bool read_config(Config *config, int argc, char **argv, Error *error) {
    if (argc < 3)
        return fail_input(error, "usage: bench_loader NET.ini RECORDS [KEY=VALUE]...");
    bool ok = config_read(config, argv[1], error);
    for (int i = 3; ok && i < argc; i++) {
        const char *const key = strsep(&argv[i], "=");
        ok = config_set(config, "data", key, argv[i] ? argv[i] : "", error);
    }
    return ok && options_resolve_paths(config, "data", data_options, error);
}

int main(int argc, char **argv) {
    Config config = {0};
    Error error = {0};
    Data *const data = read_config(&config, argc, argv, &error)
                           ? data_open(&config, &(DataRequest){.use = DATA_FOR_TRAIN, .seed = 1, .threads = 1}, &error)
                           : NULL;
    const bool ok = data && data_expect_labels(data, NULL, 0, &error) &&
                    measure(data, divide_up(strtoull(argv[2], NULL, 10), BATCH_SIZE), &error);
    data_close(data);
    config_free(&config);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return ok ? 0 : (int)error.status;
}
