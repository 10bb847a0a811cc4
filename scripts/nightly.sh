#!/usr/bin/env bash
# Trains, tests and exports configs within a time budget, and compares each with the night before.
set -uo pipefail

usage() {
  cat <<END
Usage: ${0##*/} [FLAGS] CONFIG... [-- FLAGS_OF_CTRAIN_TRAIN]

Resumes or starts each config in turn, tests it, exports it, and compares it with the night before.

  --time TIME         For all configs together, such as 90s, 45m or 7h30m (default: 8h)
  -o, --out DIR       Holds a folder for each config, and summary.txt (default: nightly)
  --export FORMAT     onnx, caffe, leelaz or none (default: onnx)
  --average           Test and export the averaged weights
  --repeat            Start a finished run again from step 0
  --keep N            Nights whose logs and exports are kept, beside the last good one (default: 14)
  --accuracy-fall A   Allowed fall of each accuracy, on its scale of 0 to 1 (default: 0.01)
  --loss-rise SHARE   Allowed rise of the loss, in a net with no accuracy layer (default: 0.1)
  --speed-fall SHARE  Allowed fall of the training speed (default: 0.2)

CTRAIN names the executable. Exit status: 0 all is well, 1 something failed, 2 bad flag,
4 a figure got worse, 130 or 143 checkpointed and stopped by a signal.
END
}

refuse() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# ---- Flags

budget=8h out=nightly format=onnx repeat=false keep=14 accuracy_fall=0.01 loss_rise=0.1 speed_fall=0.2
configs=() names=() train_flags=() test_flags=() weights_flags=()

seconds_of() {
  jq -ner --arg time "$1" '"([0-9]+(?:\\.[0-9]+)?)([smhd])" as $part | $time | select(test("^(\($part))+$"))
    | [scan($part) | (.[0] | tonumber) * {s: 1, m: 60, h: 3600, d: 86400}[.[1]]] | add | ceil | select(0 < . and . < 1e9)'
}

set_flag() {
  [ -n "$2" ] || refuse "$1 needs a value; see --help"
  case $1 in
    --time) budget=$2 ;;
    -o | --out) out=$2 ;;
    --export)
      [[ $2 =~ ^(onnx|caffe|leelaz|none)$ ]] || refuse "--export is \"$2\"; use onnx, caffe, leelaz or none"
      format=$2
      ;;
    --keep)
      [[ $2 =~ ^[1-9][0-9]{0,8}$ ]] || refuse "--keep is \"$2\"; give a number of nights, 1 or more"
      keep=$2
      ;;
    *)
      [[ $2 =~ ^(0?\.[0-9]+|0|1|1\.0+)$ ]] || refuse "$1 is \"$2\"; give a number from 0 to 1, such as 0.05"
      local name=${1#--}
      printf -v "${name/-/_}" %s "${2/#./0.}"
      ;;
  esac
}

# The test must keep to the device and the memory that training was given.
take_train_flags() {
  train_flags=("$@")
  while [ $# -gt 0 ]; do
    case ${1%%=*} in
      -c* | --config | -o* | --out | --time-limit) refuse "${1%%=*} cannot follow --, since this script sets it" ;;
      --device | --precision | --threads | --gpu-memory-fraction | --memory-limit)
        if [[ $1 == *=* ]]; then test_flags+=("$1"); else test_flags+=("${@:1:2}"); fi
        ;;
      --deterministic) test_flags+=("$1") ;;
    esac
    shift
  done
}

add_config() {
  local name other
  name=$(basename -- "$1" .ini)
  [[ $name != . && $name != .. && $name != / ]] || refuse "$1 is a folder; name INI files"
  for other in "${names[@]}"; do
    [ "$other" != "$name" ] || refuse "two configs are called $name and would share a folder; rename one"
  done
  configs+=("$1")
  names+=("$name")
}

parse_flags() {
  while [ $# -gt 0 ]; do
    case $1 in
      -h | --help) usage && exit ;;
      --average) weights_flags=(--average) ;;
      --repeat) repeat=true ;;
      --time | -o | --out | --export | --keep | --accuracy-fall | --loss-rise | --speed-fall)
        set_flag "$1" "${2:-}"
        shift
        ;;
      --time=* | --out=* | --export=* | --keep=* | --accuracy-fall=* | --loss-rise=* | --speed-fall=*)
        set_flag "${1%%=*}" "${1#*=}"
        ;;
      --) take_train_flags "${@:2}" && break ;;
      -*) refuse "unknown flag $1; ctrain's own flags come after --. See --help" ;;
      *) add_config "$1" ;;
    esac
    shift
  done
  [ ${#configs[@]} -gt 0 ] || refuse 'no config is named; see --help'
}

# cron's PATH is short, so look beside the script first: in bin/ once installed, or at the top of a checkout.
find_ctrain() {
  local here candidate
  here=$(dirname "$0")
  for candidate in "$here/ctrain" "$here/../ctrain"; do
    [[ -f $candidate && -x $candidate ]] && echo "$candidate" && return
  done
  echo ctrain
}

# ---- One config's night. These share the variables that run_night declares.

stop_status=0 child=
# shellcheck disable=SC2317 # the traps call it
stop() {
  stop_status=$1
  [ -z "$child" ] || kill -TERM "$child" 2>/dev/null
}

# stage COMMAND FLAG...: runs ctrain with its result in $night/COMMAND.json. Sets $failure unless a signal stopped it.
stage() {
  local status cause result=$night/$1.json
  [ "$stop_status" = 0 ] || return 1
  [ "$1" != export ] || result=$night/log
  { printf '$ %q' "$ctrain" && printf ' %q' "$@" && echo; } >>"$night/log"
  "$ctrain" "$@" >>"$result" 2>>"$night/log" </dev/null &
  child=$!
  # A signal ends `wait` early, while ctrain is still writing its checkpoint.
  while wait $child; status=$?; kill -0 $child 2>/dev/null; do :; done
  child=
  [ $status != 0 ] || return 0
  cause=$(sed -n 's/^ctrain: error: //p' "$night/log" | tail -n 1)
  [[ $stop_status != 0 && -z $cause ]] || failure="$1 ended with status $status${cause:+: $cause}"
  return 1
}

# The JSON objects of a file, which may be missing or end in a cut line.
objects() { [ ! -f "$1" ] || jq -cR 'fromjson? | objects' "$1"; }

# The run's config.ini as {section: {key: value}}; ctrain writes it in one plain form.
settings() {
  jq -nR 'reduce inputs as $line ({}; if $line | startswith("[") then .name = $line[1:-1] else
      ($line | split(" = ")) as [$key, $value] | if $value then .all[.name][$key] = ($value | ascii_downcase) else . end
    end) | .all' "$home/run/config.ini"
}

has_test_data() {
  settings | jq -e '.data | .test or (.format == "leela" and (.test_share // "1" | test("[1-9]")))' >/dev/null
}

# What last night took beyond its training, twice over, is left for tonight's test and export.
training_seconds() {
  objects "$home/history.jsonl" | jq -s --argjson share "$1" '
    (map(.overhead_seconds | numbers | 2 * . + 1) | last // $share / 10) as $reserve
    | [$share - $reserve, $share / 2, 0.001] | max'
}

train_test_export() {
  local start=$SECONDS
  local -A extensions=([onnx]=onnx [caffe]=caffemodel [leelaz]=txt.gz)
  stage train --config "$config" --out "$home/run" --resume --json --time-limit "${limit}s" "${train_flags[@]}" || return
  local trained=$SECONDS weights
  weights=(--weights "$home/run/step-$(printf %08d "$(jq .step "$night/train.json")").safetensors" "${weights_flags[@]}")
  if has_test_data; then stage test "${weights[@]}" --json "${test_flags[@]}" || return; fi
  if [ "$format" != none ]; then
    stage export "${weights[@]}" --format "$format" --out "$night/$name.${extensions[$format]}" || return
  fi
  overhead=$(jq -n "$((SECONDS - trained)) + ([$((trained - start)) - $limit, 0] | max | ceil)")
}

# Tonight's line of history.jsonl. Each figure is compared with that of the last night which has it.
judge() {
  jq -cn --arg name "$name" --arg night "${night##*/}" --arg log "$night/log" --arg failure "$failure" \
    --argjson stopped "$stop_status" --argjson first_step "$first_step" --argjson overhead "$overhead" \
    --argjson accuracy_fall "$accuracy_fall" --argjson loss_rise "$loss_rise" --argjson speed_fall "$speed_fall" \
    --slurpfile train <(objects "$night/train.json") --slurpfile test <(objects "$night/test.json") \
    --slurpfile history <(objects "$home/history.jsonl") --slurpfile settings <(settings 2>/dev/null) \
    --slurpfile speeds <(objects "$home/run/metrics.jsonl" |
      jq "select(.phase == \"train\" and .step > $first_step) | .samples_per_second | numbers") '
    def before(figure): $history | map(figure | numbers) | last;
    def worse($what; $now; $before; limit): select($now and $before and ($before | limit)) | $what;
    {name: $name, night: $night, log: $log, first_step: $first_step, step: $train[0].step, outcome: $train[0].outcome,
     finished: ($train[0].finished // false), overhead_seconds: $overhead, loss: $test[0].loss,
     accuracies: ($settings[0] // {} | with_entries(select(.value.type == "accuracy") | .value = $test[0][.key]
       | select(.value))),
     samples_per_second: ($speeds | sort | .[length / 2 | floor])}
    | .before = {loss: before(.loss), samples_per_second: before(.samples_per_second),
                 accuracies: (.accuracies | with_entries(.key as $key | .value = before(.accuracies[$key])))}
    | . as $now
    | .worse = [(.accuracies | keys_unsorted[] as $key | .[$key] as $value
                 | worse($key; $value; $now.before.accuracies[$key]; . - $value > $accuracy_fall + 1e-9)),
                (select(.accuracies == {})
                 | worse("loss"; .loss; .before.loss; $now.loss > . * (1 + $loss_rise))),
                worse("speed"; .samples_per_second; .before.samples_per_second;
                      $now.samples_per_second < . * (1 - $speed_fall))]
    | .error = (if $failure == "" then null else $failure end)
    | .status = if .error then "failed" elif .worse != [] then "worse" elif $stopped > 0 then "stopped" else "ok" end'
}

describe() {
  jq -r 'def shown: if . >= 1000 then round elif . > 0 then pow(10; 3 - (log10 | floor)) as $k | (. * $k | round) / $k
      else . end;
    def figure($what; $now; $before): select($now)
      | "\($what) \($now | shown)" + (if $before then " (was \($before | shown))" else "" end);
    "\(.name): \({ok: "ok", stopped: "STOPPED", failed: "FAILED", worse: "WORSE \(.worse | join(", "))"}[.status])"
      + (if .step then "; steps \(.first_step) to \(.step), \(.outcome)" else "" end),
    ([. as $night | (.accuracies | to_entries[] | figure(.key; .value; $night.before.accuracies[.key])),
      figure("loss"; .loss; .before.loss), figure("samples/s"; .samples_per_second; .before.samples_per_second)]
      | select(. != []) | "  " + join(", ")),
    (.error | values | "  \(.)"),
    (select(.status != "ok") | "  log: \(.log)")'
}

remove_old_nights() {
  local nights=("$home"/nights/[0-9]*Z*) good i
  good=$(readlink "$home/good")
  for ((i = 0; i < ${#nights[@]} - keep; i++)); do
    [ "nights/${nights[i]##*/}" = "$good" ] || rm -rf -- "${nights[i]}"
  done
}

summary='' result=0
report_failure() {
  summary+="$name: FAILED"$'\n'"  $1"$'\n'
  result=1
}

record_night() {
  local record
  record=$(judge) || return
  summary+=$(describe <<<"$record")$'\n'
  case $(jq -r .status <<<"$record") in
    ok) ln -sfn "nights/${night##*/}" "$home/good" ;;
    failed) result=1 ;;
    worse) [ $result = 1 ] || result=4 ;;
  esac
  { objects "$home/history.jsonl" && echo "$record"; } >"$home/history.new" &&
    mv -f "$home/history.new" "$home/history.jsonl" && remove_old_nights
}

new_night_folder() {
  until night=$home/nights/$(date -u +%Y-%m-%dT%H%M%SZ) && [ ! -e "$night" ]; do sleep 0.2; done
  mkdir -p "$night"
}

newest_step() {
  local file step=0
  for file in "$home"/run/step-*; do
    [[ $file =~ /step-([0-9]+)\.safetensors$ ]] && ((10#${BASH_REMATCH[1]} > step)) && step=$((10#${BASH_REMATCH[1]}))
  done
  echo "$step"
}

set_finished_run_aside() {
  [[ $repeat = true && -d $home/run && $(objects "$home/history.jsonl" | jq -s last.finished) = true ]] || return 0
  rm -rf -- "$home/previous-run" && mv "$home/run" "$home/previous-run"
}

# run_night CONFIG NAME SECONDS
run_night() {
  local config=$1 name=$2 home=$out/$2 night lock limit first_step failure='' overhead=null
  if ! { mkdir -p "$home" && exec {lock}>>"$home/lock"; }; then
    report_failure "cannot write in $home"
    return
  fi
  if ! flock --nonblock "$lock"; then
    report_failure "an earlier night is still running in $home"
  elif ! { new_night_folder && set_finished_run_aside; }; then
    report_failure "cannot write in $home"
  else
    limit=$(training_seconds "$3")
    first_step=$(newest_step)
    train_test_export
    record_night || report_failure "cannot record the night in $home"
  fi
  exec {lock}>&-
}

# ---- The night

parse_flags "$@"
command -v jq >/dev/null || refuse 'jq is missing; install the package jq'
ctrain=${CTRAIN:-$(find_ctrain)}
command -v "$ctrain" >/dev/null || refuse "cannot find $ctrain; build it, or name the executable in CTRAIN"
seconds=$(seconds_of "$budget") || refuse "--time is \"$budget\"; give a number with a unit, such as 45m, 8h or 1h30m"
{ out=$(realpath -ms -- "$out") && mkdir -p "$out" && [ -w "$out" ]; } || refuse "cannot write in $out; give another --out"

trap 'stop 130' INT
trap 'stop 143' TERM
trap '' HUP PIPE
deadline=$((SECONDS + seconds))
for i in "${!configs[@]}"; do
  if [ $stop_status = 0 ]; then
    # Time that one config leaves unused goes to those after it.
    run_night "${configs[i]}" "${names[i]}" "$(jq -n "($((deadline - SECONDS))) / $((${#configs[@]} - i))")"
  else
    summary+="${names[i]}: STOPPED before it began"$'\n'
  fi
done
printf '%s\n%s' "$(date)" "$summary" >"$out/summary.txt" || result=1
printf %s "$summary"
exit $((stop_status > 0 ? stop_status : result))
