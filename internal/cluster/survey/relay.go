package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Given no Keeper, a command that only reads goes through the replicas' system.zookeeper.

// relays holds the clients that read Keeper through the replicas.
type relays struct {
	replicas []*clickhouse.Replica
	// names are the ensembles that some replica is connected to. auxiliary says that some replica can read auxiliary
	// Keepers, so any other name can be tried too.
	names     []string
	auxiliary bool
	clients   map[string]*keeper.Client
}

// RequireToRead is Require for work that changes nothing, and so can read Keeper through the replicas.
func (c *Cluster) RequireToRead(ctx context.Context, need Need) error {
	if len(c.Keepers) > 0 || len(c.Replicas) == 0 {
		return c.Require(ctx, need)
	}
	found, err := findRelays(ctx, c.Replicas)
	if c.relays = found; found != nil || need&NeedKeeper == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	return fault.BadInput("no Keeper was given, and the replicas do not show our user system.zookeeper; %s", addKeeper)
}

// findRelays returns an error only if no replica answers.
func findRelays(ctx context.Context, replicas []*clickhouse.Replica) (*relays, error) {
	found := &relays{names: []string{s3queue.DefaultKeeper}, clients: map[string]*keeper.Client{}}
	var silent []error
	for _, r := range replicas {
		main, auxiliary, err := r.ShowsKeepers(ctx)
		if err != nil && !clickhouse.Rejected(err) || clickhouse.IsLoginFailure(err) {
			silent = append(silent, err)
		}
		if !main {
			continue
		}
		found.replicas, found.auxiliary = append(found.replicas, r), found.auxiliary || auxiliary
		connections, _ := r.KeeperConnections(ctx) // without them, the tables' paths still name their Keepers
		for _, connection := range connections {
			if auxiliary && !slices.Contains(found.names, connection.Name) {
				found.names = append(found.names, connection.Name)
			}
		}
	}
	switch {
	case len(found.replicas) > 0:
		return found, nil
	case len(silent) == len(replicas):
		return nil, silent[0]
	}
	return nil, nil
}

// client returns an ensemble's client, or nil if the ensemble can be reached neither directly nor through a replica.
func (c *Cluster) client(name string) *keeper.Client {
	if c.relays == nil || (name != s3queue.DefaultKeeper && !c.relays.auxiliary) {
		return c.Keepers[name]
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.relays.clients[name] == nil {
		config := c.RelayConfig(name)
		config.Relay = relay{name, c.relays.replicas}
		c.relays.clients[name] = keeper.New(config)
	}
	return c.relays.clients[name]
}

// relay is a keeper.Relay.
type relay struct {
	ensemble string
	replicas []*clickhouse.Replica
}

// Children turns to the next replica if one fails before it has sent a node.
func (r relay) Children(ctx context.Context, dirs []string, visit func(keeper.Node) error) (err error) {
	for _, replica := range r.replicas {
		began := false
		err = replica.KeeperChildren(ctx, r.ensemble, dirs, func(n keeper.Node) error {
			began = true
			return visit(n)
		})
		if err == nil || began || ctx.Err() != nil {
			break
		}
	}
	if _, isServers := errors.AsType[*clickhouse.Error](err); isServers &&
		strings.Contains(err.Error(), "Not authenticated") {
		return fmt.Errorf("%w (%w)", keeper.ErrDenied, err)
	}
	return err
}

const addKeeper = "add --keeper [NAME=]HOST:PORT for each ensemble, or --server-config FILE"

// noKeeper names the flags that are missing, as far as the replicas can tell.
func (c *Cluster) noKeeper(ctx context.Context) error {
	var flags, names []string
	for _, r := range c.Replicas {
		connections, _ := r.KeeperConnections(ctx)
		for _, connection := range connections {
			if !slices.Contains(names, connection.Name) {
				names = append(names, connection.Name)
				flags = append(flags, "--keeper "+text.Shell(connection.Name+"="+connection.Member))
			}
		}
	}
	if len(flags) == 0 {
		return fault.BadInput("no Keeper was given; %s", addKeeper)
	}
	return fault.BadInput("no Keeper was given, and a plan needs a connection of its own. These flags name the "+
		"Keeper members that the replicas are talking to. Add the other members with commas. If the servers' config "+
		"has a <root>, put it after the port. Also add any Keeper that no table uses yet: %s",
		strings.Join(flags, " "))
}
