package clickhouse

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Receiver is a table that gets a queue's rows, from one of its views or from further down a chain of views.
type Receiver struct {
	Name string
	// Blocks is how many inserted blocks the table remembers for deduplication. Zero means that it does not
	// deduplicate.
	Blocks int64
	// Memory is where in Keeper a replicated table keeps the hashes of those blocks, and Window is for how long.
	Memory s3queue.Location
	Window time.Duration
	// Remote says that a Distributed table feeds this table, so other servers may hold most of its rows. Unseen says
	// that this server does not have the table at all.
	Remote, Unseen bool
}

// Receivers follows a queue's views to the end of every chain.
func (r *Replica) Receivers(ctx context.Context, t s3queue.Table) ([]Receiver, error) {
	c := &chain{Replica: r, seen: map[string]bool{}}
	for _, view := range t.Views {
		if err := c.follow(ctx, view, false); err != nil {
			return nil, err
		}
	}
	return c.receivers, nil
}

type chain struct {
	*Replica
	seen      map[string]bool
	receivers []Receiver
}

func (c *chain) follow(ctx context.Context, name string, remote bool) error {
	if name == "" || c.seen[name] {
		return nil
	}
	c.seen[name] = true
	l, err := c.Relation(ctx, name)
	if err != nil {
		return err
	}
	if l.Engine != "MaterializedView" {
		receiver, err := c.receiver(ctx, l)
		if err != nil {
			return err
		}
		receiver.Name, receiver.Remote, receiver.Unseen = name, remote, remote && l.Engine == ""
		c.receivers = append(c.receivers, receiver)
	}
	for _, next := range append([]string{l.WritesTo()}, l.Readers...) {
		if err := c.follow(ctx, next, remote || l.Engine == "Distributed"); err != nil {
			return err
		}
	}
	return nil
}

func (c *chain) receiver(ctx context.Context, l Relation) (r Receiver, err error) {
	if !strings.HasSuffix(l.Engine, "MergeTree") {
		return r, nil
	}
	if !strings.HasPrefix(l.Engine, "Replicated") && !strings.HasPrefix(l.Engine, "Shared") {
		blocks, err := c.setting(ctx, l, "merge_tree_settings", "non_replicated_deduplication_window")
		return Receiver{Blocks: number(blocks)}, err
	}
	const defaults = "replicated_merge_tree_settings"
	blocks, errBlocks := c.setting(ctx, l, defaults, "replicated_deduplication_window")
	seconds, errSeconds := c.setting(ctx, l, defaults, "replicated_deduplication_window_seconds")
	r.Blocks, r.Window = number(blocks), duration(seconds, time.Second)
	return r, cmp.Or(errBlocks, errSeconds, c.one(ctx, `SELECT zookeeper_name, zookeeper_path FROM system.replicas
		WHERE database = `+ddl.String(l.Database)+` AND table = `+ddl.String(l.Name), &r.Memory.Keeper, &r.Memory.Path))
}

// setting returns a MergeTree table's own value for a setting, or else the value in a system table of defaults.
func (c *chain) setting(ctx context.Context, l Relation, defaults, name string) (value string, err error) {
	if own := regexp.MustCompile(`\b` + name + ` = '?(\d+)`).FindStringSubmatch(l.engineClause); own != nil {
		return own[1], nil
	}
	err = c.one(ctx, "SELECT value FROM system."+defaults+" WHERE name = "+ddl.String(name), &value)
	return value, err
}
