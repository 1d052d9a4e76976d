package lab

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	docker "github.com/moby/moby/api/types/container"
	"github.com/testcontainers/testcontainers-go"
)

// localImage is built by private-docker.sh. It takes its programs from this machine.
const localImage = "keepermig-lab:local"

// Containers is the back end that uses Docker. The containers share the host's
// network and listen on its loopback, where the S3 store and the proxies are.
type Containers struct {
	// Local runs the process back end's ZooKeeper and engine, for machines that can pull nothing.
	Local bool
}

// container is a Server.
type container struct {
	testcontainers.Container
	addr  string
	ready func() error
}

func (c *container) Addr() string { return c.addr }

func (c *container) Kill() {
	var now time.Duration
	_ = c.Container.Stop(context.Background(), &now)
}

func (c *container) Stop() {
	patience := time.Minute
	_ = c.Container.Stop(context.Background(), &patience)
}

func (c *container) Close() { _ = c.Terminate(context.Background(), testcontainers.StopTimeout(0)) }

func (c *container) Start(ctx context.Context) error {
	if err := c.Container.Start(ctx); err != nil {
		return err
	}
	return c.await(ctx)
}

func (c *container) await(ctx context.Context) error { return Until(ctx, 2*time.Minute, c.ready) }

// run starts a process's command in a container, with the cluster's directory at the same path.
func (b Containers) run(ctx context.Context, image, host, clusterDir string, p *process) (*container, error) {
	binds, env := []string{clusterDir + ":" + clusterDir}, map[string]string{}
	if b.Local {
		image = localImage
		cache, _ := os.UserCacheDir()
		java, _ := filepath.Glob("/etc/java-*")
		for _, dir := range append(java, "/usr", "/etc/alternatives", filepath.Join(cache, "keepermig-lab")) {
			binds = append(binds, dir+":"+dir+":ro")
		}
	}
	for _, variable := range p.env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	started, err := testcontainers.GenericContainer(ctx,
		testcontainers.GenericContainerRequest{Started: true, ContainerRequest: testcontainers.ContainerRequest{
			Image: image, Entrypoint: p.args, Env: env,
			ConfigModifier: func(c *docker.Config) {
				c.Hostname, c.WorkingDir, c.User = host, p.dir, fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid())
			},
			HostConfigModifier: func(c *docker.HostConfig) {
				c.NetworkMode, c.Binds, c.ExtraHosts = "host", binds, []string{host + ":127.0.0.2"}
			},
		}})
	if err != nil {
		_ = testcontainers.TerminateContainer(started)
		return nil, err
	}
	return &container{Container: started, addr: p.addr, ready: p.ready}, nil
}

// Keepers starts ClickHouse Keeper, or locally ZooKeeper.
func (b Containers) Keepers(ctx context.Context, spec KeeperSpec) (servers []Server, err error) {
	members, err := zooKeeperMembers(spec)
	if err == nil && !b.Local {
		err = asClickHouseKeepers(members)
	}
	var started []*container
	for i := 0; err == nil && i < len(members); i++ {
		var c *container
		if c, err = b.run(ctx, "clickhouse/clickhouse-keeper:"+string(DefaultEngine()), "keeper",
			filepath.Dir(spec.Dir), members[i]); err == nil {
			servers, started = append(servers, c), append(started, c)
		}
	}
	for i := 0; err == nil && i < len(started); i++ {
		err = started[i].await(ctx)
	}
	return servers, err
}

func asClickHouseKeepers(members []*process) error {
	raft := ""
	for i := range members {
		addr, err := FreeAddr()
		if err != nil {
			return err
		}
		raft += fmt.Sprintf("<server><id>%d</id><hostname>127.0.0.1</hostname><port>%s</port></server>",
			i+1, portOf(addr))
	}
	for i, p := range members {
		p.args = []string{"clickhouse-keeper", "--config-file=" + filepath.Join(p.dir, "keeper.xml")}
		if err := WriteFiles(p.dir,
			map[string]string{"keeper.xml": `<clickhouse><logger><console>1</console><level>warning</level></logger>
<listen_host>127.0.0.1</listen_host><interserver_listen_host>127.0.0.1</interserver_listen_host>
<keeper_server><tcp_port>` + portOf(p.addr) + `</tcp_port><server_id>` + strconv.Itoa(i+1) +
				`</server_id><storage_path>` + p.dir + `/state</storage_path>
<raft_configuration>` + raft + `</raft_configuration></keeper_server></clickhouse>`}); err != nil {
			return err
		}
	}
	return nil
}

// Listens is true of every official server.
func (b Containers) Listens(engine Engine) bool { return !b.Local || Processes{}.Listens(engine) }

// IsServer is true of every official image.
func (b Containers) IsServer(engine Engine) bool { return !b.Local || Processes{}.IsServer(engine) }

// Replica starts the official server, or locally the embedded engine.
func (b Containers) Replica(ctx context.Context, spec ReplicaSpec) (Server, error) {
	prepare := officialServer
	if b.Local {
		prepare = func(spec ReplicaSpec) (*process, error) { return replicaProcess(ctx, spec) }
	}
	p, err := prepare(spec)
	if err != nil {
		return nil, err
	}
	image := "clickhouse/clickhouse-server:" + string(spec.Engine)
	c, err := b.run(ctx, image, cmp.Or(spec.Host, "ch"), filepath.Dir(spec.Dir), p)
	if err != nil {
		return nil, err
	}
	if err = c.await(ctx); err != nil {
		c.Close()
	}
	return c, err
}

func officialServer(spec ReplicaSpec) (*process, error) {
	return serverProcess(spec, "clickhouse-server", "--config-file="+spec.Config), nil
}
