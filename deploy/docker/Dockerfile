# From the top of the repository: docker build -f deploy/docker/Dockerfile -t pgtally .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path crates/cli --root /built

FROM debian:bookworm-slim
# The roots that upstream_tls = "verify-full" trusts when no upstream_ca is set.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /built/bin/pgtally /usr/local/bin/pgtally
# A new named volume takes this folder's owner.
RUN install -d -o 65532 -g 65532 /var/lib/pgtally
USER 65532:65532
EXPOSE 6433 6434
ENTRYPOINT ["pgtally"]
CMD ["--config", "/etc/pgtally/pgtally.toml"]
