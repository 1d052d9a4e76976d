package tests

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/tests/lab"
)

// In these tests something would fail in the window, and must be found before it.

func TestUnseenTasksAreRefusedAtPlanning(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	for _, edit := range []*strings.Replacer{
		strings.NewReplacer("system.background_schedule_pool", "system.came_later"),
		strings.NewReplacer("'ObjectStorageQueueStreamingTask'", "'renamed'"),
	} {
		o.spied(edit.Replace).fails(3, "the streaming tasks", q.planArgs()...)
	}
}

func TestExchangeThatTheFileSystemLacksFailsInPrepare(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"move": nil, "conversion": {"--mode", "ordered"}} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{})
			q.plan(flags...)
			before := q.snapshot()
			onNFS := o.spied(func(sql string) string {
				if strings.HasPrefix(sql, "EXCHANGE") {
					return "SELECT throwIf(1, 'RENAME EXCHANGE is not supported')"
				}
				if strings.HasPrefix(sql, "DETACH") {
					t.Error("the queue was detached")
				}
				return sql
			})
			onNFS.fails(3, "failed in a rehearsal", applyPlan...)
			o.same(before, q.snapshot())
			q.exact()
		})
	}
}

func TestKilledInTheRehearsal(t *testing.T) {
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	q.plan()
	o.stopAt("rehearsal:EXCHANGE", applyPlan...).kill()
	if stage := o.status().Jobs[0].Stage; stage != plan.Preparing {
		t.Fatal(stage)
	}
	o.ok(rollback...)
	q.livesOn("default", "aux")
	o.stopAt("rehearsal:DROP", applyPlan...).kill()
	o.finish(q)
}
