# shellcheck shell=bash
# A stage of .ci/run, or by hand: test/run.sh test/valgrind.sh

memcheck() {
  succeeds valgrind --quiet --error-exitcode=99 --leak-check=full --show-leak-kinds=definite,indirect,possible \
    --errors-for-leak-kinds=definite,indirect,possible --fair-sched=yes "$CTRAIN" "$@"
}

# first_records FILE HEADER_BYTES RECORD_BYTES: an IDX file with the first 64 records.
first_records() {
  gzip -dc "$1" >whole
  { head -c 4 whole && printf '\0\0\0\100' && head -c $(($2 + 64 * $3)) whole | tail -c +9; } | gzip
}

test_an_mnist_run_has_no_leak_or_bad_read() {
  local data=$MNIST_DIR set
  [ -f "$data/t10k-images-idx3-ubyte.gz" ] || data=/usr/share/datasets/fashion-mnist
  mkdir -p configs datasets/mnist
  cp "$ROOT/configs/lenet.ini" configs
  for set in train t10k; do
    first_records "$data/t10k-images-idx3-ubyte.gz" 16 784 >datasets/mnist/$set-images-idx3-ubyte.gz
    first_records "$data/t10k-labels-idx1-ubyte.gz" 8 1 >datasets/mnist/$set-labels-idx1-ubyte.gz
  done
  local flags=(-c configs/lenet.ini -o run --resume --device cpu --threads 2 --deterministic -b 16 --steps 6)
  memcheck "${flags[@]}" --stop-at 3
  memcheck "${flags[@]}"
  assert_json run/metrics.jsonl 'last | .phase == "test" and .step == 6 and .samples == 64'
}
