# From the repository's root: docker build -f docs/deploy/Dockerfile -t weir .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/weir ./cmd/weir && mkdir /out/state

FROM scratch
# For a rediss:// address.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/weir /usr/local/bin/weir
COPY --from=build --chown=65532:65532 /out/state /var/lib/weir
USER 65532:65532
ENV PATH=/usr/local/bin STATE_DIRECTORY=/var/lib/weir
VOLUME /var/lib/weir
EXPOSE 8080 8081
HEALTHCHECK CMD ["weir", "inspect"]
ENTRYPOINT ["weir"]
# These addresses are not loopback, so the container needs WEIR_TOKEN or WEIR_TOKEN_FILE.
CMD ["serve", "--config", "/etc/weir/weir.yaml", "--watch", "--listen", ":8080", "--admin", ":8081"]
