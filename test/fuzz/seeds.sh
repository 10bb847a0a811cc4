# shellcheck shell=bash
# Sound inputs for the fuzzers to start from. seeds_NAME writes them into the working folder.

# Each argument is bytes in hexadecimal.
bytes() { printf '%b' "$(tr -d ' ' <<<"$*" | sed 's/../\\x&/g')"; }
repeat() { for ((i = 0; i < $1; i++)); do printf '%b' "$2"; done; }

seeds_config() {
  cp "$ROOT"/configs/*.ini .
  # shellcheck disable=SC2016
  printf '%s\n' 'include = lenet' 'remove = data, train.steps' 'remove_from = conv2' '[u]' 'type = block' \
    'parameters = f, skip = data, k = if($f > 2 and not $earlier, 3, 1)' '[u.c]' 'type = conv' 'kernel = 1 x $k' \
    'filters = multiple($f * $channels / 4, 2)' 'pad = same' '[u.s]' 'type = concat' 'when = $skip != none' \
    'input = c, $input' '[v]' 'type = block' '[v.u]' 'type = u' 'repeat = 2' 'f = each(1, -$index + 4)' '[a]' 'type = v' \
    'before = conv1' '[a.u.1.c]' 'pad = ""' 'kernel = 1' >blocks
  printf '%b' '\xef\xbb\xbf[Train] ; c\r\n a = 1e3 # c\r\nb: "x""y"\r\nc = 3x4x5\r\nd = 1h30m\r\ne = 1, 2.5\r\nf = 1.5GiB\r\n' >values
  local layer
  for layer in 'conv\nfilters = 6\nkernel = 1x3\ngroups = 3\ndilation = 2\npad = same\nbatch_norm = true' \
    'max_pool\nkernel = 3\nstride = 2\npad = 1\nrounding = ceil' 'avg_pool\nglobal = true' 'lrn\nregion = within\nsize = 3' \
    'residual\nblocks = 2\nfilters = 8\nstride = 2\nstyle = bottleneck' 'concat\ninput = data, data' \
    'add\ninput = data, data\nactivation = gelu' 'dropout\nrate = 0.2' 'batch_norm\nepsilon = 1e-3' softmax; do
    printf '%b' "[a]\ntype = $layer\n[b]\ntype = dense\nunits = 4\n[c]\ntype = mse_loss\n[d]\ntype = accuracy\ntop_k = 2\n" \
      >"${layer%%\\*}"
  done
}

seeds_idx() {
  bytes 00000801 00000002 0001 >labels
  bytes 00000803 00000001 00000002 00000002 00010203 >images
  bytes 00000d04 00000001 00000002 00000001 00000001 3f800000 bf000000 >floats
}

seeds_datum() {
  bytes 0801 1002 1802 2204 00010203 2807 >raw
  bytes 0801 1001 1802 2801 350000803f 35000000bf >floats
  "$TOOLS/make_encoded_datums"
}

seeds_image() { cp "$ROOT"/test/fixtures/images/*.{jpg,png,bmp,tif,webp,gif,p?m} "$ROOT"/test/fixtures/masks/*.tif .; }

seeds_chunk() {
  local record
  record="$(repeat 16 "8$(repeat 90 0)\n")\n0\n0.25 7.5e-01$(repeat 360 ' 0')\n-1\n"
  repeat 2 "$record" >text
  sed 's/$/\r/' text >windows
  { bytes 01000000 0000803f && repeat $((361 * 4 + 722)) '\0' && bytes 0001; } >binary
}

seeds_safetensors() {
  local header='{"__metadata__":{"step":"1","config.hex":"ff41"},"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},'
  header+='"b":{"dtype":"BF16","shape":[],"data_offsets":[8,10]},"c":{"dtype":"F16","shape":[1],"data_offsets":[10,12]}}'
  { bytes "$(printf %02x ${#header})00000000000000" && printf %s "$header" && bytes 0000803f 000000bf 803f 003c; } >small
}

seeds_prototxt() {
  cp "$ROOT"/test/fixtures/caffe/{elementwise,per_channel,reshaping,fcn/net}.prototxt .
  cat >net <<'END'
name: "net" # comment
layer { name: 'a\n\x41\101' "b" type: "Convolution" param < lr_mult: 1e-2f >
  convolution_param: { kernel_size: [3, 0x1f]; bias_term: false, pad: -010 } include { phase: TEST } }
END
}

seeds_caffemodel() {
  local values='2a08 0000803f 000000bf'
  bytes 0a016e a20618 0a0161 120149 3a10 3a04 0a020102 "$values" >layer
  bytes 1217 220161 3212 0801 1001 1801 2002 "$values" >old_layer
  bytes 0801 1001 1801 2002 "$values" >mean
}

seeds_leelaz() {
  printf '1\n*162*\n0.5\n-1e-3\n1\n*2*\n0 0\n0 0\n1 1\n*261364*\n*362*\n1\n0\n0\n1\n*92416*\n*256*\n*256*\n0\n' >no_blocks
  printf '2\r\n*162*\r\n0.5\r\n' >start
}

seeds_table() {
  printf '%b' '0sep=;\r\nPets\r\n;file;pet\r\n0;a.jpg;"sea\nlion"\r\n1;b.jpg;cat\r\n;Total;2\r\n' >names
  printf '%b' '0file,tags\na.jpg,cat dog\nb.jpg,cat\nc.jpg,dog\nd.jpg,\n' >tags
  printf '%b' "0file,ids\na.jpg,\"['x', 2]\"\nb.jpg,[]\n" >lists
  printf '%b' '0file\tcat\tdog\na.jpg\tTRUE\t0\nb.jpg\t1.0\tx\n' >columns
  printf '%b' '0file;x;y\na.jpg;1.234,5;-2e3\nb.jpg;1 000;,5\n' >numbers
  printf '%b' '0a.jpg,1\nb.jpg,0\na.jpg,1\n' >classes
}

seeds_onnx() { cp "$ROOT"/test/fixtures/import/{,faulty/}*.onnx . && cp --backup "$ROOT"/test/fixtures/import/segmenters/*.onnx .; }
