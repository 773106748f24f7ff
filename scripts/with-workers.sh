#!/usr/bin/env bash
# Starts worker processes on loopback, and runs a command with a `--worker` option for each at its end.
set -euo pipefail

if [[ $# -lt 3 ]]; then
    echo "usage: $0 EYWA COUNT COMMAND..." >&2
    exit 2
fi
eywa=$1
count=$2
shift 2

logs=$(mktemp -d)
trap 'jobs -p | xargs --no-run-if-empty kill; rm -rf "$logs"' EXIT

workers=()
for ((number = 0; number < count; number++)); do
    : >"$logs/$number"
    "$eywa" worker --listen 127.0.0.1:0 2>"$logs/$number" &
    until address=$(grep -o '127.0.0.1:[0-9]*' "$logs/$number"); do
        kill -0 $!
        sleep 0.05
    done
    workers+=(--worker "$address")
done
"$@" "${workers[@]}"
