# shellcheck shell=bash disable=SC2154 # the parts share their variables
# The check `speed`: the configs as shipped, beside PyTorch on the same card.

readonly COMPARED=(caffenet leela-6x128 resnet50) OTHERS=(lenet bigkernel leela-20x256)
declare -rA GOALS=([caffenet]=1.2 [leela-6x128]=1.2 [resnet50]=1.0)
# speed.py says what they are. `graphs` should be the best; a failed capture may spoil what follows it.
readonly MODES=nhwc,compile,graphs,nhwc-graphs
declare -A rates=() splits=() peer_rates=() peer_modes=() compilers=()

# peer_command NET: sets $peer. Each net has its own folder of compiled code.
peer_command() {
  peer=(env "TORCHINDUCTOR_CACHE_DIR=$PWD/inductor/$1" "$PYTHON" "$ROOT/scripts/peer/speed.py" "$ROOT/configs/$1.ini"
    --each "${ON_CARD[@]}" --precision "${precisions[0]}")
}

# Fills PyTorch's caches beside the checks of results, where cores and memory are so plentiful that those cannot suffer.
start_compiling() {
  local net free mode cores
  cores=$(nproc)
  ((cores >= 8)) && has nvidia-smi && run_for $((DEADLINE + 100)) "${QUERY[@]}" --query-gpu=memory.free,compute_mode ||
    return 0
  IFS=', ' read -r free mode <output
  [[ $free =~ ^[0-9]+$ && $free -ge 70000 && $mode = Default ]] || return 0
  for net in "${COMPARED[@]}"; do
    peer_command "$net"
    start $((DEADLINE * 30)) nice env "TORCHINDUCTOR_COMPILE_THREADS=$((cores / 4))" "${peer[@]}" --modes compile \
      --rounds 1 --seconds 0 --memory-fraction 0.28 >"compiling-$net.log" 2>&1
    compilers[$net]=$group
  done
}

# Nothing may share the card with the cap or a timing, and choices that were timed on a shared card are not kept.
finish_compiling() {
  local net
  for net in "${!compilers[@]}"; do
    await_group "${compilers[$net]}"
    record '' "Compiling $net in the background ended with status $status. Its figure is from a shared card."
    attach "$MOST_LOG_BYTES" "compiling-$net.log"
    [ ! -d "inductor/$net" ] || find "inductor/$net" -name '*.best_config' -delete
  done
  compilers=()
}

# time_ctrain NET PHASE PERCENT: sets its rate, unless that would mislead.
time_ctrain() {
  local command=("$CTRAIN" time -c "$ROOT/configs/$1.ini" --phase "$2" "${ON_CARD[@]}" --seconds 2 --json) rate
  attempt "$1, $2" "$3" "${command[@]}" || return
  if grep -aq 'until a later run times them' output; then attempt "$1, $2" "$3" "${command[@]}" || return; fi
  rate=$(json_number samples_per_second)
  [ -n "$rate" ] || failed "$1, $2: ctrain printed no figure" || return
  rates[$1 $2]=$rate splits[$1 $2]="$(json_number batch_size)/$(json_number micro_batches)"
}

is_below() { LC_ALL=C awk -v a="$1" -v b="$2" -v factor="$3" 'BEGIN { exit !(a < b * factor) }'; }

# time_peer NET PERCENT. A goal is met only against the best mode, but missed against any.
time_peer() {
  local net=$1 figures rate mode split=${splits[$1 train]:-}
  peer_command "$net"
  run "$2" "${peer[@]}" --modes "$MODES" --seconds 0.5 ${split:+--micro-batches "${split#*/}"}
  figures=$(sed -n 's/^{.*"mode": "\([a-z-]*\)", "samples_per_second": \([0-9.e+]*\)}$/\2 \1/p' output | LC_ALL=C sort -gr)
  read -r rate mode <<<"$figures"
  peer_rates[$net]=$rate peer_modes[$net]=$mode
  if [[ $figures$'\n' != *$' graphs\n'* ]]; then
    if ((status == OUT_OF_TIME)); then
      out_of_time "$net: PyTorch's mode graphs ran out of time${mode:+; its figure is from $mode}"
    else
      not_run "$net: PyTorch's mode graphs failed${mode:+; its figure is from $mode}"
    fi
  elif ((status != 0)); then
    remark "$net: of PyTorch's modes, only these gave a figure: $(cut -d ' ' -f 2 <<<"$figures" | xargs)"
  fi
  if [[ -n $rate && -n $split ]] && is_below "${rates[$net train]}" "$rate" "${GOALS[$net]}"; then
    failed "$net: below its goal of ${GOALS[$net]} times PyTorch"
  fi
}

speed_table() {
  local net
  {
    echo 'net batch/parts training PyTorch mode ratio goal inference'
    for net in "${COMPARED[@]}" "${OTHERS[@]}"; do
      echo "$net ${splits[$net train]:--} ${rates[$net train]:--} ${peer_rates[$net]:--} ${peer_modes[$net]:--}" \
        "- ${GOALS[$net]:--} ${rates[$net test]:--}"
    done
  } | LC_ALL=C awk '
    function whole(rate) { return rate ~ /^[0-9]/ ? sprintf("%.0f", rate) : rate }
    NR == 1 { print "Records a second, on a batch that is in memory:" }
    $3 + 0 > 0 && $4 + 0 > 0 { $6 = sprintf("%.2f", int(100 * $3 / $4) / 100) }
    { printf "%-13s %11s %10s %10s  %-11s %5s %4s %10s\n", $1, $2, whole($3), whole($4), $5, $6, $7, whole($8) }
    $1 == "caffenet" { training = $3 + 0; inference = $8 + 0 }
    END { if (training && inference) {
      printf "CaffeNet: %.3f s for 20 steps, %.3f s for 50,000 test images\n", 20 * 256 / training, 50000 / inference
      print "Caffe with cuDNN on a K40, reading its data too: 19.2 s and 60.7 s" } }'
}

tabulate() {
  mapfile -t closing < <(echo && speed_table)
  record "${closing[@]}"
}

check_speed() {
  local -x CTRAIN_CACHE_DIR=$PWD/cache-speed
  local net percent=35
  for net in "${COMPARED[@]}"; do time_ctrain "$net" train 25; done
  attach_cache
  tabulate
  if find_torch && { [ "$torch" = card ] || not_run 'this PyTorch sees no card'; }; then
    for net in "${COMPARED[@]}"; do
      time_peer "$net" $percent
      percent=$((percent * 3 / 2 + 3))
    done
    tabulate
  fi
  ! has nvidia-smi || run 10 "${QUERY[@]}" --query-gpu=clocks.sm,power.draw,temperature.gpu,memory.used
  time_ctrain caffenet test 50
  for net in "${OTHERS[@]}"; do time_ctrain "$net" train 50; done
  for net in "${COMPARED[@]:1}" "${OTHERS[@]}"; do time_ctrain "$net" test 60; done
  attach_cache
  tabulate
}
