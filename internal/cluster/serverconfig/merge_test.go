package serverconfig_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/cluster/serverconfig"
)

// files are a config's, by their paths. The main one is config.xml, or else config.yaml.
type files map[string]string

// load works in the config's folder, so that errors hold short, fixed paths.
func (f files) load(t *testing.T) (serverconfig.Server, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range f {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, isXML := f["config.xml"]; isXML {
		return serverconfig.Load("config.xml")
	}
	return serverconfig.Load("config.yaml")
}

const node = "<node><host>a</host><port>1</port></node>"

func config(body string) string    { return "<clickhouse>" + body + "</clickhouse>" }
func zookeeper(body string) string { return config("<zookeeper>" + body + "</zookeeper>") }

// spell gives all that is known of the ensembles, much as --keeper would take it.
func spell(s serverconfig.Server) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(s.Ensembles)) {
		e := s.Ensembles[name]
		var members []string
		for _, m := range e.Members {
			if m.Secure {
				m.Addr += "+tls"
			}
			members = append(members, m.Addr)
		}
		line := name + "=" + strings.Join(members, ",") + e.Root
		if e.Identity.Value != "" {
			line += " identity " + string(e.Identity.Value)
		}
		if e.Password.Value != "" {
			line += " password " + string(e.Password.Value)
		}
		for _, err := range []error{e.NoAddress, e.Identity.Unknown, e.Password.Unknown} {
			if err != nil {
				line += fmt.Sprintf(" (%v)", err)
			}
		}
		all = append(all, line)
	}
	return strings.Join(all, "; ")
}

type cases map[string]struct {
	files files
	want  string
}

func (all cases) giveEnsembles(t *testing.T) {
	t.Helper()
	for name, c := range all {
		t.Run(name, func(t *testing.T) {
			s, err := c.files.load(t)
			if got := spell(s); err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestOverridesMergeAsOnTheServer(t *testing.T) {
	cases{
		"conf.d sorts before config.d": {files{
			"config.xml":     zookeeper(node + "<root>/wrong</root>"),
			"conf.d/z.xml":   "<yandex><zookeeper><root>/wrong</root><identity>u:p</identity></zookeeper></yandex>",
			"config.d/a.xml": zookeeper("<node><port>2</port></node><root>/one</root>"),
		}, "default=a:2/one identity u:p"},
		"backups and hidden files are passed over": {files{
			"config.xml":         zookeeper(node),
			"config.d/b.xml.bak": zookeeper("<root>/wrong</root>"),
			"config.d/.c.xml":    zookeeper("<root>/wrong</root>"),
		}, "default=a:1"},
		"another root element is passed over": {files{
			"config.xml":     "<settings><zookeeper>" + node + "</zookeeper></settings>",
			"config.d/a.xml": "<settings><zookeeper><root>/one</root></zookeeper></settings>",
			"config.d/b.xml": zookeeper("<root>/wrong</root>"),
		}, "default=a:1/one"},
		"repeated elements pair up by position": {files{
			"config.xml":     zookeeper(node),
			"config.d/a.xml": zookeeper("<node><port>2</port></node><node><host>b</host></node>"),
		}, "default=a:2,b:2181"},
		"remove goes by attributes": {files{
			"config.xml": zookeeper(`<node index="1"><host>a</host></node><node index="2"><host>b</host></node>
				<root>/wrong</root>`),
			"config.d/a.xml": zookeeper(`<node index="2" remove="remove"/><root remove="1"/><node remove="1"/>`),
		}, "default=a:2181"},
		"replace keeps nothing": {files{
			"config.xml":     zookeeper(node + "<root>/wrong</root>"),
			"config.d/a.xml": config(`<zookeeper replace="replace"><node_b><host>b</host></node_b></zookeeper>`),
		}, "default=b:2181"},
		"a value beats the substitution that it overrides": {files{
			"config.xml":     zookeeper(node + `<root from_zk="/root"/>`),
			"config.d/a.xml": zookeeper("<root>/one</root>"),
		}, "default=a:1/one"},
	}.giveEnsembles(t)
}

// unset also keeps the caller's own environment out of a test.
func unset(t *testing.T, variable string) {
	t.Helper()
	t.Setenv(variable, "")
	if err := os.Unsetenv(variable); err != nil {
		t.Fatal(err)
	}
}

func TestSubstitutionsAreResolved(t *testing.T) {
	t.Setenv("ZK_PORT", "7")
	t.Setenv("ZK_NODES", node)
	t.Setenv("ZK_IDENTITY", "u:a&b<")
	unset(t, "NOT_SET")
	including := func(body string) files {
		return files{
			"config.xml":   config("<include_from>includes.xml</include_from>" + body),
			"includes.xml": config(`<servers><node><host>a</host><port from_env="ZK_PORT"/></node></servers>`),
		}
	}
	cases{
		"incl adds to an element": {
			including(`<zookeeper incl="servers"><root>/one</root></zookeeper>`), "default=a:7/one"},
		"include leaves only its content": {
			including(`<zookeeper><include incl="servers"/></zookeeper>`), "default=a:7"},
		"optional may be missing": {
			including(`<zookeeper incl="servers"><identity incl="absent" optional="true"/></zookeeper>`),
			"default=a:7"},
		"a variable may hold elements": {including(`<zookeeper from_env="ZK_NODES"/>`), "default=a:1"},
		"a variable need not be XML": {
			files{"config.xml": zookeeper(node + `<identity from_env="ZK_IDENTITY"/>`)}, "default=a:1 identity u:a&b<"},
		"a default counts only without its variable": {
			files{"config.xml": zookeeper(`<node><host>a</host><port from_env="ZK_PORT" replace="1">1</port></node>
				<root from_env="NOT_SET" replace="1">/two</root>`)}, "default=a:7/two"},
	}.giveEnsembles(t)
}

func TestEveryFormOfAnEnsembleIsRead(t *testing.T) {
	t.Setenv("ZK_IDENTITY", "u:p")
	const raft = `<raft_configuration><server><hostname>k1</hostname><port>9234</port></server>
		<server><hostname>k2</hostname></server></raft_configuration>`
	embedded := func(ports string) string { return "<keeper_server>" + ports + raft + "</keeper_server>" }
	cases{
		"auxiliary": {files{"config.xml": config("<keeper>" + node + "</keeper><auxiliary_zookeepers><aux>" + node +
			"<root>/two/</root><password> p </password></aux></auxiliary_zookeepers>")},
			"aux=a:1/two password p; default=a:1"},
		"secure and IPv6": {files{"config.xml": zookeeper(`<node><host>a</host><secure/></node>
			<node><host>secure://b</host></node><node><host>[::1]</host><secure>0</secure></node>`)},
			"default=a:2181+tls,b:2181+tls,[::1]:2181"},
		"embedded": {files{"config.xml": config(embedded("<tcp_port>1</tcp_port>"))}, "default=k1:1,k2:1"},
		"embedded prefers its secure port": {
			files{"config.xml": config(embedded("<tcp_port>1</tcp_port><tcp_port_secure>2</tcp_port_secure>"))},
			"default=k1:2+tls,k2:2+tls"},
		"zookeeper beats embedded": {
			files{"config.xml": config(embedded("<tcp_port>1</tcp_port>") + "<zookeeper>" + node + "</zookeeper>")},
			"default=a:1"},
		"YAML over XML": {files{"config.xml": "<yandex/>", "config.d/keeper.yaml": `
zookeeper:
  nodes:
    - {host: a, port: 1}
    - {host: b, port: 2}
  identity:
    "@from_env": ZK_IDENTITY
`}, "default=a:1,b:2 identity u:p"},
		"YAML with a root": {files{"config.yaml": "clickhouse: {zookeeper: {node: {host: a}}}"}, "default=a:2181"},
		"XML with BOM and CRLF": {
			files{"config.xml": "\ufeff<?xml version=\"1.0\"?>\r\n" + zookeeper(node+"<root>\r\n/one\r\n</root>")},
			"default=a:1/one"},
		"YAML with BOM and CRLF": {
			files{"config.yaml": "\ufeffzookeeper:\r\n  node:\r\n    host: a\r\n"}, "default=a:2181"},
	}.giveEnsembles(t)
}

func TestLocalDSNPrefersTheNativePort(t *testing.T) {
	for ports, want := range map[string]string{
		"<http_port>8123</http_port><tcp_port>9000</tcp_port>": "clickhouse://localhost:9000",
		"<http_port>8123</http_port>":                          "http://localhost:8123",
		"":                                                     "",
	} {
		s, err := files{"config.xml": config(ports + "<zookeeper>" + node + "</zookeeper>")}.load(t)
		if err != nil || s.LocalDSN != want {
			t.Errorf("%q: got %q, %v; want %q", ports, s.LocalDSN, err, want)
		}
	}
}
