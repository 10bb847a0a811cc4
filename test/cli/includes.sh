# shellcheck shell=bash
# The lint's check of the includes.

# source_file PATH HEADER...
source_file() {
  mkdir -p "tree/${1%/*}"
  printf '#include "%s"\n' "${@:2}" >"tree/$1"
}

check_tree() { exits_with "$1" "$ROOT/scripts/check-includes.sh" tree; }

test_an_include_may_point_only_down() {
  source_file layers/new.c net/step.h base/log.h
  check_tree 0
  source_file net/step.c layers/new.h
  check_tree 1
  assert_contains stdout 'net/step.c includes layers/new.h'
  source_file net/step.c net/../layers/new.h
  check_tree 1
  rm tree/net/step.c
  source_file attic/old.c base/log.h
  check_tree 1
  assert_contains stdout 'attic is not in the table'
}

test_a_circle_inside_a_room_is_found() {
  source_file data/a.c data/a.h data/b.h
  source_file data/b.h data/sources/c.h
  check_tree 0
  source_file data/sources/c.c data/a.h
  check_tree 1
  assert_contains stdout circle data/a data/b data/sources/c
}
