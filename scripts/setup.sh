#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing, and says which.
# Usage: scripts/setup.sh [--check|--list] build|data|mpi|test|lint|ci|arm|bench...
# With --check it installs nothing, and fails if something is missing. --list only names the packages.
set -euo pipefail

# Each line is a package and a test for what it brings, so that things installed in other ways count too.
needs() {
  case $1 in
    build)
      cat <<'END'
build-essential has ${CC:-cc}
pkg-config has pkg-config
libopenblas-dev library openblas
liblmdb-dev library lmdb
libinih-dev library inih
zlib1g-dev library zlib
libdeflate-dev library libdeflate
libjansson-dev library jansson
libjpeg-dev library libjpeg
libpng-dev library libpng
libtiff-dev library 'libtiff-4 >= 4.5'
libwebp-dev library libwebpdemux
libgif-dev library libgif
libnetpbm-dev library netpbm
libstb-dev library stb
libcsv-dev ${CC:-cc} ${CPPFLAGS:-} -E -include csv.h -x c /dev/null
END
      ;;
    data) echo 'dataset-fashion-mnist test -d /usr/share/datasets/fashion-mnist' ;;
    mpi) printf '%s\n' 'libopenmpi-dev library mpi-c' 'openmpi-bin has mpirun' ;;
    test)
      cat <<'END'
libcmocka-dev library cmocka
jq has jq
gojq has gojq
curl has curl
procps has pgrep
libopenblas0-serial compgen -G '/usr/lib/*/openblas-serial/libopenblas.so.0'
libopenblas0-openmp compgen -G '/usr/lib/*/openblas-openmp/libopenblas.so.0'
leela-zero has leelaz /usr/games/leelaz
END
      ;;
    lint)
      cat <<'END'
clang-format has clang-format
clang-tidy has clang-tidy
shellcheck has shellcheck
groff-base has groff
python3-venv python3 -c 'import ensurepip'
END
      ;;
    ci)
      cat <<'END'
clang has clang
libclang-rt-dev compgen -G '/usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer-*'
valgrind has valgrind
git has git
chromium has chromium
END
      ;;
    arm) printf '%s\n' 'gcc-aarch64-linux-gnu has aarch64-linux-gnu-gcc' 'qemu-user has qemu-aarch64' ;;
    bench)
      cat <<'END'
python3-venv python3 -c 'import ensurepip'
python3-dev python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
g++ has g++
time test -x /usr/bin/time
END
      ;;
    *)
      echo "setup.sh: unknown group \"$1\"; use build, data, mpi, test, lint, ci, arm or bench" >&2
      return 2
      ;;
  esac
}

has() {
  for command; do command -v "$command" && return; done
  return 1
}
library() { pkg-config --exists "$1"; }

if [ "${1:-}" = --list ]; then
  for group in "${@:2}"; do needs "$group" | cut -d ' ' -f 1; done
  exit
fi

check=false
if [ "${1:-}" = --check ]; then
  check=true
  shift
fi

missing=()
for group; do
  lines=$(needs "$group")
  while read -r package probe; do
    eval "$probe" >/dev/null 2>&1 || missing+=("$package")
  done <<<"$lines"
done
[ ${#missing[@]} -gt 0 ] || exit 0

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if $check || ! has apt-get >/dev/null || ! has "${as_root[0]:-env}" >/dev/null; then
  echo "Missing packages, by their names in Debian and Ubuntu: ${missing[*]}" >&2
  echo "Install them there with: scripts/setup.sh $* (it needs root or sudo). Elsewhere, install their equivalents." >&2
  exit 1
fi

echo "Installing ${missing[*]}" >&2
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
"${apt[@]}" update || echo "Some package lists could not be updated; trying with those at hand" >&2
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null
