package tests

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

// configShapes are given to the real engine and to keepermig alike. In them,
// GOOD is the ensemble's port, and a node on port 1 or the root /wrong must not survive.
var configShapes = map[string]struct {
	main  string
	files map[string]string
	env   []string
	// yaml, if set, is what keepermig gets instead. The embedded engine is built without YAML.
	yaml string
	// root, if set, is the name of the main file's root element.
	root string
}{
	"another root element": {
		root: "settings",
		main: `<zookeeper><node><host>127.0.0.1</host><port>1</port></node><root>/one</root></zookeeper>`,
		files: map[string]string{
			"config.d/a.xml": `<settings><zookeeper><node><port>GOOD</port></node></zookeeper></settings>`,
			"config.d/b.xml": `<clickhouse><zookeeper><root>/wrong</root></zookeeper></clickhouse>`,
		},
	},
	"overrides sorted across directories": {
		main: `<zookeeper><node><host>127.0.0.1</host><port>1</port></node><root>/wrong</root></zookeeper>`,
		files: map[string]string{
			"conf.d/z.xml": `<yandex><zookeeper><root>/wrong</root></zookeeper></yandex>`,
			"config.d/a.xml": `<clickhouse><zookeeper><node><port>GOOD</port></node><root>/one</root></zookeeper>
				</clickhouse>`,
			"config.d/b.xml.bak": `<clickhouse><zookeeper><root>/wrong</root></zookeeper></clickhouse>`,
		},
	},
	"replace, remove and attributes": {
		main: `<zookeeper><node index="1"><host>127.0.0.1</host><port>1</port></node>
			<node index="2"><host>127.0.0.1</host><port>GOOD</port></node><root>/wrong</root></zookeeper>
			<auxiliary_zookeepers><aux><node><host>127.0.0.1</host><port>1</port></node><root>/wrong</root></aux>
				</auxiliary_zookeepers>`,
		files: map[string]string{"config.d/a.xml": `<clickhouse><zookeeper><node index="1" remove="remove"/>
			<root remove="1"/></zookeeper>
			<auxiliary_zookeepers><aux replace="replace"><node_a><host>127.0.0.1</host><port>GOOD</port></node_a>
				<root>/two</root><identity/></aux></auxiliary_zookeepers></clickhouse>`},
	},
	"substitutions": {
		main: `<include_from>DIR/includes.xml</include_from><zookeeper incl="servers"><root from_env="ZK_ROOT"/>
			<identity incl="absent" optional="true"/></zookeeper>
			<auxiliary_zookeepers><aux><include incl="plain"/><root from_env="UNSET_ROOT" replace="1">/two</root></aux>
				</auxiliary_zookeepers>`,
		files: map[string]string{"includes.xml": `<clickhouse><servers><node><host>127.0.0.1</host>
			<port from_env="ZK_PORT"/></node></servers>
			<plain><node><host>127.0.0.1</host><port>GOOD</port></node></plain></clickhouse>`},
		env: []string{"ZK_ROOT=/one", "ZK_PORT=GOOD"},
	},
	"YAML as the operator writes it": {
		main: `<zookeeper><nodes><host>127.0.0.1</host><port>GOOD</port></nodes><root/>
			<identity from_env="ZK_IDENTITY"/></zookeeper>
			<auxiliary_zookeepers><aux><node><host>127.0.0.1</host><port>GOOD</port></node><root>/two/</root></aux>
				</auxiliary_zookeepers>`,
		yaml: `
zookeeper:
  nodes:
    - {host: 127.0.0.1, port: GOOD}
    - {host: localhost, port: GOOD}
  root: ""
  identity:
    "@from_env": ZK_IDENTITY
auxiliary_zookeepers:
  aux:
    node: {host: 127.0.0.1, port: GOOD, secure: 0}
    root: /two/
`,
		env: []string{"ZK_IDENTITY=operator:y4ml-s3cret"},
	},
	"embedded Keeper": {
		main: `<keeper_server><tcp_port>GOOD</tcp_port><server_id>1</server_id>
			<raft_configuration><server><id>1</id><hostname>127.0.0.1</hostname><port>1</port></server>
				</raft_configuration></keeper_server>`,
	},
}

func TestServerConfigReachesTheSameTreeAsTheServer(t *testing.T) {
	t.Parallel()
	for name, shape := range configShapes {
		t.Run(name, func(t *testing.T) {
			o := onOwn(t, lab.Options{Replicas: -1, Ensembles: []lab.EnsembleOptions{{Name: "default"}}})
			o.secrets = append(o.secrets, "y4ml-s3cret")
			for _, root := range []string{"/one", "/two", "/wrong"} {
				o.put("default", root, "")
			}
			_, port, _ := net.SplitHostPort(o.cluster.Ensemble("default").Addrs()[0])
			fill := strings.NewReplacer("GOOD", port, "DIR", o.cluster.Dir+"/ch").Replace
			files, env := map[string]string{"config.xml": o.cluster.ServerConfig("ch", fill(shape.main))},
				strings.Fields(fill(strings.Join(shape.env, " ")))
			if shape.root != "" {
				files["config.xml"] = strings.ReplaceAll(files["config.xml"], "clickhouse>", shape.root+">")
			}
			for file, text := range shape.files {
				files[file] = fill(text)
			}
			r := must(o.cluster.StartReplica(t.Context(), "ch", files, env...))(t)
			o.cluster.Replicas = []*lab.Replica{r}
			if shape.yaml != "" {
				r.Config = o.cluster.Dir + "/yaml/config.xml"
				noError(t, lab.WriteFiles(o.cluster.Dir,
					map[string]string{"yaml/config.xml": "<yandex/>", "yaml/config.d/keeper.yaml": fill(shape.yaml)}))
			}
			specs := []lab.QueueSpec{{}}
			if strings.Contains(fmt.Sprint(files), "auxiliary") {
				specs = append(specs, lab.QueueSpec{Settings: settings{"keeper_path": "'aux:/queue'"}})
			}
			for _, spec := range specs {
				q := o.idle(spec)
				got := o.with(append(env, "KEEPERMIG_KEEPER=")...).inspect("--table", q.Name(), "--clickhouse", r.DSN,
					"--server-config", r.Config).Queues[0]
				if got.Processed != 10 {
					t.Fatalf("%+v", got)
				}
			}
		})
	}
}

func TestServerConfigThatCannotBeResolved(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	main := o.cluster.Ensemble("default")
	host, port, _ := net.SplitHostPort(main.Addrs()[0])
	node := "<node><host>" + host + "</host><port>" + port + "</port></node>"
	bare := o.with("KEEPERMIG_KEEPER=")
	for section, c := range map[string]struct {
		words    []string
		override string
	}{
		`<zookeeper from_zk="/config/zk"/>`: {
			[]string{"from_zk /config/zk", "--keeper default="}, "KEEPERMIG_KEEPER=" + main.Flag(),
		},
		`<zookeeper incl="nowhere"/>`: {
			[]string{"substitution nowhere", "--keeper default="}, "KEEPERMIG_KEEPER=" + main.Flag(),
		},
		`<zookeeper>` + node + `<identity from_env="NOT_SET"/></zookeeper>`: {
			[]string{"NOT_SET", "--keeper-identity-file"}, "KEEPERMIG_KEEPER_IDENTITY=a:b",
		},
		`<zookeeper>` + node + `<identity encrypted_by="AES_128_GCM_SIV">96</identity></zookeeper>`: {
			[]string{"<zookeeper><identity> in the config is encrypted", "KEEPERMIG_KEEPER_IDENTITY"},
			"KEEPERMIG_KEEPER_IDENTITY=a:b",
		},
	} {
		o.write("config.xml", "<clickhouse>"+section+"</clickhouse>")
		args := []string{"inspect", "--table", q.Name(), "--server-config", "config.xml"}
		bare.start("", args...).ends(2, c.words...)
		bare.with(c.override).ok(args...)
	}
}
