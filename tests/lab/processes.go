package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// Processes is the back end that needs no Docker.
type Processes struct{}

// Keepers starts a ZooKeeper ensemble.
func (Processes) Keepers(ctx context.Context, spec KeeperSpec) ([]Server, error) {
	if err := installZooKeeper(ctx); err != nil {
		return nil, err
	}
	members, err := zooKeeperMembers(spec)
	if err != nil {
		return nil, err
	}
	var servers []Server
	for _, p := range members {
		servers = append(servers, p)
		if err := p.spawn(); err != nil {
			return servers, err
		}
	}
	for _, p := range members {
		if err := p.await(ctx); err != nil {
			return servers, err
		}
	}
	return servers, nil
}

// zooKeeperMembers writes each member's config and returns its command.
func zooKeeperMembers(spec KeeperSpec) ([]*process, error) {
	count, quorum := max(1, spec.Members), ""
	for i := 1; count > 1 && i <= count; i++ {
		peers, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		election, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		quorum += fmt.Sprintf("server.%d=%s:%s\n", i, peers, portOf(election))
	}
	var members []*process
	for i := 1; i <= count; i++ {
		addr, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		dir := filepath.Join(spec.Dir, strconv.Itoa(i))
		files := map[string]string{"myid": strconv.Itoa(i), "zoo.cfg": zooKeeperConfig(dir, addr, spec.TLS) + quorum}
		if err := WriteFiles(dir, files); err != nil {
			return nil, err
		}
		members = append(members, &process{
			addr: addr, dir: dir, args: zooKeeperCommand(spec.HeapMB),
			ready: func() error { _, err := KeeperMode(addr, spec.TLS); return err },
		})
	}
	return members, nil
}

func zooKeeperCommand(heapMB int) []string {
	java := []string{"java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx768m"}
	if heapMB > 0 {
		java = []string{"java", "-XX:+UseParallelGC", fmt.Sprintf("-Xms%dm", heapMB), fmt.Sprintf("-Xmx%dm", heapMB)}
	}
	classPath := zooKeeperJar
	for _, jar := range []string{"slf4j-simple", "netty-codec", "netty-resolver"} {
		classPath += ":/usr/share/java/" + jar + ".jar"
	}
	return append(java, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dzookeeper.jmx.log4j.disable=true",
		"-cp", classPath, "org.apache.zookeeper.server.quorum.QuorumPeerMain", "zoo.cfg")
}

func zooKeeperConfig(dir, addr string, certs *Certificates) string {
	config := "tickTime=500\ninitLimit=60\nsyncLimit=20\nmaxSessionTimeout=60000\nmaxClientCnxns=0\n" +
		"preAllocSize=4096\n" +
		"admin.enableServer=false\n4lw.commands.whitelist=srvr,mntr\ndataDir=" + dir + "\n"
	if certs == nil {
		return config + "clientPortAddress=127.0.0.1\nclientPort=" + portOf(addr) + "\n"
	}
	return config + "secureClientPortAddress=127.0.0.1\nsecureClientPort=" + portOf(addr) + "\n" +
		"serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\nssl.clientAuth=need\n" +
		"ssl.keyStore.location=" + certs.Bundle + "\nssl.trustStore.location=" + certs.CA + "\n"
}

// KeeperMode asks a member for its role: leader, follower or standalone.
func KeeperMode(addr string, certs *Certificates) (string, error) {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	// A starting ZooKeeper can accept a connection and never answer.
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	if certs != nil {
		conn = tls.Client(conn, certs.Client)
	}
	if _, err := conn.Write([]byte("srvr")); err != nil {
		return "", err
	}
	reply, _ := io.ReadAll(conn)
	_, mode, found := strings.Cut(string(reply), "Mode: ")
	if !found {
		return "", fmt.Errorf("%s is not serving: %q", addr, reply)
	}
	return strings.Fields(mode)[0], nil
}

// Listens is false of the builds that need the lab's HTTP front.
func (Processes) Listens(engine Engine) bool { return builds[engine].hosting != behindFront }

// IsServer is true of the wheels up to 25.8.
func (Processes) IsServer(engine Engine) bool { return builds[engine].hosting == realServer }

// Replica starts the server or the embedded engine.
func (Processes) Replica(ctx context.Context, spec ReplicaSpec) (Server, error) {
	p, err := replicaProcess(ctx, spec)
	if err != nil {
		return nil, err
	}
	p.ownHostName = spec.Host != "" && canNameHosts()
	if p.ownHostName {
		p.args = slices.Insert(p.args, 1, "-host", spec.Host)
	}
	return p, p.Start(ctx)
}

func replicaProcess(ctx context.Context, spec ReplicaSpec) (*process, error) {
	installed, err := InstallEngine(ctx, spec.Engine)
	if err != nil {
		return nil, err
	}
	var host, script string
	if err := inCache(func(cache string) (err error) {
		script = filepath.Join(cache, "host.py")
		host, err = Build(ctx, cache, "tests/lab/chhost")
		return errors.Join(err, renameio.WriteFile(script, wheelHost, 0o644))
	}); err != nil {
		return nil, err
	}
	onWheel := []string{host, "-dir", spec.Dir, "python3", script, "--wheel", installed, "--config", spec.Config}
	switch builds[spec.Engine].hosting {
	case realServer:
		return serverProcess(spec, onWheel...), nil
	case behindFront:
		return serverProcess(spec,
			append(onWheel, "--data", filepath.Join(spec.Dir, "data"), "--front", portOf(spec.HTTP))...), nil
	}
	return serverProcess(spec,
		host, "-dir", spec.Dir, "-library", installed, "-config", spec.Config, "-listen", spec.HTTP), nil
}

//go:embed wheelhost/host.py
var wheelHost []byte

func serverProcess(spec ReplicaSpec, args ...string) *process {
	env := []string{
		"AWS_EC2_METADATA_DISABLED=true", // or the engine asks a cloud's metadata address for credentials
		"CLICKHOUSE_WATCHDOG_ENABLE=0",   // or the server forks, and a kill misses it
		"GODEBUG=asyncpreemptoff=1",      // or Go's signals interrupt the engine's system calls
		"NO_PROXY=*", "no_proxy=*",
	}
	return &process{addr: spec.HTTP, dir: spec.Dir, args: args, env: append(env, spec.Env...), ready: func() error {
		return errors.Join(accepts(spec.HTTP), accepts(cmp.Or(spec.Native, spec.HTTP)))
	}}
}

func accepts(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// WriteFiles writes files, named relative to dir, and the directories above them.
func WriteFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}
