#!/bin/sh
# Builds a floor: build.sh OUT.wasm [APP.py]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../../..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The SDK's version, so that the two differ only by the SDK.
pin=$(grep -o 'componentize-py==[0-9.]*' "$root/sdk/python/builder/install.py")
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check "$pin"

# componentize-py writes bytecode beside the source.
mkdir "$work/source"
cp "${2:-$here/app.py}" "$work/source/app.py"
VIRTUAL_ENV=$work/venv "$work/venv/bin/componentize-py" --quiet --wit-path "$root/wit" --world plugin \
    componentize --python-path "$work/source" --output "$1" app
