# From the top of the checkout:
#   docker build -f deploy/Dockerfile --build-arg OPERATOR=ironic -t ironic-operator:0.1.0 .
FROM rust:1.95.0-bookworm AS build
ARG OPERATOR
WORKDIR /source
COPY . .
# The files are those of `cargo xtask image`: its layers, unpacked.
RUN cargo xtask image "${OPERATOR:?give --build-arg OPERATOR=NAME}" --output /image \
 && mkdir /root-fs \
 && tar -xf "/image/$OPERATOR-operator.tar" -C /image \
 && for layer in $(grep -o '"Layers":[^]]*' /image/manifest.json | grep -o 'blobs/[^"]*'); do \
      tar -xf "/image/$layer" -C /root-fs || exit; \
    done \
 && ln -s "/usr/local/bin/$OPERATOR-operator" /root-fs/operator

FROM scratch
ARG OPERATOR
LABEL org.opencontainers.image.title="$OPERATOR-operator" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /root-fs /
USER 65532:65532
# Without a shell, an entrypoint cannot name an argument: hence the link.
ENTRYPOINT ["/operator"]
