package protocol

import (
	"errors"
	"testing"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func TestWhatUndoesARuleIsARuleWithAnEffect(t *testing.T) {
	byName := map[Transition]Rule{}
	for _, r := range Rules() {
		byName[r.Name] = r
	}
	for _, r := range byName {
		if undo, found := byName[r.UndoneBy]; r.UndoneBy != "" && (!found || undo.Checks) {
			t.Errorf("%s is undone by %s, which is no rule that acts", r.Name, r.UndoneBy)
		}
	}
	for _, stops := range []Transition{"pause", "stop-deduplicating", "detach", "fence"} {
		if byName[stops].UndoneBy == "" {
			t.Errorf("nothing undoes %s", stops)
		}
	}
}

// A write that had no answer may still arrive, and only taking the lock again voids it.
func TestFailedWriteUnlocksItsTree(t *testing.T) {
	failure := errors.New("no answer")
	for _, c := range []struct {
		effect         Effect
		source, target bool
	}{
		{Erase{}, false, true},
		{WriteSkipped{}, false, true},
		{MoveWatermarks{}, false, true},
		{LoadBackup{}, false, true},
		{Change{Side: Source}, false, true},
		{Change{Side: Target}, true, false},
		{BackUp{}, true, true},
	} {
		m := &Memory{whileLocked: whileLocked{locked: [2]bool{true, true}}}
		err := Shards{{Memory: m}}.Record(Action{Transition: "write", Effect: c.effect, rule: &rule{}},
			Result{Err: failure})
		if !errors.Is(err, failure) || m.locked[Source] != c.source || m.locked[Target] != c.target {
			t.Errorf("%T: locked %v, %v", c.effect, m.locked, err)
		}
	}
}

// Pursue foresees a run with one goal, and returns the survey as that run would leave it.
func Pursue(jobs []plan.Job, decode Decoder, s s3queue.Survey, goal Goal) (s3queue.Survey, error) {
	f := foresight{decode: decode}
	if err := f.start(jobs, s, false); err != nil {
		return s, err
	}
	err := f.pursue(goal)
	return f.survey(), err
}
