package main

import (
	"cmp"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/cluster/connect"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/keeper"
)

// connectionFlags are taken by every command. Their variables are read here and
// not by urfave/cli, which would split them at commas and show them in the help.
func connectionFlags() []cli.Flag {
	const servers, security, tuning = "Servers (each flag has a variable, such as KEEPERMIG_SERVER_CONFIG)",
		"Credentials and TLS", "Limits and logs"
	many := func(category, name, usage string) cli.Flag {
		return &cli.StringSliceFlag{Category: category, Name: name, Usage: usage}
	}
	one := func(category, name, usage string) cli.Flag {
		return &cli.StringFlag{Category: category, Name: name, Usage: usage}
	}
	timeout := durationFlag("timeout", keeper.DefaultPatience, "wait `TIME` for a server")
	timeout.Category, timeout.EnvVars = tuning, []string{variable("timeout")}
	logFormat := newWordFlag("log-format", "write logs as `FORMAT`", asText, asJSON)
	logFormat.Category = tuning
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
		many(security, "secrets-from", "take hidden secrets from the CREATE in a file or directory `PATH`"),
		timeout,
		&cli.IntFlag{
			Category: tuning, Name: "max-listing", Value: keeper.DefaultMaxListing,
			EnvVars: []string{variable("max-listing")}, Usage: "list `N` children at most",
		},
		&cli.BoolFlag{
			Category: tuning, Name: "plain-reads", EnvVars: []string{variable("plain-reads")},
			Usage: "do not batch reads",
		},
		logFormat,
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

func configOf(c *cli.Context) (keepermig.Config, error) {
	config := keepermig.Config{
		ClickHouse:             settings(c, "clickhouse"),
		Cluster:                setting(c, "cluster"),
		ClickHousePasswordFile: setting(c, "clickhouse-password-file"),
		ClickHouseCA:           setting(c, "clickhouse-ca"),
		ClickHouseCert:         setting(c, "clickhouse-cert"),
		ClickHouseKey:          setting(c, "clickhouse-key"),
		Keepers:                settings(c, "keeper"),
		ServerConfig:           setting(c, "server-config"),
		KeeperIdentityFiles:    settings(c, "keeper-identity-file"),
		KeeperPasswordFiles:    settings(c, "keeper-password-file"),
		KeeperTLS:              settings(c, "keeper-tls"),
		KeeperCA:               setting(c, "keeper-ca"),
		KeeperCert:             setting(c, "keeper-cert"),
		KeeperKey:              setting(c, "keeper-key"),
		SecretsFrom:            settings(c, "secrets-from"),
		Timeout:                c.Duration("timeout"),
		MaxListing:             c.Int("max-listing"),
		PlainReads:             c.Bool("plain-reads"),
	}
	return config, cmp.Or(aboveZero("timeout", config.Timeout), aboveZero("max-listing", config.MaxListing))
}

// withCluster runs work on the servers that the flags name.
func (t *terminal) withCluster(c *cli.Context, work func(*keepermig.Cluster) error) error {
	config, err := configOf(c)
	if err != nil {
		return err
	}
	cluster, err := keepermig.Connect(c.Context, config, t.log)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return work(cluster)
}

// withServers is withCluster for the commands that only read, and that package keepermig does not offer.
func (t *terminal) withServers(c *cli.Context, needs survey.Need, work func(*survey.Cluster) error) error {
	return t.withObservedServers(c, needs, nil, work)
}

func (t *terminal) withObservedServers(
	c *cli.Context, needs survey.Need, observe connect.Observer, work func(*survey.Cluster) error,
) error {
	servers, err := t.connect(c, observe)
	if err != nil {
		return err
	}
	defer servers.Close()
	// Only a replica knows a table's tree, unless a plan has it.
	if c.NArg() == 0 && !chosenQueues(c).IsAll() {
		needs |= survey.NeedReplicas
	}
	if err := servers.RequireToRead(c.Context, needs); err != nil {
		return err
	}
	return work(servers)
}

func (t *terminal) connect(c *cli.Context, observe connect.Observer) (*survey.Cluster, error) {
	config, err := configOf(c)
	if err != nil {
		return nil, err
	}
	return connect.Open(c.Context, connect.Settings(config), t.log, observe)
}
