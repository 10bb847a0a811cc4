#include "cli/setup/gpu_verification.h"

#include "base/cache_folder.h"
#include "base/clock.h"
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
    struct stat program = {0}; // tells one build from another
    stat("/proc/self/exe", &program);
    const uint64_t build = random_bits((uint64_t)program.st_mtime, (uint64_t)program.st_size);
    char *folder = cache_folder(), *path = NULL;
    if (folder && asprintf(&path, "%s/cards/%016" PRIx64 ".json", folder, random_key(build, signature->text)) < 0)
        path = NULL;
    free(folder);
    return path;
}

// False if there is none, or the file is damaged.
static bool load_verdict(Device *device, SelfTestResult *result) {
    const GpuSignature signature = gpu_signature(device);
    char *path = verdict_path(&signature);
    json_t *verdict = path ? json_load_file(path, 0, NULL) : NULL;
    const char *gpu = NULL, *fault = json_string_value(json_object_get(verdict, "fault"));
    int passed = 0;
    const bool found =
        json_unpack(verdict, "{ss sb}", "card", &gpu, "passed", &passed) == 0 && strcmp(gpu, signature.text) == 0;
    *result = (SelfTestResult){.failures = !passed};
    snprintf(result->first_fault, sizeof result->first_fault, "%s", fault ? fault : "");
    json_decref(verdict);
    free(path);
    return found;
}

void gpu_remember_verdict(Device *device, const SelfTestResult *result) {
    const GpuSignature signature = gpu_signature(device);
    json_t *verdict =
        json_pack("{ss sb ss}", "card", signature.text, "passed", result->failures == 0, "fault", result->first_fault);
    char *path = verdict_path(&signature), *text = json_dumps(verdict, JSON_INDENT(1));
    cache_folder_write(path, text, "check the card");
    json_decref(verdict);
    free(text);
    free(path);
}

bool gpu_verify(Device *device, Error *error) {
    SelfTestResult result;
    if (!load_verdict(device, &result)) {
        log_info("Checking %s against the reference, as this is its first use", device->name);
        const double start = clock_seconds();
        // A test that cannot run to its end says nothing lasting about the GPU.
        if (!self_test(device, &(SelfTestOptions){.seed = 1, .brief = true}, &result, error))
            return false;
        log_info("%zu checks in %.1f s, %zu failed", result.checks, clock_seconds() - start, result.failures);
        gpu_remember_verdict(device, &result);
    }
    return result.failures == 0 ||
           fail_machine(error,
                        "%s gave a wrong result: %s; try another --precision or cuDNN, or check it again "
                        "with `ctrain devices --self-test`",
                        device->name, result.first_fault);
}
