# shellcheck shell=bash
# shellcheck disable=SC2016 # the programs for jq have variables of their own
# A run loses nothing: not its best checkpoint, its log, or a file that it did not write.
# shellcheck source=test/support/runs.sh
source "$ROOT/test/support/runs.sh"

# resume FOLDER [FLAG...]: with the checkpoint's config.
resume() { "$CTRAIN" --resume --device cpu --threads 1 --deterministic -o "$@"; }

OTHER_TESTS=(--test-data other-images --set data.test_labels=other-labels)

test_a_run_that_takes_no_step_deletes_nothing() {
  tiny_config >net.ini
  make_idx other 30 1x8x8 3 9
  succeeds train run --set train.checkpoint_every=2 --set train.keep=0 --set train.test_every=10
  cp -a run before
  succeeds train run --resume --set train.keep=1
  succeeds resume run --set train.monitor=loss --set train.keep=1
  succeeds resume run "${OTHER_TESTS[@]}" --set train.keep=1
  diff -r before run
  assert_equal "$(readlink run/best.safetensors)" "$(readlink before/best.safetensors)"
}

test_a_former_best_stays() {
  tiny_config >net.ini
  succeeds train run --set train.test_every=10 --set train.keep=1 --set train.checkpoint_every=1
  cp -L run/best.safetensors former
  (($(metadata former step) < 40))
  succeeds resume run --set train.monitor=loss --set train.test_every=0 --steps 60 --stop-at 45
  assert_same former run/best.safetensors
  succeeds resume run
  assert_equal "$(metadata run/best.safetensors step)" 60
  assert_same former run/former-best-*.safetensors
  assert_equal "$(saved_steps run)" "$(metadata former step) 60"
}

test_other_test_data_starts_comparisons_and_patience_anew() {
  tiny_config >net.ini
  local flags=(--steps 1000 --set train.test_every=10 --set train.patience=2 --json) step best first
  succeeds train run "${flags[@]}"
  cp stdout first
  read -r step best first < <(quick_jq -r '"\(.step) \(.best.step) \(.test_id)"' first)
  assert_json first "first | .monitor == \"accuracy\" and .higher_is_better and .best.figure == 1 and .step == $best + 20"
  assert_same "$(quick_jq -r .best.checkpoint first)" run/best.safetensors
  succeeds "$CTRAIN" test -w run/last.safetensors --device cpu --json
  assert_json stdout "first | .test_id == \"$first\" and .skipped == 0 and .one_answer == false"

  mkdir moved
  cp test-* moved
  succeeds resume run --json --test-data moved/test-images --set data.test_labels=moved/test-labels \
    --set train.monitor=accuracy
  assert_json stdout "first | .step == $step and .best.step == $best and .test_id == \"$first\""

  cp -a run limited
  succeeds resume limited --json --set data.test_limit=12
  assert_json stdout "first | .step == $step + 30 and .best.step == $step + 10 and .test_id != \"$first\""
  make_idx test 30 1x8x8 3 9
  succeeds resume run --json
  assert_json stdout "first | .step == $step + 30 and .best.step == $step + 10 and .test_id != \"$first\""
  assert_equal "$(metadata run/former-best-*.safetensors step)" "$best"
  assert_contains run/report.html "% at step $((step + 10))<"
}

test_a_log_and_a_config_without_a_checkpoint_are_kept() {
  tiny_config >net.ini
  local round
  for round in 1 2; do
    succeeds train run --resume --seed $round
    echo "; note $round" >>run/config.ini
    cp run/config.ini config-$round
    cp run/metrics.jsonl log-$round
    rm run/*.safetensors
  done
  echo mine | tee page >run/report.html
  succeeds train run --resume
  for file in config-1 config-2 log-1 log-2 page; do assert_kept $file run; done
  assert_json run/metrics.jsonl 'map(.step) | . == sort'
}

test_an_edited_config_is_kept() {
  tiny_config >net.ini
  succeeds train run --stop-at 10
  succeeds train run --resume --stop-at 15 --steps 50
  assert_equal "$(find run -name '*.kept*')" ''
  sed -i 's/^steps = 50/steps = 60 ; longer/' run/config.ini
  cp run/config.ini first
  succeeds resume run --stop-at 20
  assert_contains stderr 'give it with --config' 'is kept as config.ini.kept'
  sed -i 's/^steps = 50/steps = 70 ; longer still/' run/config.ini
  cp run/config.ini second
  succeeds resume run -c run/config.ini
  assert_equal "$(last_step run)" 70
  assert_kept first run
  assert_kept second run
}

test_other_files_in_the_folder_stay() {
  tiny_config >net.ini
  local flags=(--set train.checkpoint_every=5 --set train.test_every=5) file
  succeeds train whole "${flags[@]}" --set train.keep=1
  succeeds train other "${flags[@]}" --set train.keep=0 --learning-rate 0.01
  # This one has the run's config, and other weights to start from.
  succeeds train tuned "${flags[@]}" --set train.keep=1 -w other/last.safetensors
  succeeds train run "${flags[@]}" --set train.keep=1 --stop-at 20
  mkdir theirs
  cp other/step-000000{05,30}.safetensors tuned/step-00000040.safetensors theirs
  echo notes | tee theirs/{.link,.notes.7.tmp,step-00000035.safetensors.damaged} >/dev/null
  cp -a theirs/. run
  echo torn | tee torn >run/step-00000035.safetensors
  ln -s step-00000020.safetensors run/favourite
  succeeds resume run
  assert_contains stderr 'at step 20'
  assert_same_run whole run
  for file in theirs/* torn; do assert_kept "$file" run; done
  ls run/.link run/.notes.7.tmp
  assert_equal "$(metadata run/favourite step)" 20
}

test_another_runs_best_is_copied_in() {
  tiny_config >net.ini
  local flags=(--set train.test_every=10 --set train.monitor=loss)
  succeeds train other "${flags[@]}" --seed 2 --stop-at 20
  succeeds train run "${flags[@]}" --stop-at 20
  cp -L run/best.safetensors own
  cp -a run unlisted
  rm unlisted/.written
  for folder in run unlisted; do
    cp --remove-destination other/best.safetensors $folder
    succeeds resume $folder --stop-at 20
    assert_same own $folder/best.safetensors
    assert_kept other/best.safetensors $folder
  done

  # A plain cp follows the link, and itself overwrites the run's best.
  succeeds resume run --stop-at 25
  cp other/best.safetensors run
  succeeds resume run --set train.keep=1
  assert_contains stderr 'at step 25' 'gone or damaged'
  assert_same other/best.safetensors run/step-00000020.safetensors
  assert_equal "$(metadata run/best.safetensors step)" 40
}

test_a_checkpoint_alone_in_a_folder_is_never_pruned() {
  tiny_config >net.ini
  succeeds train first --stop-at 5
  mkdir run
  cp first/step-00000005.safetensors run
  succeeds resume run --set train.keep=1 --set train.checkpoint_every=5
  assert_same first/step-00000005.safetensors run/step-00000005.safetensors
}

test_a_file_system_without_links_gets_copies() {
  stateful_net
  local flags=(--set train.test_every=10 --set train.keep=1 --set train.checkpoint_every=5) cause
  succeeds train whole "${flags[@]}"
  for cause in 1 38 95; do # EPERM, ENOSYS, EOPNOTSUPP
    CTRAIN=$TOOLS/faulty_ctrain REFUSE_SYMLINK=$cause succeeds train $cause "${flags[@]}" --stop-at 17
    CTRAIN=$TOOLS/faulty_ctrain REFUSE_SYMLINK=$cause succeeds resume $cause
    assert_lacks stderr warning kept
    assert_equal "$(find $cause -type l)" ''
    assert_same_run whole $cause
    assert_same whole/best.safetensors $cause/best.safetensors
    assert_equal "$(saved_steps $cause)" "$(saved_steps whole)"
  done
}

test_a_file_system_without_locks_gets_a_lock_file() {
  tiny_config >net.ini
  local real=$CTRAIN CTRAIN=$TOOLS/faulty_ctrain cause
  export REFUSE_FLOCK=38 # ENOSYS
  start_training run
  mkdir second
  for cause in 37 1 95; do # ENOLCK, EPERM, EOPNOTSUPP
    (cd second && REFUSE_FLOCK=$cause fails_with 2 'another ctrain is running' "$CTRAIN" -c ../net.ini -o ../run --resume)
  done
  (cd second && fails_with 2 'another ctrain is running' "$real" -c ../net.ini -o ../run --resume)
  kill -KILL "$pid"
  ends_with 137
  succeeds train run --resume --time-limit 0.01s
  assert_equal "$(find run -name '.lock-*')" ''

  touch run/.lock-0123456789abcdef-1-1
  fails_with 2 'on another machine' train run --resume
  touch -d '3 minutes ago' run/.lock-0123456789abcdef-1-1
  succeeds train run --resume --time-limit 0.01s
}

# ---- Random sequences

pick() { picked=${*:1+RANDOM%$#:1}; }

# Sets $command to a start or a resume with some flags changed.
draw_command() {
  command=("$CTRAIN" -o run --resume --device cpu --threads 1 --deterministic)
  if [ ! -e run/last.safetensors ] || ((RANDOM % 2)); then command+=(-c net.ini); fi
  local change
  for change in 1 2; do
    case $((RANDOM % 9)) in
      0) pick loss accuracy && command+=(--set "train.monitor=$picked") ;;
      1) pick 0 1 1 2 && command+=(--set "train.keep=$picked") ;;
      2) pick test other && command+=(--set "data.test=$picked-images" --set "data.test_labels=$picked-labels") ;;
      3) pick 0.001 0.02 0.3 && command+=(--set "train.learning_rate=$picked") ;;
      4) pick 7 0 4 '1 epoch' && command+=(--set "train.test_every=$picked") ;;
      5) [ ! -e run/config.ini ] || echo "; edit $change $RANDOM" | tee -a edits >>run/config.ini ;;
    esac
  done
}

# Ends in one of the ways that a run can, some steps after $1.
run_somehow() {
  local end=$(($1 + RANDOM % 25))
  case $((RANDOM % 5)) in
    0) succeeds "${command[@]}" --steps $((end + 1)) ;;
    1) succeeds "${command[@]}" --steps $((end + 50)) --stop-at $((end + 1)) ;;
    2) succeeds "${command[@]}" --steps $(($1 + 1)) --stop-at $(($1 > 0 ? $1 : 1)) ;;
    *)
      pick kill kill int term
      FAULT=$picked FAULT_AT=$((1 + RANDOM % 30)) run "$TOOLS/faulty_ctrain" "${command[@]:1}" --steps $((end + 20))
      [[ $status =~ ^(0|130|137|143)$ ]] || fail "status $status: $(cat stderr)"
      ;;
  esac
}

# The checkpoint that was the best is still there, or else one that compares with it and tested no worse.
check_best() {
  if [ ! -e run/best.safetensors ]; then
    [ ! -e best ] || fail "best.safetensors is gone after: ${command[*]}"
    return
  fi
  local file
  if [ -e best ] && ! cmp -s best run/best.safetensors && ! cmp -s best "run/$best_name"; then
    for file in best run/*best*.safetensors; do header "$file"; done >headers
    cat run/*.jsonl | quick_jq -es --slurpfile headers headers '. as $log
      | def figure: . as $notes | $log | map(select(.phase == "test" and .step == ($notes.step | tonumber))) | last
          | if $notes.config | test("monitor = loss") then -.loss else .accuracy end;
        $headers | map(.__metadata__) | first as $old
      | .[1:] | any(.comparison == $old.comparison and figure >= ($old | figure))' >/dev/null ||
      fail "the best checkpoint, $best_name, is lost after: ${command[*]}"
  fi
  cp -L run/best.safetensors best
  best_name=$(readlink run/best.safetensors)
}

test_random_sequences_lose_neither_the_best_nor_the_log() {
  tiny_config | sed 's/^log_every = .*/log_every = 3\ncheckpoint_every = 5\nkeep = 1/' >net.ini
  make_idx other 24 1x8x8 3 9
  local seed round step command picked best_name changes=0
  for seed in ${SEEDS:-1 2 3}; do
    RANDOM=$seed
    rm -rf run best
    : >lines
    : >edits
    for ((round = 0; round < 16; round++)); do
      step=$([ ! -d run ] || saved_steps run)
      step=${step##* }
      draw_command
      run_somehow "${step:-0}"
      check_best
      cat run/*.jsonl* run/config.ini* 2>/dev/null | sort -u >present
      sort -u lines edits | comm -23 - present >lost
      [ ! -s lost ] || fail "seed $seed lost $(head -n 3 lost) after: ${command[*]}"
      grep '^{' present >lines || true
    done
    assert_json run/metrics.jsonl 'map([.step, .phase == "test"]) | . == unique'
    changes=$((changes + $(find run -name 'former-best-*' | wc -l)))
  done
  ((changes > 0)) || fail "no sequence changed the comparison"
}

test_a_run_that_was_copied_back_keeps_its_best() {
  stateful_net
  local flags=(--set train.test_every=5 --set train.monitor=loss --steps 60)
  succeeds train run "${flags[@]}" --stop-at 5
  cp -a run away
  succeeds train away --resume --learning-rate 0.01 --stop-at 30
  succeeds train away --resume --learning-rate 3 --stop-at 50
  local best
  best=$(readlink away/best.safetensors)
  [[ $best > step-00000005.safetensors && $best < step-00000031 ]] || fail "the best is $best"
  cp -a away/* run
  succeeds "$CTRAIN" -o run --resume --device cpu --threads 1 --deterministic
  assert_lacks stderr 'gone or damaged'
  assert_equal "$(readlink run/best.safetensors)" "$best"
}
