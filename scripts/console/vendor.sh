#!/usr/bin/env bash
# Copies the makers' own builds of the editor and the chart library into the console, unchanged.
# package.json pins their versions, and package-lock.json their checksums. To update one, run
# `npm install --save-dev --save-exact NAME@VERSION` in this folder, and then this script.
set -euo pipefail
cd "$(dirname "$0")"
npm ci --ignore-scripts --no-audit --no-fund
vendor=../../crates/console/page/vendor

cp node_modules/ace-builds/{src-min-noconflict/{ace,ext-language_tools}.js,css/ace.css} "$vendor"
cp node_modules/ace-builds/LICENSE "$vendor/ace.LICENSE"
cp node_modules/uplot/dist/{uPlot.iife.min.js,uPlot.min.css} "$vendor"
cp node_modules/uplot/LICENSE "$vendor/uPlot.LICENSE"
