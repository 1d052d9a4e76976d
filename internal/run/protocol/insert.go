package protocol

import "github.com/keepermig/keepermig/internal/plan"

// InsertRows is the Write that inserts missing rows into a queue's targets, while the queue runs. It is done only when
// the rows are seen. So a run that is killed, or run again, inserts no row twice.
var InsertRows = &Write{rules: []rule{
	{
		name: "find-rows", step: plan.StepCompare, next: findRows, learn: noteScript, repeats: true,
		why: "Wait for earlier inserts and for replication. Then run each view's query over the objects, " +
			"and find the rows that its target lacks.",
	},
	{
		name: "insert-rows", step: plan.StepInsert, next: insertRows, learn: noteSent, repeats: true,
		why: "Insert just those rows, through the view's own query.",
	},
	lastWrite(plan.StepConfirm, func(v *view) (Effect, error) { return v.once(NoteLoaded{}) },
		"Every row has been seen in its target. Note on {from} the files under a watermark, so that they no longer "+
			"count as lost."),
}}

type rowFacts struct {
	// script is the next to send. wasSent says that the one before it has worked.
	script  *Script
	wasSent bool
	// rowsAreSeen says that the last look found none missing.
	rowsAreSeen bool
}

func findRows(v *view) (Effect, error) {
	if v.Memory.script != nil || v.Memory.rowsAreSeen {
		return nil, nil
	}
	return FindRows{Afresh: !v.Memory.wasSent}, nil
}

func noteScript(v *view, o outcome) {
	v.Memory.rowFacts = rowFacts{script: o.Script, rowsAreSeen: o.worked && o.Script == nil}
}

func insertRows(v *view) (Effect, error) {
	if v.Memory.script == nil {
		return nil, nil
	}
	return v.sendScripts([]Script{*v.Memory.script})
}

// noteSent never lets a script be sent again. If it may not have worked, the targets are looked at afresh.
func noteSent(v *view, o outcome) { v.Memory.rowFacts = rowFacts{wasSent: o.workedEverywhere()} }
