# shellcheck shell=bash
# Memory may split a batch into micro-batches, but with batch norm the split is part of the result.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

FLAGS=(-c net.ini --device cpu --threads 1 --deterministic)

# A record's activations take about half a MiB.
wide_net() {
  tiny_config | sed -e 's/1x8x8/1x32x32/' -e 's/^filters = 4/filters = 64\nbatch_norm = true/' -e '/^test/d' \
    -e 's/^batch_size = .*/batch_size = 32/' -e 's/^steps = .*/steps = 4/' >net.ini
  make_idx train 64 1x32x32 3 1
}

# need_for MICRO_BATCHES [FLAG...]: the least --memory-limit for that split.
need_for() {
  fails_with 1 'the net needs' "$CTRAIN" check "${FLAGS[@]}" --no-data --memory-limit 1K \
    --set train.micro_batches="$1" "${@:2}"
  sed -n 's/.*the net needs \([0-9]*\) MiB.*/\1M/p' stderr
}

# "RECORDS: MICRO_BATCHES" of rank 0.
split_of() { metadata "$1/last.safetensors" choices | sed -n 's/^train \([0-9]*: \)/\1/p'; }

test_a_resumed_run_keeps_its_split_with_other_threads_and_more_memory() {
  wide_net
  succeeds train whole --set train.micro_batches=2
  succeeds train run --memory-limit "$(need_for 2)" --stop-at 2
  assert_equal "$(split_of run)" '32: 2'
  succeeds train run --resume --threads 2 --memory-limit 1G
  assert_equal "$(split_of run)" '32: 2'
  assert_close whole/last.safetensors run/last.safetensors 1e-3
}

test_a_split_that_no_longer_fits_is_refused_until_another_is_asked_for() {
  wide_net
  local limit
  limit=$(need_for 2)
  succeeds train run --stop-at 2
  cp -a run before
  fails_with 2 'than in the run so far' train run --resume --memory-limit "$limit"
  assert_contains stderr 'micro_batches = 2'
  assert_same_run before run
  succeeds train run --resume --memory-limit "$limit" --set train.micro_batches=2
  assert_equal "$(split_of run)" '32: 2'
}

test_another_batch_size_is_split_anew() {
  wide_net
  succeeds train run --stop-at 1 --batch-size 16
  succeeds train run --resume --stop-at 2 --batch-size 32
  assert_equal "$(split_of run)" '32: 1'
}

test_without_batch_norm_memory_may_split_as_it_must() {
  wide_net
  sed -i '/^batch_norm/d' net.ini
  succeeds train run --stop-at 2
  succeeds train run --resume --memory-limit "$(need_for 8)"
  (($(split_of run | cut -d ' ' -f 2) > 4))
}

test_unasked_batch_norm_keeps_eight_records() {
  wide_net
  succeeds train four --steps 1 --memory-limit "$(need_for 4)"
  assert_equal "$(split_of four)" '32: 4'
  local limit
  limit=$(need_for 8)
  fails_with 2 'fewer than 8 records' train run --memory-limit "$limit"
  assert_contains stderr 'micro_batches = '
  [ ! -e run ]
  succeeds train run --steps 1 --memory-limit "$limit" --set train.micro_batches=8
  # 8 and 7 records
  fails_with 2 'fewer than 8 records' train uneven -b 15 --memory-limit "$(need_for 2 -b 15)"
  succeeds train small --steps 1 -b 4
}

test_the_need_that_a_refusal_names_is_enough() {
  wide_net
  fails_with 1 'the net needs' train run --memory-limit 1K
  succeeds train run --steps 1 --memory-limit "$(sed -n 's/.*the net needs \([0-9]*\) MiB.*/\1M/p' stderr)"
}

test_ranks_agree_on_the_split_and_one_process_keeps_it() {
  need_ranks
  wide_net
  local rank=("$CTRAIN_MPI" "${FLAGS[@]}" -o run --stop-at 1)
  succeeds on_ranks 2 "${FLAGS[@]}" -o asked --stop-at 1 --set train.micro_batches=2
  succeeds mpirun -n 1 "${rank[@]}" : -n 1 "${rank[@]}" --memory-limit "$(need_for 2 -b 16)"
  assert_equal "$(split_of run)" '16: 2'
  assert_same <(tensor_bytes asked/last.safetensors) <(tensor_bytes run/last.safetensors)
  succeeds train run --resume
  assert_equal "$(split_of run)" '32: 4'
}
