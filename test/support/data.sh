# shellcheck shell=bash
# What the tests of the data sources share.

make_lmdb() { "$TOOLS/make_lmdb" "$@"; }
make_images() { "$TOOLS/make_images" "$@"; }

# write_net KEY=VALUE...: net.ini, a dense layer of 3 outputs on data with these keys.
write_net() {
  printf '%s\n' '[train]' batch_size=3 steps=8 learning_rate=0.1 '[data]' scale=0.004 "$@" \
    '[fc]' type=dense units=3 '[cross_entropy]' type=softmax_loss '[accuracy]' type=accuracy >net.ini
}

# on_cpu COMMAND FLAGS...
on_cpu() { "$CTRAIN" "$@" --device cpu --threads "${THREADS:-1}"; }

# train FLAGS...: a new run of net.ini in ./run.
train() {
  rm -rf run
  on_cpu train -c net.ini -o run --deterministic "$@"
}

# Three classes of flat pictures, of two sizes, in the folder $1.
make_photos() {
  make_images 3 10x12 220,30,30 "$1/red/" png
  make_images 2 14x10 30,220,30 "$1/green/more/" JPG
  make_images 3 10x12 30,30,220 "$1/blue/" jpeg
}
