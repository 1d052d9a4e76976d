package protocol

import "github.com/keepermig/keepermig/internal/plan"

// The rules in this file are for a cutover whose incoming table may be unlike the live one: an alter's, or a
// rollback's. They come only before the stop, so that none can hold up finishing or undoing a cutover.

func isAboutToStop(v *view) bool { return !v.Memory.began && !v.resumes }

var judgeChangeRule = rule{
	name: "judge-change", step: plan.StepReady, next: judgeChange,
	why: "Where the two tables differ, list the bucket again, " +
		"and compare the rows that they give for the same objects.",
}

func judgeChange(v *view) (Effect, error) {
	if !isAboutToStop(v) || (goesForward(v) && !v.Job.Redefines()) {
		return nil, nil
	}
	return v.once(JudgeChange{Undo: !goesForward(v)})
}

var carryBackRule = rule{
	name: "carry-back", step: plan.StepReady, next: carryBack,
	why: "Give the parked table the tuning settings that have been changed since the cutover.",
}

// carryBack waits until every parked table is attached. One ALTER of a limit rewrites the tree's metadata,
// and no table that lacks that limit can be attached afterwards.
func carryBack(v *view) (Effect, error) {
	if !isAboutToStop(v) || goesForward(v) || v.someShard(func(shard *view) bool {
		return shard.someTable(func(t *plan.TableState) bool { return !attached(&t.Old) })
	}) {
		return nil, nil
	}
	return v.send(func(t table) []Statement {
		settings := v.Job.CarriedBack(*t.TableState)
		if len(settings) == 0 {
			return nil
		}
		sql := t.sql.Create.Modify(t.sql.Spare, settings)
		return []Statement{{Verb: CarryBack, Name: t.Spare, SQL: sql, Settings: settings}}
	})
}
