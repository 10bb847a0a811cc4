# shellcheck shell=bash
# Leela Zero's chunks as users name them, sound and not.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

# records COUNT [WINNER]: text records with one stone, on the point that is played, which is the record's number.
records() {
  awk -v count="$1" -v winner="${2:-1}" 'BEGIN {
    for (n = 0; n < count; n++) {
      for (plane = 0; plane < 16; plane++) {
        for (k = 0; k < 91; k++) printf "%d", plane == 0 && k == int(n / 4) ? 2 ^ (3 - n % 4) : 0
        print ""
      }
      print n % 2
      for (move = 0; move < 362; move++) printf "%d%s", move == n, move < 361 ? " " : "\n"
      print winner
    }
  }'
}

# write_go_net KEY=VALUE...
write_go_net() {
  printf '%s\n' '[train]' batch_size=4 steps=2 learning_rate=0.01 '[data]' format=leela "$@" \
    '[stem]' type=conv filters=1 kernel=1 '[moves]' type=dense units=362 '[policy_loss]' type=softmax_loss target=policy \
    '[value]' type=dense input=stem units=1 activation=tanh '[value_loss]' type=mse_loss target=winner >net.ini
}

test_every_way_to_name_chunks_finds_them() {
  mkdir plain zipped
  records 3 >plain/train.0
  gzip <plain/train.0 >zipped/train.0.gz
  touch {plain,zipped}/{games.sgf,notes.txt}
  write_go_net
  for name in {plain,zipped}{/train,/train.,/train.0,/train.0.gz,,/,'/train*','/*.gz','/tr?in'} 'pl*/train' 'zip*'; do
    succeeds train --data "$name"
    assert_contains stderr 'train data: 1 chunk from' 'too few chunks to hold some out'
  done
  gunzip -k zipped/train.0.gz
  succeeds train --data zipped
  assert_contains stderr '1 chunk from'
  fails_with 2 'zipped/trian: no chunks found; tried it as a file, a folder, a prefix and a glob' train --data zipped/trian
  assert_contains stderr 'zipped holds 4 names' 'the nearest being `train.0'
  fails_with 2 'the nearest being `zipped' train --data ziped/train
}

test_bad_records_are_counted_by_file_and_reason() {
  mkdir data
  records 20 >sound
  spoil() { sed "$2" sound | gzip >"data/$1.gz"; }
  spoil few '37s/ 0$//'
  spoil nan '37s/^0/-nan/'
  spoil inf '37s/^0/inf/'
  spoil zero '37s/1/0/'
  spoil hex '21s/^0/g/'
  spoil plane '21d'
  spoil side '36d'
  spoil policy '37d'
  spoil winner '38d'
  spoil draw '38s/1/0/'
  spoil end "\$d"
  spoil windows 's/$/\r/'
  gzip <sound | head -c -4 >data/cut.gz
  { gzip <sound | head -c -8 && printf 12345678; } >data/checksum.gz
  touch data/empty.gz
  write_go_net train=data test=data
  succeeds train --steps 200 --batch-size 8 --set train.log_every=200
  local one='gz: skipped 1 of 20 records, from record'
  assert_contains stderr "few.$one 1 on (1 without 362 probabilities)" "nan.$one 1 on (1 with a probability that" \
    "inf.$one 1 on (1 with a probability that" "zero.$one 1 on (1 with probabilities that do not sum" \
    "hex.$one 1 on (1 with a plane that" {plane,side,policy,winner}".$one 1 on (1 with a line missing" \
    "draw.$one 1 on (1 with a winner" "end.$one 19 on (1 cut short" 'cut.gz: skipped the end' \
    'checksum.gz: skipped the whole file' 'empty.gz: skipped the file, as it is empty' \
    '15 of the test chunks in' 'are training chunks too'
  assert_lacks stderr windows.gz
  assert_equal "$(grep -c few.gz stderr)" 2 # once for each set
  assert_json run/metrics.jsonl 'last | .samples == 11 * 19 + 2 * 20 and .loss < 7'
  succeeds on_cpu check -c net.ini
  assert_contains stdout '249 positions; 14 bad records in 14 chunks are skipped'
}

test_mostly_bad_chunks_are_refused() {
  records 2 >train.0
  records 3 | tr 0 x >train.1
  touch empty.0.gz
  write_go_net test_share=0
  fails_with 2 'the data is mostly bad: 2 sound and 3 bad records' train --data train
  fails_with 2 'the data is mostly bad' train --data empty
}

test_figures_do_not_depend_on_the_order_of_chunks() {
  mkdir one two
  records 7 1 | tee one/test.0 >two/test.1
  records 6 -1 | tee one/test.1 >two/test.0
  write_go_net train=one/test.0 test_share=0
  succeeds train
  for order in one two; do on_cpu test -w run/last.safetensors --test-data $order --json --quiet; done >figures
  assert_json figures 'all(.samples == 13) and ([.[0].loss - .[1].loss, .[0].value_loss - .[1].value_loss] | all(fabs < 1e-6))'
}

test_a_net_of_zeros_has_the_known_losses() {
  records 5 1 >train.0
  records 4 -1 >train.1
  write_go_net train=train test=train
  succeeds train --steps 1 --set={moves,value}.{init=gaussian,init_std=1e-30,lr_mult=0,bias_lr_mult=0}
  assert_json run/metrics.jsonl 'length == 2 and
    all([.policy_loss - 5.8916, .value_loss - 1, .loss - 6.8916] | all(fabs < 1e-4))'
}

test_real_chunks_are_all_sound() {
  [ -d "$SHARED_DATA/leela" ] || skip 'needs Leela Zero chunks'
  write_go_net "train=$SHARED_DATA/leela/selfplay" "test=$SHARED_DATA/leela/test"
  succeeds on_cpu check -c net.ini
  assert_contains stdout ': 722 positions; 0 bad' ': 62449 positions; 0 bad'
}
