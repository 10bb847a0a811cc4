# shellcheck shell=bash
# Training on real data, and the script that fetches it.

FASHION_DIR=/usr/share/datasets/fashion-mnist

has_mnist() { [ -f "$MNIST_DIR/train-images-idx3-ubyte.gz" ]; }

get_mnist() { MNIST_URL=file://$PWD/mirror "$ROOT/scripts/get-mnist.sh" "$@"; }

# The shipped config, with the data where it expects it, run from another folder.
test_lenet_learns_mnist() {
  local data=$MNIST_DIR name=MNIST least=0.97
  ! is_sanitized || skip 'too slow under sanitizers'
  if ! has_mnist; then
    [ -d $FASHION_DIR ] || skip 'needs MNIST (scripts/get-mnist.sh) or the package dataset-fashion-mnist'
    note "no MNIST in $MNIST_DIR, so this trains on Fashion-MNIST; scripts/get-mnist.sh fetches MNIST"
    data=$FASHION_DIR name=Fashion-MNIST least=0.8
  fi
  mkdir configs datasets
  cp "$ROOT/configs/lenet.ini" configs
  ln -s "$data" datasets/mnist
  succeeds "$CTRAIN" -c configs/lenet.ini --device cpu --steps 1000 --json
  assert_json stdout ".[0] | .finished and .test.samples == 10000 and .test.accuracy >= $least"
  note "$name after 1000 steps: accuracy $(jq .test.accuracy stdout)"
}

test_quickstart_config_learns() {
  ! is_sanitized || skip 'too slow under sanitizers'
  [ -d $FASHION_DIR ] || skip 'needs the package dataset-fashion-mnist'
  succeeds "$CTRAIN" -c "$ROOT/configs/fashion-lenet.ini" --device cpu --steps 300
  assert_contains stdout 'test at step 300: ' 'accuracy '
  assert_json runs/*/metrics.jsonl 'last | .phase == "test" and .accuracy >= 0.77'
}

test_get_mnist_fetches_only_what_is_missing_or_damaged() {
  need curl
  has_mnist || skip "needs MNIST in $MNIST_DIR"
  ln -s "$MNIST_DIR" mirror
  succeeds get_mnist 'my données'
  diff -r mirror/ 'my données' -x '*-ubyte' || fail 'the files differ'
  truncate -s -1 'my données/t10k-labels-idx1-ubyte.gz'
  succeeds get_mnist 'my données'
  assert_equal "$(cat stderr)" "Downloading file://$PWD/mirror/t10k-labels-idx1-ubyte.gz"
  assert_same {mirror,'my données'}/t10k-labels-idx1-ubyte.gz
}

test_get_mnist_keeps_no_wrong_file() {
  need curl
  mkdir mirror
  fails_with 1 'could not get train-images-idx3-ubyte.gz' get_mnist here
  echo '<html>Sign in</html>' >mirror/train-images-idx3-ubyte.gz
  fails_with 1 'its checksum is wrong' get_mnist here
  echo 'other data' | gzip >mirror/train-images-idx3-ubyte.gz
  fails_with 1 'its checksum is wrong' get_mnist here
  assert_equal "$(ls -A here)" ''
}
