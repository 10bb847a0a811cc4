# shellcheck shell=bash disable=SC2154 # the parts share their variables
# The check `cap`. Containers hide the driver's figure for one process, so this takes the whole card's, and nothing else
# may start on the card meanwhile.

# json_number KEY: the first in ./output.
json_number() { grep -ao "\"$1\": *[0-9][0-9.e+-]*" output | sed -n '1s/.*: *//p'; }

attach_cache() { attach "$MOST_BYTES" "$CTRAIN_CACHE_DIR"/*; }

# Sets $idle to the MiB in use.
read_idle_memory() {
  run_for $((DEADLINE * 2 + 100)) "${QUERY[@]}" --query-gpu=memory.used
  idle=$(tr -d ' ' <output)
  [[ $status = 0 && $idle =~ ^[0-9]+$ ]] && return
  if ((status == OUT_OF_TIME)); then blame nvidia-smi; else not_run "nvidia-smi gives no figure: $(complaint)"; fi
}

# within_cap WHAT PERCENT NET MIB FLAGS...: false if ctrain did not run to its end. Sets $tuned.
within_cap() {
  local what="$3, $1" cap=$4 before sampler planned took_most
  portion 100
  ((limit > 0)) || out_of_time "$what: not started" || return
  read_idle_memory || return
  before=$idle
  start "$limit" bash -c 'while :; do "$@"; sleep 0.01; done' sampler "${QUERY[@]}" --query-gpu=memory.used >samples 2>&1
  sampler=$group
  attempt "$what" "$2" "$CTRAIN" time -c "$ROOT/configs/$3.ini" "${ON_CARD[@]}" --memory-limit "${cap}M" --json "${@:5}"
  local ran=$?
  end_group "$sampler"
  planned=$(json_number planned_bytes)
  tuned=$(grep -aq '^Timing the algorithms' output && echo true || echo false)
  record 'MiB in use meanwhile, with the number of readings:' \
    "$(uniq -c samples | awk '{ count = $1; $1 = ""; printf "%s (%d)", $0, count }' | head -c 8000)"
  # An earlier process's memory may have been on its way back.
  if ((ran == 0)) && read_idle_memory && ((idle < before)); then before=$idle; fi
  took_most=$(awk -v most="$before" '/^ *[0-9]+ *$/ && $1 > most { most = $1 } END { print most }' samples)
  took_most=$((took_most - before))
  if ((took_most > cap)); then
    failed "$what: took $took_most MiB, over the cap of $cap"
  elif ((ran != 0)); then
    :
  elif [ -z "$planned" ]; then
    failed "$what: ctrain printed no plan"
  elif ((took_most < planned >> 20)); then
    not_run "$what: nvidia-smi saw $took_most MiB, less than the plan's $((planned >> 20)), so it missed the peak"
  else
    remark "$what: took $took_most MiB of a cap of $cap"
  fi
  return $ran
}

# three_ways NET MIB PERCENT: the percentage is of what the check has left, for each run.
three_ways() {
  local -x CTRAIN_CACHE_DIR=$PWD/cache-cap-$1
  local tuned round
  rm -rf "$CTRAIN_CACHE_DIR"
  if within_cap cold "$3" "$1" "$2"; then
    $tuned || failed "$1, cold: nothing was tuned"
    # The tuner leaves to later runs what it had no time for.
    for round in 1 2 3; do
      if ! within_cap warm "$3" "$1" "$2" || ! $tuned; then break; fi
      if ((round < 3)); then remark "$1: that run still tuned"; else not_run "$1: the cache never became warm"; fi
    done
  fi
  attach_cache
  within_cap deterministic "$3" "$1" "$2" --deterministic
}

check_cap() {
  has nvidia-smi || not_run 'nvidia-smi is not on the PATH' || return
  three_ways caffenet 2800 40
  three_ways resnet50 4000 75
}
