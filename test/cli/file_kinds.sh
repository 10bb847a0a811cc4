# shellcheck shell=bash
# A file of the wrong kind, in each place that takes a path.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

# is_named COMMAND...: for each wrong file, whose path takes the place of the @ in an argument.
is_named() {
  local file
  local -A kinds=([archive]='a gzipped tar archive' [page]='a web page' [model]='an ONNX model'
    [packed]='a gzipped checkpoint')
  [ "$2" != import ] || unset 'kinds[model]' # the one command that takes it
  if [ ! -e page ]; then
    echo '<!DOCTYPE html><html></html>' >page
    tar czf archive page
    printf '\10\7\22\1p\72\0' >model
    gzip <"$ROOT/test/fixtures/format-1/sgd/step-00000015.safetensors" >packed
  fi
  for file in "${!kinds[@]}"; do fails_with 2 "this is ${kinds[$file]}" "${@/@/$file}"; done
}

test_configs_and_weights_of_the_wrong_kind_are_named() {
  make_idx a 6 1x2x2 3
  write_net format=idx train=a-images train_labels=a-labels
  is_named on_cpu train -c @
  is_named train -w @
  is_named on_cpu test -w @
  is_named "$CTRAIN" import @
  fails_with 2 'ctrain import' train -w model
  fails_with 2 'this is an INI config, not weights; give it with -c' train -w net.ini
  fails_with 2 'this is an IDX file, not an INI config; it is data for `format = idx' on_cpu train -c a-images
}

test_data_of_the_wrong_kind_is_named() {
  make_idx a 6 1x2x2 3
  write_net format=idx train=a-images train_labels=a-labels
  for key in train train_labels mean_file classes; do is_named train --set data.$key=@; done
  write_net
  for format in lmdb folder leela; do is_named train --set data.format=$format --data @; done
  is_named "$CTRAIN" pack @ -o db
  assert_equal "$(echo ./*-lock)" './*-lock'
}

test_records_that_are_no_datums_are_named() {
  make_lmdb db 1:1x2x2:0
  local at
  at=$(LC_ALL=C grep -abo 00000000 db/data.mdb | cut -d : -f 1)
  printf '\200\4' | dd of=db/data.mdb bs=1 seek=$((at + 8)) conv=notrunc status=none
  write_net format=lmdb train=db
  fails_with 2 'not a Caffe Datum, but a Python pickle' train
}
