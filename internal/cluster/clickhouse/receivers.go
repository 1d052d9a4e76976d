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
	// Blocks is how many inserted blocks it remembers, in order to drop one that comes again. Zero means none.
	Blocks int64
	// Memory is where a replicated table keeps their hashes, and Window for how long.
	Memory s3queue.Location
	Window time.Duration
	// Remote says that a Distributed table feeds it, so that other servers may hold most of it.
	// Unseen says that this server does not have it at all.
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

// link is one table or view of a chain.
type link struct {
	database, name, uuid  string
	engine, full, created string
	readers               []string
}

func (c *chain) follow(ctx context.Context, name string, remote bool) error {
	if c.seen[name] {
		return nil
	}
	c.seen[name] = true
	var l link
	if err := c.one(ctx, `SELECT database, name, toString(uuid), engine, engine_full, create_table_query,
			arrayMap((d, t) -> concat(d, '.', t), dependencies_database, dependencies_table)
		FROM system.tables WHERE database IN `+c.storedDatabases()+`
		AND concat(database, '.', name) = `+ddl.String(name),
		&l.database, &l.name, &l.uuid, &l.engine, &l.full, &l.created, &l.readers); err != nil {
		return err
	}
	if l.engine != "MaterializedView" {
		receiver, err := c.receiver(ctx, l)
		if err != nil {
			return err
		}
		receiver.Name, receiver.Remote, receiver.Unseen = name, remote, remote && l.engine == ""
		c.receivers = append(c.receivers, receiver)
	}
	for _, next := range append(l.writesTo(), l.readers...) {
		if err := c.follow(ctx, next, remote || l.engine == "Distributed"); err != nil {
			return err
		}
	}
	return nil
}

// passesOn finds the table in the arguments of an engine that passes its rows on.
var passesOn = regexp.MustCompile(`^(?:Distributed\([^,]*, |Buffer\(|Alias\()'([^']*)', '([^']*)'`)

func (l link) writesTo() []string {
	if match := passesOn.FindStringSubmatch(l.full); match != nil {
		return []string{cmp.Or(match[1], l.database) + "." + match[2]}
	}
	if l.engine != "MaterializedView" {
		return nil
	}
	view, _ := ddl.ParseView(l.created)
	if database, table, found := view.Target(); found {
		return []string{database + "." + table}
	}
	if strings.Trim(l.uuid, "0-") == "" {
		return []string{l.database + "..inner." + l.name}
	}
	return []string{l.database + "..inner_id." + l.uuid}
}

func (c *chain) receiver(ctx context.Context, l link) (r Receiver, err error) {
	if !strings.HasSuffix(l.engine, "MergeTree") {
		return r, nil
	}
	if !strings.HasPrefix(l.engine, "Replicated") && !strings.HasPrefix(l.engine, "Shared") {
		blocks, err := c.setting(ctx, l, "merge_tree_settings", "non_replicated_deduplication_window")
		return Receiver{Blocks: number(blocks)}, err
	}
	const defaults = "replicated_merge_tree_settings"
	blocks, errBlocks := c.setting(ctx, l, defaults, "replicated_deduplication_window")
	seconds, errSeconds := c.setting(ctx, l, defaults, "replicated_deduplication_window_seconds")
	r.Blocks, r.Window = number(blocks), duration(seconds, time.Second)
	return r, cmp.Or(errBlocks, errSeconds, c.one(ctx, `SELECT zookeeper_name, zookeeper_path FROM system.replicas
		WHERE database = `+ddl.String(l.database)+` AND table = `+ddl.String(l.name), &r.Memory.Keeper, &r.Memory.Path))
}

// setting is a MergeTree's own, or else the one in a system table of defaults.
func (c *chain) setting(ctx context.Context, l link, defaults, name string) (value string, err error) {
	if own := regexp.MustCompile(`\b` + name + ` = '?(\d+)`).FindStringSubmatch(l.full); own != nil {
		return own[1], nil
	}
	err = c.one(ctx, "SELECT value FROM system."+defaults+" WHERE name = "+ddl.String(name), &value)
	return value, err
}
