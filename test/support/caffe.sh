# shellcheck shell=bash
# shellcheck disable=SC2016 # the programs for jq have variables of their own
# Training a solver in Caffe and in ctrain from the same weights, and comparing the two.
# A record of Caffe's run is NAME.start.caffemodel, NAME.end.caffemodel and NAME.json, which holds the losses.

# The files that listed.prototxt reads: eight 12x12 images with fine detail, and their list.
make_pictures() {
  local i
  mkdir pictures
  for i in {0..7}; do
    awk -v i="$i" 'BEGIN { print "P3 12 12 255"; for (k = 0; k < 432; k++) print (k * k * (2 * i + 3) + 37 * k) % 251 }' \
      >"pictures/$i.ppm"
    echo "$i.ppm $((i % 4))"
  done >pictures/list
}

# make_pairs SET COUNT WIDTH HEIGHT: the images and masks that fcn/ reads, with four classes and some pixels of 255.
make_pairs() {
  local i
  mkdir -p "$1"/{images,masks}
  for ((i = 0; i < $2; i++)); do
    awk -v i="$i" -v w="$3" -v h="$4" -v image="$1/images/$i.ppm" -v mask="$1/masks/$i.pgm" 'BEGIN {
      print "P3", w, h, 255 >image; print "P2", w, h, 255 >mask
      for (k = 0; k < w * h; k++) {
        class = (int(k % w / 4) + int(k / w / 5) + i) % 4
        print (k % (3 + 2 * i) ? class : 255) >mask
        for (c = 0; c < 3; c++) print (k * k * (2 * i + 3) + 37 * c * k) % 151 + (c == class ? 100 : 0) >image
      }
    }'
  done
}

# record_caffe SOLVER NAME: runs the real Caffe, in the folder that the solver's paths start from.
record_caffe() {
  local settings='s/\b(snapshot|snapshot_prefix|solver_mode|average_loss|test_initialization): *[^ ]+//g'
  {
    sed -E "$settings" "$1"
    echo 'solver_mode: CPU random_seed: 1 test_initialization: false snapshot_prefix: "caffe"'
  } >caffe-solver
  sed -E 's/\bmax_iter: *[0-9]+/max_iter: 0/; s/\bdisplay: *[0-9]+//' caffe-solver >caffe-no-steps
  caffe train -solver caffe-no-steps 2>caffe.log
  mv caffe_iter_0.caffemodel "$2.start.caffemodel"
  caffe train -solver caffe-solver -weights "$2.start.caffemodel" 2>caffe.log
  mv caffe_iter_5.caffemodel "$2.end.caffemodel"
  # That run's own test follows a further training pass, which moves batch norm's statistics.
  quick_jq -Rsc --argjson test "$(caffe_test_loss "$2.end.caffemodel")" \
    '{train: [scan("Iteration [0-4] \\(.*loss = (\\S+)")[0] | tonumber], $test}' caffe.log >"$2.json"
}

# caffe_test_loss WEIGHTS: for the solver of the last record_caffe.
caffe_test_loss() {
  caffe train -solver caffe-no-steps -weights "$1" 2>&1 |
    quick_jq -Rs '[scan("Test net output.* = (\\S+) loss\\)")[0] | tonumber] | add'
}

# train_like_caffe SOLVER NAME: leaves net.ini, the run and end.caffemodel, and a comparison in ./weights.json.
train_like_caffe() {
  succeeds "$CTRAIN" import "$1" -o net.ini
  succeeds "$CTRAIN" -c net.ini -w "$2.start.caffemodel" -o run --deterministic --set data.shuffle=false
  assert_contains stderr "0 fresh, 0 unused"
  succeeds "$CTRAIN" export -w run/last.safetensors --format caffe -o end.caffemodel
  "$TOOLS/compare_caffemodels" "$2.start.caffemodel" "$2.end.caffemodel" end.caffemodel >weights.json
}

# loss_error NAME PHASE: the largest difference between ctrain's losses and the recorded ones.
loss_error() {
  quick_jq -s --arg phase "$2" --slurpfile caffe "$1.json" \
    '[map(select(.phase == $phase).loss), ([$caffe[0][$phase]] | flatten)] | transpose | map(.[0] - .[1] | fabs) | max' \
    run/metrics.jsonl
}

copy_cases() { cp -r "$ROOT"/test/fixtures/caffe/. .; }

# matches_record NAME [SOLVER]
matches_record() {
  copy_cases
  train_like_caffe "${2:-$1.prototxt}" "$1"
  assert_near "$(loss_error "$1" train)" 0 1e-4
  assert_near "$(loss_error "$1" test)" 0 1e-4
  assert_json weights.json '.[0].share < 1e-3'
}

# refused SED_SCRIPT FILE TEXT...
refused() {
  sed "$1" "$ROOT/test/fixtures/caffe/$2" >bad
  exits_with 2 "$CTRAIN" import bad -o bad.ini
  assert_contains stderr "${@:3}"
  [ ! -e bad.ini ] || fail "a refused import left a file"
}
