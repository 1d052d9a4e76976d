#!/usr/bin/env bash
# Builds images with the names and the config paths of the official ZooKeeper and ClickHouse from
# the lab's own servers, and runs a command. It is for private-docker.sh, which can pull nothing.
set -euo pipefail
[ "${KEEPERMIG_LAB:-}" = local-containers ] || { echo "run this under private-docker.sh" >&2; exit 2; }
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# import NAME SCRIPT PROGRAM... makes an image of $work/root, a shell, and the programs with their libraries.
import() {
	local name=$1 script=$2 root=$work/root
	shift 2
	for dir in bin lib lib64; do mkdir -p "$root/usr/$dir" && ln -s "usr/$dir" "$root/$dir"; done
	mkdir -p "$root/tmp"
	ldd /bin/sh "$@" 2>/dev/null | grep -o '\s/[^ ]*' | sort -u | xargs cp -L --parents -t "$root" /bin/sh
	printf '#!/bin/sh\n%s\n' "$script" >"$root/start" && chmod +x "$root/start"
	tar -C "$root" -c . | docker import --change 'ENTRYPOINT ["/start"]' - "$name" >/dev/null
	rm -rf "$root"
}

java=$(readlink -f "$(command -v java)")
home=${java%/bin/java}
mkdir -p "$work/root/conf" "$work/root/data"
(cd / && tar -c "${home#/}" etc/java-* usr/share/java) | tar -x -C "$work/root"
import zookeeper:3.9 \
	"exec $java -Xmx256m -cp /usr/share/java/zookeeper.jar org.apache.zookeeper.server.ZooKeeperServerMain /conf/zoo.cfg" \
	"$java" "$home"/lib/server/libjvm.so "$home"/lib/lib{java,net,nio,zip}.so

config=$work/root/etc/clickhouse-server
mkdir -p "$config/config.d" "$work/root/var/lib/clickhouse"
go build -o "$work/root/chhost" ./tests/lab/chhost
cp "$(go run ./tests/demo -library)" "$work/root/libchdb.so"
cp --parents -t "$work/root" /usr/bin/sed
cat >"$config/config.xml" <<XML
<clickhouse><users_config>/users.xml</users_config>
<background_schedule_pool_size>64</background_schedule_pool_size></clickhouse>
XML
cat >"$work/root/users.xml" <<XML
<clickhouse><profiles><default/></profiles><users><default>
<password/><profile>default</profile><networks><ip>127.0.0.1</ip></networks>
</default></users></clickhouse>
XML
# shellcheck disable=SC2016 # the container's shell expands it
import clickhouse/clickhouse-server:26.7 'cd /etc/clickhouse-server
port=$(/usr/bin/sed -n "s/.*<http_port>\([0-9]*\).*/\1/p" config.d/*.xml)
exec /chhost -library /libchdb.so -dir /var/lib/clickhouse -config "$PWD/config.xml" -listen "127.0.0.1:$port"' \
	"$work/root/chhost" "$work/root/libchdb.so" /usr/bin/sed

"$@"
