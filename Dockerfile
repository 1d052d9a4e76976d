FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make build

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/keepermig /keepermig
USER 65534:65534
# Plans, journals and backups go here; mount a volume that outlives the container.
WORKDIR /work
ENTRYPOINT ["/keepermig"]
