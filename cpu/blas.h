// What it takes to call OpenBLAS from our own threads, in each of its builds: pthread, OpenMP and serial.
//
// Each call in progress holds a buffer of 128 MiB of address space, and where that cannot be mapped OpenBLAS tries
// again for ever. So all buffers are mapped before the first call, and no more calls run at once than there are
// buffers.
#pragma once

#include "base/common.h"

// These two bracket the constructors of the process's libraries, so that OpenBLAS starts no threads of its own.
// The first returns NULL, or why the constructors must not run. The C library has not yet set up getenv for it.
const char *blas_before_loading(char *const *environment);
void blas_after_loading(void);

// Provides for up to `threads` callers at once. False if there is no room for one; OpenBLAS must then not be called.
bool blas_prepare(size_t threads);
// Whether this build can compute on only one thread at a time.
bool blas_is_serial(void);
// The version, the build and the kernels in use.
const char *blas_description(void);

// Around every call. Entering may wait for another caller to leave.
void blas_enter(void);
void blas_leave(void);
