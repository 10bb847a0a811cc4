// What mpirun, mpiexec or srun has told this process through its environment.
#pragma once

#include <stddef.h>

// How many copies of this command were started together; 0 without a launcher.
size_t launcher_process_count(void);
