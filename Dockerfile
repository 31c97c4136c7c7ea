# Untested: this has not been built or run.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --profile dist --path crates/holdpoint-cli --root /usr/local

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --home-dir /holdpoint holdpoint \
    && install --directory --owner holdpoint --group holdpoint /holdpoint/holdpoint-data
COPY --from=build /usr/local/bin/holdpoint /usr/local/bin/
USER holdpoint
WORKDIR /holdpoint
# The SQLite store and the audit key. A new volume takes the owner of the folder that it covers.
VOLUME /holdpoint/holdpoint-data
ENV XDG_STATE_HOME=/holdpoint/holdpoint-data
# Beyond loopback it starts only with keys or OIDC, so mount a holdpoint.toml here that sets them up.
ENV HOLDPOINT_LISTEN=0.0.0.0:8321
EXPOSE 8321
# A stop waits for calls in flight, and Docker kills after 10 s, so run it with `--stop-timeout 330`.
ENTRYPOINT ["holdpoint"]
CMD ["serve"]
