#include "cli/start_up.h"

#include "base/allowance.h"
#include "cpu/blas.h"

#include <malloc.h>

const char *start_up_before_libraries(char *const *environment) {
    return blas_before_loading(environment);
}

void start_up_after_libraries(void) {
    blas_after_loading();
    // malloc would set 64 MiB of address space aside for each thread, out of what the plan leaves for the rest.
    if (cpu_mappable_bytes() != SIZE_MAX)
        mallopt(M_ARENA_MAX, 1);
}
