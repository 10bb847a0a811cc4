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

# make_class FOLDER CLASS FIRST COUNT [ENDING]: FIRST.png and so on, no two alike. Classes 0 to 11 have a colour each.
make_class() {
  local shade
  for ((shade = $3; shade < $3 + $4; shade++)); do
    make_images 1 4x4 "$(($2 % 3 * 110 + shade)),$(($2 / 3 % 2 * 220 + shade)),$(($2 < 6 ? 0 : 220))" "$1/new" "${5:-png}"
    mv "$1/new0.${5:-png}" "$1/$shade.${5:-png}"
  done
}

# make_pets FOLDER FIRST COUNT: the classes ant, bee and cat.
make_pets() {
  make_class "$1/ant" 0 "$2" "$3"
  make_class "$1/bee" 1 "$2" "$3"
  make_class "$1/cat" 2 "$2" "$3"
}

# flat_list FOLDER NAME=LABEL...: prints a list of copies of those classes' images, whose paths do not show the class.
flat_list() {
  local pair file
  for pair in "${@:2}"; do
    for file in "$1/${pair%=*}"/*; do
      cp "$file" "${file//\//-}"
      echo "${file//\//-} ${pair#*=}"
    done
  done
}

# write_learner KEY=VALUE...: as write_net, for images of which it learns every class.
write_learner() {
  write_net format=folder mean=110 "$@"
  sed -i 's/^steps=8/steps=60\ntest_every=0/' net.ini
}

# assert_accuracy FIGURE FLAGS...: of a test of the run's last checkpoint.
assert_accuracy() {
  succeeds on_cpu test -w run/last.safetensors --json "${@:2}"
  assert_json stdout ".[0].accuracy == $1"
}

# assert_predicts FILE NAME LABEL
assert_predicts() {
  succeeds on_cpu predict -w run/last.safetensors --json "$1"
  assert_json stdout ".[0] | .classes[0] == \"$2\" and .labels[0] == $3"
}
