# shellcheck shell=bash disable=SC2034,SC2154 # the parts share their variables
# Each check's verdict and remarks, and the summary.

readonly VERDICTS=(passed 'NOT RUN' 'OUT OF TIME' FAILED) MOST_REMARKS=12
check='' exit_status=0 summary=() closing=()

say() {
  printf '%s\n' "$@"
  record "$@"
}

begin_check() {
  read_clock
  check=$1 check_start=$now verdict=0 remarks=()
  say '' "== $1"
}

remark() {
  say "${1:0:400}"
  remarks+=("    ${1:0:150}")
}

# Each of these makes the verdict at least that bad, and is false.
judge() {
  verdict=$(($1 > verdict ? $1 : verdict))
  remark "$2"
  return 1
}
not_run() { judge 1 "$1"; }
out_of_time() { judge 2 "$1"; }
failed() { judge 3 "$1"; }

# The line of ./output that best says what went wrong.
complaint() { grep -a -m 1 'FAILED\|error:' output || tail -n 1 output | tr -d '\0'; }

# blame WHAT: for the command that has just failed.
blame() {
  if ((status != OUT_OF_TIME)); then
    failed "$1: exit status $status: $(complaint)"
  elif grep -aq '^FAILED' output; then
    failed "$1: $(complaint)"
  elif ((took > 0)); then
    out_of_time "$1: killed after $(seconds "$took") s"
  else
    out_of_time "$1: not started"
  fi
}

# ctrain gets round these faults, but a check must not hide them.
remark_on_warnings() {
  local line
  if line=$(grep -a -m 1 'without CUDA graphs\|gives a wrong result\|is not finite' output); then failed "$1: $line"; fi
  if line=$(grep -a -m 1 'does not run\|is passed over' output); then remark "$1: $line"; fi
  return 0
}

end_check() {
  read_clock
  case $verdict in
    0) ;;
    3) exit_status=1 ;;
    *) exit_status=$((exit_status ? exit_status : 2)) ;;
  esac
  local line="$check: ${VERDICTS[verdict]} ($(((now - check_start) / 100)) s)"
  record "$line"
  summary+=("$line" "${remarks[@]:0:MOST_REMARKS}")
  ((${#remarks[@]} <= MOST_REMARKS)) || summary+=("    and $((${#remarks[@]} - MOST_REMARKS)) more")
  check=''
}

# summarise NOT_REACHED...
summarise() {
  local name
  for name; do summary+=("$name: NOT RUN"); done
  read_clock
  say '' "== Summary, after $(((now - START) / 100)) s of $DEADLINE. The results are in $RESULTS" "${summary[@]}" \
    "${closing[@]}"
}
