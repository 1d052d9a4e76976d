package connect_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/connect"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/keeper"
)

var files = map[string]string{
	"config.xml": `<clickhouse><zookeeper><node><host>a.invalid</host><secure>1</secure></node><root>/one</root>
		<identity>config:id</identity><password>config-pw</password></zookeeper>
		<auxiliary_zookeepers><my-aux><node><host>b.invalid</host></node></my-aux></auxiliary_zookeepers></clickhouse>`,
	"from_zk.xml": `<clickhouse><zookeeper from_zk="/zk"/></clickhouse>`,
	"encrypted.xml": `<clickhouse><zookeeper><node><host>a.invalid</host></node>
		<identity encrypted_by="AES_128_GCM_SIV">96</identity></zookeeper></clickhouse>`,
	"identity": "file:id\r\n",
	"word":     "s3cret\n",
	"long":     "s3cret-of-17-byte",
	"empty":    "\n",
}

// open works in a folder of those files, with no variables of keepermig but the given ones.
// It always names a replica and a Keeper or a config, so nothing is dialled.
func open(t *testing.T, s connect.Settings, env ...string) (*survey.Cluster, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "KEEPERMIG_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	if s.ServerConfig == "" {
		s.ServerConfig = "config.xml"
	}
	s.ClickHouse, s.Timeout, s.MaxListing = append(s.ClickHouse, "clickhouse://ch.invalid:9000"), time.Second, 1
	cluster, err := connect.Open(t.Context(), s, nil, nil)
	if err == nil {
		t.Cleanup(cluster.Close)
	}
	return cluster, err
}

func TestKeeperFlagsAreLaidOverTheConfig(t *testing.T) {
	const aux = "Keeper my-aux (b.invalid:2181)"
	for name, c := range map[string]struct {
		settings connect.Settings
		want     string
	}{
		"the config alone": {connect.Settings{}, "Keeper default (a.invalid:2181/one) TLS config:id; " + aux},
		"members and root go, identity and TLS stay": {connect.Settings{Keepers: []string{"x.invalid:1,y.invalid:2"}},
			"Keeper default (x.invalid:1,y.invalid:2) TLS config:id; " + aux},
		"another ensemble inherits nothing": {connect.Settings{Keepers: []string{"new=x.invalid:1/r"}},
			"Keeper default (a.invalid:2181/one) TLS config:id; " + aux + "; Keeper new (x.invalid:1/r)"},
		"TLS by name": {connect.Settings{KeeperTLS: []string{"my-aux"}},
			"Keeper default (a.invalid:2181/one) TLS config:id; " + aux + " TLS"},
		"in place of an unknown address": {
			connect.Settings{ServerConfig: "from_zk.xml", Keepers: []string{"x.invalid:1"}},
			"Keeper default (x.invalid:1)"},
		"in place of an unknown identity": {
			connect.Settings{ServerConfig: "encrypted.xml", KeeperIdentityFiles: []string{"identity"}},
			"Keeper default (a.invalid:2181) file:id"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, err := open(t, c.settings)
			if err != nil {
				t.Fatal(err)
			}
			var all []string
			for _, name := range cluster.KeeperNames() {
				config := cluster.Keepers[name].Config()
				line := config.String()
				if config.TLS != nil &&
					!slices.ContainsFunc(config.Members, func(m keeper.Member) bool { return !m.Secure }) {
					line += " TLS"
				}
				all = append(all, strings.TrimSpace(line+" "+string(config.Identity)))
			}
			if got := strings.Join(all, "; "); got != c.want {
				t.Errorf("got %q; want %q", got, c.want)
			}
		})
	}
}

func TestASecretComesFromItsFileThenItsVariableThenTheConfig(t *testing.T) {
	env := []string{"KEEPERMIG_KEEPER_IDENTITY=env:id\n", "KEEPERMIG_KEEPER_PASSWORD_MY_AUX=sixteen-bytes-pw"}
	for name, c := range map[string]struct {
		settings connect.Settings
		env      []string
		// want is the identity and the password of default, and then of my-aux.
		want []string
	}{
		"config":    {connect.Settings{}, nil, []string{"config:id", "config-pw", "", ""}},
		"variables": {connect.Settings{}, env, []string{"env:id", "config-pw", "", "sixteen-bytes-pw"}},
		"files": {
			connect.Settings{KeeperIdentityFiles: []string{"identity"}, KeeperPasswordFiles: []string{"my-aux=word"}},
			env, []string{"file:id", "config-pw", "", "s3cret"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, err := open(t, c.settings, c.env...)
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, name := range cluster.KeeperNames() {
				config := cluster.Keepers[name].Config()
				got = append(got, string(config.Identity), string(config.Password))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q; want %q", got, c.want)
			}
		})
	}
}

func TestBadSettingsSayWhatToDoAndRepeatNoSecret(t *testing.T) {
	for name, c := range map[string]struct {
		settings connect.Settings
		want     string
	}{
		"an ensemble twice": {connect.Settings{Keepers: []string{"x.invalid:1", "y.invalid:1"}},
			"--keeper names default twice; put an ensemble's members in one flag, with commas, " +
				"and give other ensembles as NAME=HOST:PORT"},
		"credentials in an address": {connect.Settings{Keepers: []string{"u:s3cret@x.invalid:1"}},
			"--keeper: a Keeper address takes no scheme or credentials: write [NAME=]HOST:PORT[,HOST:PORT][/ROOT]"},
		"a mistyped ensemble": {connect.Settings{KeeperTLS: []string{"defalt"}},
			"--keeper-tls names the ensemble defalt (did you mean default?), which no --keeper gives"},
		"an unknown address": {connect.Settings{ServerConfig: "from_zk.xml"},
			"<zookeeper> in the config comes from_zk /zk, which keepermig does not read; " +
				"give that ensemble with --keeper default=HOST:PORT[/ROOT]"},
		"an unknown identity": {connect.Settings{ServerConfig: "encrypted.xml"},
			"<zookeeper><identity> in the config is encrypted; " +
				"give the identity with --keeper-identity-file default=FILE or in KEEPERMIG_KEEPER_IDENTITY"},
		"an identity with no user": {connect.Settings{KeeperIdentityFiles: []string{"word"}},
			"the identity for Keeper default must be USER:PASSWORD"},
		"a long password": {connect.Settings{KeeperPasswordFiles: []string{"long"}},
			"the password for Keeper default is longer than the 16 bytes that Keeper's handshake allows; " +
				"a USER:PASSWORD belongs in --keeper-identity-file"},
		"an empty file": {connect.Settings{KeeperPasswordFiles: []string{"empty"}},
			"empty is empty; put the secret in it, or leave the flag out"},
		"a secret in place of its file": {connect.Settings{ClickHousePasswordFile: "s3cret"},
			"the file given in place of KEEPERMIG_CLICKHOUSE_PASSWORD cannot be read: no such file or directory"},
		"no certificate": {connect.Settings{KeeperCA: "word"}, "word holds no certificate in PEM form; " +
			"give the files with --keeper-ca, --keeper-cert and --keeper-key"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := open(t, c.settings); !errors.Is(err, fault.ErrBadInput) || fmt.Sprint(err) != c.want {
				t.Errorf("got %v; want the bad input %s", err, c.want)
			}
		})
	}
}
