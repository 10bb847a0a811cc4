#!/usr/bin/env bash
# One night of an open-ended Leela Zero run, on the newest self-play chunks of a folder that grows.
# Usage: leela.sh [--size BxF | --config NET.ini [--average]] CHUNKS OUT TIME [FLAGS_OF_CTRAIN_TRAIN]
# Afterwards OUT/NAME/good/NAME.txt.gz is the newest sound net for `leelaz --weights`. NAME is leela-BxF, or the config's.
# The size is 6x128 unless given.
set -eu
usage() { sed -n '2,5s/^# //p' "$0" >&2 && exit 2; }

size='' config='' average=()
while [[ ${1:-} =~ ^(--size|--config|--average)(=(.*))?$ ]]; do
  [ -z "${BASH_REMATCH[2]}" ] || set -- "${BASH_REMATCH[1]}" "${BASH_REMATCH[3]}" "${@:2}"
  [ $# -ge 2 ] || usage
  case $1 in
    --size) size=$2 && shift ;;
    --config) config=$(realpath -ms -- "$2") && shift ;;
    --average) average=(--average) ;;
  esac
  shift
done
[[ $# -ge 3 && $1 != --* && (-z $size || -z $config) && ${size:=6x128} =~ ^[1-9][0-9]*x[1-9][0-9]*$ ]] || usage
here=$(dirname "$0")
nightly=$here/../nightly.sh
[ -x "$nightly" ] || nightly=ctrain-nightly

recipe=()
if [ -z "$config" ]; then
  config=$here/../../configs/leela-6x128.ini average=(--average) recipe=(--learning-rate 0.02)
  if [ "$size" != 6x128 ]; then
    # A run's folder is named after its config.
    config=$2/leela-$size.ini
    mkdir -p -- "$2"
    [ -s "$config" ] || printf '%s\n' 'include = leela-6x128' '[stem]' "filters = ${size#*x}" '[tower]' \
      "blocks = ${size%x*}" "filters = ${size#*x}" >"$config"
  fi
fi

# The held-out chunks change with the window, so accuracy may move more than on a fixed test set.
exec "$nightly" --out "$2" --time "$3" --export leelaz "${average[@]}" --accuracy-fall 0.02 \
  "$config" -- --data "$1" --set data.window=10000 "${recipe[@]}" "${@:4}"
