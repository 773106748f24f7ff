#!/usr/bin/env bash
# Installs the programs from a fresh clone with the README's commands, and `eywa` from the packages
# that would be published. Each `eywa` must run the demo in an empty folder, and leave nothing
# behind.
#
#   scripts/check-install.sh [--debug] [--target-dir DIR]
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
target=$work/target
profile=release
while [[ $# -gt 0 ]]; do
    case $1 in
    --debug) profile=dev ;;
    --target-dir) mkdir -p "$2" && target=$(cd "$2" && pwd) && shift ;;
    *) echo "usage: $0 [--debug] [--target-dir DIR]" >&2 && exit 2 ;;
    esac
    shift
done
# A package does not carry the workspace's profiles.
build=(--profile "$profile" --config profile.dev.debug=false --target-dir "$target")

# Cargo takes a build of Eywa's crates from one place for that from another, so only the builds of
# their dependencies may stay in the target folder.
forget() { cargo clean --quiet --workspace --manifest-path "$root/Cargo.toml" "${build[@]}"; }

install_eywa() {
    forget
    local status=0
    cargo install "${build[@]}" "$@" || status=$?
    forget
    return "$status"
}

demo() {
    mkdir "$1/empty"
    (cd "$1/empty" && TMPDIR=$PWD "$1/bin/eywa" demo >"$1/demo.txt")
    grep -q ':Harbour' "$1/demo.txt"
    rmdir "$1/empty"
    echo "ok: $2 runs the demo"
}

git clone --quiet "$root" "$work/clone"
cd "$work/clone"
mapfile -t commands < <(sed -nE 's/^cargo install ([^#]*).*/\1/p' README.md)
for command in "${commands[@]}"; do
    read -ra arguments <<<"$command"
    install_eywa --root "$work/readme" "${arguments[@]}"
done
"$work/readme/bin/eywa-source" --help >/dev/null
"$work/readme/bin/eywa-broker" --help >/dev/null
demo "$work/readme" "the README's eywa"

cd "$root"
cargo package --workspace --no-verify --target-dir "$work/packaged"
mkdir "$work/crates"
for crate in "$work"/packaged/package/*.crate; do
    tar -xzf "$crate" -C "$work/crates"
done
# The unpacked packages stand in for those that a registry would have.
patches=()
for folder in "$work"/crates/eywa-[a-z]*; do
    name=$(basename "$folder")
    patches+=(--config "patch.crates-io.${name%-*}.path='$folder'")
done
cd "$work"
install_eywa "${patches[@]}" --root "$work/package" --path "$work"/crates/eywa-[0-9]*
demo "$work/package" "the packaged eywa"
