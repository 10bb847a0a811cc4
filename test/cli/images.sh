# shellcheck shell=bash
# Image files from the folder to the answer: their kinds, their bits, and what `pack` does to them.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

# write_pgm FILE HEIGHT WIDTH MAXVAL EXPRESSION: the expression gives the sample at x and y.
write_pgm() {
  local x y
  mkdir -p "${1%/*}"
  {
    echo "P2 $3 $2 $4"
    for ((y = 0; y < $2; y++)); do for ((x = 0; x < $3; x++)); do echo $(($5)); done; done
  } >"$1"
}

# answers FILE...: the names that the run's last checkpoint gives them.
answers() {
  succeeds on_cpu predict -w run/last.safetensors --json "$@"
  jq -j '.classes[0]' stdout
}

test_every_kind_of_image_counts() {
  mkdir -p set/{a,b,c}
  cp "$ROOT"/test/fixtures/images/*.{bmp,tif} set/a
  cp "$ROOT"/test/fixtures/images/*.{webp,gif} set/b
  cp "$ROOT"/test/fixtures/images/*.p?m set/c
  cp "$ROOT/test/fixtures/images/lossy.webp" set/c/misnamed.jpg
  write_net format=folder train=set resize=8x8
  succeeds on_cpu check -c net.ini --threads 2
  assert_contains stdout '30 sound, 0 skipped'
  assert_lacks stderr warning
}

# The classes differ in which row is one level brighter.
test_the_lowest_of_16_bits_is_learnt_also_when_packed() {
  local class row=0 format
  for class in a b c; do write_pgm "set/$class/0.pgm" 3 3 65535 "3000 + (y == $((row++)))"; done
  succeeds "$CTRAIN" pack set -o db
  for format in 'folder --data set' 'lmdb --data db'; do
    write_net format=folder mean=3000 std=0.004
    # shellcheck disable=SC2086
    succeeds train --steps 60 --set data.format=$format
    assert_equal "$(answers set/*/0.pgm)" abc
  done
  fails_with 2 'whose picture is in the lower 8 bits' train --data set --set data.high_byte=true
}

test_ink_in_the_alpha_channel_is_seen() {
  mkdir -p set/{a,b,c}
  cp "$ROOT/test/fixtures/images/special/black-ink.png" set/a/0.png
  make_images 1 16x20 0,0,0 set/b/ png
  make_images 1 16x20 255,255,255 set/c/ png
  write_net format=folder train=set mean=128
  succeeds train --steps 60 --learning-rate 0.01
  assert_equal "$(answers set/*/0.png)" abc
  assert_contains run/config.ini 'alpha = auto'
  fails_with 2 'whose picture is in the alpha channel' train --set data.alpha=drop
}

# Each class is bright in another third of the width, so that the middle alone tells only one of them.
test_predict_first_stretches_as_pack_did() {
  local class third=0 flags
  for class in a b c; do write_pgm "set/$class/0.pgm" 8 24 255 "x / 8 == $((third++)) ? 250 : 0"; done
  for flags in '' --encoded; do
    rm -rf db
    succeeds "$CTRAIN" pack set -o db --resize 8x8 $flags
    rm -f db/pack.ini
    write_net format=lmdb train=db resize=8 crop=7
    succeeds train --steps 60
    assert_equal "$(answers set/*/0.pgm)" abc
  done
}

# The mean of one picture is that picture, so a net without a bias must then give zeros.
test_the_mean_of_pack_suits_every_format_and_order() {
  local source order
  make_images 3 4x4 200,100,30 set/a/ png
  succeeds "$CTRAIN" pack set -o raw --mean mean
  succeeds "$CTRAIN" pack set -o encoded --encoded
  for source in folder:set lmdb:raw lmdb:encoded; do
    for order in rgb bgr; do
      write_net "format=${source%:*}" "train=${source#*:}" "channel_order=$order" mean_file=mean
      succeeds train --steps 1 --set fc.bias=false
      mv mean moved
      succeeds on_cpu predict -w run/last.safetensors --json set/a/0.png
      assert_json stdout '.[0].probabilities | unique | length == 1'
      mv moved mean
    done
  done
}

test_a_mean_in_torchvisions_units_is_refused_before_anything_is_written() {
  make_photos photos
  write_net format=folder train=photos crop=8 'mean=0.485, 0.456, 0.406' 'std=0.229, 0.224, 0.225'
  fails_with 2 'write mean = 123.675, 116.28, 103.53 and std = 58.395, 57.12, 57.375' train --set data.scale=1
  [ ! -e run ] || fail 'the run has begun'
}
