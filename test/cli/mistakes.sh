# shellcheck shell=bash
# A net that would train to a ruined result is refused, and the honest net beside it is not.
# shellcheck disable=SC2016 # backquotes are the messages' own

SCORES='[fc]|type=dense|units=3'
XENT='[xent]|type=softmax_loss'
BCE='[bce]|type=sigmoid_loss'
MSE='[mse]|type=mse_loss'
ACCURACY='[accuracy]|type=accuracy'

# start LAYERS FLAGS...: two steps of these layers, with | for line ends, on 8x8 images of three classes.
start() {
  [ -f head.ini ] || tiny_config | sed '/^\[conv1\]/,$d' >head.ini
  { cat head.ini && tr '|' '\n' <<<"$1"; } >net.ini
  rm -rf run
  "$CTRAIN" train -c net.ini -o run --device cpu --threads 1 --deterministic --steps 2 "${@:2}"
}

# refused TEXT LAYERS FLAGS...
refused() {
  fails_with 2 "$1" start "${@:2}"
  [ ! -e run/metrics.jsonl ] || fail "a refused run left a log"
}

accepted() {
  succeeds start "$@"
  assert_lacks stderr warning
}

# set_targets ROW ROW: as signed bytes if one is negative, the labels of alternate records.
set_targets() {
  local set count type=8 first second value
  read -ra first <<<"$1"
  read -ra second <<<"$2"
  [[ "$*" != *-* ]] || type=9
  [ -f head.ini ] || tiny_config | sed '/^\[conv1\]/,$d' >head.ini
  for set in train:96 test:30; do
    count=${set#*:}
    local bytes=(0 0 "$type" 2 0 0 0 "$count" 0 0 0 "${#first[@]}") escapes=
    for (( ; count > 0; count -= 2)); do bytes+=("${first[@]}" "${second[@]}"); done
    for value in "${bytes[@]}"; do printf -v escapes '%s\\x%02x' "$escapes" $((value & 255)); done
    printf %b "$escapes" >"${set%:*}-labels"
  done
}

test_a_loss_after_an_activation_that_bounds_its_scores() {
  refused 'reads the `softmax` of [shares]; remove [shares]' "$SCORES|[shares]|type=softmax|$XENT"
  refused '`softmax` of [shares]' "$SCORES|[shares]|type=softmax|[drop]|type=dropout|$XENT"
  refused '`softmax` of [shares]' "$SCORES|[shares]|type=softmax|$BCE"
  refused 'remove `activation` from [fc]' "$SCORES|activation=sigmoid|$BCE"
  refused '`sigmoid` of [fc]' "$SCORES|activation=sigmoid|$XENT"
  refused '`tanh` of [fc]' "$SCORES|activation=tanh|$XENT"
  refused '`relu` of [fc]' "$SCORES|activation=relu|$XENT"
  local map='[conv]|type=conv|filters=3|kernel=3' pool='[pool]|type=avg_pool|global=true'
  refused '`sigmoid` of [conv]' "$map|activation=sigmoid|$pool|$BCE"
  refused '`relu` of [conv]' "$map|activation=relu|$pool|$BCE"
  refused 'layer after [blocks]' "[blocks]|type=residual|filters=3|$pool|$BCE"
  accepted "$map|activation=relu|$pool|$XENT"
  accepted "$SCORES|[shares]|type=softmax|$XENT|input=fc|$ACCURACY"
  accepted "$SCORES|[shares]|type=softmax|$MSE"
}

test_layers_between_an_activation_and_a_loss() {
  local map='[conv]|type=conv|filters=3|kernel=3' pool='[pool]|type=avg_pool|global=true' layer
  refused '`softmax` of [shares]' "$SCORES|[shares]|type=softmax|[flat]|type=reshape|$XENT"
  refused '`sigmoid` of [fc]' "[fc]|type=dense|units=6|activation=sigmoid|[half]|type=slice|count=3|$XENT"
  accepted "$map|activation=relu|$pool|[flat]|type=reshape|$XENT"
  accepted "$SCORES|activation=prelu|$XENT"
  for layer in scale 'scale|learn=false|factor=30' layer_norm batch_norm 'mul|input=fc,fc'; do
    accepted "$SCORES|activation=tanh|[last]|type=$layer|$XENT"
  done
  set_targets '-2 1 1' '1 -2 -2'
  refused 'yields only -1 to' "$SCORES|activation=elu|$MSE"
  accepted "$SCORES|activation=elu|alpha=2|$MSE"
}

test_a_norm_over_one_value_of_a_record() {
  refused 'each value of its 3x1x1 input by itself' "$SCORES|[norm]|type=instance_norm|$XENT"
  refused 'each value of its 1x8x8 input by itself' "[norm]|type=layer_norm|$SCORES|$XENT"
  accepted "[norm]|type=instance_norm|$SCORES|[last]|type=group_norm|groups=1|$XENT" --batch-size 1
}

test_factors_that_start_at_zero() {
  local hidden='[hidden]|type=dense|units=4'
  refused 'use `factor = 1`' "$hidden|[gamma]|type=scale|factor=0|activation=relu|$SCORES|$XENT"
  refused 'use `gamma_init = 1`' "$hidden|[norm]|type=layer_norm|gamma_init=0|activation=relu|$SCORES|$XENT"
  refused 'use `init = he`' "$hidden|init=constant|[norm]|type=layer_norm|activation=relu|$SCORES|$XENT"
  accepted "$hidden|[gamma]|type=scale|factor=0|[sum]|type=add|input=gamma,hidden|activation=relu|$SCORES|$XENT"
  accepted "$hidden|[gamma]|type=scale|factor=0, 1, 2, 3|activation=relu|$SCORES|$XENT"
  accepted "$hidden|activation=prelu|slope=0|[relu]|type=relu|$SCORES|$XENT"
  accepted "$hidden|init=constant|init_mean=1|[apart]|type=scale|factor=1, 2, 3, 4|$SCORES|init=constant|$XENT"
}

test_a_map_is_not_taken_for_more_classes() {
  refused 'the 3x2x2 map of [conv] as 12 classes, but the labels are 0 to 2' "[conv]|type=conv|filters=3|kernel=7|$XENT"
  refused 'the 1x4x4 map' "[conv]|type=conv|filters=1|kernel=5|$BCE"
  accepted "[conv]|type=conv|filters=3|kernel=8|$XENT"
  accepted "[fc]|type=dense|units=1000|$XENT"
  make_idx board 3 1x19x19 3
  printf '\0\0\x0c\x01\0\0\0\x03\0\0\0\0\0\0\0\x48\0\0\x01\x68' >board-labels # 0, 72 and 360
  accepted "[conv]|type=conv|filters=1|kernel=1|$XENT|$ACCURACY" --set data.shape=1x19x19 --set data.test= \
    --set data.test_labels= --set data.train=board-images --set data.train_labels=board-labels
}

test_scores_that_cannot_tell_the_classes_apart() {
  refused 'softmax is always 1' "[fc]|type=dense|units=1|$XENT"
  refused 'softmax of one channel' "[fc]|type=dense|units=1|[share]|type=softmax|$MSE"
  refused 'nothing of the label' "$SCORES|$XENT|label_smoothing=1"
  printf '%s\n' ant bee cat dog >names
  refused 'has 4 classes (`ant` to `dog`); make [fc] yield 4' "$SCORES|$XENT" --set data.classes=names
  make_idx train 96 1x8x8 1
  refused 'all 96 training records have the label 0' "$SCORES|$XENT"
  refused 'ignores every training record' "$SCORES|$XENT|ignore_label=0"
}

test_targets_outside_a_losses_range() {
  refused 'outside the range 0 to 1' "[fc]|type=dense|units=1|$BCE"
  refused '`data`, after `mean` and `scale`, runs from -' "[fc]|type=dense|units=64|$BCE|target=data"
  accepted "[fc]|type=dense|units=64|$BCE|target=data" --set data.mean=0 --set data.scale=0.00392
  set_targets '0 255 0' '255 0 0'
  refused 'runs from 0 to 255' "$SCORES|$BCE"
  refused 'runs from 0 to 255' "$SCORES|$XENT"
  refused 'the `sigmoid` of [fc] yields only 0 to 1' "$SCORES|activation=sigmoid|$MSE"
  accepted "$SCORES|activation=relu|$MSE"
  set_targets '-1 1 1' '1 -1 -1'
  refused 'runs from -1 to 1' "$SCORES|$BCE"
  refused 'the `relu` of [fc]' "$SCORES|activation=relu|$MSE"
  refused '`ignore_label` needs class numbers' "$SCORES|$MSE|ignore_label=-1"
  accepted "$SCORES|activation=tanh|$MSE"
  set_targets '1 1 0' '0 0 1'
  refused 'add up to between 1 and 2' "$SCORES|$XENT"
  accepted "$SCORES|$BCE"
}

test_a_teacher_must_give_probabilities() {
  local teacher='[teacher]|type=dense|units=3|lr_mult=0|init=he'
  refused 'yields free scores' "$teacher|$SCORES|input=data|$XENT|target=teacher"
  accepted "$teacher|[shares]|type=softmax|$SCORES|input=data|$XENT|target=shares|$ACCURACY|target=teacher"
}

test_an_accuracy_that_means_nothing() {
  refused 'every answer is right' "$SCORES|$XENT|$ACCURACY|top_k=3"
  succeeds start "$SCORES|$XENT|$ACCURACY|[top5]|type=accuracy|top_k=5"
  assert_contains stderr 'always 1; read [accuracy]'
  refused 'every answer is right' "$SCORES|$XENT|$ACCURACY|[top5]|type=accuracy|top_k=5" --set train.monitor=top5
  refused 'reads one score' "[fc]|type=dense|units=1|$BCE|$ACCURACY"
  refused 'needs one class a record' "[fc]|type=dense|units=64|$MSE|target=data|$ACCURACY|target=data"
  set_targets '1 1 0' '0 1 1'
  refused 'needs one class a record' "$SCORES|$BCE|$ACCURACY"
  set_targets '3 20 7' '9 1 4'
  refused 'needs one class a record' "$SCORES|$MSE|$ACCURACY"
  set_targets '1 1 0 0' '0 0 0 1'
  refused 'needs one class a record' "[mask]|type=conv|filters=1|kernel=7|$BCE|$ACCURACY"
  set_targets '1 0 0' '0 0 1'
  accepted "$SCORES|$BCE|$ACCURACY"
  accepted "$SCORES|$XENT|$ACCURACY"
}

test_a_batch_norm_over_one_value() {
  local net="[hidden]|type=conv|filters=4|kernel=8|batch_norm=true|$SCORES|$XENT"
  refused '`hidden.bn` would see one value' "$net" --set train.batch_size=1
  refused '8 in 5 parts (`micro_batches`); make `batch_size` at least 10' "$net" --set train.micro_batches=5
  refused 'never get the statistics' "$net" --set hidden.update_rate=0
  refused 'averaged at once' "[norm]|type=batch_norm|[mean]|type=avg_pool|global=true|$SCORES|$XENT" --set train.batch_size=1
  accepted "$net" --set train.batch_size=2
  accepted "$net" --set train.batch_size=1 --set hidden.kernel=3
  accepted "$net" --set train.batch_size=1 --set hidden.frozen=true
}

test_weights_that_would_not_learn() {
  refused '[idle] leads to no loss' "[idle]|type=dense|units=4|$SCORES|input=data|$XENT"
  refused 'nothing would learn' "$SCORES|lr_mult=0|init=he|$XENT"
  refused 'nothing would learn' "$SCORES|$XENT|weight=0"
  accepted "$SCORES|$XENT|[side]|type=dense|input=data|units=3|[off]|type=softmax_loss|weight=0"
  cp run/last.safetensors trained.safetensors
  refused '`fresh = false`, so it needs trained values' "$SCORES|fresh=false|$XENT"
  succeeds start "$SCORES|fresh=false|$XENT" -w trained.safetensors
}

test_start_values_from_which_nothing_is_learnt() {
  local hidden='[hidden]|type=dense|units=4'
  refused '4 outputs would stay alike' "$hidden|init=constant|init_mean=0.1|activation=tanh|$SCORES|init=constant|$XENT"
  refused '4 outputs would stay alike' "$hidden|init=gaussian|init_std=0|$SCORES|init=constant|$XENT"
  refused '[hidden] starts at 0 before a ReLU' "$hidden|init=constant|activation=relu|$SCORES|$XENT"
  refused '[hidden] starts at 0 before a ReLU' "$hidden|init=constant|activation=relu6|$SCORES|$XENT"
  refused 'gamma_init = 1' "$hidden|[norm]|type=batch_norm|gamma_init=0|activation=relu|$SCORES|$XENT"
  accepted "$hidden|activation=relu|$SCORES|init=constant|$XENT"
  accepted "[blocks]|type=residual|filters=2|zero_init=true|$SCORES|$XENT"
  cp run/last.safetensors trained.safetensors
  accepted "[blocks]|type=residual|filters=2|init=constant|$SCORES|init=constant|$XENT" -w trained.safetensors
}

test_a_metric_is_not_named_like_a_field_of_the_tests() {
  refused "a test's results use that name" "$SCORES|$XENT|[skipped]|type=accuracy"
}

test_a_trained_net_is_not_refused() {
  accepted "$SCORES|$XENT|$ACCURACY"
  succeeds "$CTRAIN" test -w run/last.safetensors --device cpu --set accuracy.top_k=3 --json
  assert_json stdout '.[0].accuracy == 1'
}

test_every_shipped_config_passes() {
  local config
  for config in "$ROOT"/configs/*.ini "$ROOT"/scripts/*.ini; do
    succeeds "$CTRAIN" check -c "$config" --no-data --device cpu --deterministic --batch-size 2 --set train.micro_batches=1
  done
}

test_a_flat_map_of_targets_does_not_move_with_its_image() {
  local net="[map]|type=conv|filters=1|kernel=1|stride=4|$MSE"
  set_targets '0 1 0 1' '1 0 0 1'
  refused 'would move or cut a record' "$net" --set data.mirror=true
  accepted "$net"
}
