package simulator

import (
	"context"
	"strconv"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// hole is one block of one file.
type hole struct{ key, block int }

// plantedHoles are the whole of one file and a part of another.
var plantedHoles = []hole{{1, 0}, {1, 1}, {3, 1}}

const deleted Cause = "deleted, and not yet repaired"

func (w *world) planRepair() (plan.Plan, error) {
	for _, h := range plantedHoles {
		u := w.fileWith(h)
		u.rows[h.block], u.lostBy = 0, deleted
	}
	s := w.survey()
	p := plan.New(s.Taken)
	p.Jobs = append(p.Jobs, op.NewRepairJob(p.ID, s, sourceTree, &plan.Repair{}))
	return op.Repair{}.From(s, p)
}

// findRows waits for earlier statements as package live does, and gives a statement for each block that is missing.
func (k *trees) findRows(ctx context.Context) (result protocol.Result) {
	var script protocol.Script
	for _, t := range k.job().Tables {
		script.Table = protocol.Table{Host: t.Host, Address: t.Address}
		if result.Err = (servers{k.process}).Settle(ctx, script.Table); result.Err != nil {
			return result
		}
	}
	for i, h := range plantedHoles {
		if k.fileWith(h).rows[h.block] == 0 {
			script.Statements = append(script.Statements,
				protocol.Statement{Verb: protocol.Insert, Name: strconv.Itoa(i)})
			result.Script = &script
		}
	}
	return result
}

// fileWith is the file that has a hole.
func (w *world) fileWith(h hole) *upload { return w.bucket.uploads[h.key] }

func (w *world) fillHole(s protocol.Statement) {
	i, _ := strconv.Atoi(s.Name)
	w.fileWith(plantedHoles[i]).rows[plantedHoles[i].block]++
}

// judgeRepaired holds once a run has said that the repair is done.
func (w *world) judgeRepaired() {
	for _, h := range plantedHoles {
		if w.fileWith(h).rows[h.block] == 0 {
			w.failf("the repair exits 0, and rows of %s are still missing", keyName(h.key))
		}
	}
}
