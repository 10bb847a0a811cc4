# shellcheck shell=bash
# The cases that test/fixtures/judging/record.py has recorded from scikit-learn.

# assert_like_scikit_learn CASE COMMAND...: the command is a `ctrain test` with its device's flags.
assert_like_scikit_learn() {
  succeeds "${@:2}" -c "$1/net.ini" -w "$1/weights.safetensors" --deterministic --json --errors wrong.csv
  # Lines have ten digits, and CSV files seven.
  jq -nre --slurpfile line stdout --slurpfile expected "$1/expected.json" --rawfile table wrong.csv '
    def differences($actual; $most): . as $expected | paths(type != "object" and type != "array") as $path
      | [$expected, $actual | getpath($path)]
      | select(if all(type == "number") then (first - last | fabs) > $most * ([1, (first | fabs)] | max) else first != last end)
      | "\($path): \(.)";
    [$table | split("\n")[1:-1][] | split(",") | [.[0], .[3] | tonumber]] as $wrong | $expected[0] as $expected
    | [($expected.line | differences($line[0]; 1e-9)), ($expected.wrong | differences($wrong | sort; 1e-6)),
       ([$expected.wrong, $expected.line.classes, $expected.line.targets | length]
        | differences([$wrong, $line[0].classes, $line[0].targets | length]; 0)),
       ($wrong | map(-.[1]) | select(. != sort) | "the surest do not come first")]
    | if . == [] then "alike" else .[:5] | tostring | halt_error end' >/dev/null || fail " in $1"
}

# each_case COMMAND...
each_case() {
  local case
  for case in "${JUDGING_CASES:-$ROOT/test/fixtures/judging}"/*/; do
    assert_like_scikit_learn "$case" "$@"
  done
}
