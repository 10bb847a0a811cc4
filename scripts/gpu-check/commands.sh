# shellcheck shell=bash disable=SC2034 # the parts share their variables
# Runs commands within their time, and records them in $RESULTS. Times are in hundredths of a second.

# Sets $now. Unlike the date, the uptime never jumps.
read_clock() {
  read -r now _ </proc/uptime
  now=$((10#${now/./}))
}

seconds() { printf '%d.%02d' $(($1 / 100)) $(($1 % 100)); }

read_clock
# The rest of the deadline is for the summary and for tidying up.
readonly START=$now END=$((now + DEADLINE * 100 - (DEADLINE < 3 ? DEADLINE * 50 : 100 + DEADLINE)))
readonly OUT_OF_TIME=124 MOST_BYTES=$((1 << 20)) MOST_LOG_BYTES=$((96 << 10)) FULL_BYTES=$((8 << 20))
readonly DIAGNOSIS=(CTRAIN_GPU_GRAPHS=0 CUDA_LAUNCH_BLOCKING=1 CUDA_LOG_FILE=stderr CUDNN_LOGLEVEL_DBG=3
  CUDNN_LOGDEST_DBG=cudnn.log CUBLAS_LOGINFO_DBG=1 CUBLAS_LOGDEST_DBG=cublas.log)
check_end=$END reruns_left=0 rerun_time_left=$((DEADLINE * 20)) hang_was_rerun=false
declare -A groups=()

# allot PART WHOLE: gives the next check that share of the time that is left.
allot() {
  read_clock
  check_end=$((now + (END - now) * $1 / $2)) reruns_left=2
}

# Sets $limit to this percentage of what the check has left.
portion() {
  read_clock
  limit=$(((check_end - now) * $1 / 100))
}

record() { printf '%s\n' "$@" >>"$RESULTS"; }

# clipped FILE BYTES: a longer one loses its middle. Once the results are large, everything is cut short.
clipped() {
  local size most=$2
  size=$(wc -c <"$1")
  (($(wc -c <"$RESULTS") < FULL_BYTES)) || most=16384
  if ((size <= most)); then
    cat "$1"
  else
    head -c $((most / 4)) "$1"
    printf '\n[%d bytes are left out]\n' $((size - most))
    tail -c $((most * 3 / 4)) "$1"
  fi
}

# attach BYTES FILE...: those that exist.
attach() {
  local file
  for file in "${@:2}"; do
    [[ -f $file && -s $file ]] || continue
    record "--- ${file#"$PWD"/}"
    clipped "$file" "$1" >>"$RESULTS"
    record ''
  done
}

# start LIMIT COMMAND...: in the background, as the process group $group. It ends in time even if this script is killed.
start() {
  timeout --signal KILL "$(seconds "$1")" "${@:2}" </dev/null &
  group=$!
  groups[$group]=1
}

# end_group GROUP: sets $status.
end_group() {
  {
    kill -KILL -- "-$1" "$1"
    wait "$1"
  } 2>/dev/null
  status=$?
  unset "groups[$1]"
}

# await_group GROUP: sets $status, and then ends whatever the command left running.
await_group() {
  wait "$1" 2>/dev/null
  status=$?
  kill -KILL -- "-$1" 2>/dev/null
  unset "groups[$1]"
}

end_commands() {
  local one
  for one in "${!groups[@]}"; do end_group "$one"; done
}

# run_for LIMIT COMMAND...: sets $status, $took and ./output, and succeeds if the command did.
# The output goes straight to the results, so that a kill leaves it there.
run_for() {
  local most=$1 began size
  shift
  read_clock
  began=$now most=$((most < END - now ? most : END - now))
  record '' "\$$(printf ' %q' "$@")"
  if ((most < 5)); then
    record '[not started: no time was left]'
    : >output
    status=$OUT_OF_TIME took=0
    return 1
  fi
  size=$(wc -c <"$RESULTS")
  start "$most" "$@" >>"$RESULTS" 2>&1
  await_group "$group"
  read_clock
  took=$((now - began))
  tail -c +$((size + 1)) "$RESULTS" >output
  truncate --size "$size" "$RESULTS"
  clipped output "$MOST_BYTES" >>"$RESULTS"
  [ -z "$(tail -c 1 output | tr -d '\0')" ] || record ''
  if ((status == 137 && took >= most - 1)); then
    status=$OUT_OF_TIME
    record "[killed at its limit of $(seconds "$most") s]"
  else
    record "[exit status $status after $(seconds "$took") s]"
  fi
  ((status == 0))
}

# run PERCENT COMMAND...: within that much of what the check has left.
run() {
  portion "$1"
  run_for "$limit" "${@:2}"
}

# reset_run_folder COMMAND...: the FOLDER after its -o becomes a copy of FOLDER.before, or is removed.
reset_run_folder() {
  while [[ $# -gt 0 && $1 != -o ]]; do shift; done
  [ $# -gt 1 ] || return 0
  rm -rf "$2"
  [ ! -d "$2.before" ] || cp -r "$2.before" "$2"
}

# rerun COMMAND...: repeats the one that has just failed, with the libraries' logs and without graphs. That time is not
# the check's, but all reruns together get a fifth of the deadline. A kill may mean only slowness, so one is repeated.
rerun() {
  local most=$((status == OUT_OF_TIME ? DEADLINE * 3 : DEADLINE * 6))
  ((took > 0 || status != OUT_OF_TIME)) || return 0
  if ((status == OUT_OF_TIME)); then
    ! $hang_was_rerun || return 0
    hang_was_rerun=true
  fi
  ((reruns_left-- > 0 && rerun_time_left > 0)) || return 0
  local status took # the first run's stay, as does its output
  mv output first-output
  reset_run_folder "$@"
  record '' 'Again, with logs and without graphs:'
  run_for $((most < rerun_time_left ? most : rerun_time_left)) env "${DIAGNOSIS[@]}" "$@"
  attach "$MOST_LOG_BYTES" cudnn.log cublas.log
  rm -f cudnn.log cublas.log
  mv first-output output
  rerun_time_left=$((rerun_time_left - took)) check_end=$((check_end + took < END ? check_end + took : END))
}

# attempt WHAT PERCENT COMMAND...: runs a command on the card. If it fails, so does the check.
attempt() {
  run "${@:2}" || {
    blame "$1"
    rerun "${@:3}"
    return 1
  }
  remark_on_warnings "$1"
}
