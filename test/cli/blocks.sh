# shellcheck shell=bash disable=SC2016
# Blocks and includes through the commands: flags, resuming, paths, and the nets that ship in blocks.

ON_CPU=(--device cpu --threads 1 --deterministic)

train() { "$CTRAIN" "${ON_CPU[@]}" "$@"; }

# Writes net.ini, in which [stage] is two inverted residual blocks.
block_config() {
  {
    cat <<'END'
[inverted]
type = block
parameters = filters, stride = 1, expand = 2

[inverted.wide]
type = conv
when = $expand != 1
filters = $expand * $channels      ; $channels is the block's input
kernel = 1
batch_norm = true
activation = relu6

[inverted.narrow]
type = conv
filters = $filters
kernel = 3
stride = $stride
pad = same

[inverted.sum]
type = add
when = $stride == 1 and $filters == $channels
input = narrow, $input

END
    tiny_config | sed '/^shape/d; s/^steps = 40/steps = 6/; /^\[conv1\]/,/^kernel = 2/c [stage]\ntype = inverted\nfilters = 4\nstride = 2\nrepeat = 2'
  } >net.ini
}

# value FILE SECTION KEY
value() { sed -n "/^\[$2\]$/,/^$/s/^$3 = //p" "$1"; }

test_a_run_stores_the_expansion_and_stands_alone() {
  block_config
  succeeds "$CTRAIN" expand -c net.ini
  mv stdout flat.ini
  assert_equal "$(grep '^\[stage' flat.ini | xargs)" '[stage.0.wide] [stage.0.narrow] [stage.1.wide] [stage.1.narrow] [stage.1.sum]'
  assert_equal "$(value flat.ini stage.0.wide filters) $(value flat.ini stage.1.wide filters)" '2 8'
  succeeds train -c net.ini -o blocks
  succeeds train -c flat.ini -o flat
  assert_same blocks/config.ini flat/config.ini
  assert_same blocks/last.safetensors flat/last.safetensors
  succeeds "$CTRAIN" test -c net.ini -w blocks/last.safetensors "${ON_CPU[@]}"
  succeeds "$CTRAIN" time -c net.ini --seconds 0.001 "${ON_CPU[@]}"
  rm net.ini
  succeeds "$CTRAIN" test -w blocks/last.safetensors "${ON_CPU[@]}"
}

test_set_reaches_a_default_a_use_and_an_expanded_layer() {
  block_config
  succeeds "$CTRAIN" expand -c net.ini --set inverted.expand=3 --set stage.filters=5 --set inverted.narrow.kernel=1 \
    --set stage.1.narrow.lr_mult=2 --set stage.0.wide.activation= --set stage.stride=
  assert_equal "$(value stdout stage.1.wide filters) $(value stdout stage.0.narrow stride)" '15 1'
  assert_equal "$(value stdout stage.1.narrow kernel) $(value stdout stage.1.narrow lr_mult)" '1 2'
  assert_equal "$(grep -c -e lr_mult -e relu6 stdout)" 2
  fails_with 2 'did you mean `expand`' "$CTRAIN" expand -c net.ini --set inverted.expnad=3
  fails_with 2 'did you mean [stage.1.wide]' "$CTRAIN" expand -c net.ini --set stage.1.wid.kernel=3
  fails_with 2 'did you mean [inverted.wide]' "$CTRAIN" expand -c net.ini --set inverted.wid.kernel=3
  fails_with 2 'did you mean the block `inverted`' "$CTRAIN" expand -c net.ini --set stage.type=invertd
  fails_with 2 "net.ini:15 (used at net.ini:40 with a flag's \`filters\`): [stage.0.narrow]" "$CTRAIN" expand -c net.ini \
    --set stage.filters=0
}

test_a_resumed_run_keeps_its_flags_with_or_without_the_file() {
  block_config
  local flags=(--set inverted.expand=3 --set stage.repeat=3 --set stage.stride= --set stage.1.narrow.lr_mult=2
    --set stage.0.wide.activation= --set fc1.bias=false)
  succeeds train -c net.ini -o whole "${flags[@]}"
  succeeds train -c net.ini -o run "${flags[@]}" --stop-at 1
  succeeds train -c net.ini -o run --resume "${flags[@]}" --stop-at 2
  succeeds train -c net.ini -o run --resume --stop-at 3
  succeeds train -o run --resume --stop-at 4
  succeeds train -c run/config.ini -o run --resume --stop-at 5
  succeeds train -c net.ini -o run --resume
  assert_lacks stderr changed
  assert_same whole/last.safetensors run/last.safetensors
}

test_an_edited_block_never_changes_a_trained_net() {
  block_config
  succeeds train -c net.ini -o run --stop-at 2
  sed -i 's/relu6/silu/' net.ini
  fails_with 2 'net.ini:11 (used at net.ini:40): [stage.0.wide] cannot resume a changed net' train -c net.ini -o run --resume
  fails_with 2 'was relu6' "$CTRAIN" test -c net.ini -w run/last.safetensors
  succeeds train -o run --resume
  assert_lacks run/config.ini silu
}

test_blocks_are_expanded_again_for_the_channels_that_weights_ask_for() {
  block_config
  mkdir -p images/{a,b}
  cp "$ROOT"/test/fixtures/images/colour.bmp images/a
  cp "$ROOT"/test/fixtures/images/lossy.webp images/b
  printf 'include = net.ini\nremove = data\n[data]\nformat = folder\ntrain = images\nresize = 8x8\nscale = 0.004\n' >images.ini
  printf '[stage]\nexpand = 1\n[inverted.narrow]\nlr_mult = $channels\n[fc1]\nunits = 2\n' >>images.ini
  succeeds train -c images.ini -o grey --set data.channels=1 --steps 1
  succeeds train -c images.ini -o tuned -w grey/last.safetensors --steps 1
  assert_contains stderr 'decoded to that' ' 0 fresh, 0 unused'
  assert_equal "$(value tuned/config.ini stage.0.narrow lr_mult)" 1
}

test_paths_start_from_the_file_that_names_them() {
  mkdir -p 'base dir' mine/more
  (cd 'base dir' && block_config && make_idx ../mine/own 30 1x8x8 3 3)
  echo 'include = ../../base dir/net.ini' >mine/more/between.ini
  printf 'include = more/between.ini\n[train]\nepochs = 1\n[data]\ntest = own-images\ntest_labels = own-labels\n' >mine/net.ini
  succeeds train -c mine/net.ini -o run
  [ "$(value run/config.ini data train)" -ef 'base dir/train-images' ] || fail 'train is elsewhere'
  [ "$(value run/config.ini data test)" -ef mine/own-images ] || fail 'test is elsewhere'
  assert_equal "$(value run/config.ini train steps)" ''
  succeeds "$CTRAIN" expand -c <(echo 'include = base dir/net.ini')
  [ "$(value stdout data train)" -ef 'base dir/train-images' ] || fail 'from a pipe, train is elsewhere'
  rm 'base dir/train-images'
  fails_with 2 'base dir/train-images' train -c mine/net.ini -o lost
}

test_a_removal_keeps_the_changes_to_the_layers_that_stay() {
  block_config
  printf 'include = net.ini\n[stage.0.wide]\nlr_mult = 3\n' >tuned.ini
  printf 'include = tuned.ini\nremove_from = fc1\n' >cut.ini
  succeeds "$CTRAIN" expand -c cut.ini
  assert_equal "$(value stdout stage.0.wide lr_mult) $(value stdout fc1 type)" '3 '
  local removal
  for removal in remove remove_from; do
    printf 'include = tuned.ini\n%s = stage\n[f]\ntype = tanh\n' $removal >cut.ini
    succeeds "$CTRAIN" expand -c cut.ini
    assert_lacks stdout stage
  done
}

test_slips_with_includes_are_refused() {
  block_config
  refused() {
    printf '%b' "$1" >mine.ini
    exits_with 2 "$CTRAIN" expand -c mine.ini
    assert_contains stderr "${@:2}"
  }
  echo 'include = ./mine.ini' >back.ini
  refused 'include = back.ini' 'back.ini:1:' circle
  refused 'include = resnet18.ini' 'mine.ini:1:' 'write `include = resnet18`'
  refused 'include = net.ini, back.ini' 'a line of its own'
  refused 'include = train-images.ini' 'mine.ini:1: train-images.ini'
  refused '[train]\ninclude = net.ini' 'above the first section'
  refused 'include = net.ini\n[stgae]\nfilters = 3' 'mine.ini:2:' 'did you mean [stage]'
  refused 'include = net.ini\n[stage]\nfilters = 0' 'net.ini:15 (used at net.ini:40 and mine.ini:3)'
  refused 'include = net.ini\n[inverted.sum]\ntype = ad' 'mine.ini:3 (used at net.ini:40)'
  refused 'include = net.ini\n[train]\nbatch_size = x' 'mine.ini:3:'
  refused 'include = net.ini\n[a.b]\ntype = relu\n[a]\ntype = block' 'would take the earlier [a.b]'
  refused 'include = net.ini\n[inverted.1]\ntype = inverted' 'cannot use itself'
  refused 'include = net.ini\n[label]\ntype = inverted\nfilters = 3' 'mine.ini:2: [label] cannot name a layer'
  local i
  for i in {0..64}; do printf 'include = %s.ini\n' $((i + 1)) $((i + 1)) >"$i.ini"; done
  refused 'include = 0.ini' 'more than 64 files'
  printf 'include = net.ini\n[spare]\ntype = block\n[spare.f]\ntype = relu\n' >mine.ini
  succeeds "$CTRAIN" expand -c mine.ini
  assert_contains stderr 'mine.ini:2: [spare] defines a block that nothing uses'
}

test_no_command_writes_over_an_included_file() {
  block_config
  cp net.ini kept.ini
  echo 'include = net.ini' >mine.ini
  succeeds train -c mine.ini -o run --stop-at 2
  fails_with 2 'replace the input' "$CTRAIN" export -c mine.ini -w run/last.safetensors --format onnx -o net.ini --force
  assert_same net.ini kept.ini
  printf 'include = run/config.ini\n[train]\nsteps = 9\n' >more.ini
  fails_with 2 'which this run would write over' train -c more.ini -o run --resume
  succeeds train -c more.ini -o other
}

test_a_lone_executable_includes_a_shipped_net() {
  cp "$CTRAIN" lone
  tiny_config | sed '/^\[conv1\]/,$d; s/^steps = 40/steps = 2\nwarmup_steps = 0/' >own.ini
  printf 'include = mobilenetv2\nremove = data\ninclude = own.ini\n[classifier]\nunits = 3\n' >net.ini
  succeeds ./lone -c net.ini -o run "${ON_CPU[@]}"
  assert_equal "$(value run/config.ini blocks.6.0.conv_pwl filters) $(value run/config.ini classifier units)" '320 3'
}

test_ways_of_saving_and_typing_blocks_agree() {
  block_config
  echo 'include = typed.ini' >clean.ini
  cp net.ini typed.ini
  "$CTRAIN" expand -c clean.ini >expected
  local edit
  for edit in '1s/^/\xEF\xBB\xBF/; s/$/\r/' 's/^[a-z_]+|\$[a-z]+|inverted$/\U&/g' 's/ *([=*,]|[!=]=) */\1/g' \
    '/^(when|param|filters)/s/ /\xC2\xA0/g' 's/^param.*/&,/' 's/= (.*narrow, .*)/= "\1"/'; do
    sed -E "$edit" net.ini >typed.ini
    ! cmp -s net.ini typed.ini || fail "$edit changes nothing"
    succeeds "$CTRAIN" expand -c clean.ini
    assert_same expected stdout
  done
}

# The counts, and the checksums of the sorted names, are those of timm's models. scripts/peer/timm_nets.py compares values.
test_shipped_nets_have_the_tensors_of_timm() {
  local net parameters names
  make_idx few 2 3x32x32 2 1
  while read -r net parameters names; do
    printf 'include = %s\nremove = data\n[data]\nformat = idx\ntrain = few-images\ntrain_labels = few-labels\n' "$net" >net.ini
    succeeds train -c net.ini -o "$net" --steps 0 -b 2 --set train.average=none --set data.scale=0.004
    assert_contains stderr "net: $parameters parameters"
    head -c $((8 + $(header_bytes "$net/last.safetensors"))) "$net/last.safetensors" | tail -c +9 >header
    assert_equal "$(jq -r 'keys[] | select(test("^(optimizer|__)") | not)' header | cksum | cut -d ' ' -f 1)" "$names"
    rm -r "$net"
  done <<'END'
mobilenetv2 3504872 2213768956
mobilenetv3 5483032 1522569242
efficientnet-b0 5288548 1761398062
convnext 28589128 1720443686
convnext-atto 3695520 1562916168
END
}

# write_tensor NAME SHAPE: six floats.
write_tensor() {
  local header="{\"$1\":{\"dtype\":\"F32\",\"shape\":[$2],\"data_offsets\":[0,24]}}"
  { printf '%b' "\\x$(printf %02x ${#header})\\0\\0\\0\\0\\0\\0\\0" "$header" && head -c 24 /dev/zero; } >one.safetensors
}

test_a_loaded_tensor_may_differ_by_axes_of_size_1() {
  printf '[data]\nformat = idx\nshape = 1x8x8\n[c]\ntype = conv\nfilters = 2\nkernel = 1x3\nbias = false\n' >net.ini
  local shape check=("$CTRAIN" check -c net.ini -w one.safetensors --no-data -b 1 "${ON_CPU[@]}")
  for shape in 2,1,1,3 2,3 2,1,3 1,2,1,1,3; do
    write_tensor c.weight $shape
    succeeds "${check[@]}"
    assert_contains stderr '1 tensors loaded, 0 fresh'
  done
  for shape in 2,1,3,1 3,2 6; do
    write_tensor c.weight $shape
    fails_with 2 'no tensor matches' "${check[@]}"
  done
  write_tensor c.weight 2,3
  printf 'include = net.ini\n[norm]\ntype = instance_norm\nbefore = c\n' >normed.ini
  fails_with 2 '[norm] would start from new values' "${check[@]}" -c normed.ini
}
