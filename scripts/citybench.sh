#!/usr/bin/env bash
# Runs CityBench's Q1 to Q12 on a CityBench checkout. See docs/citybench.md.
set -euo pipefail

if [[ $# -lt 1 || ! -d $1/streams || ! -d $1/dataset ]]; then
    echo "usage: $0 CHECKOUT [options for eywa run]" >&2
    echo "CHECKOUT has the folders streams/ and dataset/, as github.com/CityBench/Benchmark does." >&2
    exit 2
fi
checkout=$(cd "$1" && pwd)
shift
[[ $# -gt 0 ]] || set -- --format count

root=$(cd "$(dirname "$0")/.." && pwd)
rows=${ROWS:-600}
every=${EVERY:-1s}
if [[ ! $rows =~ ^[0-9]+$ || ! $every =~ ^[0-9A-Za-z.]+$ ]]; then
    echo "error: ROWS is a number, and EVERY a duration such as 500ms" >&2
    exit 2
fi
if [[ -n ${EYWA:-} ]]; then
    eywa=("$EYWA")
else
    eywa=(cargo run --quiet --release --manifest-path "$root/Cargo.toml" --bin eywa --)
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$root"/mappings/citybench/*.ttl "$work"
ln -s "$checkout" "$work/checkout"
awk -v rows="$rows" -v every="$every" \
    '/^every = / { print "every = \"" every "\"\nlimit = " rows; next } { print }' \
    "$root/mappings/citybench/node.toml" >"$work/node.toml"

queries=()
for name in ${QUERIES:-q01 q02 q03 q04 q05 q06 q07 q08 q09 q10 q11 q12}; do
    queries+=("$root/queries/citybench/$name.rq")
done
"${eywa[@]}" run "${queries[@]}" --node "$work/node.toml" "$@"
