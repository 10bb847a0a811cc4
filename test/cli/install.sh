# shellcheck shell=bash
# make install, deb and dist: what they write works outside the checkout.

# Uses what is built, whichever flags built it.
make_here() {
  ! is_sanitized || skip 'packages hold the release build'
  succeeds make -C "$ROOT" BUILD="$BUILD" DIST="$PWD/dist" \
    --assume-old="$BUILD/"{ctrain,main.o,libctrain.a} "$@"
}

# trains_lenet EXECUTABLE CONFIG
trains_lenet() {
  make_idx train 128 1x28x28 10 1
  make_idx test 50 1x28x28 10 2
  succeeds "$1" -c "$2" --threads 1 --steps 60 -b 16 --deterministic --json --data train-images --test-data test-images \
    --set data.train_labels=train-labels --set data.test_labels=test-labels
  assert_json stdout '.[0].test.accuracy > 0.9'
}

test_install_and_uninstall() {
  local prefix="$PWD/staged root/opt/my tools"
  make_here install DESTDIR="$PWD/staged root" PREFIX='/opt/my tools'
  trains_lenet "$prefix/bin/ctrain" "$prefix/share/ctrain/configs/lenet.ini"
  tiny_config >net.ini
  succeeds env -i PATH=/usr/bin:/bin "$prefix/bin/ctrain-nightly" net.ini -- --threads 1 --deterministic
  assert_contains nightly/net/good/log 'tools/bin/ctrain train'
  succeeds env -i PATH=/usr/bin:/bin LEELAZ=true "$prefix/bin/ctrain-leela-loop" go --size 1x4 --generations 0 -- --deterministic
  assert_contains go/generations/000000/log 'tools/bin/ctrain'
  make_here uninstall DESTDIR="$PWD/staged root" PREFIX='/opt/my tools'
  assert_equal "$(find 'staged root' -type f)" ''
}

test_deb() {
  need dpkg-deb dpkg-shlibdeps
  make_here deb
  dpkg-deb --field dist/ctrain_*.deb >fields
  assert_contains fields "Version: $("$CTRAIN" --version | cut -d ' ' -f 2)" liblmdb0 libinih1 libtiff libwebp libgif libnetpbm libstb jq
  dpkg-deb --extract dist/ctrain_*.deb root
  [[ -x root/usr/bin/ctrain-leela-loop && -s root/usr/share/man/man1/ctrain.1.gz && -s root/usr/share/doc/ctrain/copyright ]] || fail 'files are missing'
  trains_lenet root/usr/bin/ctrain root/usr/share/ctrain/configs/lenet.ini
}

test_dist_needs_only_the_c_library() {
  need readelf
  make_here dist
  readelf --dynamic dist/ctrain | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' >needed
  assert_contains needed libc.so
  assert_equal "$(grep -Ev '^(lib(c|m|dl|pthread|rt)\.so|ld-linux)' needed)" ''
  trains_lenet dist/ctrain "$ROOT/configs/lenet.ini"
  mkdir -p images/all
  cp "$ROOT"/test/fixtures/images/{colour.{bmp,tif,ppm},lossy.webp,grey.gif} images/all
  succeeds dist/ctrain pack images -o db
  assert_contains stdout '5 colour images'
}

test_the_manual_has_every_command_and_flag() {
  "$ROOT/scripts/make-manual.sh" "$CTRAIN" | sed 's/\\-/-/g' >manual
  assert_contains manual '.B ctrain train -c NET.ini' '.B ctrain export' '.B -b, --batch-size N' '.B --no-data' 'SIGHUP'
  assert_equal "$(grep '^ ' manual)" ''
  assert_equal "$(grep -c -e '^.B --threads N$' manual)" 1
}
