#!/usr/bin/env bash
# Runs a command twice, with `{binaries}` replaced by a folder that holds the three programs:
# first with an ARM source and a native client, then with an ARM client and broker and a native
# source. The ARM programs run under qemu-arm, as on a Raspberry Pi 2.
set -euo pipefail

if [[ $# -lt 3 ]]; then
    echo "usage: $0 ARM_FOLDER NATIVE_FOLDER COMMAND..." >&2
    exit 2
fi
arm=$(realpath "$1")
native=$(realpath "$2")
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for emulated in "eywa-source" "eywa eywa-broker"; do
    echo "on ARM: $emulated" >&2
    for program in eywa eywa-source eywa-broker; do
        if [[ " $emulated " == *" $program "* ]]; then
            start=(qemu-arm -cpu cortex-a7 -L /usr/arm-linux-gnueabihf "$arm/$program")
        else
            start=("$native/$program")
        fi
        printf '#!/usr/bin/env bash\nexec %s "$@"\n' "${start[*]@Q}" >"$work/$program"
        chmod +x "$work/$program"
    done
    "${@//\{binaries\}/$work}"
done
