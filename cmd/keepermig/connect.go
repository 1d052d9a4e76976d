package main

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/cluster/connect"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

// connectionFlags are taken by every command. Their variables are read here and
// not by urfave/cli, which would split them at commas and show them in the help.
func connectionFlags() []cli.Flag {
	const servers, security, tuning = "Servers (each flag has a variable, such as KEEPERMIG_SERVER_CONFIG)", "Credentials and TLS", "Limits and logs"
	many := func(category, name, usage string) cli.Flag {
		return &cli.StringSliceFlag{Category: category, Name: name, Usage: usage}
	}
	one := func(category, name, usage string) cli.Flag {
		return &cli.StringFlag{Category: category, Name: name, Usage: usage}
	}
	return []cli.Flag{
		many(servers, "clickhouse", "a replica's `DSN`, native or HTTP; once for each"),
		many(servers, "keeper", "an ensemble's `ADDRESS`: [NAME=]HOST:PORT[,HOST:PORT][/ROOT]"),
		one(servers, "server-config", "find the Keepers in ClickHouse's config `FILE`"),
		one(servers, "cluster", "find the other replicas in the cluster `NAME`"),
		one(security, "clickhouse-password-file", "read the password from `FILE`"),
		one(security, "clickhouse-ca", "trust the authorities in `FILE`"),
		one(security, "clickhouse-cert", "present the certificate in `FILE`"),
		one(security, "clickhouse-key", "its key, in `FILE`"),
		many(security, "keeper-identity-file", "read USER:PASSWORD from `FILE`, or NAME=FILE"),
		many(security, "keeper-password-file", "read the handshake password from `FILE`, or NAME=FILE"),
		many(security, "keeper-tls", "use TLS for the ensemble `NAME`"),
		one(security, "keeper-ca", "trust the authorities in `FILE`"),
		one(security, "keeper-cert", "present the certificate in `FILE`"),
		one(security, "keeper-key", "its key, in `FILE`"),
		many(security, "secrets-from", "take hidden secrets from the CREATE in `FILE`"),
		&cli.DurationFlag{Category: tuning, Name: "timeout", Value: keeper.DefaultPatience, EnvVars: []string{variable("timeout")}, Usage: "wait `TIME` for a server"},
		&cli.IntFlag{Category: tuning, Name: "max-listing", Value: keeper.DefaultMaxListing, EnvVars: []string{variable("max-listing")}, Usage: "list `N` children at most"},
		&cli.BoolFlag{Category: tuning, Name: "plain-reads", EnvVars: []string{variable("plain-reads")}, DisableDefaultText: true, Usage: "do not batch reads"},
		one(tuning, "log-format", "write logs as `FORMAT`: text or json"),
	}
}

func variable(flag string) string {
	return "KEEPERMIG_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func setting(c *cli.Context, flag string) string {
	if c.IsSet(flag) {
		return c.String(flag)
	}
	return strings.TrimSpace(os.Getenv(variable(flag)))
}

func settings(c *cli.Context, flag string) []string {
	if c.IsSet(flag) {
		return c.StringSlice(flag)
	}
	return strings.Fields(os.Getenv(variable(flag)))
}

// need says which servers a command cannot do without.
type need int

const (
	needKeeper need = 1 << iota
	needReplicas
	// needAny is met by a Keeper or a replica.
	needAny
)

func connection(c *cli.Context) connect.Settings {
	tls := func(prefix string) connect.TLSFiles {
		return connect.TLSFiles{CA: setting(c, prefix+"-ca"), Cert: setting(c, prefix+"-cert"), Key: setting(c, prefix+"-key")}
	}
	return connect.Settings{
		DSNs: settings(c, "clickhouse"), Cluster: setting(c, "cluster"), PasswordFile: setting(c, "clickhouse-password-file"), ClickHouseTLS: tls("clickhouse"),
		Keepers: settings(c, "keeper"), SecureKeepers: settings(c, "keeper-tls"), KeeperTLS: tls("keeper"),
		IdentityFiles: settings(c, "keeper-identity-file"), KeeperPasswordFiles: settings(c, "keeper-password-file"),
		ServerConfig: setting(c, "server-config"), SecretFiles: settings(c, "secrets-from"),
		Patience: c.Duration("timeout"), MaxListing: c.Int("max-listing"), PlainReads: c.Bool("plain-reads"),
	}
}

// withCluster runs work on the servers that the flags name.
func (t *terminal) withCluster(c *cli.Context, needs need, work func(*survey.Cluster) error) error {
	return t.withServers(c, connection(c), needs, work)
}

func (t *terminal) withServers(c *cli.Context, s connect.Settings, needs need, work func(*survey.Cluster) error) error {
	cluster, err := connect.Open(c.Context, s, t.log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	// A command on a plan finds the queues there.
	if c.NArg() == 0 && !chosenQueues(c).IsAll() {
		needs |= needReplicas
	}
	if err := lacks(cluster, needs); err != nil {
		return err
	}
	return work(cluster)
}

func lacks(cluster *survey.Cluster, needs need) error {
	switch {
	case len(cluster.Keepers) == 0 && (needs&needKeeper != 0 || (needs&needAny != 0 && len(cluster.Replicas) == 0)):
		return plan.BadInput("no Keeper was given; add --keeper [NAME=]HOST:PORT for each ensemble, or --server-config FILE")
	case len(cluster.Replicas) == 0 && needs&needReplicas != 0:
		return plan.BadInput("no replica was given; add --clickhouse DSN for each, as in clickhouse://USER@HOST:9000")
	}
	return nil
}
