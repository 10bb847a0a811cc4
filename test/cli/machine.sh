# shellcheck shell=bash
# The machine around a run: OpenBLAS's builds, limits on the process, Slurm's shells and the MPI library.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

# Its products are too large for OpenBLAS's kernels for small matrices, which take no buffer and no threads.
blas_net() {
  tiny_config | sed -e 's/1x8x8/16x20x20/' -e 's/^filters = 4/filters = 48\nalgorithm = im2col/' -e '/^test/d' \
    -e 's/^learning_rate = .*/learning_rate = 0.001/' >net.ini
  make_idx train 32 16x20x20 3 1
}

# Debian's builds lie side by side. OPENBLAS_BUILDS names another folder that holds them.
use_openblas() {
  LD_LIBRARY_PATH=$(compgen -G "${OPENBLAS_BUILDS:-/usr/lib/*}/openblas-$1/libopenblas.so.0" | head -n 1)
  [ -n "$LD_LIBRARY_PATH" ] || skip "needs libopenblas0-$1"
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH%/*}
}

# same_bits_with BUILD WORD: the word is in that build's description.
same_bits_with() {
  blas_net
  use_openblas pthread
  succeeds train usual --threads 4
  use_openblas "$1"
  OMP_NUM_THREADS=3 succeeds train other --threads 4
  metadata other/last.safetensors choices >chosen
  assert_contains chosen "$2" im2col
  assert_same <(tensor_bytes usual/last.safetensors) <(tensor_bytes other/last.safetensors)
}

test_the_serial_openblas_gives_the_same_bits() { same_bits_with serial SINGLE_THREADED; }
test_the_openmp_openblas_gives_the_same_bits() { same_bits_with openmp USE_OPENMP; }

test_openmp_does_not_hold_the_process_to_one_core() {
  use_openblas openmp
  assert_equal "$(OMP_PROC_BIND=true "$CTRAIN" devices --json | jq .cpu.name)" "$("$CTRAIN" devices --json | jq .cpu.name)"
}

# limited OPTION KILOBYTES FLAG...: a process that spins is killed, and so has status 137.
limited() {
  rm -rf run
  # shellcheck disable=SC2016
  timeout -s KILL 60 bash -c 'ulimit "$1" "$2" && exec "${@:3}"' bash "$1" "$2" \
    "$CTRAIN" -c net.ini -o run --device cpu --threads 2 --steps 2 "${@:3}"
}

start_limited() {
  if is_sanitized; then skip "the sanitizers need terabytes of address space"; fi
  blas_net
}

test_a_run_needs_no_more_address_space_than_it_uses() {
  start_limited
  succeeds limited -v 300000
  succeeds limited -d 100000
  succeeds limited -v 900000 # has room for one of OpenBLAS's buffers, which the threads take in turns
  metadata run/last.safetensors choices >chosen
  assert_contains chosen im2col
}

test_any_limit_on_address_space_gives_a_run_or_status_1() {
  start_limited
  local kilobytes
  for kilobytes in 5000 12000 20000 30000 50000; do
    run limited -d $kilobytes
    ((status <= 1)) || fail "status $status under $kilobytes kB: $(cat stderr)"
  done
}

test_the_openmp_openblas_is_not_left_to_spin_as_it_loads() {
  start_limited
  use_openblas openmp
  fails_with 1 'set OMP_NUM_THREADS=1' limited -d 100000
  OMP_NUM_THREADS=1 succeeds limited -d 200000
}

test_the_plan_keeps_within_ulimit() {
  start_limited
  local flags=(--batch-size 4096 --steps 1 --deterministic --set conv1.algorithm=) # the first layer yields 243 MiB
  succeeds limited -d 200000 "${flags[@]}"
  assert_contains stderr 'micro-batches of up to'
  fails_with 1 'but may take only' limited -d 200000 "${flags[@]}" --set train.micro_batches=1
}

test_a_limit_on_threads_gives_status_1() {
  if is_sanitized; then skip "the leak checker needs a thread"; fi
  local as_user=() # the limit does not bind root
  [ "$(id -u)" != 0 ] || { need setpriv && as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups); }
  cp "$CTRAIN" ctrain # the build folder may be closed to that user
  succeeds "${as_user[@]}" bash -c 'ulimit -u 1 && exec ./ctrain --version'
  fails_with 1 'ulimit -u' "${as_user[@]}" bash -c 'ulimit -u 1 && exec ./ctrain devices --threads 2'
}

# as_task TITLE SCRIPT: as slurmstepd starts task 0 of 4 without a terminal, from a process of that title. In the
# script, "$@" is a run of ctrain.
as_task() {
  rm -rf run
  # shellcheck disable=SC2016
  SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=${SLURM_PROCID:-0} setsid --wait \
    bash -c 'exec -a "$0" bash -c "\"\$@\"; exit" bash "$@"' "$1" bash -c 'export SLURM_TASK_PID=$$; '"$2" bash \
    "$CTRAIN" -c net.ini -o run --device cpu --threads 1 --steps 1 --deterministic
}

# shellcheck disable=SC2016
test_one_process_in_a_shell_of_srun_runs() {
  need script setsid
  tiny_config >net.ini
  export SLURM_PTY_PORT=1
  succeeds as_task hidden '"$@"; exit'
  PMI_SIZE=4 succeeds as_task hidden '"$@"; exit'
  succeeds as_task 'slurmstepd: [7.batch]' 'exec "$@"' # submitted from that shell
  printf '%s\n' 'export SLURM_TASK_PID=$$' '"$CTRAIN" -c net.ini -o on-terminal --steps 1 --threads 1' exit >task.sh
  SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 SHELL=$BASH \
    succeeds script -qec 'exec -a "slurmstepd: [7.0]" bash -c "bash task.sh; exit"' /dev/null
  assert_equal "$(last_step on-terminal)" 1
}

# shellcheck disable=SC2016
test_copies_that_srun_started_are_still_refused() {
  need setsid
  tiny_config >net.ini
  local refusal='started as one of 4 ranks'
  fails_with 2 "$refusal" as_task hidden '"$@"; exit' # srun wrapper.sh
  export SLURM_PTY_PORT=1
  fails_with 2 "$refusal" as_task hidden 'exec "$@"' # srun --pty ctrain
  SLURM_PROCID=1 fails_with 2 "$refusal" as_task hidden '"$@"; exit'
  # From srun's shell: srun wrapper.sh, mpiexec and mpirun.
  fails_with 2 "$refusal" as_task 'slurmstepd: [7.1]' '"$@"; exit'
  PMI_SIZE=4 MPI_LOCALNRANKS=4 fails_with 2 "$refusal" as_task hidden '"$@"; exit'
  OMPI_COMM_WORLD_SIZE=4 fails_with 2 "$refusal" as_task hidden '"$@"; exit'
}

test_an_mpi_without_threads_is_refused() {
  need_ranks
  need mpicc
  if is_sanitized; then skip "ASan allows no preloaded library"; fi
  tiny_config >net.ini
  mpicc -shared -fPIC -o single.so -x c - <<'END'
#include <mpi.h>
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    return PMPI_Init_thread(argc, argv, MPI_THREAD_SINGLE, provided);
}
END
  fails_with 1 MPI_THREAD_FUNNELED mpirun -n 2 -x LD_PRELOAD="$PWD/single.so" "$CTRAIN_MPI" -c net.ini -o run
  [ ! -e run ]
}

test_a_precision_that_the_cpu_lacks_is_refused() {
  tiny_config >net.ini
  CTRAIN_CPU=avx2 fails_with 2 '--precision bf16 needs a GPU or a processor with AVX512-BF16' train run --precision bf16
  CUDA_VISIBLE_DEVICES='' fails_with 2 '--precision tf32 needs a GPU' "$CTRAIN" -c net.ini -o run --precision tf32
  [ ! -e run ]
  succeeds train run --precision fp32 --steps 1
}

# The processor's own instruction serves if it has one.
test_bf16_on_a_cpu_changes_only_rounding_and_is_kept_on_resume() {
  tiny_config >net.ini
  succeeds train exact
  metadata exact/last.safetensors choices >chosen
  assert_lacks chosen bf16
  export CTRAIN_EMULATE_BF16=1
  succeeds train whole --precision bf16
  metadata whole/last.safetensors choices >chosen
  assert_contains chosen 'forward conv1: bf16' 'data_gradient fc1: bf16' 'weight_gradient fc1: bf16'
  jq -se '[.[] | select(.phase == "train" and .step == 10) | .loss] | .[0] / .[1] - 1 | fabs | . > 1e-6 and . < 0.01' \
    exact/metrics.jsonl whole/metrics.jsonl
  succeeds train halves --precision bf16 --stop-at 20
  succeeds train halves --resume
  assert_same_run whole halves
}

test_results_that_cannot_be_written_give_status_1() {
  tiny_config >net.ini
  local status=0
  train run --steps 1 --json >/dev/full 2>stderr || status=$?
  assert_equal $status 1
  assert_contains stderr 'cannot write the results'
  assert_equal "$(last_step run)" 1
}
