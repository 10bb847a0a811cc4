# shellcheck shell=bash
# test/run.sh and test/lib.sh themselves: a check that cannot fail proves nothing.

# runner_gives STATUS TEXT SCRIPT [FUNCTION]
runner_gives() {
  printf '%b\n' "$3" >inner.sh
  TEST_MAY_SKIP_ALL='' exits_with "$1" "$ROOT/test/run.sh" inner.sh "${@:4}"
  assert_contains stdout "$2"
}

test_the_runner_fails_if_no_test_ran() {
  runner_gives 0 '2 passed, 0 failed' 'test_a() { true; }\ntest_b() { skip why; }\nfunction test_c { true; }'
  runner_gives 1 'no test ran' 'test_a() { skip why; }'
  TEST_MAY_SKIP_ALL=1 succeeds "$ROOT/test/run.sh" inner.sh
  runner_gives 1 'FAIL' 'test_a() { true; }' test_b
  runner_gives 1 'no function test_*' 'tset_a() { true; }'
  runner_gives 1 'test_a is there twice' 'test_a() { false; }\ntest_a() { true; }'
  runner_gives 1 'left before its end' 'exit 0\ntest_a() { false; }'
  exits_with 1 "$ROOT/test/run.sh" absent.sh
}

# program_gives STATUS LINE...: a program that prints cmocka's lines and ends with status 0.
program_gives() {
  { echo '#!/bin/sh' && printf 'echo "%s"\n' "${@:2}"; } >program
  chmod +x program
  TEST_MAY_SKIP_ALL='' exits_with "$1" "$ROOT/test/run.sh" ./program
}

test_a_program_must_run_its_tests_to_the_end() {
  local one=('[ RUN      ] a' '[       OK ] a')
  program_gives 0 "${one[@]}" '[==========] 1 test(s) run.'
  program_gives 1 '[==========] 0 test(s) run.'
  program_gives 1 "${one[@]}" '[ RUN      ] b'
  program_gives 1 '[ RUN      ] a' '[  SKIPPED ] a' '[==========] 1 test(s) run.'
}

test_empty_checks_fail() {
  local check
  while read -r check; do
    runner_gives 1 '0 passed, 1 failed' "test_a() { echo one >file; : >empty; $check; true; }"
  done <<'END'
assert_contains file
assert_contains file ''
assert_contains file $'one\\ntwo'
assert_lacks file
assert_equal ''
assert_same file file
assert_json empty 'all(.loss < 1)'
succeeds
assert_equal 1 2 | cat
echo "$(assert_contains file two)"
END
}
