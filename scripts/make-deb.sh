#!/usr/bin/env bash
# Turns a tree that `make install PREFIX=/usr` wrote into a Debian package. `make deb` calls it.
# Usage: scripts/make-deb.sh TREE OUT_FOLDER     DEBFULLNAME and DEBEMAIL name the package's maintainer.
set -euo pipefail
tree=$(realpath "$1")
mkdir -p "$2"
version=$(sed -n 's/.*CTRAIN_VERSION "\(.*\)"/\1/p' "$(dirname "$0")/../base/version.h")

strip --remove-section=.comment "$tree/usr/bin/ctrain"
gzip -9n "$tree"/usr/share/man/man1/*.1
mv "$tree/usr/share/doc/ctrain/LICENSE" "$tree/usr/share/doc/ctrain/copyright"

# dpkg-shlibdeps works only in a folder that has debian/control.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/debian" "$tree/DEBIAN"
touch "$scratch/debian/control"
libraries=$(env --chdir="$scratch" dpkg-shlibdeps -O "$tree/usr/bin/ctrain")

cat >"$tree/DEBIAN/control" <<END
Package: ctrain
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-Local build} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk --apparent-size "$tree/usr" | cut -f 1)
Depends: ${libraries#shlibs:Depends=}, jq
Recommends: curl, dataset-fashion-mnist
Suggests: leela-zero
Section: science
Priority: optional
Description: trainer of convolutional networks that an INI file describes
 One executable trains on the CPU or on NVIDIA GPUs, from IDX files, LMDB,
 image folders or Leela Zero chunks. It imports from Caffe and Leela Zero,
 and exports to both and to ONNX.
END
(cd "$tree" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
chmod -R u+w,go=u-w "$tree"
dpkg-deb --root-owner-group --build "$tree" "$2"
