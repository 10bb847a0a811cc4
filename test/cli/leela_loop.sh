# shellcheck shell=bash
# scripts/leela-loop.sh: self-play, training and matches.
# shellcheck disable=SC2016 # the scripts of the mock engine have variables of their own

readonly LOOP=$ROOT/scripts/leela-loop.sh QUICK=(-- --threads 1 --batch-size 8 --deterministic)

# loop FOLDER FLAG...
loop() { "$LOOP" "$@" "${QUICK[@]}"; }

# The mock engine, with the standard input as its script.
use_mock() {
  export MOCK=$PWD LEELAZ=$ROOT/test/support/mock_leelaz.sh
  cat >script
}

# column FOLDER NUMBER: of the history, from generation 1 on.
column() { tail -n +3 "$1/history.tsv" | cut -f "$2" | xargs; }

names_in() { find "$1" -mindepth 1 -maxdepth 1 -name "${2:-*}" -printf '%f\n' | sort | xargs; }

nothing_runs() { ! pgrep -f "$PWD/" >/dev/null; }

test_three_generations_with_the_real_engine() {
  local PATH=$PATH:/usr/games game
  need leelaz
  succeeds loop 'My Go' --size 1x4 --generations 3 --games 1 --visits 2 --steps 2 --match 1
  assert_equal "$(<stderr)" ''
  assert_equal "$(column 'My Go' 1,5,8)" '1 1 1 2 1 2 3 1 3'
  assert_equal "$(gzip -dc 'My Go/best.txt.gz' | wc -l)" 27
  # The engine replays each game from its SGF file. That must give the same score, boards, sides and winners.
  for game in 'My Go'/games/*.sgf 'My Go/generations/000001/match/000001.sgf'; do
    cp "$game" game.sgf
    printf '%s\n' 'loadsgf game.sgf' final_score 'dump_supervised game.sgf replay' |
      leelaz --cpu-only --gtp --quiet --threads 1 --weights 'My Go/best.txt.gz' >answers
    assert_contains game.sgf "RE[$(sed -n 's/^= \([BW]+\)/\1/p' answers)]"
    [[ $game != */match/* ]] || continue
    gzip -dc "${game%.sgf}.gz" | sed 18~19d >played
    gzip -dc replay.0.gz | sed 18~19d >replayed
    assert_same played replayed
    assert_equal "$(sed -n '17~18p' played | head -n 2 | xargs)" '0 1'
    assert_equal "$(sed -n 18p played)" "$(grep -qF 'RE[B+' game.sgf && echo 1 || echo -1)"
  done
}

test_matches_decide_and_old_files_go() {
  # Generation 1 beats 0, 2 loses to 1, and 3 wins only as White. In self-play White resigns game 2.
  use_mock <<'END'
resigns() {
  if $selfplay; then [[ $game = 2 && $1 = W ]]; else ((generation % 2 == 0)); fi
}
END
  succeeds loop go --size 1x4 --generations 2 --games 2 --window 3 --steps 1 --match 6 --keep 1 --visits 7 \
    --resign 5 -j 1
  assert_equal "$(column go 2-8)" '1 4 0 2 1 2 2 1 0 3 2 1 2 3'
  assert_contains go/generations/000001/match/000001.sgf 'PB[000001]PW[000000]RE[B+Resign];B[])'
  assert_contains go/generations/000001/match/000002.sgf 'PB[000000]PW[000001]RE[W+Resign])'
  assert_equal "$(gzip -dc go/games/000002-00000[12].gz | sed -n 19~19p | xargs)" '-1 1 1 -1'
  assert_contains starts '--visits 7 --threads 1 --cpu-only --noise --randomcnt 30 --resignpct '{0,5}

  cp go/games/000002-000001.gz go/games/mine.0.gz
  succeeds "$LOOP" go --generations 3 -j 1 --gpus 4,5 -- --threads 1 # the settings are kept
  assert_equal "$(tail -n 1 go/history.tsv | cut -f 1-5 | xargs)" '3 1 2 3 2'
  assert_contains starts '--visits 7 --gpu '{4,5}' --resignpct 5'
  assert_equal "$(readlink go/best.txt.gz)" generations/000001/net.txt.gz
  assert_equal "$(names_in go/generations)" '000000 000001 000003'
  assert_equal "$(names_in go/games '*.gz')" '000002-000002.gz 000003-000001.gz 000003-000002.gz mine.0.gz'
  assert_equal "$(names_in go/games '*.sgf')" '000002-000002.sgf 000003-000001.sgf 000003-000002.sgf'
  assert_contains go/generations/000003/log generations/000002/run/last.safetensors '4 chunks'
  fails_with 2 'began with --size 1x4' loop go --size 2x4
  rm go/history.tsv
  fails_with 1 'history.tsv is missing' loop go
}

# The first win decides. The loop is held until both games are over, so that it finds them at the same moment.
test_the_history_counts_every_match_game_that_is_kept() {
  local pid
  use_mock <<'END'
resigns() { ((generation == 0)); }
hear() {
  [[ $selfplay = false && $1 = genmove ]] || return 0
  : >"$MOCK/playing-$game"
  until [ -e "$MOCK/held" ]; do sleep 0.02; done
}
END
  "$LOOP" go --size 1x4 --generations 1 --games 1 --steps 1 --match 2 --win 50 -j 2 "${QUICK[@]}" >stdout 2>stderr &
  pid=$!
  await test -e playing-1 -a -e playing-2
  kill -STOP $pid
  : >held
  await nothing_runs
  kill -CONT $pid
  wait $pid
  assert_equal "$(column go 2-4)" '1 1 0'
  assert_equal "$(names_in go/generations/000001/match | wc -w)" 1
}

test_it_starts_from_a_config_or_from_weights() {
  use_mock </dev/null
  printf '%s\n' 'include = leela-small' '[stem]' 'filters = 3' '[tower]' 'blocks = 2' 'filters = 3' >'my net.ini'
  succeeds loop first -c 'my net.ini' --generations 1 --games 2 --steps 2 --match 0
  assert_equal "$(column first 1-4)" '1 1 0 0'
  assert_equal "$(grep -c -e '--resignpct 0' starts)" 2
  gzip -dc first/best.txt.gz | sed 1s/1/2/ >'version 2.txt'
  succeeds loop second -w 'version 2.txt' --generations 1 --games 1 --steps 2 --match 0
  assert_equal "$(gzip -dc second/best.txt.gz | sed -n '1p; $=' | xargs)" '2 35'
  assert_equal "$(gzip -dc second/generations/000000/net.txt.gz | tail -n 2)" "$(tail -n 2 'version 2.txt')"
}

test_mistakes_are_refused_before_any_game() {
  use_mock </dev/null
  fails_with 2 'holds other files' loop .
  fails_with 2 '--visits is "0"' loop go --visits 0
  fails_with 2 '--time is "8"' loop go --time 8
  fails_with 2 '--threads is unknown' loop go --threads 1
  fails_with 2 '--steps cannot follow --' "$LOOP" go -- --steps 5
  fails_with 2 'raise --window' loop go --games 5 --window 4
  LEELAZ=absent fails_with 2 'cannot find absent' loop go
  fails_with 2 'absent.ini: cannot open' loop go -c absent.ini
  [ ! -e starts ] || fail 'an engine was started'
  succeeds loop go --size 1x4 --generations 0
}

test_failing_engines_are_reported() {
  use_mock <<'END'
hear() {
  if [ "$1" = komi ]; then echo >>"$MOCK/tries"; fi
  case $(wc -l <"$MOCK/tries"):$1 in
    1:genmove) echo 'out of memory' >&2 && kill -KILL $$ ;;
    2:final_score) echo '? no score' ;;
    3:writing) : >whole ;;
  esac
}
END
  fails_with 1 'broken chunk; is the disk full?; that is 3 times in a row' loop go --size 1x4 --games 1
  assert_contains stderr 'died with status 137 at "genmove B"; playing it again' 'refused "final_score": no score'
  assert_contains go/generations/000001/log 'out of memory'
  assert_equal "$(names_in go/games)" ''
  use_mock <<<'exec -a "$MOCK/hung" sleep 600'
  fails_with 1 'hung: no answer to "komi 7.5" in 1 s' loop go --patience 1s
  await nothing_runs
}

test_the_lock_a_signal_and_the_time_limit() {
  local pid status=0
  use_mock <<<'hear() { exec -a "$MOCK/thinking" sleep 600; }'
  "$LOOP" go --size 1x4 -j 2 "${QUICK[@]}" >first &
  pid=$!
  await awk 'END { exit NR != 2 }' starts 2>/dev/null # two games at once
  fails_with 1 'another loop is running' loop go
  kill -TERM $pid
  wait $pid || status=$?
  assert_equal $status 143
  await nothing_runs
  succeeds loop go --time 1s
  assert_contains stdout stopped
  await nothing_runs
}

# Counts down at each step that changes the folder, and at each command to an engine. At $EARLY it kills the process that
# counted. At 1 it kills the loop and then hangs, so that only its tie to the loop can end it.
tick() {
  local left
  read -r left <"$MOCK/countdown" || return 0
  echo $((left - 1)) >"$MOCK/countdown"
  [[ $left = 1 || $left = "$EARLY" ]] || return 0
  echo "$*" >>"$MOCK/kills"
  [ "$left" = 1 ] || kill -KILL $$
  [ "$left" != 1 ] || kill -KILL "$(<"$MOCK/pid")"
  [ $BASHPID != $$ ] || exec -a "$MOCK/left" sleep 600
}

# shellcheck disable=SC2317 # the loop calls them
export_ticking_commands() {
  mv() { tick before mv && command mv "$@" && tick after mv; }
  rm() { tick before rm && command rm "$@"; }
  export -f tick mv rm
}

test_a_kill_at_any_point_loses_nothing() {
  local flags=(--size 1x4 --generations 2 --games 3 --window 4 --steps 3 --match 4 --keep 1 -j 2) runs=0
  use_mock <<<'resigns() { ((generation == 0 && game > 1)); }'
  succeeds loop calm "${flags[@]}"
  echo 'hear() { tick "$1"; }' >>script
  # Some kills come while ctrain is at work.
  cat >ticking-ctrain <<END
#!/usr/bin/env bash
(sleep "0.0\$PAUSE" && tick "ctrain \$1") &>/dev/null &
exec ${CTRAIN@Q} "\$@"
END
  chmod +x ticking-ctrain
  RANDOM=${SEED:-1} status=137
  while [ $status != 0 ]; do
    ((++runs < 200)) || fail 'it makes no progress'
    echo $((1 + RANDOM % 36)) >countdown
    export EARLY=$((2 + RANDOM % 60)) PAUSE=$((RANDOM % 10))
    status=0
    { (
      export_ticking_commands
      echo $BASHPID >pid
      CTRAIN=./ticking-ctrain exec "$LOOP" go "${flags[@]}" "${QUICK[@]}"
    ) >stdout 2>stderr; } 2>/dev/null || status=$? # without the shell's notice of each kill
    [[ $status =~ ^(0|137)$ ]] || assert_contains stderr 'ended with status 137'
    await nothing_runs
    find go -regex '.*/\(games/.*\.gz\|match/.*\.sgf\|[0-9]+/net\.txt\.gz\)' ! -path '*/000000/*' -printf '%p %i %T@\n' >>seen
  done
  note "$(wc -l <kills) kills"
  (($(wc -l <kills) >= 5)) || fail 'too few kills to tell'
  assert_equal "$(sort -u seen | cut -d ' ' -f 1 | uniq -d)" '' # nothing was made twice
  [ ! -e broken-nets ] || fail "an engine got $(<broken-nets)"
  assert_equal "$(column go 1,2,5-9)" "$(column calm 1,2,5-9)"
  assert_equal "$(names_in go/generations/000002/match | wc -w)" $(($(column go 3,4 | cut -d ' ' -f 3,4 | tr ' ' +)))
  diff -r calm/games go/games || fail 'the games differ'
  assert_same calm/generations/000002/net.txt.gz go/generations/000002/net.txt.gz
  assert_same calm/best.txt.gz go/best.txt.gz
}
