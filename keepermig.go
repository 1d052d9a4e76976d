// Package keepermig connects to a cluster, surveys its queues, and plans and applies changes to
// them. It is what the command of that name runs on, with the same promise: every row arrives
// exactly once, wherever a run is interrupted.
//
// What cannot be proved safe is refused with a [plan.Refusal], and bad input with an error that
// matches [plan.ErrBadInput]. Errors name the command's flags, which the fields here are named after.
//
// The package joins the others and holds no rule of its own. It may import any but those that show results.
package keepermig

import (
	"cmp"
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/cluster/connect"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Config names the servers. Passwords are read from the KEEPERMIG_ variables where no file is named.
type Config struct {
	// ClickHouse has a DSN for each replica. Cluster names one in system.clusters that has the others.
	ClickHouse []string
	Cluster    string

	ClickHousePasswordFile                      string
	ClickHouseCA, ClickHouseCert, ClickHouseKey string

	// Keepers has [NAME=]HOST:PORT[,HOST:PORT][/ROOT] for each ensemble. ServerConfig is
	// a ClickHouse config file that has them. With neither, the standard one is tried.
	Keepers      []string
	ServerConfig string

	// Each of these files is given as [NAME=]FILE.
	KeeperIdentityFiles, KeeperPasswordFiles []string
	// KeeperTLS names the ensembles that need TLS.
	KeeperTLS                       []string
	KeeperCA, KeeperCert, KeeperKey string

	// SecretsFrom are files with the CREATE statements of tables whose secrets the server hides.
	SecretsFrom []string
	// Timeout is how long a server that is away is waited for; zero means 30 seconds.
	Timeout time.Duration
	// MaxListing is the largest directory of znodes that may be listed; zero means ten million.
	MaxListing int
	// PlainReads turns batched reads off.
	PlainReads bool
}

// Log is told what is going on. Its methods are called from several goroutines and,
// since ingestion may be stopped, must not block. One that also has the method
//
//	Bar(label string, znodes int64) (add func(znodes int), end func())
//
// is told how far long work has come.
type Log interface {
	Infof(format string, args ...any)
	Warnf(format string, args ...any)
}

// Cluster is the connections to the replicas and the Keepers. It does one thing at a time.
type Cluster struct {
	config  Config
	servers *survey.Cluster
}

// Connect reads the files that config names. Servers are reached when they are first needed. log may be nil.
func Connect(ctx context.Context, config Config, log Log) (*Cluster, error) {
	config.Timeout = cmp.Or(config.Timeout, keeper.DefaultPatience)
	config.MaxListing = cmp.Or(config.MaxListing, keeper.DefaultMaxListing)
	servers, err := connect.Open(ctx, connect.Settings(config), progress.To(log), nil)
	if err != nil {
		return nil, err
	}
	return &Cluster{config: config, servers: servers}, nil
}

// Close ends every connection.
func (c *Cluster) Close() { c.servers.Close() }

// Queues chooses tables by names such as logs.events, or by globs. No Tables means every queue.
type Queues struct{ Tables, Exclude []string }

// needs says which servers it takes to find the queues.
func (q Queues) needs() survey.Need {
	if choice.Choice(q).IsAll() {
		return survey.NeedKeeper
	}
	return survey.NeedBoth
}

// SurveyOptions say which trees to read, and how closely. The zero value finds all, and samples the large ones.
type SurveyOptions struct {
	Queues
	// Paths are searched for trees, each given as PATH or KEEPER:PATH.
	Paths []string
	// OlderThan is how long a tree with no owner must have been still to be called an orphan; zero means a day.
	OlderThan time.Duration
	// Exact reads every payload.
	Exact bool
	// NoListing sends no request to a bucket.
	NoListing bool
}

// Survey reads the replicas and the trees, and says what is wrong with each. It changes nothing.
// If some replicas or Keepers do not answer, it goes on with the others, and its Notes say so.
func (c *Cluster) Survey(ctx context.Context, o SurveyOptions) (s3queue.Survey, error) {
	if err := c.servers.RequireToRead(ctx, o.needs()); err != nil {
		return s3queue.Survey{}, err
	}
	scope := survey.Scope{
		Choice: choice.Choice(o.Queues), Roots: o.Paths, Depth: tree.Sample, Checkup: survey.CheckBuckets,
		Criteria:      s3queue.Criteria{OlderThan: cmp.Or(o.OlderThan, s3queue.OrphanAge), Named: o.Paths},
		GoesOnWithout: true, RootsMustMatch: true,
	}
	if o.Exact {
		scope.Depth = tree.Exact
	}
	if o.NoListing {
		scope.Checkup = survey.CheckCaches
	}
	c.servers.SetPace(keeper.Pace{Gentle: o.Exact})
	return c.servers.Survey(ctx, scope.Everything())
}
