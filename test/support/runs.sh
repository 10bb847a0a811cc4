# shellcheck shell=bash
# shellcheck disable=SC2016 # the programs for jq have variables of their own
# What the tests of runs share: a net with every kind of state, and ways to look into a run's folder.

# Writes net.ini and its data. The net shuffles, crops, drops out and has batch norm, so a resume has much to restore.
stateful_net() {
  tiny_config | sed -e 's/^filters = 4/&\nbatch_norm = true/' -e 's/^shape = .*/&\npad = 1\ncrop = 8/' \
    -e 's/^\[fc1\]/[drop]\ntype = dropout\nrate = 0.2\n\n&/' >net.ini
}

# train FOLDER [FLAG...], as a command for `succeeds` and the like.
train() { "$CTRAIN" -c net.ini --device cpu --threads 1 --deterministic -o "$@"; }

# start_training FOLDER [FLAG...]: an endless run in the background, with its id in $pid. Returns once it takes steps.
start_training() {
  "$CTRAIN" -c net.ini --device cpu --threads 1 --deterministic --set train.steps= --set train.log_every=500 -o "$@" \
    >stdout 2>stderr &
  pid=$!
  await grep -qs train "$1/metrics.jsonl"
}

# ends_with STATUS: waits for $pid.
ends_with() {
  local status=0
  wait "$pid" || status=$?
  [ $status = "$1" ] || fail "status $status, not $1"$'\n'"$(tail -n 20 stderr)"
}

header() { head -c $((8 + $(header_bytes "$1"))) "$1" | tail -c +9; }
metadata() { header "$1" | quick_jq -r --arg key "$2" '.__metadata__[$key]'; }
last_step() { metadata "$1/last.safetensors" step; }

# floats CHECKPOINT [TENSOR]: one value a line, of that tensor or of all.
floats() {
  local from=0 to=1000000000
  [ -z "${2:-}" ] || read -r from to < <(header "$1" | quick_jq -r --arg name "$2" '.[$name].data_offsets | "\(.[0]) \(.[1])"')
  od -An -v -w4 -tf4 -j $((8 + $(header_bytes "$1") + from)) -N $((to - from)) "$1"
}

# assert_close CHECKPOINT CHECKPOINT MOST: no weight or value of the optimiser differs by more.
assert_close() {
  paste <(floats "$1") <(floats "$2") | awk -v most="$3" '
    NF != 2 || $1 - $2 > most || $2 - $1 > most { print "value " NR ": " $0; bad = 1; exit }
    END { exit bad || NR == 0 }' || fail "$1 and $2 differ by more than $3"
}

# The log without what depends on the clock.
figures() { quick_jq -c 'del(.seconds, .samples_per_second, .memory_bytes)' "$1/metrics.jsonl"; }

assert_same_run() {
  assert_same "$1/last.safetensors" "$2/last.safetensors"
  diff <(figures "$1") <(figures "$2") || fail "the logs of $1 and $2 differ"
}

# The steps of a folder's checkpoints, on one line.
saved_steps() { find "$1" -name 'step-*.safetensors' | sed -E 's/.*step-0*([0-9]+)\..*/\1/' | sort -n | xargs; }

# assert_kept FILE FOLDER: some file in the folder has that content.
assert_kept() {
  local file
  for file in "$2"/*; do
    ! cmp -s "$1" "$file" || return 0
  done
  fail "$1 is not in $2, which holds: $(ls "$2")"
}

flip_bit() {
  local byte
  byte=$(od -An -tu1 -j "$2" -N1 "$1")
  printf '%b' "\\0$(printf %o $((byte ^ 1 << ${3:-0})))" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}
