package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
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

// Listens is true of the one library that has listeners.
func (Processes) Listens(engine Engine) bool { return engine == Engine267 }

// Replica starts the embedded engine.
func (Processes) Replica(ctx context.Context, spec ReplicaSpec) (Server, error) {
	p, err := replicaProcess(ctx, spec)
	if err != nil {
		return nil, err
	}
	p.ownHostName = spec.Host != "" && canNameHosts()
	if p.ownHostName {
		p.args = append(p.args, "-host", spec.Host)
	}
	return p, p.Start(ctx)
}

func replicaProcess(ctx context.Context, spec ReplicaSpec) (*process, error) {
	library, err := InstallEngine(ctx, spec.Engine)
	if err != nil {
		return nil, err
	}
	var host string
	if err := inCache(func(cache string) (err error) {
		host, err = Build(ctx, cache, "tests/lab/chhost")
		return err
	}); err != nil {
		return nil, err
	}
	args := []string{host, "-library", library, "-dir", spec.Dir, "-config", spec.Config, "-listen", spec.HTTP}
	if spec.Native == "" {
		args = append(args, "-front")
	}
	return &process{
		addr: spec.HTTP, dir: spec.Dir, args: args, ready: func() error { return accepts(spec.HTTP) },
		// Without the first the engine asks a cloud metadata address for
		// credentials; without the second a preemption signal can arrive while
		// 26.5 has Go's handlers switched off.
		env: append([]string{"AWS_EC2_METADATA_DISABLED=true", "GODEBUG=asyncpreemptoff=1", "NO_PROXY=*", "no_proxy=*"},
			spec.Env...),
	}, nil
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
