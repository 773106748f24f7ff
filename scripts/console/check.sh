#!/usr/bin/env bash
# Lints and type-checks the console, and tests it in headless Chromium. It needs Node.js 20,
# and Mosquitto with its clients.
# Usage: check.sh FOLDER, which holds eywa, eywa-broker and eywa-source.
# CHROMIUM names the browser, if `chromium` is not on the PATH. SCREENSHOTS names a folder for pictures.
set -euo pipefail
EYWA_BIN=$(realpath "${1:?give the folder of the binaries}")
CHROMIUM=${CHROMIUM:-$(command -v chromium)}
export EYWA_BIN CHROMIUM
cd "$(dirname "$0")/../.."

# The vendored files must be those that the lock file names.
scripts/console/vendor.sh
git diff --exit-code --stat crates/console/page/vendor

PATH=$PWD/scripts/console/node_modules/.bin:$PATH:/usr/sbin
prettier --print-width 100 --check crates/console/page/*.{js,css,html} scripts/console/*.js
eslint --config scripts/console/eslint.config.js crates/console/page/*.js scripts/console/*.js
tsc --project scripts/console
node --test --test-concurrency 2 --test-reporter spec scripts/console/*.test.js
