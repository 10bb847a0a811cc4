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
  list_photographs
  convert_list png pass
  packed_database_trains_alike --encoded
}

# copy_case SED_SCRIPT: a dense layer on the images that the edited data layer yields.
copy_case() {
  sed "$1" >solver.prototxt <<'END'
base_lr: 0.001 lr_policy: "fixed" momentum: 0.9 max_iter: 5 display: 1 test_iter: 3 test_interval: 5
net_param {
  layer { name: "data" top: "data" top: "label" transform_param { mean_value: 128 scale: 0.01 } SOURCE }
  layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
          inner_product_param { num_output: 5 weight_filler { type: "xavier" } } }
  layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }
}
END
}

# convert_list EXTENSION PYTHON: saves each listed photograph anew; PYTHON may change `image` and `options`.
convert_list() {
  need torch-python
  torch-python -c 'import sys
from PIL import Image
for index, line in enumerate(open("list")):
    path, label = line.rsplit(maxsplit=1)
    image, options = Image.open(path), {}
    exec(sys.argv[2])
    image.save(f"{index}.{sys.argv[1]}", **options)
    print(f"{index}.{sys.argv[1]}", label)' "$@" >converted
  mv converted list
}

test_image_data_is_scaled_and_loses_its_alpha_as_in_caffe() {
  list_photographs
  convert_list png 'image.putalpha(image.convert("L"))'
  copy_case 's/SOURCE/type: "ImageData" image_data_param { source: "list" batch_size: 4 new_height: 20 new_width: 28 }/'
  trains_alike
}

# As grey, which both JPEG libraries decode alike.
turned_records_train_alike() {
  list_photographs
  convert_list jpg 'image = image.convert("L").resize((24, 24)); options["exif"] = Image.Exif(); options["exif"][274] = 6'
  succeeds convert_imageset --encoded --gray ./ list db
  copy_case "s/SOURCE/type: \"Data\" data_param { source: \"db\" backend: LMDB batch_size: 4 }/; s/scale: 0.01/& $1/"
  trains_alike
}

test_encoded_records_are_not_turned() { turned_records_train_alike ''; }
test_encoded_records_are_turned_with_force_gray() { turned_records_train_alike 'force_gray: true'; }

# Caffe checks each blob's shape as it loads our export.
fixture_trains_alike() {
  need caffe
  copy_cases
  cp "$1.prototxt" solver.prototxt
  trains_alike
}

test_elementwise_layers() { fixture_trains_alike elementwise; }
test_layers_with_values_for_each_channel() { fixture_trains_alike per_channel; }
test_reshaping_layers() { fixture_trains_alike reshaping; }
