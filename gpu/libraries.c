// Finds, loads and starts NVIDIA's libraries.
#include "gpu/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Driver driver;
Cublas cublas;
Cudnn cudnn;
Nvml nvml;
Nccl nccl;

typedef struct {
    const char *name;
    void *slot; // a function pointer
} Symbol;

#define QUOTE(text) #text
#define EXPANDED(text) QUOTE(text)
#define DRIVER_SYMBOL(name) {EXPANDED(name), &driver.name},
#define CUBLAS_SYMBOL(name) {EXPANDED(name), &cublas.name},
#define CUDNN_SYMBOL(name) {EXPANDED(name), &cudnn.name},
#define NVML_SYMBOL(Result, name, ...) {#name, &nvml.name},
#define NCCL_SYMBOL(Result, name, ...) {#name, &nccl.name},

static const Symbol driver_symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL){0}};
static const Symbol cublas_symbols[] = {CUBLAS_FUNCTIONS(CUBLAS_SYMBOL){0}};
static const Symbol cudnn_symbols[] = {CUDNN_FUNCTIONS(CUDNN_SYMBOL){0}};
static const Symbol nvml_symbols[] = {NVML_FUNCTIONS(NVML_SYMBOL){0}};
static const Symbol nccl_symbols[] = {NCCL_FUNCTIONS(NCCL_SYMBOL){0}};

const char *driver_message(CUresult result) {
    const char *message = NULL;
    driver.cuGetErrorString(result, &message);
    return message ? message : "unknown error";
}

static bool start_driver(GpuLibrary *library, Error *error) {
    int version = 0;
    driver.cuDriverGetVersion(&version);
    snprintf(library->version, sizeof library->version, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    const CUresult result = driver.cuInit(0);
    if (result == CUDA_ERROR_NO_DEVICE)
        return fail_machine(error, "it sees no card; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    if (result != CUDA_SUCCESS)
        return fail_machine(error, "%s; check nvidia-smi, and restart the machine after a driver update",
                            driver_message(result));
    if (version / 1000 < CUDA_VERSION / 1000)
        return fail_machine(error,
                            "it serves %s, and this ctrain was built with CUDA %d; update the driver, or "
                            "build with an older Toolkit",
                            library->version, CUDA_VERSION / 1000);
    return true;
}

static bool start_cublas(GpuLibrary *library, Error *error) {
    int parts[3] = {0};
    if (cublas.cublasGetProperty(MAJOR_VERSION, &parts[0]) || cublas.cublasGetProperty(MINOR_VERSION, &parts[1]) ||
        cublas.cublasGetProperty(PATCH_LEVEL, &parts[2]))
        return fail_machine(error, "it does not tell its version; install it again");
    snprintf(library->version, sizeof library->version, "%d.%d.%d", parts[0], parts[1], parts[2]);
    return true;
}

// cuDNN and NCCL both count 10000·major + 100·minor + patch.
static void set_version(GpuLibrary *library, int version) {
    snprintf(library->version, sizeof library->version, "%d.%d.%d", version / 10000, version / 100 % 100,
             version % 100);
}

static bool start_cudnn(GpuLibrary *library, Error *error) {
    const size_t version = cudnn.cudnnGetVersion();
    set_version(library, (int)version);
    return version / 10000 == CUDNN_MAJOR || fail_machine(error, "it is %s; install cuDNN 9", library->version);
}

static bool start_nvml(GpuLibrary *library, Error *error) {
    if (nvml.nvmlInit_v2() || nvml.nvmlSystemGetDriverVersion(library->version, sizeof library->version))
        return fail_machine(error, "it does not start; check nvidia-smi");
    return true;
}

static bool start_nccl(GpuLibrary *library, Error *error) {
    int version = 0;
    if (nccl.ncclGetVersion(&version) || version < 20900)
        return fail_machine(error, "it is too old to run inside a CUDA graph; install NCCL 2.9 or later");
    set_version(library, version);
    return true;
}

typedef struct {
    const char *name, *file;
    const Symbol *symbols;
    bool (*start)(GpuLibrary *, Error *);
    bool optional;
    const char *remedy;
} Description;

static const Description descriptions[LIBRARY_COUNT] = {
    [LIBRARY_DRIVER] = {"NVIDIA driver", "libcuda.so.1", driver_symbols, start_driver, false,
                        "install NVIDIA's driver if this machine has a card"},
    [LIBRARY_CUBLAS] = {"cuBLAS", "libcublas.so." EXPANDED(CUBLAS_VER_MAJOR), cublas_symbols, start_cublas, false,
                        "install cuBLAS, or name its folder in CTRAIN_CUDA_PATH"},
    [LIBRARY_CUDNN] = {"cuDNN", "libcudnn.so.9", cudnn_symbols, start_cudnn, false,
                       "install cuDNN 9, or name its folder in CTRAIN_CUDA_PATH"},
    [LIBRARY_NVML] = {"NVML", "libnvidia-ml.so.1", nvml_symbols, start_nvml, true,
                      "it comes with the driver, and tells clocks and each process's memory"},
    [LIBRARY_NCCL] = {"NCCL", "libnccl.so.2", nccl_symbols, start_nccl, true,
                      "to train on several GPUs, install NCCL or name its folder in CTRAIN_CUDA_PATH"},
};

// Keeps in `reason` why a file that exists did not load.
static void *load_matching(const char *folder, int folder_length, const char *below, const char *file, Error *reason) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%.*s%s/%s", folder_length, folder, below, file);
    glob_t found = {0};
    void *handle = NULL;
    if (folder_length > 0 && glob(pattern, 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !handle; i++) {
            handle = dlopen(found.gl_pathv[i], RTLD_NOW);
            if (!handle)
                error_set(reason, STATUS_MACHINE, "%s", dlerror());
        }
    globfree(&found);
    return handle;
}

static void *load_file(const char *file, Error *reason) {
    error_set(reason, STATUS_MACHINE, "%s was not found", file);
    void *handle = NULL;
    for (const char *list = getenv("CTRAIN_CUDA_PATH"); list && *list && !handle;) {
        const size_t length = strcspn(list, ":");
        handle = load_matching(list, (int)length, "", file, reason);
        list += length + (list[length] == ':');
    }
    if (!handle)
        handle = dlopen(file, RTLD_NOW);
    const char *roots[] = {getenv("CUDA_HOME"), "/usr/local/cuda", getenv("CONDA_PREFIX"), getenv("VIRTUAL_ENV")};
    const char *folders[] = {"/lib64", "/lib", "/lib/python3*/site-packages/nvidia/*/lib"};
    for (size_t r = 0; r < LENGTH(roots); r++)
        for (size_t f = 0; f < LENGTH(folders) && roots[r] && !handle; f++)
            handle = load_matching(roots[r], (int)strlen(roots[r]), folders[f], file, reason);
    return handle;
}

static bool load(const Description *description, GpuLibrary *library, Error *error) {
    Error reason;
    void *handle = load_file(description->file, &reason);
    if (!handle)
        return fail_machine(error, "%s; %s", reason.message, description->remedy);
    struct link_map *map = NULL;
    const char *path = dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : description->file;
    snprintf(library->detail, sizeof library->detail, "%s", path);
    for (const Symbol *symbol = description->symbols; symbol->name; symbol++) {
        void *address = dlsym(handle, symbol->name);
        if (!address)
            return fail_machine(error, "%s lacks %s; install a newer version", path, symbol->name);
        memcpy(symbol->slot, &address, sizeof address);
    }
    return description->start(library, error);
}

const GpuLibrary *library_get(LibraryId id) {
    static GpuLibrary libraries[LIBRARY_COUNT];
    GpuLibrary *library = &libraries[id];
    if (!library->name) {
        Error error;
        library->name = descriptions[id].name;
        library->optional = descriptions[id].optional;
        library->loaded = load(&descriptions[id], library, &error);
        if (!library->loaded)
            snprintf(library->detail, sizeof library->detail, "%.*s", (int)sizeof library->detail - 1, error.message);
    }
    return library;
}

bool library_require(LibraryId id, Error *error) {
    const GpuLibrary *library = library_get(id);
    return library->loaded || fail_machine(error, "%s: %s", library->name, library->detail);
}
