# shellcheck shell=bash
# An INI file as people save or type it trains to the same figures as a clean one, or is refused with the cause.

# Prints every figure of a run that does not come from a clock.
figures() {
  rm -rf run
  succeeds "$CTRAIN" -c "$1" -o run --threads 1 --device cpu --deterministic
  jq -c 'del(.seconds, .samples_per_second, .memory_bytes)' run/metrics.jsonl
}

start() {
  tiny_config | sed 's/^steps = 40/&\nmomentum = 0.5\nnesterov = true/' >clean.ini
  figures clean.ini >expected
  assert_json expected 'map(select(.phase == "train")) | length == 4'
}

trains_alike() {
  figures "$1" >actual
  assert_same expected actual
}

edited_trains_alike() {
  sed -E "$1" clean.ini >net.ini
  ! cmp -s clean.ini net.ini || fail "$1 changes nothing"
  trains_alike net.ini
}

edited_is_refused() {
  sed -E "$1" clean.ini >net.ini
  exits_with 2 "$CTRAIN" -c net.ini -o refused --device cpu
  assert_contains stderr "${@:2}"
  [ ! -e refused/metrics.jsonl ] || fail 'it trained'
}

test_ways_of_saving_agree() {
  start
  edited_trains_alike '1s/^/\xEF\xBB\xBF/; s/$/\r/'
  tr '\n' '\r' <clean.ini >mac.ini
  trains_alike mac.ini
  head -c -1 clean.ini >unended.ini
  trains_alike unended.ini
  iconv -t UTF-16 clean.ini >wide.ini
  fails_with 2 'UTF-16' "$CTRAIN" -c wide.ini
}

test_ways_of_typing_agree() {
  start
  edited_trains_alike 's/^[a-z]/    &/; s/^\[/\t&/'
  edited_trains_alike 's/^[a-z_]+/\U&/; s/^\[(train|data)\]/\U&/; s/= (idx|conv|relu|max_pool|true)$/\U&/'
  edited_trains_alike 's/ = /=/; s/$/  \t/'
  edited_trains_alike 's/.$/& ; momentum = 0.9/'
  edited_trains_alike 's/.$/& # why/; 1i # [unused]'
  edited_trains_alike 's/ = (.*)/\xC2\xA0=\xC2\xA0"\1"/'
  edited_trains_alike 's/= 0.02$/= 2e-2/; s/= 0.5$/= .5/'
  edited_trains_alike "s/^momentum.*/& ; $(printf 'x%.0s' {1..5000}) weight_decay = 1/"
}

test_paths_with_spaces_and_accents() {
  start
  local long
  long="données d'été/$(printf 'long%.0s' {1..60})"
  mkdir -p "mes réseaux/$long"
  mv train-* test-* "mes réseaux/$long"
  sed -E "s|= (t[a-z]+-)|= $long/\1|" clean.ini >'mes réseaux/réseau 1.ini'
  trains_alike 'mes réseaux/réseau 1.ini'
  cp run/config.ini stored.ini
  trains_alike stored.ini
}

test_slips_are_refused_with_their_line() {
  start
  edited_is_refused 's/^momentum/momentun/' 'net.ini:4:' 'momentun' 'momentum'
  edited_is_refused 's/= 0.02$/= 0,02/' 'net.ini:6:' '0,02'
  edited_is_refused 's/= 0.02$/= 0.02;0.1/' 'net.ini:6:'
  edited_is_refused 's/^steps = 40/steps = 40 000/' 'net.ini:3:'
  edited_is_refused 's/^nesterov = true/nesterov = ture/' 'net.ini:5:' 'ture'
  edited_is_refused 's/^log_every.*/Momentum = 0.9/' 'net.ini:7:' 'repeated from line 4'
  edited_is_refused 's/^\[pool1\]/; &/' 'repeated'
  edited_is_refused 's/^\[pool1\]/[conv1]/' 'repeated'
  edited_is_refused 's/^\[train\]/[trian]/' 'net.ini' 'train'
}
