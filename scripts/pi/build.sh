#!/usr/bin/env bash
# Builds Eywa for a Raspberry Pi 2 or later with a 32-bit system. See docs/raspberry-pi.md.
#
#   build.sh             all three programs
#   build.sh --debug     the same, unoptimised and quick to build, for tests
#   build.sh --minimal   only a source, without MQTT, HTTP and databases
#   build.sh --simulate  no program: it runs the simulator's tests under qemu-arm
#
# Where rustup cannot add the target, set RUST_SRC to the `library` folder of the toolchain's
# source, and the standard library is built too.
set -euo pipefail

target=armv7-unknown-linux-gnueabihf
minimal_limit=12000000
cd "$(dirname "$0")/../.."
built=${CARGO_TARGET_DIR:-target}/$target/release
profile=release

case "$*" in
"") programs=(eywa eywa-source eywa-broker) options=() folder=target/pi ;;
--debug)
    programs=(eywa eywa-source eywa-broker) options=() folder=target/pi-debug
    profile=dev built=${built%/release}/debug
    ;;
--minimal)
    programs=(eywa-source) options=(--no-default-features) folder=target/pi-minimal
    ;;
--simulate) options=() ;;
*)
    echo "usage: $0 [--debug | --minimal | --simulate]" >&2
    exit 2
    ;;
esac

if ! command -v arm-linux-gnueabihf-gcc >/dev/null; then
    echo "error: there is no C compiler for ARM" >&2
    echo "  help: apt-get install gcc-arm-linux-gnueabihf libc6-dev-armhf-cross" >&2
    exit 1
fi
export CARGO_TARGET_ARMV7_UNKNOWN_LINUX_GNUEABIHF_LINKER=arm-linux-gnueabihf-gcc

if [[ -n ${RUST_SRC:-} ]]; then
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$RUST_SRC
    options+=(-Zbuild-std)
elif ! rustup target add "$target"; then
    echo "  help: without rustup's target, set RUST_SRC as docs/raspberry-pi.md shows" >&2
    exit 1
fi

if [[ $* == --simulate ]]; then
    export CARGO_TARGET_ARMV7_UNKNOWN_LINUX_GNUEABIHF_RUNNER="qemu-arm -cpu cortex-a7 -L /usr/arm-linux-gnueabihf"
    exec cargo test --target "$target" "${options[@]}" --package=eywa --package=eywa-simulator --test simulator
fi

# A Pi has little memory, and the machine that builds for it has time.
export CARGO_PROFILE_RELEASE_LTO=fat
cargo build --profile "$profile" --target "$target" "${options[@]}" "${programs[@]/#/--package=}"

mkdir -p "$folder"
for program in "${programs[@]}"; do
    arm-linux-gnueabihf-strip -o "$folder/$program" "$built/$program"
    wc -c "$folder/$program"
done

if [[ $* == --minimal && $(wc -c <"$folder/eywa-source") -ge $minimal_limit ]]; then
    echo "error: the minimal source should take less than $minimal_limit bytes" >&2
    exit 1
fi
