# shellcheck shell=bash
# Labels from CSV tables, from training to export. test/unit/test_tables.c has the ways of saving one.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

# write_table_net LOSS METRIC KEY=VALUE...
write_table_net() {
  printf '%s\n' '[train]' batch_size=8 steps=200 learning_rate=0.1 '[data]' format=folder mean=128 scale=0.008 "${@:3}" \
    '[fc]' type=dense units=classes '[cost]' "type=$1" '[metric]' "type=$2" >net.ini
}

# Sixteen pictures of one pixel in pictures/, and numbers.csv and tags.csv, whose labels follow from their colours.
make_tables() {
  local i red green tags
  echo file,mass,depth >numbers.csv
  echo file,tags >tags.csv
  for i in {0..15}; do
    red=$((i % 4 * 80)) green=$(((i - i % 4) * 20)) tags=
    make_images 1 1x1 "$red,$green,9" "pictures/$i-" png
    ((red < 100)) || tags=red
    ((green < 100)) || tags="${tags:+$tags }green"
    echo "pictures/$i-0.png,$((5000 + 10 * red)),-0.$(printf %04d "$green")" >>numbers.csv
    echo "pictures/$i-0.png,$tags" >>tags.csv
  done
}

# assert_numbers WEIGHTS: of picture 7, whose red is 240 and whose green is 80.
assert_numbers() {
  succeeds on_cpu predict -w "$1" pictures/7-0.png -o found.csv --force
  assert_contains found.csv mass,depth
  assert_near "$(tail -n 1 found.csv | awk -F, '{print $(NF - 1)}')" 7400 1
  assert_near "$(tail -n 1 found.csv | awk -F, '{print $NF}')" -0.008 0.00002
}

test_a_table_of_names_trains_as_class_folders_do() {
  make_pets train 0 2
  make_pets test 2 1
  write_learner train=train test=test
  succeeds train
  tensor_bytes run/last.safetensors >weights
  (echo 'image;pet' && printf '%s\n' train/*/* | sed -E 's|.*/(.*)/.*|&;\1|') >names.csv
  (echo 'image,ant,bee,cat' && printf '%s\n' train/*/* | sed '/ant/s/$/,1,0,0/; /bee/s/$/,0,1,0/; /cat/s/$/,0,0,1/') >hot.csv
  printf '%s\n' pet,image cat,test/cat/2.png bee,test/bee/2.png >some.csv
  for table in names.csv hot.csv; do
    succeeds train --data $table
    assert_same weights <(tensor_bytes run/last.safetensors)
    assert_accuracy 1
    assert_accuracy 1 --data some.csv
  done
  assert_predicts test/cat/2.png cat 2
  echo dog,test/ant/2.png >>some.csv
  fails_with 2 "the class \`dog\` is not one of the net's" on_cpu test -w run/last.safetensors --data some.csv
  succeeds "$CTRAIN" pack names.csv -o db
  assert_equal "$(cat db/classes.txt)" $'ant\nbee\ncat'
  cp test/bee/2.png .
  printf '%s\n' image,label 2.png,1 >ids.csv
  succeeds on_cpu test -w run/last.safetensors --data ids.csv
  assert_contains stderr "0 is taken for \`ant\`"
  write_table_net mse_loss mae train=names.csv
  fails_with 2 "the table's labels are classes" train --set fc.units=1
  fails_with 2 "the table's labels are classes" train
}

test_the_loss_settles_what_whole_numbers_are() {
  make_tables
  (echo file,level && for i in {0..15}; do echo "pictures/$i-0.png,$((i % 4 ? i % 4 * 10 : -1))"; done) >levels.csv
  write_table_net mse_loss mae train=levels.csv
  succeeds train --steps 1
  assert_contains run/config.ini 'label_kind = numbers'
  printf '%s\n' '[part]' 'type = block' '[part.relu]' 'type = relu' '[used]' 'type = part' 'input = data' >>net.ini
  succeeds train --steps 1 # with blocks, the layers are expanded only once the data is open
  assert_contains run/config.ini 'label_kind = numbers'
  write_table_net softmax_loss accuracy train=levels.csv
  succeeds train --steps 1
  assert_contains stderr 'of 4 classes'
  succeeds train --steps 1 --set cost.ignore_label=-1 --set metric.ignore_label=-1
  assert_contains stderr 'of 3 classes'
}

test_large_numbers_keep_their_digits() {
  make_tables
  (echo file,price && for i in {0..15}; do echo "pictures/$i-0.png,$((1700000001 + i % 4 * 10))"; done) >large.csv
  write_table_net mse_loss mae train=large.csv test=large.csv
  succeeds train
  succeeds on_cpu predict -w run/last.safetensors pictures/7-0.png -o found.csv
  assert_near "$(tail -n 1 found.csv | cut -d, -f2)" 1700000031 1
  succeeds train --steps 0
  succeeds on_cpu test -w run/last.safetensors --errors wrong.csv
  assert_near "$(grep pictures/7-0.png wrong.csv | cut -d, -f2)" 1700000031 0.001
}

test_numbers_come_back_in_their_own_units_without_the_table() {
  make_tables
  write_table_net mse_loss mae train=numbers.csv test_share=0
  succeeds train
  assert_contains run/config.ini 'label_kind = numbers' 'label_mean = 6200, -0.012' 'label_std = 894.427'
  printf '%s\n' 'Depth;file;mass' '-0,008;pictures/7-0.png;7.500' >other.csv
  mv numbers.csv gone.csv
  assert_numbers run/last.safetensors
  succeeds on_cpu test -w run/last.safetensors --data other.csv --json
  assert_json stdout '.[0].metric - 50 | fabs < 1'
  succeeds on_cpu test -c net.ini -w run/last.safetensors --data other.csv --json
  assert_json stdout '.[0].metric - 50 | fabs < 1'
  succeeds "$CTRAIN" export -w run/last.safetensors -o small.safetensors
  assert_numbers small.safetensors
  succeeds "$CTRAIN" export -w small.safetensors -o net.onnx
  succeeds "$TOOLS/run_onnx" net.onnx pictures/7-0.png
  assert_json stdout '.[0] | (.[0] - 7400 | fabs < 1) and (.[1] + 0.008 | fabs < 0.00002)'
  fails_with 2 'have no place in a .caffemodel' "$CTRAIN" export -w run/last.safetensors -o net.caffemodel
  printf '%s\n' file,mass pictures/7-0.png,1 >other.csv
  fails_with 2 "has no column for \`depth\`" on_cpu test -w run/last.safetensors --data other.csv
  fails_with 2 "the net's labels are numbers" on_cpu test -w run/last.safetensors --data .
}

test_units_are_those_that_the_last_layer_has_learnt() {
  make_tables
  write_table_net mse_loss mae train=numbers.csv mixup=0.2
  succeeds train --steps 20
  tensor_bytes run/last.safetensors >weights
  succeeds train --steps 10
  succeeds on_cpu train -o run --resume --steps 20 --deterministic
  assert_same weights <(tensor_bytes run/last.safetensors)
  head -n 7 numbers.csv >few.csv
  succeeds on_cpu train -c net.ini -o run --resume --steps 21 --data few.csv
  assert_contains run/config.ini 'label_mean = 6200,'
  succeeds on_cpu train -c net.ini -o tuned -w run/last.safetensors --steps 1 --data few.csv
  assert_contains tuned/config.ini 'label_mean = 6200,'
  sed '1s/mass/price/' few.csv >prices.csv
  succeeds on_cpu train -o other -w run/last.safetensors --steps 1 --data prices.csv
  assert_contains other/config.ini 'label_mean = 5933.33'
}

# The masses are some 100,000 times the depths, and an untrained net is as wrong about both.
test_errors_of_numbers_rank_by_standard_deviations() {
  make_tables
  write_table_net mse_loss mae train=numbers.csv test=numbers.csv
  succeeds train --steps 0
  succeeds on_cpu test -w run/last.safetensors --errors wrong.csv
  assert_equal "$(sed -n 2,17p wrong.csv | cut -d, -f5 | sort -u | xargs)" 'depth mass'
  awk -F, 'NR > 1 && ($4 - ($2 > $3 ? $2 - $3 : $3 - $2)) ^ 2 > 1e-4 { exit 1 }' wrong.csv
}

test_held_out_numbers_do_not_count_in_the_units() {
  make_tables
  (echo file,mass && for i in {2..6}; do echo "pictures/$i-0.png,$((10 ** i))"; done) >powers.csv
  write_table_net mse_loss mae train=powers.csv test_share=0.2
  succeeds train --steps 1
  # The five add up to 1111100, and one of them is held out.
  assert_json <(sed -n 's/^label_mean = //p' run/config.ini) '1111100 - 4 * .[0] | IN(1e2, 1e3, 1e4, 1e5, 1e6)'
  succeeds on_cpu test -w run/last.safetensors --json
  assert_json stdout '.[0].samples == 1'
}

test_several_classes_are_matched_by_name() {
  make_tables
  write_table_net sigmoid_loss f1 train=tags.csv test_share=0.25
  succeeds train --learning-rate 1
  assert_contains stderr '12 of 16 images with any of 2 classes'
  assert_json run/metrics.jsonl 'last | .samples == 4 and .metric == 1'
  printf '%s\n' file,red,green pictures/3-0.png,TRUE,FALSE pictures/12-0.png,FALSE,TRUE >columns.csv
  printf '%s\n' file,tags 'pictures/3-0.png,red' 'pictures/15-0.png,red|green' >cells.csv
  for table in columns.csv cells.csv; do
    succeeds on_cpu test -w run/last.safetensors --data $table --json
    assert_json stdout '.[0].metric == 1'
  done
  echo pictures/0-0.png,blue >>cells.csv
  fails_with 2 "\`blue\` is not one of the net's 2 classes" on_cpu test -w run/last.safetensors --data cells.csv
  succeeds on_cpu check -c net.ini
  fails_with 2 'a database holds one class for each image' "$CTRAIN" pack tags.csv -o db
}

test_a_loss_must_suit_the_labels() {
  make_tables
  write_table_net softmax_loss f1 train=tags.csv
  fails_with 2 "may have several; use \`sigmoid_loss\`" train
  write_table_net sigmoid_loss accuracy train=tags.csv
  fails_with 2 "may have several; use \`f1\`" train
  for loss in softmax_loss sigmoid_loss; do
    write_table_net $loss mae train=numbers.csv
    fails_with 2 "labels are numbers; use \`mse_loss\`" train
  done
}

test_ids_find_their_images() {
  make_tables
  sed 's|pictures/||; s/\.png//; 1s/file/id/' tags.csv >ids.csv
  write_table_net sigmoid_loss f1 train=ids.csv
  fails_with 2 "root = $(realpath pictures)" train
  succeeds train --steps 2 --set data.root=pictures
  tensor_bytes run/last.safetensors >weights
  succeeds train --steps 2 --data tags.csv
  assert_same weights <(tensor_bytes run/last.safetensors)
  cp pictures/0-0.png pictures/0-0.jpg
  fails_with 2 "set \`endings\`" train --set data.root=pictures
  succeeds train --steps 2 --set data.root=pictures --set data.endings=png
}

test_a_list_is_a_list_whatever_its_name() {
  make_tables
  printf '%s\n' 'pictures/0-0.png 0' $'pictures/1-0.png\t2' 'pictures/0-0.png 1' >list.csv
  write_net format=folder train=list.csv
  succeeds train
  assert_contains stderr '3 images in'
  assert_lacks run/config.ini label_kind
  printf 'gone/%s.png\t%s\n' a 0 b 1 >list.csv
  succeeds on_cpu check -c net.ini --no-data --set data.shape=3x1x1
  printf 'PK\3\4\24\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\23\0\0\0[Content_Types].xml' >list.csv
  fails_with 2 'workbook' train
}
