# The context has a folder for each architecture, such as amd64, with the programs of a release in
# usr/bin, and etc/ssl/certs/ca-certificates.crt. `make dist` leaves one in target/dist/context.
FROM scratch
LABEL org.opencontainers.image.title="millwright" \
      org.opencontainers.image.description="Looks after the machines under a Kubernetes cluster" \
      org.opencontainers.image.licenses="Apache-2.0"
ARG TARGETARCH
COPY $TARGETARCH/ /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["/usr/bin/millwright"]
