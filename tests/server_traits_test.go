package tests

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// traitRows are the rows of the table in docs/releases.md. Each has what keepermig assumes, and what the server does.
var traitRows = map[string]struct {
	assumed  func(s3queue.Traits) bool
	observed func(*queue) bool
}{
	"A DETACH empties the cache of file states": {
		func(t s3queue.Traits) bool { return !t.KeepsCache },
		func(q *queue) bool {
			q.detach()
			q.remove("/processed/" + s3queue.NodeName(q.Key(1)))
			q.attach()
			noError(q.o.T, q.Write(1, 3))
			tally := must(q.Settle(q.o.Context(), time.Minute))(q.o.T)
			noError(q.o.T, q.AwaitIdle(q.o.Context()))
			return tally.Duplicate > 0 || must(q.Count(q.o.Context()))(q.o.T).Duplicate > 0
		},
	},
	"`ALTER … MODIFY SETTING`": {
		func(t s3queue.Traits) bool { return !t.NoAlter },
		func(q *queue) bool { return q.takes("ALTER TABLE %s MODIFY SETTING polling_backoff_ms = 7") },
	},
	"`system.detached_tables` leaves out dropped tables": {
		func(t s3queue.Traits) bool { return !t.ListsDropped },
		func(q *queue) bool {
			q.dropView()
			return q.o.value(q.Replicas[0], "SELECT count() FROM system.detached_tables"+q.where()) == "0"
		},
	},
	"Macros in `keeper_path`": {
		func(t s3queue.Traits) bool { return !t.LiteralPaths },
		func(q *queue) bool {
			twin := strings.Replace(q.DDL(q.SQLName("_twin")), q.Path, q.Path+"_{shard}", 1)
			noError(q.o.T, q.Replicas[0].Exec(q.o.Context(), twin))
			return q.o.exists("default", q.Path+"_s1")
		},
	},
	"A DETACH always finishes the open file": {
		func(t s3queue.Traits) bool { return t.FinishesFiles },
		func(q *queue) bool { return !q.takes("ALTER TABLE %s MODIFY SETTING deduplication_v2 = 1") },
	},
	"Auxiliary Keepers": {
		func(t s3queue.Traits) bool { return !t.NoAuxiliary },
		func(q *queue) bool {
			twin := strings.Replace(q.DDL(q.SQLName("_twin")), "'"+q.Path, "'aux:"+q.Path, 1)
			noError(q.o.T, q.Replicas[0].Exec(q.o.Context(), twin))
			return len(must(q.o.cluster.Ensemble("aux").Dump(q.Path))(q.o.T)) > 0
		},
	},
	"`SYSTEM PAUSE`": {
		func(t s3queue.Traits) bool { return !t.NoPause },
		func(q *queue) bool { return q.takes("SYSTEM PAUSE %s") },
	},
}

func (q *queue) takes(statement string) bool {
	return q.Replicas[0].Exec(q.o.Context(), strings.Replace(statement, "%s", q.SQLName(""), 1)) == nil
}

// documentedTraits reads one release's column.
func documentedTraits(t *testing.T, engine lab.Engine) map[string]bool {
	t.Helper()
	column, documented := -1, map[string]bool{}
	_, table, _ := strings.Cut(string(must(os.ReadFile("../docs/releases.md"))(t)), "| The server |")
	table, _, _ = strings.Cut(table, "\n\n")
	for line := range strings.Lines("| The server |" + table) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		if column < 0 {
			column = slices.Index(cells, string(engine))
		} else if column < len(cells) {
			documented[cells[0]] = cells[column] == "yes"
		}
	}
	return documented
}

func TestTraitsAreAsTheManualAndTheServerSay(t *testing.T) {
	o := onShared(t)
	documented := documentedTraits(t, o.cluster.Engine())
	if len(documented) != len(traitRows) {
		t.Fatalf("the manual has the rows %v", documented)
	}
	replica := must(clickhouse.Open(clickhouse.Options{DSN: o.cluster.Replicas[0].DSN}))(t)
	defer replica.Close()
	for name, row := range traitRows {
		q, _ := o.lone(lab.QueueSpec{})
		assumed := row.assumed(must(replica.Describe(t.Context()))(t).Traits)
		if observed := row.observed(q); assumed != observed || documented[name] != observed {
			t.Errorf("%s: the server says %t, keepermig %t and the manual %t", name, observed, assumed,
				documented[name])
		}
	}
}
