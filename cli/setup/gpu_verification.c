#include "cli/setup/gpu_verification.h"

#include "base/cache_folder.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "gpu/gpu.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

// The caller frees it. NULL if there is no cache.
static char *verdict_path(const GpuSignature *signature) {
    char name[64];
    struct stat program = {0}; // tells one build from another
    stat("/proc/self/exe", &program);
    const uint64_t build = random_bits((uint64_t)program.st_mtime, (uint64_t)program.st_size);
    snprintf(name, sizeof name, "cards/%016" PRIx64 ".json", random_key(build, signature->text));
    char *folder = cache_folder();
    char *path = folder ? path_join(folder, name) : NULL;
    free(folder);
    return path;
}

// NULL if there is none, or the file is damaged.
static json_t *load_verdict(const GpuSignature *signature) {
    char *path = verdict_path(signature);
    json_t *verdict = path ? json_load_file(path, 0, NULL) : NULL;
    free(path);
    const char *card = json_string_value(json_object_get(verdict, "card"));
    if (card && strcmp(card, signature->text) == 0 && json_is_boolean(json_object_get(verdict, "passed")))
        return verdict;
    json_decref(verdict);
    return NULL;
}

static json_t *verdict_of(const GpuSignature *signature, const SelfTestResult *result) {
    return json_pack("{ss sb ss}", "card", signature->text, "passed", result->failures == 0, "fault",
                     result->first_fault);
}

static void save_verdict(const GpuSignature *signature, const json_t *verdict) {
    char *path = verdict_path(signature), *text = json_dumps(verdict, JSON_INDENT(1));
    cache_folder_write(path, text, "check the card");
    free(text);
    free(path);
}

void gpu_remember_verdict(Device *device, const SelfTestResult *result) {
    const GpuSignature signature = gpu_signature(device);
    json_t *verdict = verdict_of(&signature, result);
    save_verdict(&signature, verdict);
    json_decref(verdict);
}

// NULL if the test could not run to its end, which says nothing lasting about the card.
static json_t *test_briefly(Device *device, const GpuSignature *signature, Error *error) {
    log_info("Checking %s against the reference, as this is its first use", device->name);
    const double start = clock_seconds();
    SelfTestResult result;
    if (!self_test(device, &(SelfTestOptions){.seed = 1, .brief = true}, &result, error))
        return NULL;
    log_info("%zu checks in %.1f s, %zu failed", result.checks, clock_seconds() - start, result.failures);
    json_t *verdict = verdict_of(signature, &result);
    if (verdict)
        save_verdict(signature, verdict);
    else
        (void)fail_memory(error);
    return verdict;
}

bool gpu_verify(Device *device, Error *error) {
    const GpuSignature signature = gpu_signature(device);
    json_t *verdict = load_verdict(&signature);
    verdict = verdict ? verdict : test_briefly(device, &signature, error);
    if (!verdict)
        return false;
    const char *fault = json_string_value(json_object_get(verdict, "fault"));
    const bool passed = json_is_true(json_object_get(verdict, "passed")) ||
                        fail_machine(error,
                                     "%s gave a wrong result: %s; try another --precision or cuDNN, or check it again "
                                     "with `ctrain devices --self-test`",
                                     device->name, fault ? fault : "");
    json_decref(verdict);
    return passed;
}
