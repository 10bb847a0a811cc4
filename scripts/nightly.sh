#!/usr/bin/env bash
# Trains and tests configs within a time budget, and ships each net that is no worse than the last good one.
# shellcheck disable=SC2016 # the programs for jq have variables of their own
set -uo pipefail

usage() {
  cat <<END
Usage: ${0##*/} [FLAGS] CONFIG... [-- FLAGS_OF_CTRAIN_TRAIN]

Resumes or starts each config in turn, tests it, compares it with the last good night, and exports its best net.

  --time TIME         For all configs together, such as 90s, 45m or 7h30m (default: 8h)
  -o, --out DIR       Holds a folder for each config, and summary.txt (default: nightly)
  --export FORMAT     onnx, caffe, leelaz, safetensors or none (default: onnx)
  --average           Test and export the averaged weights
  --repeat            Start a finished run again from step 0
  --keep N            Nights whose logs and exports are kept, beside the last good one (default: 14)
  --accuracy-fall A   Allowed fall of each accuracy, f1 and auc, on its scale of 0 to 1 (default: 0.01)
  --loss-rise SHARE   Allowed rise of the loss, in a net with none of those layers (default: 0.1)
  --speed-fall SHARE  Allowed fall of the training speed (default: 0.2)

CTRAIN names the executable. Exit status: 0 all is well, 1 something failed, 2 bad flag,
4 a figure got worse, 130 or 143 checkpointed and stopped by a signal.
END
}

refuse() {
  echo "${0##*/}: $*" >&2
  exit 2
}

readonly NIGHT_NAME='[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{6}Z' CHECKPOINT=checkpoint.safetensors
declare -rA EXTENSIONS=([onnx]=onnx [caffe]=caffemodel [leelaz]=txt.gz [safetensors]=weights.safetensors)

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
      [[ $2 =~ ^(onnx|caffe|leelaz|safetensors|none)$ ]] ||
        refuse "--export is \"$2\"; use onnx, caffe, leelaz, safetensors or none"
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

# ---- A config's folder. From here on, functions share the variables that run_night declares.

or_nothing() { [ -f "$1" ] && echo "$1" || echo /dev/null; }

# from_lines FILE FILTER JQ_FLAG...: the filter sees an array of the file's objects. It may be missing or end in a cut line.
from_lines() { jq -cnR "${@:3}" "[inputs | fromjson? | objects] | $2" "$(or_nothing "$1")"; }

from_history() { from_lines "$home/history.jsonl" "$@"; }

add_to_history() {
  local file=$home/history.jsonl cut
  if [[ -s $file && -n $(tail -c 1 "$file") ]]; then
    cut=$(tail -n 1 "$file")
    if [[ $cut = '{"name"'* ]] && ! jq . <<<"$cut" &>/dev/null; then
      truncate --size "-$(tail -n 1 "$file" | wc -c)" "$file"
    else
      echo >>"$file"
    fi
  fi
  echo "$1" >>"$file"
}

# holds_only FOLDER PATTERN: whether it is a real folder, with no folders in it and no name but those that match.
holds_only() {
  local file
  [[ -d $1 && ! -L $1 ]] || return
  while IFS= read -rd '' file; do
    [[ ! -d $file && ${file##*/} =~ ^($2)$ ]] || return
  done < <(find "$1" -mindepth 1 -maxdepth 1 -print0)
}

# A night that the user has renamed, or put a file into, is theirs.
is_own_night() {
  local own='log|train\.json|test(-last|-best|-good)?\.json|checkpoint\.safetensors' quoted extension
  # shellcheck disable=SC2001
  quoted=$(sed 's/[][\.|$(){}?+*^]/\\&/g' <<<"$name")
  for extension in "${EXTENSIONS[@]}"; do own+="|$quoted\\.$extension|\\.$quoted\\.$extension\\.ctrain"; done
  [[ ${1##*/} =~ ^$NIGHT_NAME$ && -f $1/log ]] && holds_only "$1" "$own"
}

remove_old_nights() {
  local nights=() folder i
  for folder in "$home"/nights/*; do
    [[ $folder = "$night" ]] || ! is_own_night "$folder" || nights+=("$folder")
  done
  for ((i = 0; i <= ${#nights[@]} - keep; i++)); do
    [[ ${nights[i]} -ef $home/good ]] || rm -rf -- "${nights[i]}"
  done
}

# No two nights have one name, also if they start in one second.
new_night_folder() {
  local time=$EPOCHSECONDS
  while night=$home/nights/$(date -ud "@$time" +%Y-%m-%dT%H%M%SZ); do
    is_taken "$night" || grep -qsF "\"${night##*/}\"" "$home/history.jsonl" || break
    time=$((time + 1))
  done
  mkdir -p "$night"
}

is_taken() { [[ -e $1 || -L $1 ]]; }

checkpoint_at() { printf '%s/run/step-%08d.safetensors' "$home" "$1"; }

newest_step() {
  local file step=0
  for file in "$home"/run/step-*; do
    [[ $file =~ /step-([0-9]+)\.safetensors$ ]] && ((10#${BASH_REMATCH[1]} > step)) && step=$((10#${BASH_REMATCH[1]}))
  done
  echo "$step"
}

# keep_checkpoint FILE FOLDER. A copy, which no damage to the run can reach.
keep_checkpoint() {
  cp --reflink=auto -- "$1" "$2/.$CHECKPOINT" && sync -- "$2/.$CHECKPOINT" && mv -- "$2"/{.,}"$CHECKPOINT" && return
  rm -f -- "$2/.$CHECKPOINT"
  return 1
}

# Sets $good_record to the line of history that `good` stands for, if there is one.
find_good() {
  local folder target step
  [[ $(readlink "$home/good") =~ (^|/)nights/($NIGHT_NAME) ]] || return 0
  target=${BASH_REMATCH[2]}
  for folder in "$home/nights/$target"*; do
    [[ -e $home/good || ! -d $folder ]] || ln -sfT "nights/${folder##*/}" "$home/good" # the user renamed it
  done
  good_record=$(from_history 'map(select(.night == $night)) | last' --arg night "$target")
  [[ -d $home/good && ! -e $home/good/$CHECKPOINT ]] || return 0
  # The run may still have the checkpoint, unless the run has begun again since.
  step=$(from_history '($good.exported_step // $good.step | numbers) as $step
    | select(all(.[] | select(.night > $good.night); .first_step >= $good.step)) | $step' --argjson good "$good_record")
  [[ -z $step || ! -f $(checkpoint_at "$step") ]] || keep_checkpoint "$(checkpoint_at "$step")" "$home/good"
}

move_good() {
  if is_taken "$home/good" && ! [[ $(readlink "$home/good") =~ (^|/)nights/$NIGHT_NAME ]]; then
    failure="$home/good is not this script's link to a night, so it stays as it is; move it away"
  elif ! keep_checkpoint "${checkpoints[$role]}" "$night" 2>>"$night/log"; then
    failure="cannot copy the checkpoint into $night; free some space"
  elif ! ln -sfT "nights/${night##*/}" "$home/good" 2>>"$night/log"; then
    failure="cannot make the link $home/good; give an --out on a file system that has symbolic links"
  fi
}

# Replaces the run that was set aside last time, if it holds nothing but a run's files.
set_finished_run_aside() {
  local old number=1 own='(step-[0-9]+|last|best|best-stop)\.safetensors|(metrics|stops)\.jsonl|config\.ini|report\.html'
  own+='|events\.out\.tfevents\..*|\.lock|\.written|\.replaced-keys|\.report-notes'
  [[ $repeat = true && -d $home/run && $(from_history last.finished) = true ]] || return 0
  old=$(from_history '[range(1; length) as $i | select(.[$i - 1].finished) | .[$i]
    | if has("previous_run") then .previous_run | values else select(.first_step == 0) | "previous-run" end] | last' -r)
  if [[ $old =~ ^previous-run(-[0-9]+)?$ ]] && holds_only "$home/$old" "$own"; then
    rm -rf -- "${home:?}/$old" || return
  fi
  previous_run=previous-run
  while is_taken "$home/$previous_run"; do previous_run=previous-run-$((++number)); done
  mv -T "$home/run" "$home/$previous_run"
}

# Prints the other config of this name, if the folder belongs to one. A config that was moved or copied is the same.
other_config() {
  local other
  other=$(from_history 'map(select(.step) | .config | strings) | last // empty' -r)
  [[ -f $other && -f $config ]] && ! cmp -s -- "$other" "$config" && echo "$other"
}

# "HOST PID START": a process, which no later one with the same number is mistaken for.
process_name() { echo "$HOSTNAME $1 $(sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d ' ' -f 20)"; }

# Where flock is missing or the file system refuses it, a file that only one process can create does its work.
take_lock() {
  local file=$home/lock.held holder pid status
  flock --nonblock --conflict-exit-code 75 "$lock" 2>/dev/null
  status=$?
  failure="an earlier night is still running in $home"
  [ $status != 75 ] || return
  if [ -f "$file" ]; then
    holder=$(<"$file")
    read -r _ pid _ <<<"$holder"
    if [[ $holder != "$HOSTNAME "* ]]; then
      failure="$home has no working flock, and another machine's night holds it ($holder); if that has ended, remove $file"
      return 1
    fi
    [ "$holder" != "$(process_name "$pid")" ] || return
    rm -f -- "$file"
  fi
  if [ $status != 0 ]; then
    (set -o noclobber && process_name $$ >"$file") 2>/dev/null || return
    lock_file=$file
  fi
  failure=
}

# ---- Training and testing

stop_status=0 child=
# shellcheck disable=SC2317 # the traps call it
stop() {
  stop_status=$1
  [ -z "$child" ] || kill -TERM "$child" 2>/dev/null
}

# stage RESULT COMMAND FLAG...: runs ctrain with its result in $night/RESULT. Sets $failure unless a signal stopped it.
stage() {
  local result=$night/$1 status cause start
  shift
  [ "$stop_status" = 0 ] || return 1
  { printf '$ %q' "$ctrain" && printf ' %q' "$@" && echo; } >>"$night/log"
  start=$(wc -l <"$night/log")
  "$ctrain" "$@" >>"$result" 2>>"$night/log" </dev/null &
  child=$!
  # A signal ends `wait` early, while ctrain is still writing its checkpoint.
  while wait $child; status=$?; kill -0 $child 2>/dev/null; do :; done
  child=
  [ $status != 0 ] || return 0
  cause=$(LC_ALL=C sed -n "$start,\$s/^ctrain: error: //p" "$night/log" | tail -n 1)
  [[ $stop_status != 0 && -z $cause ]] || failure="$1 ended with status $status${cause:+: $cause}"
  return 1
}

# Tonight's [data] as lines of KEY=VALUE. JSON cannot hold a path that is not UTF-8, so that comes from config.ini.
data_keys() {
  LC_ALL=C sed -n '/^\[data\]$/,/^\[/{/ = "/{s/ = "\(.*\)"$/ = \1/; s/""/"/g}; s/ = /=/p}' "$home/run/config.ini" |
    LC_ALL=C.UTF-8 grep -axv '.*'
  jq -r '.data | to_entries[] | "\(.key)=\(.value)"' "$night/train.json"
}

# The metrics that run from 0 to 1, and of which more is better.
accuracy_layers() {
  jq -cnR '[foreach inputs as $line (null; if $line | startswith("[") then $line[1:-1] else . end;
    select($line | ascii_downcase | IN("type = \("accuracy", "f1", "auc")")))]' "$home/run/config.ini"
}

# Sets $tested_on, and $data_flags, which put tonight's test data in the place of that which a checkpoint names.
choose_test_data() {
  local line key
  local -A data=()
  while LC_ALL=C IFS= read -r line; do data[${line%%=*}]=${line#*=}; done < <(data_keys)
  if [ "$test_id" = null ]; then
    tested_on=train
    data[test]=${data[train]:-} data[test_labels]=${data[train_labels]:-} data[test_limit]=10000
  elif [[ -z ${data[test]:-} && ${data[window]:-} = *[1-9]* ]]; then
    tested_on=window
  fi
  for key in format train train_labels test test_labels root test_limit max_skipped window test_share; do
    # Only a key that is there can be removed.
    [ -n "${data[$key]:-}" ] || data_flags+=(--set "data.$key=0")
    data_flags+=(--set "data.$key=${data[$key]:-}")
  done
}

# test_checkpoint ROLE: writes test-ROLE.json.
test_checkpoint() {
  local file=${checkpoints[$1]} other
  [ -f "$file" ] || [ "$1" = last ] || return 0
  for other in last best; do
    [ -f "$night/test-$other.json" ] && cmp -s -- "$file" "${checkpoints[$other]}" &&
      cp -- "$night/test-$other.json" "$night/test-$1.json" && return
  done
  stage "test-$1.json" test --weights "$file" "${weights_flags[@]}" "${data_flags[@]}" --json "${test_flags[@]}"
}

# What last night took beyond its training, twice over, is left for tonight's tests and export.
training_seconds() {
  from_history '(map(.overhead_seconds | numbers | 2 * . + 1) | last // $share / 10) as $reserve
    | [$share - $reserve, $share / 2, 0.001] | max' --argjson share "$1"
}

train_test_export() {
  local start=$SECONDS trained last_step best_step test_id data_flags=() tested_on=test
  stage train.json train --config "$config" --out "$home/run" --resume --json --time-limit "${limit}s" \
    "${train_flags[@]}" || return
  trained=$SECONDS
  read -r last_step best_step test_id < <(jq -r '"\(.step) \((.best_stop // .best).step) \(.test_id)"' "$night/train.json")
  checkpoints=([last]=$(checkpoint_at "$last_step") [best]=$home/run/best.safetensors [good]=$home/good/$CHECKPOINT)
  [ "$best_step" = null ] || checkpoints[best]=$(checkpoint_at "$best_step")
  choose_test_data
  test_checkpoint last || return
  [ "$tested_on" != test ] || test_checkpoint best || return
  # The good net may not suit tonight's data, as when there are new classes. Its recorded figures then stand.
  test_checkpoint good || failure=
  [ "$stop_status" = 0 ] || return
  if ! verdict=$(judge 2>>"$night/log"); then
    failure="the tests gave no figures that can be judged" verdict='{}'
    return
  fi
  role=$(jq -r .role <<<"$verdict")
  cp -- "$night/test-$role.json" "$night/test.json"
  if [ "$format" != none ]; then
    stage log export --weights "${checkpoints[$role]}" "${weights_flags[@]}" --format "$format" \
      --out "$night/$name.${EXTENSIONS[$format]}" || return
  fi
  overhead=$((SECONDS - (start + ${limit%.*} < trained ? start + ${limit%.*} : trained)))
}

# ---- Judging

# Compares the night with `good`, and picks the checkpoint to export: the best one if all is well, else the one that fell.
judge() {
  jq -cn --argjson first_step "$first_step" --argjson repeat "$repeat" --arg tested_on "$tested_on" \
    --argjson accuracy_fall "$accuracy_fall" --argjson loss_rise "$loss_rise" --argjson record "$good_record" \
    --argjson averaged "${#weights_flags[@]}" --argjson layers "$(accuracy_layers)" \
    --slurpfile train "$night/train.json" \
    --argjson was_worse "$(from_history 'map(select(.loss or .worse[0]?) | .worse - ["speed"]) | last | length > 0')" \
    --slurpfile last "$(or_nothing "$night/test-last.json")" --slurpfile best "$(or_nothing "$night/test-best.json")" \
    --slurpfile good "$(or_nothing "$night/test-good.json")" '
    def finite: (numbers | select(isnan or isinfinite | not)) // null;
    def tested($role): values | . as $test
      | {role: $role, step, epoch, one_answer, loss: (.loss | finite),
         accuracies: (reduce $layers[] as $layer ({}; .[$layer] = ($test[$layer] | finite))),
         score: (($train[0].monitor // "loss" | ltrimstr("averaged.")) as $monitor | .[$monitor] | finite
           | if . == null then -infinite elif $monitor | IN($layers[]) then . else -. end)};
    def better($other): if $other and $other.score > .score then $other else . end;

    $train[0] as $run | $last[0].test_id as $data | ($last[0] | tested("last")) as $last
    | (($best[0] | tested("best") | select(.step != $last.step)) // $last) as $best | (($good[0] | tested("good")) // null) as $good
    | ($data != null and $record.test_id == $data and $record.averaged == ($averaged > 0)) as $same_data
    | ($run.data.window // "" | test("[1-9]")) as $windowed
    # Training data and a moving window say whether a net is sound, but not which is best.
    | ($tested_on == "test" and ($same_data or $record == null or ($windowed | not))) as $ranks
    | (if $ranks then $best | better($last) else $last end) as $own
    | (if $ranks then $own | better($good) else $own end) as $pick

    # The bar is the best that a good night has reached, so that small falls add up. On other data it moves as far as
    # the figure of the good net does, but not to below half: broken labels would let any net pass. A figure of
    # records that the net was trained on has no such floor on new ones: a few chunks are soon learnt by heart.
    | ($record.tested_on == "train" and ($tested_on != "train" or $windowed)) as $by_heart
    | (if $good and ($same_data | not) then $good else $record end) as $today
    | {loss: ([$record.loss, $record.before.loss | numbers] | min as $low | $today.loss
         | if . and $low and $record.loss > 0 then . * ($low / $record.loss) else . end),
       accuracies: ($last.accuracies | with_entries(.key as $key | $record.accuracies[$key] as $held
         | .value = ($today.accuracies[$key] | if . and $held then
             [. + ([$record.before.accuracies[$key] // 0, $held] | max - $held), (select($by_heart | not) | $held / 2)]
             | max else . end)))} as $bar

    # A best from an earlier night must not hide that the run has fallen since, unless patience has ended it for that.
    | (if $repeat and ($run.finished | not) and $run.step < $record.exported_step then $pick
       elif $today and $own.step <= $first_step and (($good and $own.score > $good.score) | not)
         and ($run.step > $first_step or $was_worse)
         and ($last.one_answer or ($run.outcome | test("patience") | not)) then $last
       else $own end) as $judged
    | [$bar.accuracies | to_entries[] | select(.value)] as $accuracies
    | [($accuracies[] | select($judged.accuracies[.key] as $now | $now == null or .value - $now > $accuracy_fall + 1e-9)
        | .key),
       ($judged | select(.loss == null or $accuracies == [] and $bar.loss
          and .loss > $bar.loss + ($bar.loss | fabs) * $loss_rise) | "loss")] as $fallen
    # A net that has only just started may still give one answer.
    | ($fallen + [$judged | select($fallen == [] and .one_answer and ($run.finished or .epoch >= 1 or .step >= 100))
                  | "collapse"]) as $worse
    | if $worse == [] then $pick else $judged end
    | {role, exported_step: .step, loss, accuracies, before: $bar, worse: $worse, test_id: $data, tested_on: $tested_on,
       averaged: ($averaged > 0), last: (if .role == "last" then null else $last | {loss, accuracies} end),
       notes: [(select($tested_on == "train") | "there is no test data, so the figures are of training records"),
               (select($judged.one_answer and $worse != []) | "the net gives every record the same answer"),
               (select($record and ($same_data | not) and $tested_on == "test") | if $good | not then
                  "the good net could not be tested tonight, so its recorded figures stand"
                elif $record.test_id and $record.test_id != $data then
                  "the test data has changed, so the good net was tested on it too" else empty end)]}'
}

# Tonight's line of history.jsonl. Speed is compared with the highest since a fall was last reported, so a slower
# machine is reported once.
night_record() {
  jq -cn --arg name "$name" --arg night "${night##*/}" --arg log "$night/log" --arg failure "$failure" \
    --arg config "$(realpath -ms -- "$config")" --arg previous_run "$previous_run" --argjson verdict "$verdict" \
    --argjson stopped "$stop_status" --argjson first_step "$first_step" --argjson overhead "$overhead" \
    --argjson speed_fall "$speed_fall" --slurpfile train <(from_lines "$night/train.json" '.[]') \
    --slurpfile history <(from_history '.[]') --slurpfile speeds <(from_lines "$home/run/metrics.jsonl" \
      ".[] | select(.phase == \"train\" and .step > $first_step) | .samples_per_second | numbers") '
    {name: $name, night: $night, log: $log, config: $config, first_step: $first_step, step: $train[0].step,
     outcome: $train[0].outcome, finished: ($train[0].finished // false), overhead_seconds: $overhead,
     previous_run: (if $previous_run == "" then null else $previous_run end), loss: null, accuracies: {},
     before: {loss: null, accuracies: {}}, worse: [], samples_per_second: ($speeds | sort | .[length / 2 | floor])}
    + $verdict
    | .before.samples_per_second = reduce ($history[] | select(.samples_per_second)) as $earlier (null;
        [$earlier.samples_per_second, select($earlier.worse | index("speed") | not)] | max)
    | .worse += [select(.samples_per_second and .before.samples_per_second
                        and .samples_per_second < .before.samples_per_second * (1 - $speed_fall)) | "speed"]
    | .error = (if $failure == "" then null else $failure end)
    | .status = if .error then "failed" elif .worse != [] then "worse" elif $stopped > 0 then "stopped" else "ok" end'
}

describe() {
  jq -r --arg good "$(is_taken "$home/good" && echo "$home/good")" '
    def shown: if . >= 1000 then round elif . > 0 then pow(10; 3 - (log10 | floor)) as $k | (. * $k | round) / $k
      else . end;
    def figure($what; $now; $before): select($now or $before and $what != "samples/s")
      | "\($what) \(($now | numbers | shown) // "missing")" + (if $before then " (was \($before | shown))" else "" end);
    def figures: [.before as $before | (.accuracies | to_entries[] | figure(.key; .value; $before.accuracies[.key])),
      figure("loss"; .loss; $before.loss), figure("samples/s"; .samples_per_second; $before.samples_per_second)]
      | join(", ");
    "\(.name): \({ok: "ok", stopped: "STOPPED", failed: "FAILED", worse: "WORSE \(.worse | join(", "))"}[.status])"
      + (if .step then "; steps \(.first_step) to \(.step), \(.outcome)" else "" end),
    "  " + ((figures | select(. != "")),
      (select(.last) | "that is step \(.exported_step), \(if .role == "good" then "the good net" else "the best" end); "
         + "the last step has \(.last | figures)"),
      .notes[]?, (.error | values),
      (select(.worse - ["speed"] != [] and $good != "") | "the good net stays; to judge without it, remove \($good)"),
      (select(.status != "ok") | "log: \(.log)"))'
}

summary='' result=0
report_failure() {
  summary+="$name: FAILED"$'\n'"  $1"$'\n'
  result=1
}

record_night() {
  local record status
  record=$(night_record) && status=$(jq -r .status <<<"$record") || return
  if [ "$status" = ok ]; then
    move_good
    [ -z "$failure" ] || { status=failed && record=$(night_record); } || return
  fi
  summary+=$(describe <<<"$record")$'\n'
  case $status in
    failed) result=1 ;;
    worse) [ $result = 1 ] || result=4 ;;
  esac
  add_to_history "$record" && remove_old_nights
}

# run_night CONFIG NAME SECONDS
run_night() {
  local config=$1 name=$2 home=$out/$2 night lock lock_file='' limit first_step other
  local failure='' overhead=null verdict='{}' good_record=null previous_run='' role
  local -A checkpoints # by role: last, best and good
  if ! { mkdir -p "$home" && exec {lock}>>"$home/lock"; }; then
    report_failure "cannot write in $home"
    return
  fi
  if ! take_lock; then
    report_failure "$failure"
  elif other=$(other_config); then
    report_failure "$home belongs to $other, another config of that name; rename one, or give another --out"
  elif ! { find_good && new_night_folder && set_finished_run_aside; }; then
    report_failure "cannot write in $home"
  else
    limit=$(training_seconds "$3")
    first_step=$(newest_step)
    train_test_export
    record_night || report_failure "cannot record the night in $home"
  fi
  [ -z "$lock_file" ] || rm -f -- "$lock_file"
  exec {lock}>&-
}

# ---- The night

parse_flags "$@"
command -v jq >/dev/null || refuse 'jq is missing; install the package jq'
ctrain=${CTRAIN:-$(find_ctrain)}
command -v "$ctrain" >/dev/null || refuse "cannot find $ctrain; build it, or name the executable in CTRAIN"
seconds=$(seconds_of "$budget") || refuse "--time is \"$budget\"; give a number with a unit, such as 45m, 8h or 1h30m"
{ out=$(realpath -ms -- "$out") && mkdir -p "$out" && [ -w "$out" ]; } || refuse "cannot write in $out; give another --out"
! [ -s "$out/summary.txt" ] || sed -n 1,2p "$out/summary.txt" | grep -aqE ': (ok|WORSE|FAILED|STOPPED)' ||
  refuse "$out/summary.txt is not this script's, and would be replaced; move it, or give another --out"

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
