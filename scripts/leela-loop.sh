#!/usr/bin/env bash
# Leela Zero's loop: leelaz plays itself, ctrain trains on the newest games, and a match decides which net is the best.
# All progress is in files that appear whole, by a rename, so a rerun needs to know nothing of how the last one ended.
set -uo pipefail
shopt -s nullglob

usage() {
  cat <<END
Usage: ${0##*/} FOLDER [FLAGS] [-- FLAGS_OF_CTRAIN_TRAIN]

Each generation, leelaz plays itself with the best net, ctrain trains a new net on the newest games, and a match decides
whether that replaces FOLDER/best.txt.gz. Run it again to go on after any stop.

The first net:
  --size BxF           Random, of B blocks and F filters (default: $DEFAULT_SIZE)
  -c, --config FILE    Random, with this config's layers and recipe
  -w, --weights FILE   The engine's weights or a checkpoint; may go with --config

Kept for later commands:
  --games N            Self-play games in a generation (default: ${DEFAULTS[games]})
  --visits N           The engine's visits for a move (default: ${DEFAULTS[visits]})
  --resign PERCENT     Resign below this win rate; 0 never does (default: ${DEFAULTS[resign]})
  --window N           Newest games to train on; older ones are deleted (default: 10 times the first --games)
  --steps N            Training steps in a generation (default: ${DEFAULTS[steps]})
  --match N            Most games in a match; 0 accepts every net (default: ${DEFAULTS[match]})
  --win PERCENT        Share of --match that the new net must win (default: ${DEFAULTS[win]})
  --keep N             Newest generations whose folders are kept, beside the first and the best (default: ${DEFAULTS[keep]})

For this command only:
  --generations N      Stop once generation N is done (default: never)
  --time TIME          Stop after this long, such as 90s, 45m or 7h30m
  -j, --jobs N         Games at once (default: one for each core, or two for each GPU)
  --gpus LIST          The engine's OpenCL devices, such as 0 or 0,1 (default: it plays on the CPU)
  --patience TIME      An engine that gives no answer for this long has hung (default: 10m)

CTRAIN and LEELAZ name the executables. Exit status: 0 done or out of time, 1 something failed, 2 bad flag or first net,
130 or 143 stopped by a signal.
END
}

say() { printf '%(%T)T %s\n' -1 "$*"; }

quit() {
  echo "${0##*/}: ${*:2}" >&2
  exit "$1"
}

refuse() { quit 2 "$@"; }

die() { quit 1 "$@"; }

readonly DEFAULT_SIZE=4x32 TRIES=3 KOMI=7.5 MOST_MOVES=722 NUMBER='[0-9][0-9][0-9][0-9][0-9][0-9]'
# Resigning is off, since a young net is often sure of a loss that it would not suffer.
declare -rA DEFAULTS=([games]=200 [visits]=100 [resign]=0 [steps]=200 [match]=100 [win]=55 [keep]=10)

# The kernel kills a command that starts with these words as soon as its parent is gone, however that ended.
readonly TIED=(setpriv --pdeathsig KILL --)

# publish FILE PLACE
publish() { sync -- "$1" && mv -fT -- "$1" "$2"; }

# ---- One game, in a process and a working folder of its own. Its standard output says why it failed.

declare -A engine_pid engine_in engine_out

lose_game() {
  echo "$*"
  exit 1
}

# start_engine NAME COMMAND...
start_engine() {
  local commands answers
  # Opened for reading too, so that neither opening it nor writing to it waits for the engine.
  { mkfifo "$1.in" && exec {commands}<>"$1.in"; } || lose_game "cannot make a pipe in $PWD"
  exec {answers}< <(exec "${TIED[@]}" "${@:2}" <"$1.in" {commands}>&- {lock}>&-)
  engine_pid[$1]=$! engine_in[$1]=$commands engine_out[$1]=$answers
  ask "$1" "komi $KOMI"
  ask "$1" 'time_settings 0 1 0' # no clock; by default a side has an hour
}

# ask NAME COMMAND: sets $answer. In GTP an answer starts with = or ?, and other lines mean nothing.
ask() {
  local line status
  echo "$2" >&"${engine_in[$1]}"
  while IFS= read -r -t "$patience" -u "${engine_out[$1]}" line; status=$?; [ $status = 0 ]; do
    case $line in
      =*) answer=${line#=} answer=${answer//[[:space:]]/} && return ;;
      \?*) lose_game "the engine refused \"$2\":${line#\?}" ;;
      ?*) echo "$line" >&2 ;;
    esac
  done
  [ $status -le 128 ] || lose_game "the engine hung: no answer to \"$2\" in $patience s"
  kill -KILL "${engine_pid[$1]}" 2>/dev/null # in case it has only closed its output
  wait "${engine_pid[$1]}"
  lose_game "the engine died with status $? at \"$2\""
}

end_engines() {
  kill -KILL "${engine_pid[@]}"
  wait "${engine_pid[@]}"
} 2>/dev/null

# play BLACK WHITE: sets $result, and $moves as SGF has them. The rules are autogtp's: a game ends by resignation, or
# is counted as it stands after two passes or MOST_MOVES.
play() {
  local -A engine=([B]=$1 [W]=$2) other=([B]=W [W]=B)
  local -r columns=ABCDEFGHJKLMNOPQRST letters=abcdefghijklmnopqrs
  local colour=B passes=0 count move left
  moves=
  for ((count = 0; passes < 2 && count < MOST_MOVES; count++)); do
    ask "${engine[$colour]}" "genmove $colour"
    move=${answer^^}
    if [ "$move" = RESIGN ]; then
      result=${other[$colour]}+Resign
      return
    elif [ "$move" = PASS ]; then
      moves+=";${colour}[]" passes=$((passes + 1))
    elif [[ $move =~ ^([$columns])([1-9]|1[0-9])$ ]]; then
      left=${columns%"${BASH_REMATCH[1]}"*}
      moves+=";${colour}[${letters:${#left}:1}${letters:19-BASH_REMATCH[2]:1}]" passes=0
    else
      lose_game "the engine answered \"$answer\" to \"genmove $colour\""
    fi
    [ "$1" = "$2" ] || ask "${engine[${other[$colour]}]}" "play $colour $move"
    colour=${other[$colour]}
  done
  ask "$1" final_score
  [[ $answer =~ ^[BW]\+[0-9.]+$ ]] || lose_game "the engine answered \"$answer\" to \"final_score\""
  result=$answer
}

# play_game BLACK_GENERATION WHITE_GENERATION ENGINE_COMMAND...: writes game.sgf, and in self-play chunk.0.gz.
play_game() {
  local black=$1 white=$2 player answer result moves lines files=(game.sgf)
  trap end_engines EXIT
  for player in "$black" "$white"; do
    [ -n "${engine_pid[$player]:-}" ] || start_engine "$player" "${@:3}" --weights "$out/generations/$player/net.txt.gz"
  done
  play "$black" "$white"
  if [ "$black" = "$white" ]; then
    # The engine lowers the case of a file's name and cuts it at a space. It does not notice a full disk.
    ask "$black" "dump_training ${result:0:1} chunk"
    { lines=$(gzip -dc chunk.0.gz | wc -l) && ((lines > 0 && lines % 19 == 0)); } ||
      lose_game 'the engine wrote a broken chunk; is the disk full?'
    files+=(chunk.0.gz)
  fi
  { echo "(;GM[1]FF[4]SZ[19]RU[Chinese]KM[$KOMI]PB[$black]PW[$white]RE[$result]$moves)" >game.sgf &&
    sync -- "${files[@]}"; } || lose_game "cannot write in $PWD"
}

# The loop starts each game as this script again, since a subshell cannot be tied to it.
if [ "${1:-}" = --play-one-game ]; then
  out=$3 lock=$4 patience=$5
  # The loop may have died before the tie took hold.
  { [ $PPID = "$2" ] && cd "$6"; } || exit 1
  play_game "${@:7}"
  exit 0
fi

# ---- Flags

declare -A setting=()
out='' size='' config='' weights='' generations=999999 budget='' jobs='' patience=600 gpus=() train_flags=()

# check_number NAME VALUE LEAST MOST
check_number() {
  [[ $2 =~ ^(0|[1-9][0-9]{0,8})$ ]] && (($3 <= $2 && $2 <= $4)) && return
  refuse "$1 is \"$2\"; give a whole number from $3 to $4"
}

# set_seconds VARIABLE FLAG VALUE
set_seconds() {
  local rest=$3 total=0
  local -A unit=([s]=1 [m]=60 [h]=3600 [d]=86400)
  while [[ $rest =~ ^([0-9]{1,6})([smhd])(.*)$ ]]; do
    total=$((total + 10#${BASH_REMATCH[1]} * ${unit[${BASH_REMATCH[2]}]})) rest=${BASH_REMATCH[3]}
  done
  [[ -z $rest && $total != 0 ]] || refuse "$2 is \"$3\"; give whole numbers with units, such as 45m, 8h or 1h30m"
  printf -v "$1" %d $total
}

# set_setting NAME VALUE WHERE
set_setting() {
  case $1 in
    games | window | keep) check_number "$3" "$2" 1 999999 ;;
    visits | steps) check_number "$3" "$2" 1 999999999 ;;
    match) check_number "$3" "$2" 0 999999 ;;
    resign) check_number "$3" "$2" 0 50 ;;
    win) check_number "$3" "$2" 1 100 ;;
    *) refuse "$3 is unknown; ctrain's own flags come after --. See --help" ;;
  esac
  setting[$1]=$2
}

set_flag() {
  case $1 in
    --size)
      [[ $2 =~ ^[1-9][0-9]{0,3}x[1-9][0-9]{0,3}$ ]] || refuse "--size is \"$2\"; give blocks and filters, such as 6x128"
      size=$2
      ;;
    -c | --config) config=$(realpath -ms -- "$2") || refuse "$1 needs a file" ;;
    -w | --weights) weights=$(realpath -ms -- "$2") || refuse "$1 needs a file" ;;
    --generations) check_number "$1" "$2" 0 999999 && generations=$2 ;;
    -j | --jobs) check_number "$1" "$2" 1 4096 && jobs=$2 ;;
    --time) set_seconds budget "$1" "$2" ;;
    --patience) set_seconds patience "$1" "$2" ;;
    --gpus)
      [[ $2 =~ ^[0-9]+(,[0-9]+)*$ ]] || refuse "--gpus is \"$2\"; give the engine's device numbers, such as 0 or 0,1"
      IFS=, read -ra gpus <<<"$2"
      ;;
    *) set_setting "${1#--}" "$2" "$1" ;;
  esac
}

take_train_flags() {
  local flag
  train_flags=("$@")
  for flag; do
    case ${flag%%=*} in
      -[cow]* | --config | --out | --weights | --data | --steps | --epochs | --start-step | --stop-at | --time-limit)
        refuse "${flag%%=*} cannot follow --, since this script decides it; see --help"
        ;;
    esac
  done
}

parse_flags() {
  while [ $# -gt 0 ]; do
    case $1 in
      -h | --help) usage && exit ;;
      --) take_train_flags "${@:2}" && break ;;
      --*=*) set_flag "${1%%=*}" "${1#*=}" ;;
      -*) set_flag "$1" "${2:-}" && shift ;;
      *)
        [ -z "$out" ] || refuse "both $out and $1 are named; give one folder"
        out=$1
        ;;
    esac
    shift
  done
  [ -n "$out" ] || refuse 'no folder is named; see --help'
  [[ -z $size || -z $config$weights ]] || refuse '--size cannot go with --config or --weights, which have their own size'
}

# first_command NAME...: the whole path of the first that can be run, since games run in other folders.
first_command() {
  local name path
  for name; do path=$(type -P -- "$name") && [[ -f $path && -x $path ]] && realpath -s -- "$path" && return; done
}

find_programs() {
  local here=${self%/*} tool ctrains=("${CTRAIN:-}") engines=("${LEELAZ:-}")
  for tool in jq flock setpriv; do
    command -v $tool >/dev/null || refuse "$tool is missing; install the packages jq and util-linux"
  done
  [ -n "${CTRAIN:-}" ] || ctrains=("$here/ctrain" "$here/../ctrain" ctrain)
  [ -n "${LEELAZ:-}" ] || engines=(leelaz /usr/games/leelaz)
  ctrain=$(first_command "${ctrains[@]}") || refuse "cannot find ${CTRAIN:-ctrain}; build it, or name it in CTRAIN"
  leelaz=$(first_command "${engines[@]}") ||
    refuse "cannot find ${LEELAZ:-leelaz}; install the package leela-zero, or name the engine in LEELAZ"
  # An engine that was built without OpenCL lacks the flag.
  cpu_flags=(--threads 1)
  [[ $("$leelaz" --help </dev/null 2>&1) != *--cpu-only* ]] || cpu_flags+=(--cpu-only)
}

# ---- The folder

open_folder() {
  { out=$(realpath -ms -- "$out") && mkdir -p -- "$out"; } || refuse "cannot make the folder $out"
  [[ -e $out/.leela-loop || -z $(find -H "$out" -mindepth 1 -maxdepth 1 ! -name lost+found -print -quit) ]] ||
    refuse "$out holds other files, and the loop deletes old ones in its folder; name a new or empty folder"
  exec {lock}>>"$out/.leela-loop" || refuse "cannot write in $out"
  # The children of a loop that was killed may take a moment to go.
  flock --wait 2 --conflict-exit-code 75 "$lock"
  case $? in
    0) ;;
    75) die "another loop is running in $out" ;;
    *) die "cannot lock $out; use a file system that has locks" ;;
  esac
  scratch=$out/.scratch history=$out/history.tsv
  [[ -f $history || ! -d $out/games || -z $(find -H "$out/games" -name "$NUMBER-$NUMBER.gz" -print -quit) ]] ||
    die "$out has games, but history.tsv is missing; restore it, or name a new folder"
  { rm -rf -- "$scratch" && mkdir -p -- "$scratch" "$out/games" "$out/generations"; } || die "cannot write in $out"
}

# write_file PLACE: replaces it with the standard input.
write_file() { cat >"$scratch/file" && publish "$scratch/file" "$1"; }

# A flag comes before the folder's setting, and that before the default.
settle_settings() {
  local name value start='' given=${size:+--size $size}${config:+ --config ${config@Q}}${weights:+ --weights ${weights@Q}}
  given=${given# }
  if [ -f "$history" ]; then
    [ -f "$out/settings" ] || die "$out/settings is missing; restore it, or make it empty and give the flags again"
    while read -r name value || [ -n "$name" ]; do
      case $name in
        '') ;;
        start) start=$value ;;
        *) [ -n "${setting[$name]:-}" ] || set_setting "$name" "$value" "\"$name\" in $out/settings" ;;
      esac
    done <"$out/settings"
    [[ -z $given || -z $start || $given = "$start" ]] ||
      refuse "$out began with $start; to go on, leave out $given, or else name a new folder"
  fi
  [ -n "$given" ] || size=$DEFAULT_SIZE given="--size $size"
  for name in "${!DEFAULTS[@]}"; do : "${setting[$name]:=${DEFAULTS[$name]}}"; done
  : "${setting[window]:=$((setting[games] < 100000 ? 10 * setting[games] : 999999))}"
  ((setting[window] >= setting[games])) ||
    refuse "a window of ${setting[window]} games cannot hold a generation's ${setting[games]}; raise --window"
  value=$(for name in "${!setting[@]}"; do echo "$name ${setting[$name]}"; done | sort)
  write_file "$out/settings" <<<"start ${start:-$given}"$'\n'"$value" || die "cannot write $out/settings"
}

# Sets $generation to the last one that is done, and $best. Both have six digits, as their folders do.
read_history() {
  local fields
  IFS=$'\t' read -ra fields < <(tail -n 1 "$history")
  [[ ${fields[0]:-} =~ ^[0-9]{1,6}$ && ${fields[1]:-} =~ ^[0-9]{1,6}$ ]] ||
    die "the last line of $history does not start with a generation and the best one; restore it"
  printf -v generation %06d $((10#${fields[0]}))
  printf -v best %06d $((10#${fields[1]}))
  [ -f "$out/generations/$best/net.txt.gz" ] || die "the best net, $out/generations/$best/net.txt.gz, is missing"
  { ln -sfT "generations/$best/net.txt.gz" "$scratch/link" && mv -fT -- "$scratch/link" "$out/best.txt.gz"; } ||
    die "cannot make the link $out/best.txt.gz"
}

# add_to_history FIELD...: this is what ends a generation.
add_to_history() {
  local IFS=$'\t' old=(generation best wins losses games black_won moves window loss ended)
  [ ! -f "$history" ] || old=("$(<"$history")")
  write_file "$history" <<<"${old[*]}"$'\n'"$*"$'\t'"$(date -u +%FT%TZ)" || die "cannot write $history"
}

remove_old_generations() {
  local folder number
  for folder in "$out"/generations/$NUMBER; do
    number=$((10#${folder##*/}))
    ((number == 0 || number == 10#$best || number > 10#$generation - setting[keep])) || rm -rf -- "$folder"
  done
}

# Sets $window to the number of games that are left.
remove_old_games() {
  local old=() chunks chunk
  # shellcheck disable=SC2206 # a pattern
  chunks=("$out"/games/$NUMBER-$NUMBER.gz)
  window=${#chunks[@]}
  for chunk in "${chunks[@]}"; do
    [[ $window -gt ${setting[window]} && ${chunk##*/} != "$generation"-* ]] || break
    old+=("${chunk%.gz}.sgf" "$chunk") window=$((window - 1))
  done
  [ ${#old[@]} = 0 ] || printf '%s\0' "${old[@]}" | xargs -0 rm -f -- || die "cannot remove old games in $out/games"
}

# ---- Children. The loop polls them, since `wait -n` can miss one and has no time limit.

stop_status=''
declare -A playing=() # a game's number by its process

pause() { read -rt 0.02 -u "$silence"; }

must_stop() {
  [[ -n $stop_status || -z $budget ]] || ((SECONDS <= budget)) || stop_status=0
  [ -n "$stop_status" ]
}

stop_if_due() {
  must_stop || return 0
  end_games
  say 'stopped; the same command goes on from here'
  exit "$stop_status"
}

end_games() {
  [ ${#playing[@]} != 0 ] || return 0
  kill -KILL "${!playing[@]}"
  wait "${!playing[@]}"
  playing=()
} 2>/dev/null

# run_logged OUTPUT LOG COMMAND...: a stop reaches the command as SIGTERM, on which ctrain writes a checkpoint.
run_logged() {
  local pid status
  "${TIED[@]}" "${@:3}" >>"$1" 2>>"$2" </dev/null &
  pid=$!
  while kill -0 $pid; do
    ! must_stop || kill -TERM $pid
    pause
  done 2>/dev/null
  wait $pid 2>/dev/null
  status=$?
  [ $status = 0 ] || stop_if_due
  return $status
}

# run_ctrain COMMAND FLAG...: leaves its standard output in $scratch/result.
run_ctrain() {
  local log=$home/log cause status
  echo "\$ ${ctrain@Q} ${*@Q}" >>"$log"
  rm -f -- "$scratch/result"
  run_logged "$scratch/result" "$log" "$ctrain" "$@" && return
  status=$?
  cause=$(tac -- "$log" | LC_ALL=C sed -n '/^\$ /q; s/^ctrain: error: /: /p' | head -n 1)
  quit $((status == 2 && 10#$generation == 0 ? 2 : 1)) "ctrain $1 ended with status $status$cause (log: $log)"
}

# start_game NUMBER BLACK WHITE ENGINE_FLAG...
start_game() {
  local folder=$scratch/game-$1 device=("${cpu_flags[@]}")
  [ ${#gpus[@]} = 0 ] || device=(--gpu "${gpus[($1 - 1) / 2 % ${#gpus[@]}]}") # each gets both colours of a match
  { rm -rf -- "$folder" && mkdir -- "$folder"; } || die "cannot write in $scratch"
  "${TIED[@]}" "$BASH" "$self" --play-one-game $$ "$out" "$lock" "$patience" "$folder" "$2" "$3" \
    "$leelaz" --gtp --quiet --noponder --visits "${setting[visits]}" "${device[@]}" "${@:4}" \
    >"$folder/failure" 2>"$folder/log" </dev/null &
  playing[$!]=$1
}

# keep_game NUMBER: only the loop moves a game to its place, so none can arrive there once a match has been counted.
keep_game() {
  local folder=$scratch/game-$1 place
  "has_$phase" "$1"
  { mv -fT -- "$folder/game.sgf" "$place.sgf" &&
    { [ "$phase" = match ] || mv -fT -- "$folder/chunk.0.gz" "$place.gz"; }; } || die "cannot write $place"
  rm -rf -- "$folder"
}

# report_failure NUMBER STATUS TRY
report_failure() {
  local folder=$scratch/game-$1 cause
  cause=$(<"$folder/failure")
  cause="game $1 of generation $((10#$generation))'s $phase: ${cause:-its process ended with status $2}"
  { say "$cause" && tail -n 60 "$folder/log"; } >>"$home/log"
  (($3 < TRIES)) || die "$cause; that is $TRIES times in a row (log: $home/log)"
  echo "${0##*/}: $cause; playing it again" >&2
}

# play_games PHASE NUMBER...: plays each, --jobs at a time, by begin_PHASE. After each it calls note_PHASE, which fails
# if no more are needed.
play_games() {
  local phase=$1 waiting=("${@:2}") next=0 tries=() pid number status
  while ((next < ${#waiting[@]} || ${#playing[@]} > 0)); do
    stop_if_due
    while ((next < ${#waiting[@]} && ${#playing[@]} < jobs)); do "begin_$phase" "${waiting[next++]}"; done
    pause
    for pid in "${!playing[@]}"; do
      ! kill -0 "$pid" 2>/dev/null || continue
      wait "$pid" 2>/dev/null
      status=$? number=${playing[$pid]}
      unset "playing[$pid]"
      if [ $status = 0 ]; then
        keep_game "$number"
        "note_$phase" "$number" || break 2
      else
        stop_if_due # the signal may have reached the game too
        report_failure "$number" $status $((++tries[number]))
        "begin_$phase" "$number"
      fi
    done
  done
  end_games
}

# ---- A generation. Its folder is $home.

has_selfplay() {
  printf -v place '%s/games/%s-%06d' "$out" "$generation" "$1"
  [ -f "$place.gz" ]
}

# Every fifth game is played to its end, so that the net also learns the endgames that it would give up.
begin_selfplay() {
  start_game "$1" "$best" "$best" --noise --randomcnt 30 --resignpct $(($1 % 5 == 1 ? 0 : setting[resign]))
}

note_selfplay() {
  played=$((played + 1))
  ((played * 10 / setting[games] == (played - 1) * 10 / setting[games])) || say "  $played of ${setting[games]}"
  return 0
}

play_selfplay() {
  local missing=() number played
  for ((number = 1; number <= setting[games]; number++)); do has_selfplay $number || missing+=("$number"); done
  played=$((setting[games] - ${#missing[@]}))
  say "generation $((10#$generation)): self-play by generation $((10#$best)), with ${#missing[@]} to play"
  play_games selfplay "${missing[@]}"
}

# Prints the generation's number of games, how many of them Black won, and their mean length.
selfplay_figures() {
  local chunk
  for chunk in "$out/games/$generation"-$NUMBER.gz; do printf '%s\0' "${chunk%.gz}.sgf"; done | xargs -0r cat -- |
    awk '{ black += /RE\[B/; moves += gsub(/;[BW]\[/, "") } END { printf "%d %d %.0f", NR, black, NR ? moves / NR : 0 }'
}

export_net() {
  rm -f -- "$scratch/net.txt.gz"
  run_ctrain export --weights "$home/run/last.safetensors" --format leelaz --out "$scratch/net.txt.gz"
  publish "$scratch/net.txt.gz" "$home/net.txt.gz" || die "cannot write in $home"
}

# A run of its own, so that a schedule spans one generation. It goes on from the last net, also if that lost its match.
train_net() {
  local previous
  printf -v previous '%s/generations/%06d/run/last.safetensors' "$out" $((10#$generation - 1))
  say "generation $((10#$generation)): training to step ${setting[steps]}, on a window of $window"
  run_ctrain train --config "$out/net.ini" --weights "$previous" --data "$out/games" --out "$home/run" --resume --json \
    --steps "${setting[steps]}" --seed $((10#$generation)) "${train_flags[@]}"
  if [ "$(jq .finished "$scratch/result")" != true ]; then # on SIGUSR1
    stop_status=${stop_status:-0}
    stop_if_due
  fi
  export_net
}

has_match() {
  printf -v place '%s/match/%06d' "$home" "$1"
  [ -f "$place.sgf" ]
}

begin_match() {
  local players=("$best" "$generation")
  start_game "$1" "${players[$1 % 2]}" "${players[1 - $1 % 2]}" --resignpct "${setting[resign]}"
}

is_open() { ((wins < needed && losses <= setting[match] - needed)); }

note_match() {
  local colours=(W B)
  has_match "$1"
  if [[ $(<"$place.sgf") = *"RE[${colours[$1 % 2]}+"* ]]; then wins=$((wins + 1)); else losses=$((losses + 1)); fi
  is_open
}

# Sets $wins and $losses, of the new net, and $best.
play_match() {
  local needed=$(((setting[match] * setting[win] + 99) / 100)) missing=() number
  wins=0 losses=0
  for ((number = 1; number <= setting[match]; number++)); do
    if has_match $number; then note_match $number; else missing+=("$number"); fi
  done
  if is_open; then
    say "generation $((10#$generation)): match against generation $((10#$best)), to win $needed of ${setting[match]}"
    play_games match "${missing[@]}"
  fi
  ((wins < needed)) || best=$generation
}

run_generation() {
  local home=$out/generations/$generation place window wins losses loss figures
  mkdir -p -- "$home/match" || die "cannot write in $out/generations"
  # Once training has begun its games stay as they are, whatever --games says now.
  [ -d "$home/run" ] || play_selfplay
  remove_old_games
  [ -f "$home/net.txt.gz" ] || train_net
  play_match
  read -ra figures <<<"$(selfplay_figures)"
  loss=$(jq -rs 'map(select(.phase == "train")) | last.loss | numbers | . * 1000 | round / 1000' "$home/run/metrics.jsonl")
  add_to_history $((10#$generation)) $((10#$best)) "$wins" "$losses" "${figures[@]}" "$window" "${loss:--}"
  say "generation $((10#$generation)): won $wins and lost $losses; the best is generation $((10#$best))"
}

# Generation 0 is a run of no steps. It proves the config, the flags and the export before any game is played.
make_first_net() {
  local generation=000000 home=$out/generations/000000 flags=()
  { rm -rf -- "$home" && mkdir -- "$home"; } || die "cannot write in $out/generations"
  if [ -n "$size" ]; then
    config=$scratch/size.ini
    printf '%s\n' 'include = leela-6x128' 'remove = train.average, train.average_every' '[train]' 'learning_rate = 0.02' \
      '[stem]' "filters = ${size#*x}" '[tower]' "blocks = ${size%x*}" "filters = ${size#*x}" >"$config"
  fi
  # Taking few positions from each game lets a short run see the whole window.
  if [ -n "$config" ]; then flags=(--config "$config"); else flags=(--set data.sample=16); fi
  [ -z "$weights" ] || flags+=(--weights "$weights")
  # A run needs data: here, a pass on the empty board.
  { printf '%091d\n' 0{,,,}{,,,} && echo 0 && printf '0 %.0s' {1..361} && printf '1\n1\n'; } >"$scratch/pass.0"
  run_ctrain train "${flags[@]}" --data "$scratch/pass.0" --out "$home/run" --steps 0 --set data.test_share=0 \
    --set data.window=0 --set train.keep=1 "${train_flags[@]}"
  export_net
  LC_ALL=C sed '/^steps = 0$/d; /^train = /d' "$home/run/config.ini" >"$scratch/net.ini" || die "cannot write in $scratch"
  publish "$scratch/net.ini" "$out/net.ini" || die "cannot write $out/net.ini"
  add_to_history 0 0 - - - - - - -
}

# On its first start with a device and a size, the engine tunes for minutes and writes a file that all games then share.
tune_gpus() {
  local gpu log=$out/generations/$best/log
  for gpu in "${gpus[@]}"; do
    say "starting the engine on GPU $gpu; the first time, it tunes for some minutes"
    run_logged "$log" "$log" "$leelaz" --gtp --gpu "$gpu" --weights "$out/best.txt.gz" ||
      die "the engine ended with status $? on GPU $gpu (log: $log)"
  done
}

# ---- The loop

self=$(realpath -s -- "$0")
parse_flags "$@"
find_programs
[ -n "$jobs" ] || jobs=$((${#gpus[@]} > 0 ? 2 * ${#gpus[@]} : $(env -u OMP_NUM_THREADS nproc)))
open_folder
trap 'stop_status=130' INT
trap 'stop_status=143' TERM
trap 'end_games; rm -rf -- "$scratch"' EXIT
{ mkfifo -- "$scratch/silence" && exec {silence}<>"$scratch/silence"; } || die "cannot make a pipe in $scratch"
settle_settings
[ -f "$history" ] || make_first_net
read_history
((10#$generation >= generations)) || tune_gpus
while remove_old_generations; ((10#$generation < generations)); do
  stop_if_due
  printf -v generation %06d $((10#$generation + 1))
  run_generation
  read_history
done
say "generation $((10#$generation)) is done; the best is generation $((10#$best)), $out/best.txt.gz"
