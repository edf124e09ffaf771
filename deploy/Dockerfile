# Both commands in one image. From the repository's root:
#   docker build --file deploy/Dockerfile --tag holdtime .

FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked -p holdtime -p holdtime-engine \
    && install -D -t /out target/release/holdtime target/release/holdtime-engine

FROM debian:bookworm-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 9733 holdtime \
    && useradd --uid 9733 --gid 9733 --home-dir /var/lib/holdtime --shell /usr/sbin/nologin holdtime \
    && install -d -o holdtime -g holdtime -m 750 /var/lib/holdtime /var/log/proxysql
# The roots for the engine's TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/holdtime/
# By number, or Kubernetes cannot tell that it is not root.
USER 9733:9733
EXPOSE 9733 9734
CMD ["holdtime", "--help"]
