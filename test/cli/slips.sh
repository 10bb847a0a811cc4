# shellcheck shell=bash
# Slips that are legal get a warning, and the same command without the slip gets none.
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

test_weights_for_another_channel_order() {
  photo_net
  is_silent train --set data.channel_order=bgr
  cp run/last.safetensors bgr.safetensors
  warns 'was trained on bgr images, but these arrive as rgb' train -w bgr.safetensors
  is_silent train -w bgr.safetensors --set data.channel_order=rgb
  is_silent on_cpu test -c net.ini -w bgr.safetensors
  is_silent "$CTRAIN" export -w bgr.safetensors -o net.caffemodel
  warns 'usually take bgr images' on_cpu predict -c net.ini -w net.caffemodel photos/red/*
}

test_scores_and_classes_that_differ_in_number() {
  photo_net
  warns 'reads 5 scores, but the data has 3 classes (`blue` to `red`); make [fc] yield 3' train --set fc.units=5
  fails_with 2 'make [fc] yield 3' train --set fc.units=2
}

test_training_data_given_to_a_test() {
  photo_net
  is_silent train
  warns 'give it with --test-data' on_cpu test -w run/last.safetensors --data photos
  is_silent on_cpu test -w run/last.safetensors --data photos --test-data photos
}

test_a_loss_after_its_own_activation() {
  photo_net
  is_silent train --set cross_entropy.type=sigmoid_loss
  warns 'sigmoid for a second time' train --set cross_entropy.type=sigmoid_loss --set fc.activation=sigmoid
  sed -i 's/^\[cross_entropy\]/[shares]\ntype = softmax\n&/' net.ini
  warns 'softmax for a second time' train
  is_silent train --set cross_entropy.input=fc
}

test_same_padding_with_an_even_kernel() {
  tiny_config >net.ini
  local check=(on_cpu check -c net.ini --no-data)
  is_silent "${check[@]}" --set conv1.pad=same --set pool1.pad=same
  warns '[conv1] with an even kernel' "${check[@]}" --set conv1.pad=same --set conv1.kernel=3x4
  warns '[pool1] with an even kernel' "${check[@]}" --set pool1.pad=same --set pool1.stride=1
}

test_an_edited_config_in_the_runs_folder() {
  photo_net
  is_silent train
  is_silent on_cpu train -o run --resume --steps 9
  sed -i 's/^steps = 9/steps = 10/' run/config.ini
  warns 'give it with --config' on_cpu train -o run --resume
  is_silent on_cpu train -o run --resume -c run/config.ini
  assert_json run/metrics.jsonl 'last.step == 10'
}

test_a_bad_label_names_the_layer_that_is_too_narrow() {
  photo_net
  sed -i 's/^\[accuracy\]/[narrow]\ntype = dense\nunits = 2\n&/' net.ini
  fails_with 2 'outside the range 0 to 1 that [accuracy] accepts' train
}

test_a_config_that_normalises_unlike_the_checkpoint() {
  photo_net
  is_silent train --set data.mean=100
  warns '`mean` was 100 when' on_cpu predict -c net.ini -w run/last.safetensors photos/red/*
  is_silent on_cpu predict -c net.ini -w run/last.safetensors --set data.mean=100.0 photos/red/*
  is_silent on_cpu predict -w run/last.safetensors photos/red/*
}
