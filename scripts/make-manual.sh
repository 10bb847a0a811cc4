#!/usr/bin/env bash
# Prints the manual page: docs/ctrain.1 with the commands and flags that an executable's --help lists.
# Usage: scripts/make-manual.sh EXECUTABLE
set -euo pipefail
template=$(dirname "$0")/../docs/ctrain.1
commands=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\) .*/\1/p')
# Each flag's column gets a second space after it, and the text is escaped for roff.
help=$(for command in $commands; do "$1" "$command" --help; done | sed -E 's/^  [- ].{33}/& /; s/\\/\\e/g; s/-/\\-/g')

sed '/make-manual\.sh/,$d' "$template"
echo '.SH COMMANDS'
sed -n '/^Usage: /{N; N; s/^Usage: \(.*\)\n\n/.TP\n.B \1\n/p}' <<<"$help"
printf '%s\n' '.SH FLAGS' '.BI ctrain " COMMAND " \-\-help' 'lists those that a command takes.'
awk '/^ +\\-/ && !seen[$0]++' <<<"$help" | sed -E 's/^ +(\\-., )?([^ ]+( [^ ]+)?)  +/.TP\n.B \1\2\n\\\&/'
sed '1,/make-manual\.sh/d' "$template"
