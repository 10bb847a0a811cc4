// NVIDIA's libraries, loaded at run time: `driver.cuInit(0)`. The headers' macros give members their versioned names.
#pragma once

#include "gpu/gpu.h"

#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>

#define DRIVER_FUNCTIONS(X)                        \
    X(cuInit)                                      \
    X(cuDriverGetVersion)                          \
    X(cuGetErrorString)                            \
    X(cuDeviceGetCount)                            \
    X(cuDeviceGet)                                 \
    X(cuDeviceGetName)                             \
    X(cuDeviceGetAttribute)                        \
    X(cuDeviceGetPCIBusId)                         \
    X(cuDeviceGetUuid)                             \
    X(cuDeviceTotalMem)                            \
    X(cuDevicePrimaryCtxRetain)                    \
    X(cuDevicePrimaryCtxRelease)                   \
    X(cuCtxSetCurrent)                             \
    X(cuModuleLoadData)                            \
    X(cuModuleUnload)                              \
    X(cuModuleGetFunction)                         \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
    X(cuLaunchKernel)                              \
    X(cuMemGetInfo)                                \
    X(cuMemAlloc)                                  \
    X(cuMemFree)                                   \
    X(cuMemHostAlloc)                              \
    X(cuMemFreeHost)                               \
    X(cuMemsetD8Async)                             \
    X(cuMemcpyHtoDAsync)                           \
    X(cuMemcpyDtoHAsync)                           \
    X(cuMemcpyDtoDAsync)                           \
    X(cuStreamCreate)                              \
    X(cuStreamDestroy)                             \
    X(cuStreamSynchronize)                         \
    X(cuStreamWaitEvent)                           \
    X(cuStreamBeginCapture)                        \
    X(cuStreamEndCapture)                          \
    X(cuEventCreate)                               \
    X(cuEventDestroy)                              \
    X(cuEventRecord)                               \
    X(cuEventQuery)                                \
    X(cuEventSynchronize)                          \
    X(cuEventElapsedTime)                          \
    X(cuGraphInstantiateWithFlags)                 \
    X(cuGraphUpload)                               \
    X(cuGraphLaunch)                               \
    X(cuGraphExecDestroy)                          \
    X(cuGraphDestroy)

#define CUBLAS_FUNCTIONS(X)  \
    X(cublasGetProperty)     \
    X(cublasGetStatusString) \
    X(cublasCreate)          \
    X(cublasDestroy)         \
    X(cublasSetStream)       \
    X(cublasSetWorkspace)    \
    X(cublasSetMathMode)     \
    X(cublasGemmEx)

#define CUDNN_FUNCTIONS(X)           \
    X(cudnnGetVersion)               \
    X(cudnnGetErrorString)           \
    X(cudnnGetLastErrorString)       \
    X(cudnnCreate)                   \
    X(cudnnDestroy)                  \
    X(cudnnSetStream)                \
    X(cudnnBackendCreateDescriptor)  \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendSetAttribute)      \
    X(cudnnBackendGetAttribute)      \
    X(cudnnBackendFinalize)          \
    X(cudnnBackendExecute)

// Toolkits often lack the headers of NVML and NCCL, so the little that is used of them is declared here.
// Each of their functions returns 0 on success.
typedef struct {
    unsigned long long total, free, used;
} NvmlMemory;

typedef struct {
    unsigned pid;
    unsigned long long bytes; // all ones where the system does not tell
    unsigned gpu_instance, compute_instance;
} NvmlProcess;

enum { NVML_SM_CLOCK = 1, NVML_MEMORY_CLOCK = 2, NCCL_SUM = 0, NCCL_FLOAT = 7 };

#define NVML_FUNCTIONS(X)                                                                  \
    X(int, nvmlInit_v2, void)                                                              \
    X(int, nvmlSystemGetDriverVersion, char *version, unsigned length)                     \
    X(int, nvmlDeviceGetHandleByPciBusId_v2, const char *bus, void **card)                 \
    X(int, nvmlDeviceGetMemoryInfo, void *card, NvmlMemory *memory)                        \
    X(int, nvmlDeviceGetComputeRunningProcesses_v3, void *card, unsigned *, NvmlProcess *) \
    X(int, nvmlDeviceGetApplicationsClock, void *card, int clock, unsigned *mhz)           \
    X(int, nvmlDeviceGetMaxClockInfo, void *card, int clock, unsigned *mhz)                \
    X(int, nvmlDeviceGetEccMode, void *card, int *current, int *pending)                   \
    X(int, nvmlDeviceGetEnforcedPowerLimit, void *card, unsigned *milliwatts)              \
    X(int, nvmlDeviceGetPowerManagementDefaultLimit, void *card, unsigned *milliwatts)

#define NCCL_FUNCTIONS(X)                                                      \
    X(int, ncclGetVersion, int *version)                                       \
    X(const char *, ncclGetErrorString, int result)                            \
    X(int, ncclGetUniqueId, GpuGroupId *id)                                    \
    X(int, ncclCommInitRank, void **group, int ranks, GpuGroupId id, int rank) \
    X(int, ncclCommGetAsyncError, void *group, int *result)                    \
    X(int, ncclCommDestroy, void *group)                                       \
    X(int, ncclCommAbort, void *group)                                         \
    X(int, ncclAllReduce, const void *, void *, size_t, int type, int op, void *group, CUstream)

#define DECLARED_MEMBER(name) __typeof__(name) *(name);
#define SPELLED_MEMBER(Result, name, ...) Result (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)

typedef struct {
    DRIVER_FUNCTIONS(DECLARED_MEMBER)
} Driver;

typedef struct {
    CUBLAS_FUNCTIONS(DECLARED_MEMBER)
} Cublas;

typedef struct {
    CUDNN_FUNCTIONS(DECLARED_MEMBER)
} Cudnn;

typedef struct {
    NVML_FUNCTIONS(SPELLED_MEMBER)
} Nvml;

typedef struct {
    NCCL_FUNCTIONS(SPELLED_MEMBER)
} Nccl;

extern Driver driver;
extern Cublas cublas;
extern Cudnn cudnn;
extern Nvml nvml;
extern Nccl nccl;

// cuDNN comes after cuBLAS, because it looks for cuBLAS by name and so finds the copy that is loaded.
typedef enum { LIBRARY_DRIVER, LIBRARY_CUBLAS, LIBRARY_CUDNN, LIBRARY_NVML, LIBRARY_NCCL, LIBRARY_COUNT } LibraryId;

// Loads and starts a library on first use; it then stays. Its functions may be called if `loaded` is set.
const GpuLibrary *library_get(LibraryId id);
bool library_require(LibraryId id, Error *error);

const char *driver_message(CUresult result);
