#!/bin/sh
# Builds the floor with the jco that the SDK pins. Usage: build.sh OUT.wasm
set -eu
out=${1:?usage: build.sh OUT.wasm}
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../../..
jco=$root/sdk/js/node_modules/.bin/jco

[ -x "$jco" ] || (cd "$root/sdk/js" && npm ci --ignore-scripts --no-audit --no-fund >&2)
mkdir -p "$(dirname "$out")"
"$jco" componentize "$here/echo.js" --wit "$root/wit" --world-name plugin --disable http fetch-event --out "$out" >&2
