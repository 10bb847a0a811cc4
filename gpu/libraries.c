// Describes and starts NVIDIA's libraries.
#include "gpu/libraries.h"

#include "gpu/library_choice.h"

#include <stdio.h>

Driver driver;
Cublas cublas;
Cudnn cudnn;
Nvml nvml;
Nccl nccl;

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

// The last is for wheels such as 9.10's, whose own path to NVRTC is wrong.
static const char *const cudnn_parts[] = {"libcudnn_heuristic.so.9", "libcudnn_engines_*.so.9",
                                          "../../cuda_nvrtc/lib/libnvrtc.so.12", NULL};

static const Description descriptions[LIBRARY_COUNT] = {
    [LIBRARY_DRIVER] = {.name = "NVIDIA driver",
                        .remedy = "install NVIDIA's driver if this machine has a card",
                        .file = {"libcuda.so.1", "libcuda.so.1"},
                        .symbols = driver_symbols,
                        .start = start_driver,
                        .of_driver = true},
    [LIBRARY_CUBLAS] = {.name = "cuBLAS",
                        .remedy = "install cuBLAS, or name its folder in CTRAIN_CUDA_PATH",
                        .file = {"libcublas.so.12", "libcublas.so.13"},
                        .core = {"libcublasLt.so.12", "libcublasLt.so.13"},
                        .symbols = cublas_symbols,
                        .start = start_cublas},
    [LIBRARY_CUDNN] = {.name = "cuDNN",
                       .remedy = "install cuDNN 9, or name its folder in CTRAIN_CUDA_PATH",
                       .file = {"libcudnn.so.9", "libcudnn.so.9"},
                       .core = {"libcudnn_graph.so.9", "libcudnn_graph.so.9"},
                       .parts = cudnn_parts,
                       .symbols = cudnn_symbols,
                       .cuda_query = "cudnnGetCudartVersion",
                       .start = start_cudnn,
                       .stays = true},
    [LIBRARY_NVML] = {.name = "NVML",
                      .remedy = "it comes with the driver, and tells clocks and each process's memory",
                      .file = {"libnvidia-ml.so.1", "libnvidia-ml.so.1"},
                      .symbols = nvml_symbols,
                      .start = start_nvml,
                      .optional = true,
                      .of_driver = true},
    [LIBRARY_NCCL] = {.name = "NCCL",
                      .remedy = "to train on several GPUs, install NCCL or name its folder in CTRAIN_CUDA_PATH",
                      .file = {"libnccl.so.2", "libnccl.so.2"},
                      .symbols = nccl_symbols,
                      .start = start_nccl,
                      .optional = true},
};

static Platform platform_for(LibraryId id) {
    Platform platform = {.built = CUDA_VERSION / 1000, .newest = CUDA_VERSION / 1000};
    int version = 0, cards = 0;
    if (id != LIBRARY_DRIVER && library_get(LIBRARY_DRIVER)->loaded) {
        if (driver.cuDriverGetVersion(&version) == CUDA_SUCCESS)
            platform.newest = version / 1000;
        platform.has_card = driver.cuDeviceGetCount(&cards) == CUDA_SUCCESS && cards > 0;
    }
    return platform;
}

const GpuLibrary *library_get(LibraryId id) {
    static GpuLibrary libraries[LIBRARY_COUNT];
    GpuLibrary *library = &libraries[id];
    if (!library->name) {
        Error error;
        library->name = descriptions[id].name;
        library->optional = descriptions[id].optional;
        library->loaded = load_library(&descriptions[id], platform_for(id), library, &error);
        if (!library->loaded)
            snprintf(library->detail, sizeof library->detail, "%.*s", (int)sizeof library->detail - 1, error.message);
    }
    return library;
}

bool library_require(LibraryId id, Error *error) {
    const GpuLibrary *library = library_get(id);
    return library->loaded || fail_machine(error, "%s: %s", library->name, library->detail);
}
