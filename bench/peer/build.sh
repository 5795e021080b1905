#!/bin/sh
# Installs ACT, the peer, as DIRECTORY/venv/bin/act, and builds DIRECTORY/echo.wasm for it.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
cd "$1"
[ echo.wasm -nt "$here/build.sh" ] && [ echo.wasm -nt "$here/echo.rs" ] && exit 0
version=0.14.6

python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check "act-cli==$version" act-build

mkdir -p src wit
cp "$here/echo.rs" src/lib.rs
cat > Cargo.toml <<END
[package]
name = "echo"
version = "0.1.0"
edition = "2024"
description = "Echoes"

[lib]
crate-type = ["cdylib"]

[dependencies]
act-sdk = "=0.14.2"
schemars = "1"
serde = { version = "1", features = ["derive"] }

[workspace]
END
cat > wit/world.wit <<END
package bench:echo;

world component-world {
    export act:tools/tool-provider@0.2.0;
}
END
# The interfaces come with this crate, which is only downloaded.
cargo info --quiet "act-runtime@$version" >/dev/null
cp -R "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"act-runtime-$version/wit/deps" wit
cargo build --quiet --release --target wasm32-wasip2 --target-dir target
cp target/wasm32-wasip2/release/echo.wasm packed.wasm
venv/bin/act-build pack packed.wasm
mv packed.wasm echo.wasm
