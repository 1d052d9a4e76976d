package repair

import (
	"context"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
)

// staging puts rows into a target without feeding its views. They go into an empty table of the same shape, whose parts
// are then attached. Behind a Distributed table each server gets such a table, with a Distributed one before them.
type staging struct {
	// stores are the target's storing tables that get rows, and front is the Distributed table, if there is one.
	stores []clickhouse.Relation
	front  *clickhouse.Relation
	name   string
}

func newStaging(t *rows.Target, entrance clickhouse.Relation, planID string) *staging {
	s := &staging{stores: []clickhouse.Relation{entrance}, name: stagingName(planID)}
	if entrance.Engine == "Distributed" {
		s.stores, s.front = t.Copies, &entrance
	}
	return s
}

func stagingName(planID string) string { return "keepermig_repair_" + strings.Split(planID, "-")[0] }

func (s *staging) frontName() string { return ddl.Name(s.front.Database, s.name+"_front") }

// entrance is the table that the rows are inserted into.
func (s *staging) entrance() string {
	if s.front != nil {
		return s.frontName()
	}
	return ddl.Name(s.stores[0].Database, s.name)
}

func plain(statements ...string) (all []rows.Insert) {
	for _, sql := range statements {
		all = append(all, rows.Insert{Statement: clickhouse.Statement{SQL: sql}, Shown: sql})
	}
	return all
}

func drop(table string) string { return "DROP TABLE IF EXISTS " + table + " SYNC" }

// around puts the stages that create the tables before an insert, and those that attach and drop them after it.
// In a Replicated database one server's statement runs on all, so each kind is sent everywhere before the next.
func (s *staging) around(insert Stage) []Stage {
	var drops, creates, attaches []Stage
	for _, store := range s.stores {
		table := ddl.Name(store.Database, s.name)
		storage, _ := ddl.ParseStorage(store.Statement)
		// A ReplicatedMergeTree drops a part that it has attached before. A UUID makes each part differ from those.
		engine := storage.PlainMergeTree(ddl.Setting{Name: "assign_part_uuids", Value: "1"})
		drops = append(drops, fixed(store.Server, plain(drop(table))...))
		creates = append(creates,
			fixed(store.Server, plain("CREATE TABLE IF NOT EXISTS "+table+" AS "+store.SQLName()+" "+engine)...))
		attaches = append(attaches, s.attach(store))
	}
	if s.front != nil {
		storage, _ := ddl.ParseStorage(s.front.Statement)
		arguments := storage.EngineArguments()
		arguments[1], arguments[2] = ddl.String(s.stores[0].Database), ddl.String(s.name)
		drops = slices.Insert(drops, 0, fixed(s.front.Server, plain(drop(s.frontName()))...))
		creates = append(creates, fixed(s.front.Server, plain("CREATE TABLE "+s.frontName()+" AS "+s.front.SQLName()+
			" ENGINE = Distributed("+strings.Join(arguments, ", ")+")")...))
	}
	return slices.Concat(drops, creates, []Stage{insert}, attaches, drops)
}

func (s *staging) attach(store clickhouse.Relation) Stage {
	return func(ctx context.Context) (Script, error) {
		staged := store
		staged.Name = s.name
		partitions, err := staged.Partitions(ctx)
		script := Script{Server: store.Server}
		for _, id := range partitions {
			attach := "ALTER TABLE " + store.SQLName() + " ATTACH PARTITION ID " + ddl.String(id)
			script.Statements = append(script.Statements, plain(attach+" FROM "+staged.SQLName())...)
		}
		return script, err
	}
}

// Leftovers returns the stages that drop the staging tables which a killed run of a plan has left.
func Leftovers(ctx context.Context, targets []*rows.Target, planID string) (stages []Stage, err error) {
	for _, t := range targets {
		tables := slices.Clone(t.Copies)
		for _, route := range t.Routes {
			tables = append(tables, route.Entrance())
		}
		for _, table := range tables {
			for _, suffix := range []string{"_front", ""} {
				left, err := table.Server.Relation(ctx, table.Database+"."+stagingName(planID)+suffix)
				if err != nil {
					return nil, err
				}
				if left.Engine != "" {
					stages = append(stages, fixed(table.Server, plain(drop(left.SQLName()))...))
				}
			}
		}
	}
	return stages, nil
}
