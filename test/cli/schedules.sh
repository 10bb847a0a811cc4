# shellcheck shell=bash
# Steps and epochs: when the rate changes, when tests come, and how long a run is.
# shellcheck disable=SC2016 # backquotes are the messages' own
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"

# recipe LINE...: net.ini with these for its length and schedule. An epoch takes 12 steps.
recipe() {
  rm -rf run
  tiny_config | sed -e '/^steps/d' -e "s/^log_every.*/$(printf '%s\\n' "$@")/" >net.ini
}

steps_of() { jq -r --arg phase "$1" 'select(.phase == $phase).step' "${2:-run}/metrics.jsonl" | xargs; }

test_counts_in_epochs_are_those_in_steps() {
  local common=('schedule = multistep' 'average = swa' 'keep = 0')
  recipe "${common[@]}" 'steps = 48' 'milestones = 18 steps, 36 steps' 'warmup_steps = 6' 'test_every = 12 steps' \
    'log_every = 3' 'average_start = 24' 'average_every = 6' 'checkpoint_every = 18'
  succeeds train steps
  recipe "${common[@]}" 'steps = 4 epochs' 'milestones = 1.5, 3 epochs' 'warmup_steps = 0.5 epochs' \
    'test_every = 1 epoch' 'log_every = 0.25 Epochs' 'average_start = 2epochs' 'average_every = 0.5 epochs' \
    'checkpoint_every = 1.5 epochs'
  succeeds train run
  diff <(figures steps) <(figures run)
  assert_equal "$(saved_steps run)" "$(saved_steps steps)"
  assert_json run/metrics.jsonl 'map(.learning_rate | values) | [.[0, 1, 5, 6, 12]] == [0.01, 0.02, 0.02, 0.002, 0.0002]'

  recipe 'epochs = 3' 'schedule = step' 'step_size = 1 epoch' 'log_every = 1 epoch'
  succeeds train run -b 16 --lr-scaling none
  assert_json run/metrics.jsonl 'map(select(.learning_rate) | [.step, .learning_rate]) == [[6, 0.02], [12, 0.002], [18, 0.0002]]'
}

# refused TEXT LINE...
refused() {
  recipe "${@:2}"
  fails_with 2 "$1" train run
  [ ! -e run ]
  fails_with 2 "$1" "$CTRAIN" check -c net.ini --device cpu
}

accepted() {
  recipe "$@"
  succeeds train run --stop-at 1
  assert_lacks stderr warning
}

test_a_schedule_that_ruins_the_run_is_refused() {
  refused '`milestones = 30, 60 epochs`' 'epochs = 90' 'schedule = multistep' 'milestones = 30, 60'
  fails_with 2 '30, 60 epochs' "$CTRAIN" check -c net.ini --device cpu --no-data
  refused 'names a unit' 'epochs = 6' 'schedule = multistep' 'milestones = 5, 10, 15'
  refused '`gamma` acts at every step' 'epochs = 9' 'schedule = exp' 'gamma = 0.8'
  refused 'names a unit' 'steps = 100000' 'schedule = multistep' 'milestones = 30, 60'
  refused '`step_size = 30 epochs`' 'epochs = 90' 'schedule = step' 'step_size = 30'
  refused 'gone by step' 'steps = 5000' 'schedule = step' 'step_size = 30'
  refused '`gamma` acts at every step' 'epochs = 90' 'schedule = exp' 'gamma = 0.95'
  refused '`average_start = 75 epochs`' 'epochs = 90' 'average = swa' 'average_start = 75'
  refused '`patience` would end' 'epochs = 90' 'patience = 2' 'test_every = 1'
  refused 'the run ends after 24' 'epochs = 2' 'warmup_steps = 5 epochs'
  refused 'the run ends after 40' 'steps = 40' 'average = ema' 'average_start = 100'
  refused '`schedule` is not set' 'steps = 40' 'milestones = 20'
  refused '`optimizer` is not set' 'steps = 40' 'beta2 = 0.99'
  refused '`gamma = 0.1`' 'steps = 40' 'schedule = step' 'step_size = 20' 'gamma = 10'
  refused 'has no unit' 'epochs = 90' 'schedule = multistep' 'milestones = 30 epochs, 60'
  refused 'no count of steps or epochs' 'steps = 40' 'test_every = 1 epoch or so'
  tiny_config | sed 's/^learning_rate.*/learning_rate = 0/' >net.ini
  fails_with 2 'learns nothing' train run
  succeeds train run --learning-rate 0
}

test_honest_schedules_and_trials_are_accepted() {
  accepted 'epochs = 90' 'schedule = multistep' 'milestones = 30, 60 steps'
  accepted 'epochs = 90' 'schedule = multistep' 'milestones = 360, 720'
  accepted 'epochs = 90' 'schedule = step' 'step_size = 360'
  accepted 'steps = 4' 'schedule = step' 'step_size = 2'
  accepted 'epochs = 90' 'schedule = exp' 'gamma = 0.995'
  accepted 'epochs = 2' 'warmup_steps = 100'
  accepted 'epochs = 90' 'warmup_steps = 5 epochs' 'schedule = multistep' 'milestones = 30 epochs, 60 epochs'
  succeeds train trial --steps 5
  succeeds train again -c trial/config.ini
}

# The rate falls in a straight line, from 0.02 at the end of the warm-up to 0 after epoch 10.
test_a_run_in_epochs_goes_on_with_fewer_or_more_images() {
  local count
  for count in 32 192; do
    recipe 'epochs = 10' 'schedule = linear' 'warmup_steps = 24' 'log_every = 1'
    succeeds train run --stop-at 63
    make_idx train $count 1x8x8 3 1
    cp -a run whole-$count
    succeeds train whole-$count --resume
    succeeds train run --resume --stop-at 70
    succeeds train run --resume
    assert_same_run whole-$count run
    assert_json run/metrics.jsonl "last.step == 63 + 4.75 * $count / 8 and last.epoch == 10 and
      (map(select(.learning_rate)) | [.[23:-1], .[24:]] | transpose |
      all(.[1].learning_rate - 0.02 * (10 - .[0].epoch) / 8 | fabs < 1e-9))"
    make_idx train 500 1x8x8 3 1
    succeeds train run --resume
    assert_contains stdout 'already finished'
  done
}

test_milestones_in_epochs_outlast_other_data_and_another_batch() {
  recipe 'epochs = 4' 'schedule = multistep' 'milestones = 3 epochs' 'log_every = 1'
  succeeds train run --stop-at 24
  make_idx train 48 1x8x8 3 1
  succeeds train run --resume -b 16 --lr-scaling none
  assert_json run/metrics.jsonl 'map(.learning_rate | values)[24:] == [0.02, 0.02, 0.02, 0.002, 0.002, 0.002]'
}

test_tests_come_about_once_an_epoch() {
  recipe 'steps = 40'
  succeeds train run
  assert_equal "$(steps_of test)" '12 24 36 40'
  assert_equal "$(metadata run/best.safetensors step)" \
    "$(jq -s 'map(select(.phase == "test")) | sort_by(-.accuracy) | first.step' run/metrics.jsonl)"
  succeeds train never --set train.test_every=0
  assert_equal "$(steps_of test never)" 40
  succeeds train patient --set train.steps= --set train.patience=2
  assert_contains stdout 'finished by patience'
  succeeds train long --steps 3072 --quiet
  assert_equal "$(steps_of test long | wc -w)" 128
  make_idx test 96 1x8x8 3 2
  succeeds train large --steps 80
  assert_equal "$(steps_of test large)" '36 72 80'
}

test_a_stopped_run_is_tested_and_reported() {
  recipe 'steps = 40' 'monitor = loss'
  succeeds train whole
  succeeds train run --stop-at 5 --json
  assert_json stdout 'first | .test.step == 5 and .best.step == 5 and .best.figure == .test.loss'
  assert_equal "$(metadata run/best.safetensors step)" 5
  succeeds train run --resume --stop-at 15 --json
  assert_json stdout 'first | .best.step == 12 and .best_stop.step == 15'
  assert_contains run/report.html '<dt>step</dt><dd>15<' 'at step 15' 'Confusion matrix'
  assert_json run/stops.jsonl 'map("\(.phase) \(.step)") == ["train 5", "test 5", "train 15", "test 15"]'
  succeeds train run --resume
  assert_same_run whole run
  assert_same whole/best.safetensors run/best.safetensors
  [ ! -e run/best-stop.safetensors ]
  assert_equal "$(grep -F '<b>loss</b>' run/report.html | grep -oP '<title>test<.*?</g>' | grep -o '<circle' | wc -l)" 6
}

test_tests_count_the_images_that_they_skip() {
  "$TOOLS/make_images" 4 10x12 220,30,30 images/red/ jpg
  "$TOOLS/make_images" 4 10x12 30,30,220 images/blue/ jpg
  echo damaged >images/red/bad.jpg
  tiny_config | sed -e 's/^units = 3/units = 2/' \
    -e '/^\[data\]/,/^$/c[data]\nformat = folder\ntrain = images\ntest = images\nresize = 8x8\nscale = 0.004\n' >net.ini
  succeeds train run --steps 1
  assert_json run/metrics.jsonl 'last | .samples == 8 and .skipped == 1'
  succeeds "$CTRAIN" test -w run/last.safetensors --device cpu --json
  assert_json stdout 'first | .samples == 8 and .skipped == 1'
  succeeds "$CTRAIN" test -w run/last.safetensors --device cpu
  assert_contains stdout '8 samples, 1 skipped: '
}

test_a_resume_brings_in_no_new_mistake() {
  recipe 'epochs = 90' 'schedule = multistep' 'milestones = 30, 60'
  sed -i 's/^kernel = 3/kernel = 8\nbatch_norm = true/; s/^kernel = 2/kernel = 1/' net.ini
  succeeds train run --epochs 1
  fails_with 2 'names a unit' train run --resume --epochs 90
  fails_with 2 'would see one value' train run --resume --epochs 2 -b 1
  fails_with 2 'write mean = 123.675' train run --resume --epochs 2 --set data.scale= --set data.mean=0.485 --set data.std=0.229
  succeeds train run --resume --epochs 2
}
