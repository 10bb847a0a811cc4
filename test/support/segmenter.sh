# shellcheck shell=bash
# A small U-Net with every new kind of layer, and data for it.

make_masks() { "$TOOLS/make_masks" "$@"; }

# write_segmenter [KEY=VALUE...]: net.ini, which trains on train/ and tests on test/. The pairs go into [data].
write_segmenter() {
  make_masks train 12 24x24 classes=3 mixed=true seed=1
  make_masks test 5 19x22 classes=3 mixed=true seed=2
  cat >net.ini <<END
[train]
batch_size = 4
steps = 200
schedule = cosine
test_every = 200
optimizer = adamw
learning_rate = 0.02
log_every = 100

[data]
format = folder
train = train/images
train_labels = train/masks
test = test/images
test_labels = test/masks
mean = 128
std = 64
crop = 16
mirror = true
quarter_turns = true
$(printf '%s\n' "$@")

[fine]
type = conv
filters = 8
kernel = 3
pad = 1
batch_norm = true
activation = relu

[half]
type = max_pool
kernel = 2

[quarter]
type = conv
filters = 8
kernel = 3
stride = 2
pad = 1
activation = relu

[up]
type = conv_transpose
filters = 8
kernel = 4
stride = 2
pad = 1
activation = relu

[coarse]
type = upsample
factor = 2
mode = bilinear

[both]
type = concat
input = fine, coarse

[scores]
type = conv
filters = classes
kernel = 3
pad = 1

[entropy]
type = softmax_loss

[dice]
type = dice_loss

[accuracy]
type = accuracy

[iou]
type = iou
END
}

# replace_layers: gives net.ini the layers on stdin.
replace_layers() {
  sed -i '/^\[fine\]/,$d' net.ini
  cat >>net.ini
}

# section NAME TYPE [KEY=VALUE...]
section() {
  printf '[%s]\ntype = %s\n' "$1" "$2"
  printf '%s\n' "${@:3}"
}
