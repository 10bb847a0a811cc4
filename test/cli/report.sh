# shellcheck shell=bash
# report.html and the TensorBoard events of a run.

# The points of a chart's curve: count_points TITLE SERIES
count_points() { grep -F "<b>$1</b>" run/report.html | grep -oP "<g class=\"$2\">.*?</g>" | grep -o '<circle' | wc -l; }

test_the_report_holds_a_resumed_runs_whole_history() {
  tiny_config >net.ini
  local train=("$CTRAIN" -c net.ini -o run --resume --deterministic --set train.test_every=10 --set train.average=ema)
  succeeds "${train[@]}" --stop-at 20
  assert_contains run/report.html 'outcome stopped">stopped by --stop-at'
  succeeds "${train[@]}"
  assert_contains run/report.html 'outcome finished' "<td>conv1</td>" "Confusion matrix" "</html>"
  assert_lacks run/report.html refresh nan% inf%
  for title in loss accuracy "learning rate" "samples a second" memory; do
    assert_equal "$(count_points "$title" train)" 4
  done
  assert_equal "$(count_points accuracy test) $(count_points accuracy averaged)" "4 4"
  grep -oP 'rgba\([^>]*>\K\d+' run/report.html >cells
  assert_json cells 'add == 30'
  local events=(run/events.out.tfevents.*)
  assert_equal ${#events[@]} 2
  assert_contains "${events[1]}" brain.Event:2 train/loss test/accuracy averaged/accuracy
}

test_names_stay_text_and_the_page_asks_for_nothing() {
  local folder='<img src=x>&run'
  tiny_config | sed 's/^\[accuracy\]/[<i>right]/' >net.ini
  printf '%s\n' '<script>alert(1)</script>' 'R&D "quoted"' 'löwenzahn' >'<b>classes'
  succeeds "$CTRAIN" -c net.ini -o "$folder" --deterministic --set 'data.classes=<b>classes'
  cp "$folder/report.html" page
  assert_contains page '&#60;script&#62;' 'R&#38;D &#34;quoted&#34;' löwenzahn '&#60;img' '&#60;i&#62;right' \
    '&#60;b&#62;classes' "default-src 'none'"
  assert_lacks page '<script' '<img' '<i>' '<b>classes' '<link' 'href=' 'url(' '@import' '://'
}

test_many_classes_list_their_commonest_mistakes() {
  tiny_config | sed 's/^units = 3/units = 40/' >net.ini
  make_idx test 200 1x8x8 40 2
  succeeds "$CTRAIN" -c net.ini -o run --deterministic
  assert_contains run/report.html "commonest mistakes among 40 classes"
}

test_the_page_stays_small_and_says_why_a_run_failed() {
  tiny_config >net.ini
  succeeds "$CTRAIN" -c net.ini -o run --deterministic --threads 1 --steps 3000 --set train.log_every=1 --quiet
  [ "$(wc -c <run/report.html)" -lt 150000 ] || fail "the page has $(wc -c <run/report.html) bytes"
  exits_with 3 "$CTRAIN" -c net.ini -o diverged --deterministic --learning-rate 1e30
  assert_contains diverged/report.html "outcome failed" finite
  assert_lacks diverged/report.html nan% inf% refresh
}
