# shellcheck shell=bash
# The pages as a real browser lays them out.

# inspect PAGE...: what test/support/inspect_pages.html finds goes to ./found. No host name resolves.
inspect() {
  local IFS=,
  cp "$ROOT/test/support/inspect_pages.html" .
  HOME=$PWD succeeds chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run \
    --disable-background-networking --disable-component-update '--host-resolver-rules=MAP * ~NOTFOUND' \
    --user-data-dir=profile --allow-file-access-from-files --dump-dom "file://$PWD/inspect_pages.html#$*"
  grep -oP '<pre id="result">\K\[.*\](?=</pre>)' stdout | jq '.[]' >found
}

test_the_pages_look_right_in_chromium() {
  need chromium
  local long=a-name-that-goes-on-and-on-without-a-space-in-it-for-longer-than-any-phone-is-wide
  "$TOOLS/make_scenes" images 12 3x80x80 0 1 jpg
  cp -r images/class-0 "images/<b>$long"
  mv images/class-1 'images/löwenzahn 向日葵'
  tiny_config | sed "s/^\[accuracy\]/[$long]/" >grey.ini
  sed '/^format/s/idx/folder/; /^shape\|_labels/d; s/-images$/.d/; s/^units = 3/units = 4/' grey.ini >colour.ini
  succeeds "$CTRAIN" -c colour.ini -o "$long" --deterministic --data images --test-data images --steps 4
  succeeds "$CTRAIN" -c grey.ini -o late --deterministic --start-step 1000000 --steps 1000040 --set train.average=ema \
    --set train.test_every=10
  succeeds "$CTRAIN" compare late "$long" -o compared.html
  "$TOOLS/make_masks" discs 8 30x50 classes=3 mixed=true border=true
  printf '%s\n' ground "<b>$long" 'löwenzahn 向日葵' >names.txt
  printf '%s\n' '[train]' batch_size=8 steps=2 learning_rate=0.001 '[data]' format=folder crop=24 classes=names.txt \
    {train,test}=discs/images {train,test}_labels=discs/masks '[scores]' type=conv kernel=1 filters=classes \
    '[cross_entropy]' type=softmax_loss ignore_label=255 >masks.ini
  succeeds "$CTRAIN" -c masks.ini -o masks --deterministic
  sed 's|<h1>|<div style="width:2000px">.</div><img src="missing.png"><style>text{font-size:60px}</style>&|' \
    late/report.html >faulty.html

  inspect "$long/report.html" late/report.html compared.html faulty.html masks/report.html
  assert_json found 'map(select(.name != "faulty.html") | .faults) == [range(8) | []]'
  assert_json found '.[0] | .charts == 5 and .images > 8 and (.text | contains("<b>a-name") and contains("löwenzahn 向日葵"))'
  assert_json found '.[2].images >= 8 and .[4].charts >= 7'
  assert_json found '.[8] | .images == 8 * 3 + 8 * 2 and (.text | contains("Prediction") and contains("<b>a-name"))'
  assert_json found '.[6].faults | map(sub(":.*"; "")) |
    contains(["an image does not decode", "overlap", "reaches out", "sticks out", "the page is too wide"])'
}
