# shellcheck shell=bash
# A run of the first release gives the answers that it gave, though today's defaults and refusals differ.

CPU=(--device cpu --threads 1 --deterministic --quiet)

# Each of these files is read or counted in another way in a new run.
lay_out_images() {
  local images=$ROOT/test/fixtures/images
  mkdir -p train/{one,two} test/{one,two}
  cp "$images"/{alpha.png,colour-16.png,colour.jpg,colour.bmp} train/one
  cp "$images"/{grey-alpha.png,grey-16.png,turned-6.jpg,palette.png} train/two
  cp "$images"/{alpha.png,interlaced-16.png,progressive.jpg} test/one
  cp "$images"/{grey-16.png,cmyk.jpg,grey.gif} test/two
  for name in 1 2 3; do echo damaged >test/two/$name.png; done
}

assert_answers() {
  "$CTRAIN" predict "${CPU[@]}" --json "${@:2}" train/*/*.{png,jpg} >answers
  assert_near 0 "$(jq -n --slurpfile own answers --slurpfile released "$1" '[$own, $released] | transpose |
    map(if .[0].classes == .[1].classes then .[0].probabilities[0] - .[1].probabilities[0] | fabs else 1 end) | max')" 1e-5
}

test_a_released_run_on_images_keeps_its_answers() {
  lay_out_images
  cp -r "$ROOT"/test/fixtures/format-1/images/* .
  local weights=(-w run/step-00000004.safetensors)
  assert_answers predict.jsonl "${weights[@]}" --set data.mean_file=mean
  assert_answers predict.jsonl "${weights[@]}" -c net.ini
  assert_answers predict.jsonl -w net.caffemodel -c net.ini --set data.alpha=drop --set data.high_byte=true \
    --set data.fast_jpeg=always --set data.mean_order=rgb
  succeeds "$CTRAIN" test "${CPU[@]}" --json "${weights[@]}" -c net.ini
  assert_json stdout 'first | .samples == 5 and .skipped == 3'
  assert_near "$(jq .loss stdout)" "$(jq -s 'first.loss' tests.jsonl)" 1e-5
  succeeds "$CTRAIN" -c net.ini -o run --resume "${CPU[@]}" --stop-at 6
  rm mean
  succeeds "$CTRAIN" -c net.ini -o run --resume "${CPU[@]}" --json
  assert_near "$(jq .test.loss stdout)" "$(jq -s 'last.loss' tests.jsonl)" 1e-5
  succeeds "$CTRAIN" test "${CPU[@]}" --json -w run/last.safetensors -c net.ini
  assert_json stdout 'first | .samples == 5'
  exits_with 2 "$CTRAIN" -c net.ini -o new "${CPU[@]}"
}
