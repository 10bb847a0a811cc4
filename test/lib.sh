# shellcheck shell=bash
# Helpers for the shell tests. test/run.sh loads this, then runs one test function in a fresh folder under `set -e`.

set -E
trap '[[ $- != *e* ]] || echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR

fail() {
  local depth=0 place
  echo "$*" >&2
  while place=$(caller $depth); do
    [[ $place != *' test_'* ]] || echo "  at line $place" >&2
    depth=$((depth + 1))
  done
  echo failed >>"${TEST_TRACE:-/dev/null}"
  exit 1
}

skip() {
  echo "$*"
  exit 77
}

# A line that is shown also when the test passes.
note() { echo "note: $*"; }

need() {
  local command
  for command; do command -v "$command" >/dev/null || skip "needs $command"; done
}

# True in a build with sanitizers, which is several times slower and takes far more memory.
is_sanitized() { grep -qs -e -fsanitize "$BUILD/flags"; }

# run COMMAND...: sets $status, and leaves the output in ./stdout and ./stderr.
run() {
  [ $# -gt 0 ] || fail 'no command to run'
  status=0
  "$@" >stdout 2>stderr || status=$?
}

exits_with() {
  run "${@:2}"
  [ "$status" = "$1" ] || fail "status $status, not $1, from: ${*:2}"$'\n'"$(tail -n 40 stderr)"
}

succeeds() { exits_with 0 "$@"; }

# fails_with STATUS TEXT COMMAND...: TEXT must be in standard error.
fails_with() {
  exits_with "$1" "${@:3}"
  assert_contains stderr "$2"
}

# await COMMAND...: repeats it until it succeeds.
await() {
  [ $# -gt 0 ] || fail 'no command to await'
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "waited in vain for: $*"$'\n'"$(tail -n 20 stderr)"
    sleep 0.02
  done
}

# holds_text FILE TEXT. grep alone would take the lines of a text for alternatives, and find an empty one anywhere.
holds_text() {
  [ -r "$1" ] || fail "$1 is missing"
  [ -n "$2" ] || fail "the text to look for in $1 is empty"
  if [[ $2 = *$'\n'* ]]; then [[ $(tr -d '\0' <"$1")$'\n' = *"$2"* ]]; else grep -aqF -e "$2" "$1"; fi
}

assert_contains() {
  local text
  for text in "${2:-}" "${@:3}"; do
    holds_text "$1" "$text" || fail "$1 lacks \"$text\"; it ends with:"$'\n'"$(tail -n 20 "$1")"
  done
}

assert_lacks() {
  local text
  [ -f "$1" ] || fail "$1 is missing"
  for text in "${2:-}" "${@:3}"; do
    ! holds_text "$1" "$text" || fail "$1 holds \"$text\": $(grep -aF -m 3 -e "$text" "$1")"
  done
}

assert_equal() {
  [ $# = 2 ] || fail "assert_equal got $# values: $*"
  [ "$1" = "$2" ] || fail "\"$1\" is not \"$2\""
}

# jq 1.6 takes 23 ms to start and gojq 2, and the tests start thousands. gojq sorts keys, and lacks a few builtins.
if command -v gojq >/dev/null; then quick_jq() { gojq "$@"; }; else quick_jq() { jq "$@"; }; fi

assert_near() {
  local number='[[:space:]]*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?[[:space:]]*'
  [[ $1,$2,$3 =~ ^$number,$number,$number$ ]] || fail "\"$1\", \"$2\" and \"$3\" are not three numbers"
  LC_ALL=C awk 'BEGIN { gap = ARGV[1] - ARGV[2]; exit !(gap <= +ARGV[3] && -gap <= +ARGV[3]) }' "$@" ||
    fail "$1 is not within $3 of $2"
}

assert_same() {
  [ "$1" != "$2" ] || fail "$1 is compared with itself"
  cmp "$1" "$2" || fail "$1 and $2 differ"
}

# assert_json FILE EXPRESSION: the expression sees an array of all the file's values, and must give true.
# An empty file fails, since all(...) would hold of it. The expression may need jq itself, which has the last word.
assert_json() {
  local program="length > 0 and ([($2
    )] == [true])"
  [[ -f $1 && $(quick_jq --slurp "$program" "$1" 2>/dev/null) = true || $(jq --slurp "$program" "$1") = true ]] ||
    fail "$1 does not meet $2; it ends with:"$'\n'"$(tail -n 5 "$1" | cut -c -600)"
}

# Of a safetensors file: the length of its header, and all that follows that.
header_bytes() { echo $(($(od -An -tu8 -N8 "$1"))); }
tensor_bytes() { tail -c +$((9 + $(header_bytes "$1"))) "$1"; }

# make_idx PREFIX COUNT CxHxW CLASSES [SEED]: PREFIX-images and PREFIX-labels. Classes look alike for every seed.
make_idx() { "$TOOLS/make_idx" "$@"; }

# Prints a net that learns in a blink, and writes its data (train-*, test-*) into the working folder.
tiny_config() {
  make_idx train 96 1x8x8 3 1
  make_idx test 30 1x8x8 3 2
  cat <<'END'
[train]
batch_size = 8
steps = 40
learning_rate = 0.02
log_every = 10

[data]
format = idx
shape = 1x8x8
mean = 128
scale = 0.0078125
train = train-images
train_labels = train-labels
test = test-images
test_labels = test-labels

[conv1]
type = conv
filters = 4
kernel = 3
activation = relu

[pool1]
type = max_pool
kernel = 2

[fc1]
type = dense
units = 3

[cross_entropy]
type = softmax_loss

[accuracy]
type = accuracy
END
}
