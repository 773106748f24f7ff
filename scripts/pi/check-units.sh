#!/usr/bin/env bash
# Checks that the systemd units are well formed and stay hardened.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for unit in "$(dirname "$0")"/*.service; do
    copy=$work/$(basename "$unit")
    # The program need not be installed on the machine that checks.
    sed -E 's|^ExecStart=[^ ]+|ExecStart=/bin/true|' "$unit" >"$copy"
    systemd-analyze verify --recursive-errors=no "$copy"
    systemd-analyze security --offline=true --threshold=20 "$copy" | tail -n 1
done
