// Package survey reads the replicas and the Keepers into an s3queue.Survey.
// It only reads.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package survey

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Cluster is the servers that the operator named.
type Cluster struct {
	Replicas []*clickhouse.Replica
	Keepers  map[string]*keeper.Client
	// RelayConfig gives the limits for an ensemble that is read through the replicas.
	RelayConfig func(name string) keeper.Config
	// SecretFiles hold CREATE statements with the secrets that a server hides.
	SecretFiles []string
	// Log receives warnings about what could not be seen, for a command whose output has no notes.
	Log progress.Reporter

	// relays is set while Keeper is read through the replicas.
	relays *relays

	mu        sync.Mutex
	connected map[string]bool
	// silent holds the ensembles that failed their last test.
	silent map[string]bool
	// detachedAnswers holds, by address, each server's latest answer about detached databases.
	detachedAnswers map[string]detachedAnswer
}

// Close releases every connection.
func (c *Cluster) Close() {
	var closing sync.WaitGroup
	for _, r := range c.Replicas {
		closing.Go(r.Close)
	}
	for _, k := range c.Keepers {
		closing.Go(k.Close)
	}
	closing.Wait()
}

// Need says which servers some work cannot do without.
type Need int

// The needs.
const (
	NeedKeeper Need = 1 << iota
	NeedReplicas
	NeedBoth = NeedKeeper | NeedReplicas
)

// Require returns an error that says how to name the servers that are missing.
func (c *Cluster) Require(ctx context.Context, need Need) error {
	c.relays = nil
	switch {
	case need&NeedKeeper != 0 && len(c.Keepers) == 0:
		return c.noKeeper(ctx)
	case need&NeedReplicas != 0 && len(c.Replicas) == 0:
		return fault.BadInput(
			"no replica was given; add --clickhouse DSN for each, as in clickhouse://default@localhost:9000")
	}
	return nil
}

// KeeperNames lists the ensembles in order.
func (c *Cluster) KeeperNames() []string {
	if c.relays != nil {
		return slices.Sorted(slices.Values(c.relays.names))
	}
	return slices.Sorted(maps.Keys(c.Keepers))
}

// SetPace sets the pace of bulk work on every ensemble.
func (c *Cluster) SetPace(pace keeper.Pace) {
	for _, k := range c.Keepers {
		k.SetPace(pace)
	}
}

// Keeper returns an ensemble's client. The first use tests it, so that a wrong
// address fails within seconds; later outages are ridden out.
func (c *Cluster) Keeper(ctx context.Context, name string) (*keeper.Client, error) {
	client := c.client(name)
	if client == nil {
		return nil, fault.BadInput("no Keeper named %s was given%s; add --keeper %s=HOST:PORT, or --server-config FILE",
			name, text.DidYouMean(name, c.KeeperNames()), name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connected == nil {
		c.connected, c.silent = map[string]bool{}, map[string]bool{}
	}
	if !c.connected[name] {
		err := client.Connect(ctx)
		c.connected[name], c.silent[name] = err == nil, err != nil
		if err != nil {
			return nil, err
		}
	}
	return client, nil
}

// Answers reports whether an ensemble can be used, without waiting again for one that has just failed.
func (c *Cluster) Answers(ctx context.Context, name string) bool {
	c.mu.Lock()
	silent := c.silent[name]
	c.mu.Unlock()
	if silent {
		return false
	}
	_, err := c.Keeper(ctx, name)
	return err == nil
}

// Replica returns the replica at an address of a survey.
func (c *Cluster) Replica(address string) *clickhouse.Replica {
	return c.Replicas[slices.IndexFunc(c.Replicas, func(r *clickhouse.Replica) bool { return r.Address == address })]
}

// Tree opens a surveyed queue's tree.
func (c *Cluster) Tree(ctx context.Context, q s3queue.Queue) (tree.Queue, error) {
	client, err := c.Keeper(ctx, q.Keeper)
	if err != nil {
		return tree.Queue{}, err
	}
	if q.Mode == "" {
		return tree.Queue{}, fault.BadInput("there is no queue's tree at %s; check the path and --keeper", q.Location)
	}
	t, err := tree.Open(client.Tree(q.Path), q.RawMetadata)
	t.LastReads = c.LastReads(q.Tables)
	return t, err
}

// Reveal returns a table's statement with its secrets, which must never be shown.
func (c *Cluster) Reveal(ctx context.Context, address, uuid, masked string, moreFiles ...string) (*ddl.Create, error) {
	create, err := ddl.Parse(masked)
	if err != nil {
		return nil, err
	}
	return c.Replica(address).Reveal(ctx, uuid, create, slices.Concat(c.SecretFiles, moreFiles))
}
