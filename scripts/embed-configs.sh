#!/usr/bin/env bash
# Prints the C source of the table that config/shipped.h declares. Usage: embed-configs.sh FILE.ini...
set -euo pipefail

echo '#include "config/shipped.h"'
echo 'const ShippedConfig shipped_configs[] = {'
for file; do
  echo "{\"$(basename "$file" .ini)\","
  od -An -v -to1 "$file" | sed 's/ /\\/g; s/.*/"&"/'
  echo '},'
done
echo '{0}};'
