# shellcheck shell=bash
# shellcheck disable=SC2016 # the programs for jq have variables of their own
# For any format and recipe, `test`, `predict` and the ONNX export agree, from the checkpoint alone.
# RECIPES names other seeds to try.

# pick NAME WORD...: sets the variable to one of the words, by the generator in $state.
pick() {
  state=$(((state * 1103515245 + 12345) % 2147483648))
  local index=$((2 + (state >> 12) % ($# - 1)))
  printf -v "$1" %s "${!index}"
}

# Writes the sets `train` and `held`, and appends their keys to net.ini. Sets $size if all records have one.
draw_source() {
  local format ending spread shape stretch encoded set
  pick channels 1 3 3
  pick format folder folder list lmdb lmdb idx
  pick ending png png jpg pnm
  pick spread 0 9
  pick shape 14x14 13x22 25x16 44x51
  pick stretch '' 15x15 12x17
  pick encoded '' --encoded
  [ "$format" != idx ] || ending=png spread=0
  [ "$format" = lmdb ] || stretch=
  [ "$stretch$encoded$ending" != "${stretch:-none}--encodedjpg" ] || ending=png # a second JPEG would differ from the file
  "$TOOLS/make_scenes" train 12 "${channels}x$shape" "$spread" "$state" "$ending"
  "$TOOLS/make_scenes" held 6 "${channels}x$shape" "$spread" $((state + 1)) "$ending"
  size=$stretch
  [ "$spread" != 0 ] || size=${size:-$shape}
  printf 'class-%s\n' 0 1 2 >names
  case $format in
    folder)
      printf 'class-%s\n' 2 0 1 >names
      printf '%s\n' format=folder train=train test=held classes=names
      ;;
    list)
      for set in train held; do find $set -type f | sort | sed -E 's|.*class-(.).*|& \1|' >$set.txt; done
      printf '%s\n' format=folder train=train.txt test=held.txt classes=names
      ;;
    lmdb)
      for set in train held; do succeeds "$CTRAIN" pack $set -o $set-db ${stretch:+--resize "$stretch"} ${encoded:+"$encoded"}; done
      printf '%s\n' format=lmdb train=train-db test=held-db
      ;;
    idx) printf '%s\n' format=idx classes=names train{=train-images,_labels=train-labels} test{=held-images,_labels=held-labels} ;;
  esac >>net.ini
  local order
  pick order '' channel_order=rgb channel_order=bgr
  [ "$format" = idx ] || [ "$channels" = 1 ] || echo "$order" >>net.ini
}

draw_recipe() {
  local resize crop pad extra normalisation
  pick resize '' '' 11 12x10
  pick crop '' 8 9x7
  pick pad '' '' 2
  pick extra '' mirror=true jitter=0.2 antialias=false resized_crop=0.5
  pick normalisation scale=0.01 'mean=120 std=60' 'mean=90,120,150 std=50,60,70' 'mean_file=mean scale=0.02'
  [ -n "$size$resize" ] || crop=${crop:-8}
  [ "$channels" = 3 ] || normalisation=${normalisation//,[0-9][0-9]*0 / } normalisation=${normalisation%%,*}
  if [ "$extra" = resized_crop=0.5 ]; then
    crop=${crop:-8} pad='' normalisation=${normalisation/mean_file=mean/mean=100}
  fi
  if [[ $normalisation = mean_file* ]]; then
    [ -n "$size$resize" ] || resize=11
    succeeds "$CTRAIN" pack train -o mean-db --resize "${resize:-$size}" --mean mean
  fi
  # shellcheck disable=SC2086
  printf '%s\n' ${resize:+resize=$resize} ${crop:+crop=$crop} ${pad:+pad=$pad} $extra $normalisation >>net.ini
}

check_recipe() {
  local state=$(($1 * 7919)) channels size
  printf '%s\n' '[train]' batch_size=6 steps=4 learning_rate=0.001 '[data]' >net.ini
  draw_source
  draw_recipe
  printf '%s\n' '[conv]' type=conv filters=3 kernel=3 activation=relu '[fc]' type=dense units=3 \
    '[cross_entropy]' type=softmax_loss >>net.ini
  echo "seed $1: $(sed -n '/^\[data\]/,/^\[conv\]/p' net.ini | xargs)"
  local cpu=(--device cpu --threads 1 --deterministic --json)
  succeeds "$CTRAIN" -c net.ini -o run "${cpu[@]}"
  mv stdout train.json
  cp run/last.safetensors alone.safetensors
  rm -rf net.ini names mean mean-db run train train-* train.txt

  "$CTRAIN" test -w alone.safetensors "${cpu[@]}" >test.json
  "$CTRAIN" predict -w alone.safetensors "${cpu[@]}" held/*/* >predict.json
  succeeds "$CTRAIN" export -w alone.safetensors -o net.onnx
  "$TOOLS/run_onnx" net.onnx held/*/* >onnx.json
  assert_near "$(quick_jq .loss test.json)" "$(quick_jq .test.loss train.json)" 1e-6
  assert_near "$(quick_jq .loss test.json)" \
    "$(quick_jq -s 'map((.file | split("/")[1]) as $name | .probabilities[.classes | index($name)] | -log) | add / 6' predict.json)" 1e-5
  assert_near 0 "$(quick_jq -n --slurpfile own predict.json --slurpfile onnx onnx.json '[range(6) as $i | $own[$i] as $line |
    ($onnx[$i] | map(exp)) as $powers | range(3) | $line.probabilities[.] - $powers[$line.labels[.]] / ($powers | add) |
    fabs] | max')" 1e-4
  assert_contains net.onnx "$(quick_jq -rs 'first | [.labels, .classes] | transpose | sort | .[][1]' predict.json)"
}

test_test_predict_and_onnx_agree_on_random_recipes() {
  local seed
  for seed in ${RECIPES:-$(seq 30)}; do
    mkdir "$seed"
    cd "$seed" || return
    check_recipe "$seed"
    cd ..
  done
}
