# shellcheck shell=bash
# Ranks on cards: gradients are summed by the stand-in for NCCL.
# shellcheck source=test/support/gpu.sh
. "$ROOT/test/support/gpu.sh"
# shellcheck source=test/support/ranks.sh
. "$ROOT/test/support/ranks.sh"

readonly ON_GPUS=(-c net.ini --device cuda --precision fp32 --deterministic --threads 1)

# The batch of 7 is split unevenly.
start_ranks() {
  use_stand_ins
  need_ranks
  export STAND_IN_CARDS=2
  tiny_config | sed 's/^batch_size = .*/batch_size = 7/; s/^steps = .*/steps = 12/' >net.ini
}

test_ranks_on_cards_reach_the_weights_of_one_process() {
  start_ranks
  trains start --device cpu --steps 0
  trains cpu --device cpu
  local count
  for count in 1 2; do
    rm -f card.json
    succeeds on_ranks $count "${ON_GPUS[@]}" -o ranks-$count
    assert_json card.json "length == $count and all(.all_reduces >= 12 and .graph_launches >= 10 and .aborts == 0)"
    assert_same_training cpu ranks-$count 1e-3
    assert_near "$(final_loss ranks-$count)" "$(final_loss cpu)" 1e-4
  done
}

test_a_lost_link_ends_the_job() {
  start_ranks
  STAND_IN_FAULT=ncclCommGetAsyncError STAND_IN_FAULT_AFTER=100 fails_with 1 'NCCL lost a link to another rank' \
    on_ranks 2 "${ON_GPUS[@]}" -o run --steps 1000
  assert_contains run/metrics.jsonl '"train"'
}

test_a_card_that_fails_alone_ends_the_job_and_is_named() {
  start_ranks
  local rank=("$CTRAIN_MPI" "${ON_GPUS[@]}" -o run --rank-timeout 20s)
  fails_with 1 'cuda:1: cuGraphLaunch' mpirun -n 1 "${rank[@]}" : -n 1 \
    env STAND_IN_FAULT=cuGraphLaunch STAND_IN_FAULT_AFTER=3 "${rank[@]}"
  assert_contains stderr 'rank 1 on'
  assert_lacks stderr stalled
}

test_a_rank_that_cannot_join_is_named() {
  start_ranks
  STAND_IN_FAULT=ncclCommInitRank fails_with 1 'cannot join the others' on_ranks 2 "${ON_GPUS[@]}" -o run
}

# The stand-in aborts if a sum is in a graph on one rank and not on the other.
test_all_ranks_give_up_graphs_when_one_does() {
  start_ranks
  trains start --device cpu --steps 0
  trains cpu --device cpu
  local rank=("$CTRAIN_MPI" "${ON_GPUS[@]}" -o run) cause
  succeeds on_ranks 2 "${ON_GPUS[@]}" -o checked --steps 0
  for cause in STAND_IN_FAULT=long_graph CTRAIN_GPU_GRAPHS=0; do
    rm -rf run card.json
    succeeds mpirun -n 1 "${rank[@]}" : -n 1 env "$cause" "${rank[@]}"
    assert_contains stderr 'all go on without CUDA graphs'
    assert_json card.json 'length == 2 and all(.all_reduces >= 12 and .graph_launches == 0)'
    assert_same_training cpu run 1e-3
  done
}
