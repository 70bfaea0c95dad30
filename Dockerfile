FROM rust:1.95-bookworm AS build
ARG PROFILE=release
WORKDIR /source
COPY . .
# Static, because this binary is also the agent, which has to run inside any user's image.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo rustc --locked --profile "$PROFILE" --bin elastic-cluster -- -C target-feature=+crt-static \
    && cp "target/$([ "$PROFILE" = dev ] && echo debug || echo "$PROFILE")/elastic-cluster" /elastic-cluster

FROM scratch
COPY --from=build /elastic-cluster /elastic-cluster
USER 65532:65532
ENTRYPOINT ["/elastic-cluster"]
