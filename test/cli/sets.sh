# shellcheck shell=bash
# Which files and records a set holds: folders, lists, bad images, and records that both sets have.
# shellcheck source=test/support/data.sh
source "$ROOT/test/support/data.sh"

test_every_file_in_a_class_folder_is_accounted_for() {
  make_pets train 0 2
  printf 'P6 4 4 255 %048d' 0 >train/ant/plain.PPM
  mv train/bee/0.png train/bee/download
  printf '\0\0\0\30ftypheic\0\0\0\0mif1heic' | tee train/cat/phone.heic >train/cat/0.HEIC
  touch train/ant/{a,b,c,d}.xml
  cp train/ant/0.png train/loose.png
  write_net format=folder train=train
  succeeds on_cpu check -c net.ini
  assert_contains stdout '7 sound, 1 skipped'
  assert_contains stderr 'phone.heic: ' "left out 1 image in no class's folder: loose.png" \
    'left out 5 files of other kinds: ant/a.xml, ant/b.xml, ant/c.xml and more'
  succeeds on_cpu check -c net.ini --set 'data.endings=jpg, PNG'
  assert_contains stdout '5 sound, 0 skipped'
  ln -s /absent/dog train/dog
  fails_with 2 'train/dog: the link leads nowhere' train
}

test_too_many_bad_images_are_refused_before_step_1() {
  make_pets train 0 2
  make_images 5 64x64 200,0,0 test/ant/ jpg
  make_images 10 64x64 0,200,0 test/bee/ jpg
  write_net format=folder train=train test=test resize=4
  truncate -s -20 test/ant/{0,1}.jpg
  succeeds train
  assert_json run/metrics.jsonl 'last | .samples == 13 and .skipped == 2'
  truncate -s -20 test/ant/2.jpg
  fails_with 2 '3 of its 15 images cannot be read' on_cpu test -w run/last.safetensors
  fails_with 2 '3 of its 15 images cannot be read' on_cpu check -c net.ini
  assert_contains stdout '12 sound, 3 skipped'
  fails_with 2 max_skipped train
  [ ! -e run/metrics.jsonl ] || fail 'a log was written'
  succeeds train --set data.max_skipped=0.2
}

# Too many files to read them all at the start. The bad ones recur in step, and only decoding shows their fault.
test_bad_images_are_found_in_a_large_list() {
  make_images 1 8x8 9,9,9 good png
  LC_ALL=C sed 's/IDAT..../IDATxxxx/' good0.png >bad.png
  write_net format=folder train=list.txt
  seq 5000 | sed '5~5s/.*/bad.png 1/; s/^[0-9].*/good0.png 0/' >list.txt
  fails_with 2 'cannot be read, which is more than' train
  [ ! -e run/metrics.jsonl ] || fail 'a log was written'
  seq 5000 | sed '100~100s/.*/bad.png 1/; s/^[0-9].*/good0.png 0/' >list.txt
  succeeds train
}

test_a_set_within_the_other_is_no_part_of_it() {
  make_pets photos 0 2
  make_pets photos/held 2 1
  write_learner train=photos test=photos/held
  succeeds train
  assert_contains stderr '6 images of 3 classes' 'left out 3 images in'
  assert_accuracy 1
  succeeds train --data photos/held --test-data photos
  assert_contains stderr '3 images of 3 classes'
  assert_accuracy '1 and .[0].samples == 6'
  mv photos/held held
  ln -s ../held photos/link
  succeeds train --test-data held
  assert_contains stderr '6 images of 3 classes'
}

# assert_trains_as FLAGS...: the run in ./run has the weights of one with these flags.
assert_trains_as() {
  tensor_bytes run/last.safetensors >weights
  succeeds train "$@"
  assert_same weights <(tensor_bytes run/last.safetensors)
}

test_test_images_are_left_out_of_training() {
  make_pets train 0 3
  make_pets test 3 1
  cp -r train clean
  cp test/ant/3.png train/ant/copy.png
  ln -s ../../test/bee/3.png train/bee/link.png
  write_net format=folder train=train test=test
  succeeds train
  assert_contains stderr 'left out of training 2 of its 11 records' 'less 2 that are in the test set'
  succeeds on_cpu check -c net.ini
  assert_contains stdout 'less 2 that are in the test set'
  printf '%s 0\n' {clean,test}/ant/* >train.txt
  printf '%s 1\n' clean/bee/* >>train.txt
  echo 'test/ant/3.png 0' >test.txt
  succeeds train --data train.txt --test-data test.txt --set data.shuffle=false
  grep -v ^test train.txt >clean.txt
  assert_trains_as --data clean.txt --test-data test.txt --set data.shuffle=false
  succeeds "$CTRAIN" pack train -o train-db
  succeeds "$CTRAIN" pack test -o test-db
  succeeds train --set data.format=lmdb --data train-db --test-data test-db
  assert_contains stderr 'left out of training 2 of its 11 records'
  succeeds train --set data.keep_overlap=true
  assert_lacks stderr 'left out'
  cp -r clean twin
  for same in clean twin; do
    succeeds train --data clean --test-data $same
    assert_lacks stderr 'left out'
  done
  cp test/cat/3.png twin/cat
  fails_with 2 'none would be left to train on' train --data clean --test-data twin
}

# The look before step 1 takes a spread of so long a list, and misses this line.
test_a_rare_test_image_is_caught_as_it_is_read() {
  make_pets photos 0 2
  seq 5000 | sed '2503s|.*|photos/bee/1.png 1|; s|^[0-9].*|photos/ant/0.png 0|' >train.txt
  echo 'photos/bee/1.png 1' >test.txt
  write_net format=folder train=train.txt test=test.txt shuffle=false
  succeeds on_cpu check -c net.ini
  assert_contains stdout '1 of them are in the test set too'
  succeeds train --epochs 1 --batch-size 500 --lr-scaling none
  assert_contains stderr 'left out of training 1 record that'
  sed -i s/bee/cat/ train.txt test.txt
  assert_trains_as --epochs 1 --batch-size 500 --lr-scaling none
}

test_idx_records_of_both_sets_are_left_out_of_training() {
  tiny_config >net.ini
  make_idx test 30 1x8x8 3 1
  succeeds train --epochs 1 --batch-size 6
  assert_contains stderr 'left out of training 30 of its 96 records' 'run: 11 steps'
}

test_idx_images_from_a_flag_bring_their_labels() {
  tiny_config >net.ini
  mkdir other
  make_idx other/t10k 30 1x8x8 2 7
  mv other/t10k-images other/t10k-images-idx3-ubyte
  gzip <other/t10k-labels >other/t10k-labels-idx1-ubyte.gz
  succeeds train --test-data other/t10k-images-idx3-ubyte
  assert_accuracy 1
  succeeds train
  assert_accuracy 1 --set data.test=other/t10k-images-idx3-ubyte
  assert_accuracy '1 and .[0].samples == 96' --test-data train-images
  mv other/t10k-images-idx3-ubyte pictures
  fails_with 2 'name it with --set data.test_labels=FILE' train --test-data pictures
  fails_with 2 'name it with --set data.train_labels=FILE' train --data pictures
  succeeds train --test-data pictures --set data.test_labels=other/t10k-labels
  assert_accuracy 1
}

test_a_list_as_any_system_writes_it() {
  make_pets data 0 1
  mv data/bee/0.png 'data/bee/my, #1.png'
  printf '%s\n' 'ant/0.png 0' 'bee/my, #1.png 1' 'cat/0.png 2' >data/plain.txt
  write_net format=folder train=list.txt root=data
  succeeds train --data data/plain.txt
  tensor_bytes run/last.safetensors >weights
  reads_alike() {
    cat >list.txt
    HOME=$PWD succeeds train
    assert_lacks stderr warning
    assert_same weights <(tensor_bytes run/last.safetensors)
  }
  for start in / ./ \~/data/ "$PWD/data/" /home/ann/data/; do sed "s|^|$start|" data/plain.txt | reads_alike; done
  sed 's|^|C:/Users/Ann/pets/|; s|/|\\|g; s/$/\r/' data/plain.txt | reads_alike
  sed 's|/|\\|' data/plain.txt | iconv -t UTF-16 | reads_alike
  sed -E '1i file,label
    s/(.*) (.)/"\1",\2.0/' data/plain.txt | reads_alike
  sed -E '1i Pets 2024\n;;\npath;class;
    s/ (.)$/;"\1";/' data/plain.txt | reads_alike
  printf '%s\n' ,path,label 0,ant/0.png,0 '1,"bee/my, #1.png",1' 2,cat/0.png,2 | reads_alike
  sed -E '1i label,file
    s/(.*) (.)/\2,"\1"/' data/plain.txt | reads_alike
  sed '1i # made by hand\n#gone.png 1
    s/$/ # checked/' data/plain.txt | reads_alike
}

test_a_wrong_list_is_told_why() {
  make_pets data/images 0 1
  mkdir data/lists
  write_net format=folder train=data/lists/train.txt
  printf '%s\n' 'ant/0.png 0' 'bee/0.png 1' >data/lists/train.txt
  fails_with 2 "root = $(realpath data/images)" train
  fails_with 2 "root = $(realpath data/images)" "$CTRAIN" pack data/lists/train.txt -o db
  echo 'absent/0.png 0' >data/lists/train.txt
  fails_with 2 "to the folder that the list's paths start from" train
  for labels in ' 0 1' ,0,1,0 ' 0.5 1'; do
    printf '%s\n' 'data/images/ant/0.png 0' "data/images/bee/0.png$labels" >several.txt
    fails_with 2 'a line takes one label' train --data several.txt
    assert_contains stderr several.txt:2
  done
  echo 'data/images/ant/0.png 0.5' >half.txt
  fails_with 2 'does not end with a class number' train --data half.txt
}

test_a_file_of_the_wrong_kind_is_named() {
  make_pets train 0 1
  make_lmdb db 1:1x2x2:0
  make_idx some 4 1x2x2 2
  tar -cf train.tar train
  write_net format=folder train=train
  fails_with 2 'this is a tar archive' train --data train.tar
  fails_with 2 'this is an IDX' train --data some-images
  fails_with 2 'this is an LMDB' train --data db
  fails_with 2 'this is an INI config' train --data net.ini
  fails_with 2 'this is a PNG' train --set data.format=idx --data train/ant/0.png
  fails_with 2 'this is an LMDB' train --set data.format=idx --data db
  echo 'ant/0.png 0' >list.txt
  fails_with 2 'this is a tar archive, not a folder' train --data list.txt --set data.root=train.tar
  truncate -s 1500M vast
  for key in train classes; do
    fails_with 2 'vast' "$TOOLS/peak_memory" peak "$CTRAIN" check -c net.ini --set data.$key=vast
    is_sanitized || assert_json peak '.[0] < 64 * 1024'
  done
}

test_a_folder_of_the_wrong_level_is_named() {
  make_pets pets/seg_train 0 1
  make_pets pets/seg_test 1 1
  make_pets wrapped/pets 0 1
  write_net format=folder train=pets/seg_train
  fails_with 2 'one level too high' train --data pets
  assert_contains stderr 'pets/seg_train'
  fails_with 2 'one level too high' train --data wrapped
  assert_contains stderr wrapped/pets
  fails_with 2 'one level too high' train --test-data wrapped
  fails_with 2 'one level too low' train --data wrapped/pets/ant
  make_class vehicles/train 0 0 1
  make_class vehicles/test_car 1 0 1
  make_class vehicles/bus 2 0 1
  succeeds train --data vehicles
}
