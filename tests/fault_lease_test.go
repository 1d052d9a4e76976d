package tests

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// The first run is frozen after its last look at the lock, so only the server can stop its EXCHANGE.
func TestStatementOfAReplacedRunIsNotTaken(t *testing.T) {
	t.Parallel()
	for _, protocol := range []lab.Protocol{lab.Native, lab.HTTP} {
		t.Run(string(protocol), func(t *testing.T) {
			o := onShared(t)
			replica := o.cluster.Replicas[0]
			o = o.with("KEEPERMIG_CLICKHOUSE=" + replica.DSNFor(lab.Operator, protocol))
			q := o.busy(lab.QueueSpec{Replicas: []*lab.Replica{replica}})
			q.plan()
			first := o.stopAt("sending:EXCHANGE TABLES "+q.SQLName(""), applyPlan...)
			noError(t, first.cmd.Process.Signal(syscall.SIGSTOP))
			o.elsewhere().ok(applyPlan...)
			noError(t, first.cmd.Process.Signal(syscall.SIGCONT))
			r := first.wait()

			o.sql(replica, "SYSTEM FLUSH LOGS query_log")
			exchanges := o.value(replica, "SELECT count() FROM system.query_log WHERE type = 'QueryStart' AND "+
				"startsWith(query, 'EXCHANGE TABLES "+q.SQLName("")+"')")
			if stage := o.status().Jobs[0].Stage; exchanges != "1" || stage != plan.Moved {
				t.Fatalf("the server took %s, and the stage is %s: %s", exchanges, stage, r)
			}
			o.finish(q)
		})
	}
}

// The first release took no lease.
func TestExchangeTooManyIsSeenAndUndone(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	o.ok(applyPlan...)
	o.sql(q.Replicas[0], "EXCHANGE TABLES "+q.SQLName("")+" AND "+q.spare(q.Replicas[0]))
	// A poll that began before that EXCHANGE has lost its view, and would discard the rows of any file that it finds.
	noError(t, q.AwaitIdle(t.Context()))
	q.load()
	o.fails(6, "behind the fence", "status", planFile)
	o.finish(q)
}

func TestProxyThatVoidsTheLeaseIsRefused(t *testing.T) {
	o := onShared(t)
	q, r := o.lone(lab.QueueSpec{})
	q.plan()
	front := o.front(r, func(request *http.Request, sql string) string {
		query := request.URL.Query()
		maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.HasPrefix(name, "session_") })
		request.URL.RawQuery = query.Encode()
		return sql
	})
	o.only(front).fails(3, "drops HTTP sessions", applyPlan...)
	q.livesOn("default", "aux")
}

func TestRunThatWakesBetweenItsSuccessorsLocksLeavesTheQueueRunning(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	first := o.stopAt("after:detach", applyPlan...)
	noError(t, first.cmd.Process.Signal(syscall.SIGSTOP))
	second := o.elsewhere().stopAt("do:lock-target", applyPlan...)
	noError(t, first.cmd.Process.Signal(syscall.SIGCONT))
	second.ends(0)
	q.runs()
	first.wait()
	o.finish(q)
}

func TestPassingErrorDoesNotTurnLeasesOff(t *testing.T) {
	o := onShared(t)
	q, r := o.lone(lab.QueueSpec{})
	q.plan()
	var failsOnce sync.Once
	var isStopping, lacksLease atomic.Bool
	front := o.front(r, func(request *http.Request, sql string) string {
		query := request.URL.Query()
		if strings.HasPrefix(sql, "SYSTEM PAUSE") {
			isStopping.Store(true)
		}
		if isStopping.Load() && strings.Contains(sql, "uptime()") && query.Has("session_id") {
			failsOnce.Do(func() { sql = "SELECT throwIf(1, 'a quota is used up')" })
		}
		if strings.HasPrefix(sql, "EXCHANGE") && !query.Has("session_check") {
			lacksLease.Store(true)
		}
		return sql
	})
	o.only(front).finish(q)
	if lacksLease.Load() {
		t.Error("an EXCHANGE was sent without a lease")
	}
}
