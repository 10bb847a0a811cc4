#!/usr/bin/env bash
# Unpacks the distribution's arm64 builds of ctrain's libraries into a folder, to cross-compile against and to run under
# qemu-user. It installs nothing. apt's sources must offer arm64, as Debian's do.
# Usage: scripts/arm-sysroot.sh FOLDER
set -euo pipefail
[ $# = 1 ] || { sed -n '4s/^# //p' "$0" >&2 && exit 2; }
root=$(realpath -m "$1")
mapfile -t packages < <("$(dirname "$0")/setup.sh" --list build | grep -e '-dev$' && echo libcmocka-dev)
[ "$(cat "$root/packages" 2>/dev/null)" != "${packages[*]}" ] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial" "$root"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null
  -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --yes --download-only --no-install-recommends "${packages[@]}"
for archive in "$work"/archives/*.deb; do dpkg --extract "$archive" "$root"; done

# Links with absolute targets would lead out of the folder.
find "$root" -type l -lname '/*' | while read -r link; do ln -sfn "$root$(readlink "$link")" "$link"; done
# Installing OpenBLAS would have made these.
lib=$root/usr/lib/aarch64-linux-gnu
ln -sf "$lib"/openblas-pthread/libopenblas.so* "$lib"
ln -sf "$lib/openblas-pthread/pkgconfig/openblas.pc" "$lib/pkgconfig"
echo "${packages[*]}" >"$root/packages"
