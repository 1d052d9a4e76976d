package rows

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// longestRoute bounds the views and tables on one route.
const longestRoute = 32

// Server is a ClickHouse server that may hold a part of a target.
type Server struct {
	*clickhouse.Replica
	Host string
	// HasQueue says that the queue is there, attached or not.
	HasQueue bool
}

// Trace follows a queue's views, on every server that has it, to the tables that store their rows.
func Trace(ctx context.Context, servers []Server, database, table string, queue *ddl.Create) ([]*Target, error) {
	t := &tracer{servers: servers}
	var first *clickhouse.Replica
	for _, server := range servers {
		if !server.HasQueue {
			continue
		}
		if err := t.traceOn(ctx, server, database, table); err != nil {
			return nil, err
		}
		first = cmp.Or(first, server.Replica)
	}
	columns, err := first.Columns(ctx, queue)
	if err != nil {
		return nil, err
	}
	functions, err := first.Functions(ctx)
	if err != nil {
		return nil, err
	}
	for _, target := range t.targets {
		for _, r := range target.Routes {
			for _, server := range servers {
				if _, has := r.ChangedOn[server.Host]; server.HasQueue && !has {
					r.AbsentOn = append(r.AbsentOn, server.Host)
				}
			}
			if err := r.describe(ctx, columns, functions); err != nil {
				return nil, err
			}
		}
		target.chooseColumns(functions)
		if err := target.locate(ctx, servers); err != nil {
			return nil, err
		}
	}
	return t.targets, nil
}

type tracer struct {
	servers []Server
	targets []*Target
	// on is the server whose queue is being followed.
	on Server
}

func (t *tracer) traceOn(ctx context.Context, server Server, database, table string) error {
	t.on = server
	queue, err := server.Relation(ctx, database+"."+table)
	if err == nil && queue.Engine == "" {
		queue.Database, queue.Name = database, table
		queue.Readers, err = server.ViewsFrom(ctx, database, table)
	}
	if err != nil {
		return err
	}
	return t.followViews(ctx, nil, queue)
}

func (t *tracer) followViews(ctx context.Context, before []hop, input clickhouse.Relation) error {
	for _, name := range input.Readers {
		h := hop{input: input}
		var err error
		if h.view, err = input.Server.Relation(ctx, name); err != nil {
			return err
		}
		if h.view.Engine != "MaterializedView" {
			continue
		}
		if h.tables, err = t.tablesBehind(ctx, h.view); err != nil {
			return err
		}
		hops := append(slices.Clone(before), h)
		if h.last().Engine != "Null" || len(hops) == longestRoute {
			t.add(&Route{hops: hops})
			continue
		}
		for i, table := range h.tables {
			hops = slices.Clone(hops)
			hops[len(before)].tables = h.tables[:i+1]
			if err := t.followViews(ctx, hops, table); err != nil {
				return err
			}
		}
	}
	return nil
}

// tablesBehind follows a view's rows until a table keeps or discards them. A Distributed table's shards may be on
// other servers only.
func (t *tracer) tablesBehind(ctx context.Context, view clickhouse.Relation) (tables []clickhouse.Relation, err error) {
	for from := view; from.WritesTo() != "" && len(tables) < longestRoute; from = tables[len(tables)-1] {
		next, err := from.Server.Relation(ctx, from.WritesTo())
		for i := 0; err == nil && next.Engine == "" && from.Engine == "Distributed" && i < len(t.servers); i++ {
			next, err = t.servers[i].Relation(ctx, from.WritesTo())
		}
		if err != nil {
			return nil, err
		}
		tables = append(tables, next)
	}
	return tables, nil
}

// add joins a route to those that other servers and views have given.
func (t *tracer) add(found *Route) {
	end := found.end()
	name := end.last().FullName()
	if end.last().IsInner() {
		name = end.view.FullName()
	}
	i := slices.IndexFunc(t.targets, func(target *Target) bool {
		return target.Name == name || target.route(found.ID()) != nil
	})
	if i < 0 {
		i, t.targets = len(t.targets), append(t.targets, &Target{Name: name})
	}
	target := t.targets[i]
	route := target.route(found.ID())
	if route == nil {
		route, target.Routes, found.ChangedOn = found, append(target.Routes, found), map[string]time.Time{}
	}
	if route.Definition() != found.Definition() {
		target.doubt("%s is not the same on %s as on the other replicas", found.Name(), t.on.Host)
	}
	if end.tables[0].Engine == "" {
		target.blind("the target %s is not attached on %s", end.tables[0].FullName(), t.on.Host)
	}
	for _, view := range found.Views() {
		if view.Changed.After(route.ChangedOn[t.on.Host]) {
			route.ChangedOn[t.on.Host] = view.Changed
		}
	}
	for _, h := range found.hops {
		target.onTheWay = append(target.onTheWay, h.tables...)
	}
}
