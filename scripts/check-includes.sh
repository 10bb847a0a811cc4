#!/usr/bin/env bash
# Fails if an include goes against the table of rooms below, or if modules include each other in a circle.
# A module is a .c file with the header of the same name. Usage: scripts/check-includes.sh [ROOT]
set -uo pipefail
cd "${1:-$(dirname "$0")/..}" || exit 2

# Each room, and the others that it may include. docs/architecture.md says what they are for.
declare -rA MAY_INCLUDE=(
  [main.c]='cli trainer base'
  [cli]='trainer interop layers plan net data formats cpu gpu device config base'
  [trainer]='interop layers plan net data formats cpu gpu device config base'
  [interop]='layers net data formats device config base'
  [layers]='net device config base'
  [plan]='net device config base'
  [net]='data device config base'
  [data]='formats device config base'
  [formats]='base'
  [cpu]='device base'
  [gpu]='device base'
  [device]='base'
  [config]='base'
  [base]=''
)

# A line for each include of the product: the file, then the header.
includes=$(grep -rsoP --include='*.[ch]' --include='*.cu' --exclude-dir={test,build,dist,.git} '^\s*#\s*include "\K[^"]+' |
  tr : ' ' | sort)
status=0
while read -r file header; do
  room=${file%%/*}
  if [[ ! -v MAY_INCLUDE[$room] ]]; then
    echo "$file: $room is not in the table of rooms"
  elif [[ $header = *..* || " $room ${MAY_INCLUDE[$room]} " != *" ${header%%/*} "* ]]; then
    echo "$file includes $header, but may include only: $room ${MAY_INCLUDE[$room]}"
  else
    continue
  fi
  status=1
done <<<"$includes"

if ! circles=$(sed -E 's/\.(c|h|cu)\b//g' <<<"$includes" | LC_ALL=C tsort 2>&1 >/dev/null); then
  sed 's/.*contains a loop.*/These modules include each other in a circle:/; s/^tsort: /  /' <<<"$circles"
  status=1
fi
exit $status
