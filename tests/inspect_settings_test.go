package tests

import (
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// Before 26.9, a query on system.s3_queue_settings can crash a server that is detaching or dropping any queue.

// settingsSpy counts the queries on that table. It turns a DETACH into a statement that only takes time.
type settingsSpy struct {
	*clickhouse.Replica
	reads     atomic.Int64
	detaching chan struct{}
}

func (o *operator) spyOnSettings(r *lab.Replica) *settingsSpy {
	s := &settingsSpy{detaching: make(chan struct{})}
	front := o.spy(r, func(sql string) string {
		if strings.Contains(sql, "FROM system.s3_queue_settings") {
			s.reads.Add(1)
		}
		if strings.HasPrefix(sql, "DETACH ") {
			close(s.detaching)
			return "SELECT sleep(3)"
		}
		return sql
	})
	s.Replica = must(clickhouse.Open(clickhouse.Options{DSN: front.DSN}))(o.T)
	o.Cleanup(s.Close)
	return s
}

// describe returns a queue's table, and whether the table of settings was read for it.
func (s *settingsSpy) describe(q *queue) (_ s3queue.Table, asked bool) {
	q.o.Helper()
	before := s.reads.Load()
	for _, t := range must(s.Describe(q.o.Context()))(q.o.T).Tables {
		if t.Database == q.Database {
			return t, s.reads.Load() > before
		}
	}
	q.o.Fatalf("%s is not described", q.Name())
	return s3queue.Table{}, false
}

func TestTableOfSettingsIsReadOnlyWhereTheDDLLeavesSomethingOpen(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.Engine265, lab.Engine267} {
		t.Run(string(engine), func(t *testing.T) {
			o := onOwn(t, lab.Options{Engine: engine, Replicas: 1})
			spy := o.spyOnSettings(o.cluster.Replicas[0])
			plain := o.queue(lab.QueueSpec{Settings: settings{
				"polling_min_timeout_ms": "", "polling_max_timeout_ms": "", "polling_backoff_ms": "",
			}})
			inferred, asked := spy.describe(plain)
			if asked {
				t.Error("the table of settings was read for a queue whose DDL says everything")
			}
			for name, open := range map[string]settings{
				"the default path":       {"keeper_path": ""},
				"a relative path":        {"keeper_path": "'aux:relative'"},
				"a macro":                {"keeper_path": "'/q/{shard}'"},
				"a bucket for each core": {"mode": "'ordered'", "processing_threads_num": ""},
			} {
				other := o.queue(lab.QueueSpec{Settings: open})
				shown, asked := spy.describe(plain)
				if !asked || shown.Inferred != nil {
					t.Errorf("the server was not asked about a queue with %s", name)
				}
				if shown.Inferred = inferred.Inferred; !reflect.DeepEqual(shown, inferred) {
					t.Errorf("the server says\n%+v\nand the DDL\n%+v", shown, inferred)
				}
				noError(t, other.Drop(t.Context()))
			}
		})
	}
}

func TestTableOfSettingsIsNotReadDuringOurOwnDetach(t *testing.T) {
	o := onOwn(t, lab.Options{Replicas: 1})
	q, r := o.lone(lab.QueueSpec{Settings: settings{"keeper_path": "'own-detach'"}})
	spy := o.spyOnSettings(r)
	lease := must(spy.Lease(t.Context(), time.Minute))(t)
	defer lease.Close()
	detached := make(chan error, 1)
	go func() {
		detached <- lease.Exec(t.Context(), "test", clickhouse.Statement{SQL: ddl.Detach(q.SQLName(""))}, false)
	}()
	<-spy.detaching
	if _, asked := spy.describe(q); asked && len(detached) == 0 {
		t.Error("the table of settings was read during a DETACH")
	}
	noError(t, <-detached)
	if _, asked := spy.describe(q); !asked {
		t.Error("the table of settings was not read after the DETACH")
	}
}
