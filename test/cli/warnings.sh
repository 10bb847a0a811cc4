# shellcheck shell=bash
# Doubtful settings that are legal get a warning, and the same command without them gets none.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

photo_net() {
  make_photos photos
  write_net format=folder train=photos test=photos resize=8x8
}

# warns TEXT COMMAND...
warns() {
  succeeds "${@:2}"
  assert_contains stderr "$1"
}

is_silent() {
  succeeds "$@" --quiet
  assert_equal "$(cat stderr)" ''
}

test_scores_and_classes_that_differ_in_number() {
  photo_net
  warns 'reads 5 scores for 3 classes' train --set fc.units=5
  fails_with 2 'make [fc] yield 3' train --set fc.units=2
}

test_same_padding_with_an_even_kernel() {
  tiny_config >net.ini
  local check=(on_cpu check -c net.ini --no-data)
  is_silent "${check[@]}" --set conv1.pad=same --set pool1.pad=same
  warns '[conv1] with an even kernel' "${check[@]}" --set conv1.pad=same --set conv1.kernel=3x4
  warns '[pool1] with an even kernel' "${check[@]}" --set pool1.pad=same --set pool1.stride=1
}

test_a_bad_label_names_the_layer_that_is_too_narrow() {
  photo_net
  sed -i 's/^\[accuracy\]/[narrow]\ntype = dense\nunits = 2\nlr_mult = 0\ninit = he\n&/' net.ini
  fails_with 2 'outside the range 0 to 1 that [accuracy] accepts' train
}
