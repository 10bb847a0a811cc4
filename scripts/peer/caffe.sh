# shellcheck shell=bash
# ctrain against the real Caffe, on the models that Caffe ships:
#     make test-programs && CAFFE_ROOT=~/caffe test/run.sh scripts/peer/caffe.sh
# CAFFE_ROOT holds Caffe's examples/ and models/. `caffe` and `convert_imageset` must be on the PATH.
# shellcheck source=test/support/caffe.sh
. "$ROOT/test/support/caffe.sh"
CAFFE_ROOT=${CAFFE_ROOT:-$SHARED_DATA/caffe-models}
PHOTOGRAPHS=${PHOTOGRAPHS:-$SHARED_DATA/flowers/test} # a folder for each class, of JPEG files

# Twelve photographs in `list`, in five classes.
list_photographs() {
  need caffe convert_imageset
  [ -d "$PHOTOGRAPHS" ] || skip "needs photographs in $PHOTOGRAPHS"
  find "$PHOTOGRAPHS" -name '*.jpg' | sort | awk 'NR % 7 == 0 && ++n <= 12 { print $0, n % 5 }' >list
}

# copy_model SOLVER BATCH: solver.prototxt and net.prototxt for five steps on `db`, with nothing random in them.
copy_model() {
  local solver=$CAFFE_ROOT/$1 net
  [ -f "$solver" ] || skip "needs $solver"
  net=$CAFFE_ROOT/$(sed -n 's/^net: "\(.*\)"/\1/p' "$solver")
  sed -E "s/^( *batch_size:).*/\1 $2/; s/^( *source:).*/\1 \"db\"/; s/^( *mean_file:).*/\1 \"mean\"/
    s/mirror: true/mirror: false/; s/(dropout_ratio:).*/\1 0/" "$net" >net.prototxt
  sed -E "s/^net:.*/net: \"net.prototxt\"/; s/^max_iter:.*/max_iter: 5/; s/^display:.*/display: 1/
    s/^test_iter:.*/test_iter: $((12 / $2))/; ${RATE:+s/^base_lr:.*/base_lr: $RATE/}" "$solver" >solver.prototxt
}

# Trains in both programs. Then Caffe tests our export, which must give our own test's loss.
trains_alike() {
  record_caffe solver.prototxt caffe
  train_like_caffe solver.prototxt caffe
  jq -c --argjson test "$(caffe_test_loss end.caffemodel)" '{$test}' caffe.json >export.json
  note "losses $(jq -c .train caffe.json) are off by at most $(loss_error caffe train); weights $(cat weights.json);" \
    "Caffe's test of the export is off by $(loss_error export test)"
  assert_near "$(loss_error caffe train)" 0 1e-4
  assert_near "$(loss_error export test)" 0 1e-4
  assert_json weights.json '.[0].difference < 1e-4 and .[0].share < 0.01'
}

# model_trains_alike SOLVER BATCH SIDE [CONVERTER_FLAG]: on images of the crop's own size, no crop is random.
model_trains_alike() {
  list_photographs
  copy_model "$1" "$2"
  succeeds convert_imageset --resize_height "$3" --resize_width "$3" "${@:4}" / list db
  succeeds compute_image_mean db mean
  trains_alike
}

test_lenet() { model_trains_alike examples/mnist/lenet_solver.prototxt 4 28 --gray; }
test_cifar10_quick() { model_trains_alike examples/cifar10/cifar10_quick_solver.prototxt 4 32; }
test_caffenet() { model_trains_alike models/bvlc_reference_caffenet/solver.prototxt 2 227; }

# On two images at its own rate of 0.01 it diverges, and Caffe differs from itself by 0.08 under another BLAS kernel.
test_googlenet() { RATE=0.00005 model_trains_alike models/bvlc_googlenet/quick_solver.prototxt 2 224; }

packed_database_trains_alike() {
  copy_model examples/cifar10/cifar10_quick_solver.prototxt 4
  succeeds "$CTRAIN" pack list -o db --resize 32x32 --mean mean "$@"
  trains_alike
}

test_caffe_reads_a_packed_database() {
  list_photographs
  packed_database_trains_alike
}

# As PNG, since Caffe's JPEG library may restore colour detail differently from libjpeg-turbo.
test_caffe_reads_an_encoded_database() {
  need torch-python
  list_photographs
  torch-python -c 'from PIL import Image
for index, line in enumerate(open("list")):
    path, label = line.rsplit(maxsplit=1)
    Image.open(path).save(f"{index}.png")
    print(f"{index}.png", label)' >lossless
  mv lossless list
  packed_database_trains_alike --encoded
}
