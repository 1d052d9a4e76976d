package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	docker "github.com/moby/moby/api/types/container"
	"github.com/testcontainers/testcontainers-go"
)

// The containers share the host's network and listen on its loopback, where the bucket is.

type bucket struct {
	url   string
	store *s3mem.Backend
}

func startBucket(t *testing.T) bucket {
	store := s3mem.New()
	if err := store.CreateBucket("logs"); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(gofakes3.New(store).Server())
	t.Cleanup(server.Close)
	return bucket{server.URL + "/logs", store}
}

func (b bucket) put(t *testing.T, key, content string) {
	modified := map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}
	_, err := b.store.PutObject("logs", key, modified, strings.NewReader(content), int64(len(content)), nil)
	if err != nil {
		t.Error(err)
	}
}

func freePort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// start runs an image with one config file, until a port is open.
func start(t *testing.T, image, configFile, config string, port int) {
	container, err := testcontainers.Run(t.Context(), image,
		testcontainers.WithFiles(testcontainers.ContainerFile{
			Reader: strings.NewReader(config), ContainerFilePath: configFile, FileMode: 0o644,
		}),
		testcontainers.WithEnv(map[string]string{"AWS_EC2_METADATA_DISABLED": "true"}),
		testcontainers.WithHostConfigModifier(func(host *docker.HostConfig) { host.NetworkMode = "host" }),
	)
	testcontainers.CleanupContainer(t, container)
	if err != nil {
		t.Fatal(err)
	}
	eventually(t, func() error {
		conn, err := net.Dial("tcp", loopback(port))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func startZooKeeper(t *testing.T) (address string) {
	port := freePort(t)
	start(t, zooKeeperImage, "/conf/zoo.cfg", fmt.Sprintf(`tickTime=2000
dataDir=/data
clientPortAddress=127.0.0.1
clientPort=%d
admin.enableServer=false
`, port), port)
	return loopback(port)
}

type clickHouse struct{ dsn, url string }

// serverConfig takes the place of the image's file that listens on every address.
const serverConfig = `<clickhouse>
<listen_host>127.0.0.1</listen_host>
<tcp_port>%d</tcp_port>
<http_port>%d</http_port>
<mysql_port remove="1"/><postgresql_port remove="1"/><interserver_http_port remove="1"/>
<s3><use_environment_credentials>0</use_environment_credentials></s3>
<zookeeper>%s</zookeeper>
<auxiliary_zookeepers><aux>%s</aux></auxiliary_zookeepers>
</clickhouse>`

func startClickHouse(t *testing.T, main, aux string) clickHouse {
	node := func(address string) string {
		host, port, _ := net.SplitHostPort(address)
		return "<node><host>" + host + "</host><port>" + port + "</port></node>"
	}
	native, web := freePort(t), freePort(t)
	start(t, clickHouseImage, "/etc/clickhouse-server/config.d/docker_related_config.xml",
		fmt.Sprintf(serverConfig, native, web, node(main), node(aux)), web)
	return clickHouse{dsn: "clickhouse://default@" + loopback(native), url: "http://" + loopback(web)}
}

func (c clickHouse) query(t *testing.T, sql string) string {
	t.Helper()
	reply, err := http.Post(c.url, "text/plain", strings.NewReader(sql))
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s %v", sql, body, err)
	}
	return strings.TrimSpace(string(body))
}

func (c clickHouse) await(t *testing.T, sql, want string) {
	t.Helper()
	eventually(t, func() error {
		if got := c.query(t, sql); got != want {
			return fmt.Errorf("%s gives %s, want %s", sql, got, want)
		}
		return nil
	})
}
