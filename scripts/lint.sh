#!/usr/bin/env bash
# Runs clang-format, shellcheck, ruff, mypy and groff, and checks which folder includes which.
# Usage: scripts/lint.sh [--fix] [FILE...]     With no files, all that git knows or would add.
# --fix first rewrites the C and Python files. clang-tidy needs the build's flags, so it is `make tidy`.
set -uo pipefail
ROOT=$(cd "$(dirname "$0")/.." && pwd)
readonly PYTHON_TOOLS=(ruff==0.17.8 mypy==2.5.0)
readonly VENV=${LINT_VENV:-$ROOT/build/lint}

fix=false
if [ "${1:-}" = --fix ]; then
  fix=true
  shift
fi
if [ $# -gt 0 ]; then
  list=$(realpath -e --relative-to "$ROOT" -- "$@") || exit 2
else
  list=$(git -C "$ROOT" ls-files --cached --others --exclude-standard) || exit 2
fi
cd "$ROOT" || exit 2

c=() shell=() python=() manuals=()
while read -r file; do
  [ -f "$file" ] || continue
  case $file in
    *.c | *.h | *.cu) c+=("$file") ;;
    *.sh | .ci/run) shell+=("$file") ;;
    *.py) python+=("$file") ;;
    *.1) manuals+=("$file") ;;
  esac
done <<<"$list"

failed=()
check() { "${@:2}" || failed+=("$1"); }

# Prints its input, and fails if there is any.
nothing() { ! grep ''; }

install_python_tools() {
  [ "$(cat "$VENV/versions" 2>/dev/null)" != "${PYTHON_TOOLS[*]}" ] || return 0
  echo "Installing ${PYTHON_TOOLS[*]} into $VENV" >&2
  python3 -m venv "$VENV" && "$VENV/bin/pip" install --quiet --disable-pip-version-check "${PYTHON_TOOLS[@]}" &&
    echo "${PYTHON_TOOLS[*]}" >"$VENV/versions"
}

if [ ${#c[@]} -gt 0 ]; then
  ! $fix || clang-format -i "${c[@]}"
  check clang-format clang-format --dry-run --Werror "${c[@]}"
  check includes scripts/check-includes.sh
fi
if [ ${#shell[@]} -gt 0 ]; then
  check shellcheck shellcheck --external-sources "${shell[@]}"
fi
if [ ${#python[@]} -gt 0 ]; then
  install_python_tools || exit 1
  if $fix; then
    "$VENV/bin/ruff" check --quiet --fix-only "${python[@]}"
    "$VENV/bin/ruff" format --quiet "${python[@]}"
  fi
  check 'ruff format' "$VENV/bin/ruff" format --quiet --diff "${python[@]}"
  check 'ruff check' "$VENV/bin/ruff" check --quiet "${python[@]}"
  mapfile -t typed < <(printf '%s\n' "${python[@]}" | grep -v '^test/')
  [ ${#typed[@]} = 0 ] || check mypy "$VENV/bin/mypy" --no-error-summary "${typed[@]}"
fi
if [ ${#manuals[@]} -gt 0 ]; then
  check groff nothing < <(groff -man -t -ww -z "${manuals[@]}" 2>&1)
fi

if [ ${#failed[@]} -gt 0 ]; then
  printf 'lint failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
echo "lint: ${#c[@]} C, ${#shell[@]} shell, ${#python[@]} Python and ${#manuals[@]} manual files are clean"
