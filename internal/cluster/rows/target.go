package rows

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// Target is a table that stores a queue's rows, on all the servers that have it.
type Target struct {
	// Name is the table's name. For a view's inner table, it is the view's name.
	Name   string
	Routes []*Route
	// Columns are the columns that are compared. LeftOut names the columns that a view fills with values that cannot be
	// computed again, such as now().
	Columns []clickhouse.Column
	LeftOut []string
	Doubts  []Doubt
	// Copies are the storing table on each server.
	Copies []clickhouse.Relation
	// HasOtherViews says that a view which does not come from this queue also writes to it.
	HasOtherViews bool

	// sites are the tables to read. Together they show each stored row once.
	sites []clickhouse.Relation
	// onTheWay are the tables of its routes, on every server.
	onTheWay []clickhouse.Relation
	// groups has the replicas of each of the Copies that is replicated.
	groups map[*clickhouse.Replica]clickhouse.ReplicaGroup
	// expiries are SQL expressions for the times at which a TTL deletes a row. bounded are the columns by which a scan
	// can skip parts.
	expiries []string
	bounded  []clickhouse.Column
}

// Doubt is a reason why a difference between a view and its target need not be a fault.
type Doubt struct {
	Why string
	// IsBlind says that even rows which agree prove nothing, since a part of the target cannot be seen.
	IsBlind bool
}

func (t *Target) doubt(format string, args ...any) {
	t.Doubts = append(t.Doubts, Doubt{Why: fmt.Sprintf(format, args...)})
}

func (t *Target) blind(format string, args ...any) {
	t.Doubts = append(t.Doubts, Doubt{Why: fmt.Sprintf(format, args...), IsBlind: true})
}

func (t *Target) route(id string) *Route {
	if i := slices.IndexFunc(t.Routes, func(r *Route) bool { return r.ID() == id }); i >= 0 {
		return t.Routes[i]
	}
	return nil
}

// Table is the storing table on one of the servers.
func (t *Target) Table() clickhouse.Relation { return t.Routes[0].end().last() }

// CanBeRead reports whether the views can be run and the table can be read. If not, a Doubt with IsBlind says why.
func (t *Target) CanBeRead() bool {
	return len(t.sites) > 0 && !slices.ContainsFunc(t.Routes, func(r *Route) bool { return r.Broken != "" })
}

// chooseColumns takes every column that some route fills. A route that does not fill one gives it its default.
func (t *Target) chooseColumns(functions clickhouse.Functions) {
	var filled []clickhouse.Column
	for _, r := range t.Routes {
		if r.Broken != "" {
			t.blind("%s", r.Broken)
			return
		}
		for _, c := range r.filled {
			if _, known := clickhouse.FindColumn(filled, c.Name); !known && c.Kind != "EPHEMERAL" {
				filled = append(filled, c)
			}
		}
	}
	for _, r := range t.Routes {
		if r.fillsAll = len(filledOf(filled, r.filled)) < len(filled); r.fillsAll {
			r.absorb(defaultsOf(r.end().columns[len(r.end().columns)-1], r.filled), ddl.Input{}, functions)
		}
	}
	for _, c := range filled {
		if slices.ContainsFunc(t.Routes, func(r *Route) bool { return slices.Contains(r.UnsteadyColumns, c.Name) }) {
			t.LeftOut = append(t.LeftOut, c.Name)
		} else {
			t.Columns = append(t.Columns, c)
		}
	}
}

var (
	keepsEveryRow = regexp.MustCompile(`^((Replicated|Shared)?MergeTree|Memory|(Tiny|Stripe)?Log)$`)
	mergesRows    = regexp.MustCompile(`MergeTree$|^(Join|EmbeddedRocksDB|KeeperMap)$`)
)

// front is the Distributed table through which a route writes to its target, if there is one.
func (r *Route) front() (clickhouse.Relation, bool) { return distributedAmong(r.end().tables) }

func distributedAmong(tables []clickhouse.Relation) (clickhouse.Relation, bool) {
	if i := slices.IndexFunc(tables, func(t clickhouse.Relation) bool { return t.Engine == "Distributed" }); i >= 0 {
		return tables[i], true
	}
	return clickhouse.Relation{}, false
}

// locate finds the table on each server, and decides where to read it.
func (t *Target) locate(ctx context.Context, servers []Server) error {
	switch table := t.Table(); {
	case keepsEveryRow.MatchString(table.Engine):
	case mergesRows.MatchString(table.Engine):
		t.doubt("%s is a %s, which merges rows", t.Name, table.Engine)
	case table.Engine == "":
		t.doubt("none of the given servers has %s, so how it keeps its rows cannot be seen", t.Name)
	default: // to read some of those, such as Kafka, would take their rows away
		t.blind("%s has the engine %s, which keepermig does not read", t.Name, table.Engine)
		return nil
	}
	if err := t.findCopies(ctx, servers); err != nil {
		return err
	}
	front, hasFront := t.Routes[0].front()
	for _, r := range t.Routes {
		if own, _ := r.front(); own.FullName() != front.FullName() {
			t.doubt("%s and %s reach %s by different ways", t.Routes[0].Name(), r.Name(), t.Name)
		}
	}
	if hasFront {
		t.sites = []clickhouse.Relation{front}
	}
	if err := t.seeEveryShard(ctx, hasFront); err != nil {
		return err
	}
	t.readDefinition()
	return t.findOtherViews(ctx)
}

func (t *Target) findCopies(ctx context.Context, servers []Server) error {
	t.groups = map[*clickhouse.Replica]clickhouse.ReplicaGroup{}
	isRead := map[string]bool{}
	for _, server := range servers {
		table, err := server.Relation(ctx, t.Name)
		if err == nil && table.Engine == "MaterializedView" {
			table, err = server.Relation(ctx, table.WritesTo())
		}
		if err == nil && table.IsReplicated() {
			t.groups[server.Replica], err = table.ReplicaGroup(ctx)
		}
		switch {
		case err != nil:
			return err
		case table.Engine == "":
			continue
		case table.Engine != t.Table().Engine:
			t.blind("%s is a %s on %s, and a %s elsewhere", t.Name, table.Engine, server.Host, t.Table().Engine)
			continue
		}
		t.Copies = append(t.Copies, table)
		if id := t.groups[server.Replica].ID; id == "" || !isRead[id] {
			t.sites, isRead[id] = append(t.sites, table), true
		}
	}
	return nil
}

// seeEveryShard adds a doubt if a route has a Distributed table whose cluster has servers that were not given.
func (t *Target) seeEveryShard(ctx context.Context, isReadThroughIt bool) error {
	distributed, found := distributedAmong(t.onTheWay)
	if !found {
		return nil
	}
	size, err := distributed.ClusterSize(ctx)
	switch {
	case err != nil || size <= len(t.Copies):
	case !isReadThroughIt:
		t.blind("%s sends rows to %s, and only %d were given; add the others with --clickhouse or --cluster",
			distributed.FullName(), text.Count(size, "server"), len(t.Copies))
	case t.Table().IsReplicated():
		t.doubt("of the %s behind %s only %d were given, and one of the others may lag; add the others with "+
			"--clickhouse or --cluster",
			text.Count(size, "server"), distributed.FullName(), len(t.Copies))
	}
	return err
}

func (t *Target) readDefinition() {
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	for _, table := range t.Copies {
		storage, _ := ddl.ParseStorage(table.Statement)
		expiries, known := storage.Expiries(names)
		if !known {
			t.doubt("a TTL of %s may have changed or deleted rows", t.Name)
		}
		t.expiries = slices.Compact(append(t.expiries, expiries...))
		t.bounded = slices.DeleteFunc(slices.Clone(t.Columns), func(c clickhouse.Column) bool {
			return !slices.Contains(storage.KeyNames(), c.Name) || !boundable.MatchString(c.Type)
		})
	}
}

func (t *Target) findOtherViews(ctx context.Context) error {
	var tables, views []string
	for _, r := range t.Routes {
		views = append(views, r.Name())
		for _, table := range r.end().tables {
			tables = append(tables, table.FullName())
		}
	}
	for _, table := range t.Copies {
		found, err := table.Server.OtherViewsWriteTo(ctx, tables, views)
		if t.HasOtherViews = t.HasOtherViews || found; err != nil {
			return err
		}
	}
	return nil
}

// Tables returns every table that affects the target's rows: the Copies, and the tables that the rows pass through.
func (t *Target) Tables() []clickhouse.Relation { return slices.Concat(t.Copies, t.onTheWay) }

// IsDistributed reports whether the target is read through a Distributed table.
func (t *Target) IsDistributed() bool {
	_, hasFront := t.Routes[0].front()
	return hasFront
}

// HasExpiry reports whether a TTL deletes the target's rows.
func (t *Target) HasExpiry() bool { return len(t.expiries) > 0 }

// IsReplicatedTo reports whether the target has a replica with the host's name, up to the first dot. It is false for a
// target behind a Distributed table.
func (t *Target) IsReplicatedTo(host string) bool {
	first := func(name string) string { return strings.Split(name, ".")[0] }
	for _, group := range t.groups {
		if slices.ContainsFunc(group.Names, func(name string) bool { return first(name) == first(host) }) {
			return !t.IsDistributed()
		}
	}
	return false
}

// AwaitRows waits until the target shows every row whose INSERT has ended by now. If that takes longer than patience,
// it adds a doubt. It waits for the Distributed and Buffer tables first, because they pass their rows to one replica,
// from which the other replicas then fetch.
func (t *Target) AwaitRows(ctx context.Context, patience time.Duration, report func(waitingFor string)) error {
	await := func(why string, done func() (bool, error)) error {
		poll := wait.Poll{Every: 200 * time.Millisecond, Limit: patience, Report: func(time.Duration) { report(why) }}
		err := poll.Until(ctx, done)
		if errors.Is(err, wait.ErrLimit) {
			t.doubt("%s", why)
			patience, err = time.Nanosecond, nil
		}
		return err
	}
	for _, table := range t.onTheWay {
		if err := await(fmt.Sprintf("the %s table %s at %s still holds rows that it has not passed on", table.Engine,
			table.FullName(), table.Server.Address), func() (bool, error) {
			holds, err := table.HoldsRowsBack(ctx)
			return !holds, err
		}); err != nil {
			return err
		}
	}
	for _, table := range t.Copies {
		isRead := slices.ContainsFunc(t.sites, func(s clickhouse.Relation) bool { return s.Server == table.Server })
		if !table.IsReplicated() || (!isRead && !t.IsDistributed()) {
			continue
		}
		group, err := t.replicaGroup(ctx, table)
		if err == nil {
			err = await(fmt.Sprintf("%s at %s has not yet fetched every part from its other replicas", t.Name,
				table.Server.Address), func() (bool, error) { return table.HasFetched(ctx, group) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replicaGroup returns a copy's group. If that copy sees no entry in the replication log, the other copies are asked,
// since the replica that wrote the first entry knows of it.
func (t *Target) replicaGroup(ctx context.Context, table clickhouse.Relation) (clickhouse.ReplicaGroup, error) {
	group, err := table.ReplicaGroup(ctx)
	for _, other := range t.Copies {
		if err != nil || group.LogLength > 0 {
			break
		}
		if other.Server == table.Server || !other.IsReplicated() {
			continue
		}
		var theirs clickhouse.ReplicaGroup
		if theirs, err = other.ReplicaGroup(ctx); theirs.ID == group.ID {
			group.LogLength = theirs.LogLength
		}
	}
	return group, err
}

// FindHiddenRows adds a doubt if the target may have rows that a query does not show: in a part that someone has
// detached, or behind a policy that filters what our user sees.
func (t *Target) FindHiddenRows(ctx context.Context) error {
	for _, table := range t.Copies {
		found, err := table.HasDetachedParts(ctx)
		if found {
			t.doubt("%s has detached parts at %s, which may hold the missing rows; attach or drop those parts", t.Name,
				table.Server.Address)
		}
		if found || err != nil {
			return err
		}
	}
	for _, table := range slices.Concat(t.Copies, t.sites) {
		found, err := table.HasRowPolicy(ctx)
		if found {
			t.doubt("a row policy on %s may hide rows from our user", table.FullName())
		}
		if found || err != nil {
			return err
		}
	}
	return nil
}
