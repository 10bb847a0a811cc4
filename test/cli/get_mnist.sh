# shellcheck shell=bash
# scripts/get-mnist.sh in a folder that holds the user's files.

test_other_data_of_the_same_name_is_not_replaced() {
  need curl
  mkdir fashion
  echo 'other data' | gzip >fashion/t10k-labels-idx1-ubyte.gz
  MNIST_URL=file://$MNIST_DIR fails_with 2 'holds other data' "$ROOT/scripts/get-mnist.sh" fashion
  assert_equal "$(gzip -dc fashion/*)" 'other data'
}

test_a_damaged_file_is_kept_under_another_name() {
  need curl
  [ -f "$MNIST_DIR/t10k-labels-idx1-ubyte.gz" ] || skip "needs MNIST in $MNIST_DIR"
  mkdir here
  ln -s "$MNIST_DIR"/{train-*,t10k-images*}.gz here
  echo 'not gzip' >here/t10k-labels-idx1-ubyte.gz
  MNIST_URL=file://$MNIST_DIR succeeds "$ROOT/scripts/get-mnist.sh" here
  assert_contains here/t10k-labels-idx1-ubyte.gz.~1~ 'not gzip'
  assert_same {here,"$MNIST_DIR"}/t10k-labels-idx1-ubyte.gz
}
