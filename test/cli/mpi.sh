# shellcheck shell=bash
# One run on several MPI ranks.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

FLAGS=(-c net.ini --device cpu --threads 1 --deterministic)

dropout_net() {
  need_ranks
  stateful_net
  sed -i -e '/^batch_norm/d' -e 's/^steps = .*/steps = 20\nclip_norm = 2\ntest_every = 10/' net.ini
}

assert_like_one_process() {
  assert_close one/last.safetensors "$1/last.safetensors" 1e-5
  assert_json "$1/metrics.jsonl" "[., $(jq -s . one/metrics.jsonl)] | transpose | length > 1 and
    all((.[0].loss - .[1].loss | fabs) < 1e-5 and (map([.step, .epoch, .samples, .batch_size, .accuracy]) | first == last))"
}

# Three ranks take 3, 3 and 2 records of a batch.
compare_with_one_process() {
  succeeds train one
  for count in 2 3; do
    succeeds on_ranks $count "${FLAGS[@]}" -o ranks-$count
    assert_contains stderr "ranks: $count"
    assert_equal "$(grep -c finished stdout)" 1
    assert_like_one_process ranks-$count
  done
}

test_ranks_match_one_process_on_idx() {
  dropout_net
  make_idx test 25 1x8x8 3 2 # the last batch leaves two ranks without a record
  sed -i 's/^type = \(softmax_loss\|accuracy\)/&\nignore_label = 1/' net.ini
  compare_with_one_process
  succeeds on_ranks 3 test -w one/last.safetensors --device cpu --json
  assert_json stdout "length == 1 and (first | .samples == 25 and (.loss - $(jq -s last.loss one/metrics.jsonl) | fabs) < 1e-6)"
}

test_ranks_match_one_process_on_lmdb() {
  dropout_net
  cp -r "$ROOT/test/fixtures/caffe/images" .
  sed -i -e '/^\[data\]/,/^$/c[data]\nformat = lmdb\ntrain = images\ntest = images\nscale = 0.004\ncrop = 8\nmirror = true\n' \
    -e 's/^units = 3/units = 10/' net.ini
  compare_with_one_process
}

test_ranks_match_one_process_on_leela_chunks() {
  dropout_net
  local chunk seed=0
  for chunk in train.0 train.1 test.0; do
    awk -v seed=$((++seed)) 'BEGIN {
      srand(seed)
      for (record = 0; record < 37; record++) {
        for (plane = 0; plane < 16; plane++) {
          for (digit = 0; digit < 90; digit++) printf "%x", int(rand() * 16)
          print 0
        }
        print record % 2
        move = int(rand() * 362)
        for (point = 0; point < 362; point++) printf "%d%s", point == move, point < 361 ? " " : "\n"
        print rand() < 0.5 ? 1 : -1
      }
    }' >$chunk
  done
  sed -i -e '/^\[data\]/,/^$/c[data]\nformat = leela\ntrain = train.\ntest = test.0\n' -e 's/^units = 3/units = 362/' \
    -e 's/^type = \(softmax_loss\|accuracy\)/&\ntarget = policy/' net.ini
  rm train-* test-*
  compare_with_one_process
}

test_a_run_resumes_on_any_number_of_ranks() {
  dropout_net
  succeeds train one
  succeeds on_ranks 3 "${FLAGS[@]}" -o run --stop-at 7
  succeeds train run --resume --stop-at 13
  succeeds on_ranks 2 "${FLAGS[@]}" -o run --resume
  assert_like_one_process run
}

test_ranks_with_batch_norm_resume_with_the_same_bits() {
  need_ranks
  stateful_net
  local flags=("${FLAGS[@]}" --set train.average=ema --set train.average_refresh=3 --set train.test_every=10)
  succeeds on_ranks 2 "${flags[@]}" -o whole
  assert_contains stderr "each rank's records alone"
  succeeds on_ranks 2 "${flags[@]}" -o run --stop-at 17
  succeeds on_ranks 2 "${flags[@]}" -o run --resume
  assert_same_run whole run
  succeeds "$CTRAIN" test -w run/last.safetensors --device cpu --json
  assert_near "$(jq .loss stdout)" "$(jq -s last.loss run/metrics.jsonl)" 1e-6
}

# The running mean is linear in the batches' means, so after one step two halves give that of the whole batch.
test_norm_statistics_come_from_all_ranks() {
  need_ranks
  stateful_net
  succeeds train one --steps 1
  succeeds on_ranks 2 "${FLAGS[@]}" -o two --steps 1
  paste <(floats one/last.safetensors conv1.bn.running_mean) <(floats two/last.safetensors conv1.bn.running_mean) |
    awk '{ print $1 - $2 }' >gaps
  assert_json gaps 'length == 4 and all(fabs < 1e-6)'
}

test_ranks_in_two_network_namespaces() {
  dropout_net
  need ip unshare nsenter
  unshare -rn ip link add near type veth peer name far 2>/dev/null || skip "needs network namespaces and veth"
  succeeds train one
  # shellcheck disable=SC2016
  unshare -rn bash -ec 'source "$ROOT/test/lib.sh"; source "$ROOT/test/cli/mpi.sh"; train_across_a_veth_pair'
  assert_like_one_process run
}

# Runs in a namespace of its own, and makes a second. Only the pair joins them, and neither reaches anything else.
train_across_a_veth_pair() {
  unshare -nu sh -c 'hostname far && touch ready && exec sleep 300' &
  local far=$!
  await test -e ready
  ip link add near type veth peer name far netns $far
  ip address add 10.77.0.1/24 dev near
  ip link set near up
  ip link set lo up
  nsenter -t $far -n sh -ec 'ip address add 10.77.0.2/24 dev far; ip link set far up; ip link set lo up'
  printf '#!/bin/sh\nshift\nexec nsenter -t %d -n -u sh -c "$*"\n' $far >remote-shell
  chmod +x remote-shell
  export OMPI_MCA_btl=self,tcp OMPI_MCA_oob_tcp_if_include=10.77.0.0/24 OMPI_MCA_btl_tcp_if_include=10.77.0.0/24
  succeeds mpirun --host 10.77.0.1,10.77.0.2 --mca plm_rsh_agent "$PWD/remote-shell" -n 2 "$CTRAIN_MPI" "${FLAGS[@]}" -o run
  kill $far
  assert_contains stderr 'ranks: 2'
}

# An endless job with mpirun's id in $pid, and each rank's in the file pid-RANK.
start_ranks() {
  # shellcheck disable=SC2016
  mpirun -n 2 sh -c 'echo $$ >"pid-$OMPI_COMM_WORLD_RANK"; exec "$@"' sh "$CTRAIN_MPI" "${FLAGS[@]}" -o run \
    --set train.steps= --set train.test_every=0 "$@" >stdout 2>stderr &
  pid=$!
  await grep -qs train run/metrics.jsonl
}

test_a_killed_rank_ends_the_job_and_resume_finishes_it() {
  dropout_net
  local flags=(--set train.checkpoint_every=10 --set train.test_every=0)
  start_ranks "${flags[@]}"
  await test -e run/last.safetensors
  local killed_at=$SECONDS
  kill -KILL "$(cat pid-1)"
  ends_with 137
  ((SECONDS - killed_at < 30))
  note "the job ended within $((SECONDS - killed_at + 1)) s"
  assert_contains stderr 'rank 1'
  flags+=(--set train.steps= --steps $(($(last_step run) + 25)))
  succeeds on_ranks 2 "${FLAGS[@]}" -o run --resume "${flags[@]}"
  succeeds on_ranks 2 "${FLAGS[@]}" -o whole "${flags[@]}"
  assert_same_run whole run
}

test_a_stalled_rank_is_named() {
  dropout_net
  start_ranks --rank-timeout 2s
  kill -STOP "$(cat pid-1)"
  ends_with 1
  assert_contains stderr "rank 1 on $(hostname) has stalled"
  assert_lacks stderr 'rank 0 on'
}

test_a_signal_checkpoints_all_ranks_at_one_step() {
  dropout_net
  start_ranks
  kill -TERM "$(cat pid-1)"
  ends_with 143
  assert_contains stdout "stopped by SIGTERM at step $(last_step run)"
  rm -r run
  start_ranks
  kill -USR1 "$pid"
  ends_with 0
  assert_contains stdout "stopped by SIGUSR1 at step $(last_step run)"
}

test_a_failing_rank_is_named() {
  dropout_net
  fails_with 2 'rank 1 on' mpirun -n 1 "$CTRAIN_MPI" "${FLAGS[@]}" -o run : -n 1 "$CTRAIN_MPI" "${FLAGS[@]}" -o run --seed 2
  assert_contains stderr "differs from rank 0's config"
  fails_with 2 'cannot be shared by 3 ranks' on_ranks 3 "${FLAGS[@]}" -o run -b 2
  assert_equal "$(grep -c 'ctrain: error' stderr)" 1
}

test_the_default_build_refuses_to_be_a_rank() {
  tiny_config >net.ini
  for variable in OMPI_COMM_WORLD_SIZE PMI_SIZE SLURM_STEP_NUM_TASKS; do
    fails_with 2 'make MPI=1' env $variable=2 "$CTRAIN" -c net.ini -o run
  done
  [ ! -e run ]
  succeeds env SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1 "$CTRAIN" -c net.ini -o run --steps 1 --threads 1
}
