#!/bin/sh
# Installs LiteLLM's proxy, the gateway's peer, as DIRECTORY/bin/litellm.
set -eu
version=1.108.22
[ -e "$1/installed-$version" ] && exit 0
python3 -m venv "$1"
"$1/bin/pip" install --quiet --disable-pip-version-check "litellm[proxy]==$version"
touch "$1/installed-$version"
