# shellcheck shell=bash
# Leela Zero's chunks as users name them, sound and not.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"
# shellcheck source=test/support/ranks.sh
source "$ROOT/test/support/ranks.sh"

# records COUNT [WINNER] [SIDE]: text records with one stone, on the point that is played, which is the record's number.
records() {
  awk -v count="$1" -v winner="${2:-1}" -v points=$((${3:-19} ** 2)) 'BEGIN {
    for (n = 0; n < count; n++) {
      for (plane = 0; plane < 16; plane++) {
        for (k = 0; k < points / 4; k++) printf "%d", plane == 0 && k == int(n / 4) ? 2 ^ (3 - n % 4) : 0
        print ""
      }
      print n % 2
      for (move = 0; move <= points; move++) printf "%d%s", move == n, move < points ? " " : "\n"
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
  assert_contains stderr 'zipped holds 4 names' 'the nearest being `train'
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
  fails_with 2 '13 of the 262 records that were read are bad, which is more than `max_skipped' train
  write_go_net train=data test=data max_skipped=0.2
  succeeds train --steps 200 --batch-size 8 --set train.log_every=200
  local one='gz: skipped 1 of 20 records, from record'
  assert_contains stderr "few.$one 1 on (1 without 362 probabilities)" "nan.$one 1 on (1 with a probability that" \
    "inf.$one 1 on (1 with a probability that" "zero.$one 1 on (1 with probabilities that do not sum" \
    "hex.$one 1 on (1 with a plane that" {plane,side,policy,winner}".$one 1 on (1 with a line missing" \
    "draw.$one 1 on (1 with a winner" "end.$one 19 on (1 cut short" 'cut.gz: skipped the end' \
    'checksum.gz: skipped the whole file' 'empty.gz: skipped the file, as it is empty'
  assert_lacks stderr windows.gz
  assert_equal "$(grep -c few.gz stderr)" 2 # once for each set
  assert_json run/metrics.jsonl 'last | .samples == 11 * 19 + 2 * 20 and .skipped == 13 and .loss < 7'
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

test_chunks_that_are_cut_to_nothing_count_as_lost() {
  for n in 0 1 2 3 4 5 6; do records $((200 + n)) | gzip >train.$n.gz; done
  for n in 7 8; do head -c 30 train.0.gz >train.$n.gz; done
  touch train.{10,11,12}.gz
  write_go_net train=train test_share=0
  succeeds train
  cp train.8.gz train.9.gz
  fails_with 2 '3 of the 13 chunks that were read are bad' train
}

test_other_files_are_no_chunks_and_do_not_fill_the_window() {
  mkdir data
  for n in $(seq 20); do records 1 | gzip >"data/3f9a$n.txt.0.gz"; done
  touch -d 2020-01-01 data/*
  for n in $(seq 20); do printf '2\n-1 best.gz\n1 0.5 0.4 9\n' | gzip >"data/3f9a$n.debug.txt.0.gz"; done
  cp data/3f9a1.debug.txt.0.gz data/dump.0.gz
  echo '(;GM[1]SZ[19];B[aa])' | tee data/3f9a1.sgf >data/games.1
  { echo 1 && yes 0.25 | head -n 162 | xargs; } | gzip >data/d351f06e.gz
  write_go_net train=data test_share=0 window=10
  succeeds on_cpu check -c net.ini
  assert_contains stdout '10 chunks from' '24 other files ignored: 10 positions; 0 bad'
  rm data/*[0-9].txt.0.gz data/{games.1,*.sgf,d351f06e.gz}
  fails_with 2 'this is a gzipped Leela Zero debug dump, not a Leela Zero chunk' train
}

test_test_chunks_are_left_out_of_training() {
  mkdir -p data/test
  for n in 1 2 3 4; do records $n | gzip >data/games.$n.gz; done
  records 4 -1 >data/test/own.0
  cp data/games.1.gz data/test/copy.0.gz
  ln -s ../games.2.gz data/test/link.0.gz
  write_go_net train=data test=data/test
  succeeds on_cpu check -c net.ini
  assert_contains stdout '5 more left out, being test chunks: 7 positions' '3 chunks from'
  succeeds on_cpu check -c net.ini --set data.keep_overlap=true
  assert_contains stdout 'data: 17 positions'
  succeeds on_cpu check -c net.ini --test-data data/test/..
  assert_equal "$(grep -c ': 17 positions' stdout)" 2
  fails_with 2 'all of its 3 chunks are among the test chunks' train --data data/test --test-data data
}

test_another_board_is_named() {
  write_go_net test_share=0
  for side in 9 13; do
    records 3 1 $side | gzip >"$side.0.gz"
    fails_with 2 "these chunks are for a ${side}x$side board" train --data "$side.0.gz"
  done
  { printf '\1\0\0\0\0\0\200\77' && head -c $((4 * 81 + 2 * 81 + 2)) /dev/zero; } >record
  cat record record >binary.0
  fails_with 2 'these chunks are for a 9x9 board' train --data binary.0
  # One stone, where a 16x16 record would be followed by the next one's version.
  { head -c 8 record && head -c 1538 /dev/zero && printf '\1' && head -c 629 /dev/zero; } >sound.0
  succeeds train --data sound.0
  records 9 >19.0
  succeeds train --data '*9.0*'
  assert_contains stderr '9.0.gz: skipped the file, as its board is 9x9, not 19x19'
}

in_own_folders() { mpirun -n 1 --wdir "$PWD/0" "$CTRAIN_MPI" "$@" : -n 1 --wdir "$PWD/1" "$CTRAIN_MPI" "$@"; }

# Rank 1 sees more chunks under the same path, as it would if they had just arrived.
test_ranks_use_the_chunks_that_the_first_found() {
  need_ranks
  mkdir -p {0,1}/data
  for n in 5 6; do records $n | tee 0/data/train.$n >1/data/train.$n; done
  records 9 -1 >1/data/train.9
  write_go_net train=/proc/self/cwd/data test=/proc/self/cwd/data
  local flags=(-c "$PWD/net.ini" --device cpu --threads 1 --deterministic --steps 6)
  (cd 0 && succeeds "$CTRAIN" "${flags[@]}" -o ../one)
  succeeds in_own_folders "${flags[@]}" -o ../two
  assert_json two/metrics.jsonl "last | .samples == 11 and (.loss - $(jq -s last.loss one/metrics.jsonl) | fabs) < 1e-5"
  rm 1/data/train.5
  fails_with 2 'the chunk train.5 is not the one that rank 0 found' in_own_folders "${flags[@]}" -o ../three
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
