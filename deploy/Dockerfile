# From the repository's root: docker build --file deploy/Dockerfile --tag toolcell .

FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-wasip2 \
    && apt-get update && apt-get install --yes --no-install-recommends python3-venv
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    TOOLCELL_REQUIRE_CODE=1 cargo build --profile dist --locked && install --strip target/dist/toolcell /toolcell

FROM debian:bookworm-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/toolcell --shell /usr/sbin/nologin toolcell \
    && install --directory --owner toolcell --group toolcell --mode 700 /var/lib/toolcell
COPY --from=build /toolcell /usr/local/bin/toolcell
USER 10001:10001
# The host reads toolcell.toml from here. It needs callers, and state = "/var/lib/toolcell/state".
WORKDIR /etc/toolcell
VOLUME /var/lib/toolcell
EXPOSE 8722
ENTRYPOINT ["toolcell"]
CMD ["serve", "--listen", "0.0.0.0:8722"]
