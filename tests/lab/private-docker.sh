#!/usr/bin/env bash
# Runs a command against a Docker daemon of its own, in a network namespace that
# reaches nothing, with an image built from this machine's parts. Needs root.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
	if ! command -v dockerd >/dev/null || ! command -v ip >/dev/null; then
		apt-get update -qq
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends docker.io iproute2 >/dev/null
	fi
	go run ./tests/demo -install
	# These fetch every module while there is a network.
	go vet ./tests/... ./cmd/...
	go vet -C examples/rehearsal .
	exec unshare --net --mount "$0" --inside "$@"
fi
shift

ip link set lo up
root=$(mktemp -d)
mount -t tmpfs tmpfs "$root"
export DOCKER_HOST="unix://$root/docker.sock"
echo '{}' >"$root/daemon.json"
# Without the default bridge, testcontainers would join each container to a network of its own beside the host's.
dockerd --config-file "$root/daemon.json" --host "$DOCKER_HOST" --data-root "$root/data" --exec-root "$root/run" \
	--pidfile "$root/pid" --iptables=false --ip-masq=false --storage-driver=vfs >"$root/log" 2>&1 &
daemon=$!
trap 'kill $daemon; wait $daemon || true; umount -l "$root"; rmdir "$root"' EXIT
for _ in $(seq 120); do
	docker info >/dev/null 2>&1 && break
	sleep 0.5
done
docker info >/dev/null || { tail "$root/log"; exit 1; }

# The image is a bare root; the lab mounts /usr and the engine into it, read-only.
mkdir -p "$root/image/usr" "$root/image/etc" "$root/image/tmp"
for dir in bin lib lib64; do ln -s "usr/$dir" "$root/image/$dir"; done
tar -C "$root/image" -c . | docker import - keepermig-lab:local >/dev/null

KEEPERMIG_LAB=local-containers TESTCONTAINERS_RYUK_DISABLED=true TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1 "$@"
