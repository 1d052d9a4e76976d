package tests

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// fleet is queues in one database, named q00, q01 and so on.
type fleet []*queue

func (o *operator) fleet(size int, spec lab.QueueSpec) (f fleet) {
	o.Helper()
	for i := range size {
		spec.Table = fmt.Sprintf("q%02d", i)
		f = append(f, o.queue(spec))
		spec.Database = f[0].Database
	}
	return f
}

func (f fleet) glob() string { return f[0].Database + ".q*" }

func (f fleet) plan(more ...string) []string {
	return append([]string{"plan", "migrate", "--table", f.glob(), "--to", "aux", "-o", planFile}, more...)
}

func (f fleet) exact() {
	o := f[0].o
	o.Helper()
	for _, q := range f {
		noError(o.T, q.stopWriter())
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, q := range f {
		group.Go(func() error {
			tally, err := q.Judge(o.Context())
			if err == nil && !tally.Exact() {
				err = fmt.Errorf("%s: %s", q.Name(), tally)
			}
			return err
		})
	}
	noError(o.T, group.Wait())
}

func (o *operator) stages() map[string]plan.Stage {
	stages := map[string]plan.Stage{}
	for _, job := range o.status().Jobs {
		stages[job.Queue] = job.Stage
	}
	return stages
}

// rowOf returns the line of a table that is about a queue.
func (o *operator) rowOf(output string, q *queue) string {
	o.Helper()
	for line := range strings.Lines(output) {
		if strings.HasPrefix(strings.TrimSpace(line), q.Name()+" ") {
			return line
		}
	}
	o.Fatalf("%s has no row in:\n%s", q.Name(), output)
	return ""
}

func TestFleetMovesAroundAQueueThatFails(t *testing.T) {
	t.Parallel()
	for kind, spec := range databaseKinds {
		t.Run(kind, func(t *testing.T) { onShared(t).movesAroundAQueueThatFails(6, spec) })
	}
}

// It is not parallel: forty busy queues would starve every other scenario.
func TestFleetOfFortyMovesAroundAQueueThatFails(t *testing.T) {
	newOperator(t, ownCluster(t, lab.Options{})).movesAroundAQueueThatFails(40,
		lab.QueueSpec{Settings: settings{"polling_min_timeout_ms": "500", "polling_max_timeout_ms": "1000"}})
}

func (o *operator) movesAroundAQueueThatFails(size int, spec lab.QueueSpec) {
	f := o.fleet(size, spec)
	for _, q := range f {
		noError(o.T, q.Write(5, 3))
		q.stopWriter = q.StartWriter(time.Duration(size) * 40 * time.Millisecond)
	}
	failing, returned := f[2], f[4]
	o.ok(f.plan()...)
	spoilt := o.spied(func(sql string) string {
		// These are the first statements of a stop, on a server with and without SYSTEM PAUSE.
		if strings.HasPrefix(sql, "SYSTEM PAUSE "+failing.SQLName("")) ||
			strings.HasPrefix(sql, "ALTER TABLE "+failing.SQLName("")) {
			return "SELECT throwIf(1, 'made to fail')"
		}
		return sql
	})
	closing := spoilt.start("", append(applyPlan, "--parallel", "8", "--keep-going")...).ends(1, "made to fail")
	o.contains(o.rowOf(closing.stdout, failing), "prepared")
	o.contains(o.rowOf(closing.stdout, returned), "moved")
	o.ok(append(rollback, "--table", returned.Name())...)

	want := map[*queue]plan.Stage{failing: plan.Prepared, returned: plan.RolledBack}
	stages := o.stages()
	for _, q := range f {
		if got := stages[q.Name()]; got != cmp.Or(want[q], plan.Moved) {
			o.Errorf("%s is at the stage %s", q.Name(), got)
		}
	}
	o.ok(append(applyAll, "--parallel", "8", "--exclude", returned.Name())...)
	o.ok("audit", planFile, "--verify")
	f.exact()
	failing.livesOn("aux", "default")
	returned.livesOn("default", "aux")
}

func TestFleetKilledInManyCutovers(t *testing.T) {
	o := onShared(t)
	f := o.fleet(3, lab.QueueSpec{Where: lab.Backlog})
	for _, q := range f {
		q.load()
	}
	o.ok(f.plan()...)
	o.stopAt("after:fence", append(applyPlan, "--parallel", "3")...).kill()
	// Whichever queue is chosen, none is left stopped.
	o.ok(append(rollback, "--table", f[0].Name())...)
	for name, stage := range o.stages() {
		if stage.Interrupted() {
			t.Errorf("%s is left at the stage %s", name, stage)
		}
	}
	o.ok(append(applyAll, "--parallel", "3")...)
	f.exact()
}

// It has a cluster of its own, since no tree is an orphan while any database is detached.
func TestFleetIsChosenRefusedAndRead(t *testing.T) {
	o := onOwn(t, lab.Options{})
	f := o.fleet(4, lab.QueueSpec{})
	f[1].register(strangerEntry)
	f[3].twin("_twin", f[3].Path)
	o.sql(f[3].Replicas[0], "DETACH TABLE "+f[3].SQLName("_twin")+" SYNC")
	o.start("", f.plan()...).ends(3, "ch-3", "--exclude "+f[1].Name(), "q03_twin", "--exclude "+f[3].Name())
	o.fails(2, "no attached", "plan", "migrate", "--table", f[0].Database+".none*", "--to", "aux", "-o", planFile)

	// The exact name wins over the glob that would leave it out.
	planned := o.ok(f.plan("--exclude", f[0].Database+".q0[1-9]", "--table", f[2].Name())...)
	preview := o.ok("apply", planFile, "--dry-run")
	for _, output := range []string{planned, preview, o.ok("status", planFile)} {
		o.rowOf(output, f[0])
		o.rowOf(output, f[2])
		if strings.Contains(output, f[1].Name()) || strings.Contains(output, "EXCHANGE TABLES") {
			t.Errorf("want a row for each of two queues, and no SQL:\n%s", output)
		}
	}
	o.contains(o.ok("apply", planFile, "--dry-run", "--full"), "EXCHANGE TABLES "+f[0].SQLName(""),
		"EXCHANGE TABLES "+f[2].SQLName(""))
	o.contains(o.ok("apply", planFile, "--dry-run", "--table", f[2].Name()), "EXCHANGE TABLES "+f[2].SQLName(""))
	o.fails(2, f[1].Name(), append(applyPlan, "--table", f[1].Name())...)

	// A command to paste keeps the window, and a queue that is refused is not offered again.
	window := time.Now().UTC().Add(2*time.Hour).Format("15:04") + "-" +
		time.Now().UTC().Add(3*time.Hour).Format("15:04") + " UTC"
	o.fails(5, "keepermig apply "+planFile+" --window '"+window+"' --max-pause 1m0s",
		append(applyPlan, "--window", window, "--max-pause", "1m")...)
	o.ok(append(rollback, "--table", f[0].Name())...)
	o.everywhere("ALTER TABLE " + f[0].SQLName("") + " MODIFY SETTING polling_backoff_ms = 7")
	o.fails(3, "keepermig apply "+planFile+" --table "+f[2].Name(),
		append(applyPlan, "--table", f[0].Name(), "--table", f[2].Name())...)

	o.ok(append(applyPlan, "--table", f[0].Database+".*2")...)
	o.ok(f.plan("--exclude", f[0].Database+".q0[1-9]", "-o", "other.json")...) // the parked table goes with its queue
	if stages := o.stages(); stages[f[0].Name()] != plan.RolledBack || stages[f[2].Name()] != plan.Moved {
		t.Errorf("only the chosen queue should have moved: %v", stages)
	}
	journal := o.ok("audit", planFile)
	o.contains(o.rowOf(journal, f[2]), "moved")
	o.contains(journal, "ran keepermig rollback --table "+f[0].Name())
	f[0].detachDatabase(f[0].Replicas[1])
	o.contains(o.rowOf(o.ok("status", planFile), f[2]), "unknown")
	f[0].attachDatabase(f[0].Replicas[1])
	o.contains(o.ok("audit", planFile, "--format", "markdown"), "|---|", "| "+f[2].Name()+" | move to aux |")
}

func TestExitSixWhileTheKeeperOfAMovedQueueIsSilent(t *testing.T) {
	o := onShared(t)
	f := o.fleet(2, lab.QueueSpec{})
	o.ok(f.plan()...)
	o.ok(append(applyPlan, "--table", f[0].Name())...)
	o.withoutAux().fails(6, f[0].Name(), append(applyPlan, "--timeout", "2s")...)
	o.ok(applyAll...)
	f.exact()
}
