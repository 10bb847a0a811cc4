#!/usr/bin/env bash
# One night of an open-ended Leela Zero run, on the newest self-play chunks of a folder that grows.
# Usage: leela.sh CHUNKS OUT TIME [FLAGS_OF_CTRAIN_TRAIN]
# Afterwards OUT/leela-6x128/good/leela-6x128.txt.gz is the newest sound net for `leelaz --weights`.
set -eu
[ $# -ge 3 ] || { sed -n '2,4s/^# //p' "$0" >&2 && exit 2; }
here=$(dirname "$0")
nightly=$here/../nightly.sh
[ -x "$nightly" ] || nightly=ctrain-nightly

# The held-out chunks change with the window, so accuracy may move more than on a fixed test set.
exec "$nightly" --out "$2" --time "$3" --export leelaz --average --accuracy-fall 0.02 \
  "$here/../../configs/leela-6x128.ini" -- --data "$1" --set data.window=10000 --learning-rate 0.02 "${@:4}"
