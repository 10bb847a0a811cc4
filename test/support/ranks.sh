# shellcheck shell=bash
# Starting several ranks on this machine.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Shared memory and the loopback only, which also spares the search for other transports.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 # Open MPI does not free all that it takes

need_ranks() {
  need mpirun
  [ -x "$CTRAIN_MPI" ] || skip "needs a build with MPI=1"
}

# on_ranks COUNT ARGUMENT...
on_ranks() { mpirun -n "$1" "$CTRAIN_MPI" "${@:2}"; }
