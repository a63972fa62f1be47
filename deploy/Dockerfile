# From the project's root: docker build -f deploy/Dockerfile -t bucketlog .
# See docs/reference/scaling.md.

FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package bucketlog-cli

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/bucketlog
COPY --from=build /source/target/release/bucketlog /usr/local/bin/
USER 65532:65532
# The buffer is in the bucket, so the container holds nothing that matters. It still needs
# BUCKETLOG_BUCKET, the bucket's credentials, and BUCKETLOG_WRITE_TOKEN.
ENV BUCKETLOG_BUFFER=bucket BUCKETLOG_DIR=/var/lib/bucketlog BUCKETLOG_LISTEN=0.0.0.0:7430
EXPOSE 7430
ENTRYPOINT ["bucketlog"]
CMD ["serve"]
