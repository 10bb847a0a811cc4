#!/usr/bin/env bash
# Rewrites the manual's tables of keys from the program's option tables. Usage: scripts/update-docs.sh TOOLS_FOLDER
set -euo pipefail
tools=$(realpath "$1")
cd "$(dirname "$0")/../docs"

# replace PAGE START TOOL [RESUME]: the tool's output replaces the page from the line START on, up to the line RESUME.
replace() {
  local text
  text=$(sed "$2,\$d" "$1" && "$tools/$3" && if [ $# = 4 ]; then sed -n "$2,\$p" "$1" | sed -n "$4,\$p"; fi)
  printf '%s\n' "$text" >"$1"
}

replace layers.md '/^## Types/' print_layer_keys
replace data.md '/^| Key | Default /' print_data_keys
replace config.md '/^| Key | Default /' print_train_keys '/^$/'
