#!/usr/bin/env bash
# Stands in for leelaz in the tests of scripts/leela-loop.sh. Each side passes or resigns at once, and a game's chunk
# depends only on its number and its net's generation. It notes its flags in $MOCK/starts, and reads $MOCK/script, where
# a test may define these two functions anew.
hear() { :; }           # hear COMMAND: before each command, and half-way through writing a chunk
resigns() { return 1; } # resigns COLOUR
[ "$1" != --help ] || exec echo --cpu-only
echo "$*" >>"$MOCK/starts"
net=${*: -1}
gzip -t "$net" || { echo "$net" >>"$MOCK/broken-nets" && exit 1; }
[[ $net =~ /([0-9]+)/net\.txt\.gz$ ]]
generation=$((10#${BASH_REMATCH[1]:-0}))
game=${PWD##*-}
# shellcheck disable=SC2034 # for the script
[[ $* = *--noise* ]] && selfplay=true || selfplay=false
# shellcheck disable=SC1091
[ ! -f "$MOCK/script" ] || source "$MOCK/script"

# record SIDE WINNER
record() {
  local move=$(((10 * generation + game) % 361))
  printf '%091d\n' 0{,,,}{,,,}
  echo "$1"
  for ((i = 0; i < 361; i++)); do printf '%d ' $((i == move)); done
  printf '0\n%d\n' "$2"
}

while read -r command first second; do
  hear "$command"
  answer=
  case $command in
    genmove) if resigns "$first"; then answer=resign; else answer=pass; fi ;;
    final_score) answer=W+7.5 ;;
    dump_training)
      [ "$first" = B ] && black=1 || black=-1
      { record 0 "$black" && record 1 $((-black)); } | gzip -n >whole
      head -c 40 whole >"$second.0.gz"
      hear writing
      cat whole >"$second.0.gz"
      ;;
  esac
  printf '= %s\n\n' "$answer"
done
