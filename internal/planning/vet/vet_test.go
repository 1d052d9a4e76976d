package vet

import (
	"errors"
	"testing"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func TestJobNeedsOnlyWhatItHasYetToDo(t *testing.T) {
	type asks = clickhouse.Needs
	all, cutover := asks{Stop: true, Create: true, Exchange: true, Drop: true},
		asks{Stop: true, Exchange: true, Drop: true}
	jobs := map[plan.Kind]plan.Job{
		plan.KindMove:        {Steps: plan.Job{}.MoveSteps()},
		plan.KindAlter:       {Steps: plan.Job{}.MoveSteps(), Alteration: &plan.Alteration{}},
		plan.KindConvert:     {Steps: plan.Job{}.MigrationSteps(nil, plan.StepSeed)},
		plan.KindJoin:        {Steps: plan.Cutover.Running(plan.StepSwap)},
		plan.KindStoppedEdit: {Steps: plan.Job{}.StopSteps(false)},
		plan.KindClean:       {Steps: plan.Prune.Running(plan.StepRemove)},
	}
	forward, undo, stopping := Intent{}, Intent{Undo: true}, Intent{StopTag: "tag"}
	for _, c := range []struct {
		intent          Intent
		kind            plan.Kind
		stage           plan.Stage
		want            asks
		list, redefines bool
	}{
		{forward, plan.KindMove, plan.NotStarted, all, false, false},
		{forward, plan.KindMove, plan.Prepared, cutover, false, false},
		{forward, plan.KindMove, plan.Moved, asks{Drop: true}, false, false},
		{forward, plan.KindMove, plan.Finished, asks{}, false, false},
		// Nothing may hold up a run that gets ingestion running.
		{forward, plan.KindMove, plan.CuttingOver, asks{}, false, false},
		{stopping, plan.KindMove, plan.CuttingOver, cutover, false, false},
		{undo, plan.KindMove, plan.NotStarted, asks{}, false, false},
		{undo, plan.KindMove, plan.Prepared, asks{Drop: true}, false, false},
		{undo, plan.KindMove, plan.Moved, cutover, false, false},
		{forward, plan.KindConvert, plan.Prepared, all, true, false},
		{forward, plan.KindAlter, plan.Prepared, cutover, false, true},
		{forward, plan.KindAlter, plan.Moved, asks{Drop: true}, false, false},
		{forward, plan.KindJoin, plan.Prepared, asks{Exchange: true, Drop: true}, false, false},
		{forward, plan.KindStoppedEdit, plan.NotStarted, asks{Stop: true}, false, false},
		{forward, plan.KindClean, plan.NotStarted, asks{}, false, false},
	} {
		got := c.intent.needs(jobs[c.kind], c.stage, c.kind == plan.KindConvert)
		if got.Needs != c.want || got.list != c.list || (got.redefines != nil) != c.redefines {
			t.Errorf("%s at %s with %+v: %+v", c.kind, c.stage, c.intent, got)
		}
	}
}

func TestViewThatWouldBreakIsNamedWithItsColumn(t *testing.T) {
	const (
		view    = "the view logs.mv on ch-1 would "
		lacks   = " logs.events, which lacks the column n or has it in another type (Unknown identifier n)"
		modify  = "First let the view do without that, with ALTER TABLE logs.mv MODIFY QUERY; "
		orLater = modify + "or keep the column in the file until a later alter"
	)
	broken := clickhouse.ViewFit{
		Changed: []string{"n"}, Broken: &clickhouse.Error{Message: "Unknown identifier n. In scope SELECT n"},
	}
	unfilled := clickhouse.ViewFit{Unfilled: []clickhouse.Column{{Name: "n"}}}
	for name, c := range map[string]struct {
		fit           clickhouse.ViewFit
		undo          bool
		cause, remedy string
	}{
		"fits":               {},
		"broken":             {broken, false, view + "break on the new" + lacks, orLater},
		"broken by rollback": {broken, true, view + "break on the old" + lacks, modify + "then run this again"},
		"unfilled": {
			unfilled, false, view + "break on the new logs.events: it would no longer fill the column n " +
				"of its target, and no error would show it", orLater + ". If you mean that, add --accept-row-changes",
		},
		"in doubt": {
			clickhouse.ViewFit{Doubt: errors.New("denied")}, false,
			"whether " + view + "work on the new logs.events cannot be told: denied",
			"Mend the view, or let our user DESCRIBE its query and its target",
		},
	} {
		c.fit.Database, c.fit.Name = "logs", "mv"
		got := misfit(s3queue.Table{Host: "ch-1", Database: "logs", Name: "events"}, c.fit, c.undo)
		if got.Cause != c.cause || got.Remedy.Text != c.remedy {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
