package protocol

import (
	"errors"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// plannedMove is that of one healthy queue on one replica.
func plannedMove(t *testing.T, canPause bool) ([]plan.Job, s3queue.Survey) {
	t.Helper()
	at, metadata := s3queue.ParseLocation("/queues/events"), s3queue.Metadata{Mode: s3queue.Unordered}
	tables := []s3queue.Table{{
		Host: "ch-1", Database: "logs", DatabaseEngine: "Atomic", Name: "events", UUID: "u1", Location: at,
		Declared: metadata, Deduplicates: true,
		DDL: "CREATE TABLE logs.events (line String) ENGINE = S3Queue('s3://bucket/*', 'CSV') " +
			"SETTINGS mode = 'unordered'",
	}}
	s := s3queue.Survey{
		Replicas: []s3queue.Replica{{Host: "ch-1", Version: "26.7.1", CanPause: canPause, Tables: tables}},
		Queues: []s3queue.Queue{{
			Location: at, Exists: true, Open: true, Mode: metadata.Mode, Metadata: metadata, HasRegistry: true,
			Registry: "0\nch-1\nu1\n", Tables: tables, Znodes: 1007, Bytes: 150_000,
		}},
	}
	p, err := plan.Migrate(s, plan.Migration{To: "aux"})
	if err != nil {
		t.Fatal(err)
	}
	return p.Jobs, s
}

func TestMoveTakesTheStepsThatCarryThePromiseOnceAndInOrder(t *testing.T) {
	for canPause, stop := range map[bool]Transition{true: "pause", false: "stop-deduplicating"} {
		jobs, s := plannedMove(t, canPause)
		actions, err := Foresee(jobs, s, false, false)
		if err != nil {
			t.Fatal(err)
		}
		want := map[plan.Phase][]Transition{
			plan.Prepare: {"pin", "back-up", "copy", "seal", "create-successor"},
			plan.Cutover: {
				"begin-stop", stop, "drain", "detach", "fence", "catch-up", "announce", "commit", "exchange",
			},
		}
		watched, got := slices.Concat(want[plan.Prepare], want[plan.Cutover]), map[plan.Phase][]Transition{}
		for _, a := range actions {
			if slices.Contains(watched, a.Transition) {
				got[a.Phase] = append(got[a.Phase], a.Transition)
			}
		}
		for _, phase := range plan.Phases() {
			if !slices.Equal(got[phase], want[phase]) {
				t.Errorf("with %s, in %s:\n got %s\nwant %s", stop, phase, got[phase], want[phase])
			}
		}
	}
}

func TestOutsideTheWindowAMoveIsPreparedAndNothingIsStopped(t *testing.T) {
	jobs, s := plannedMove(t, true)
	var f foresight
	if err := f.start(jobs, s, false); err != nil {
		t.Fatal(err)
	}
	if err := f.pursue(Goal{Through: plan.Cutover, OutsideWindow: true}); !errors.Is(err, ErrOutsideWindow) {
		t.Errorf("got %v, want %v", err, ErrOutsideWindow)
	}
	if stage := jobs[0].Locate(f.survey()).Stage; stage != plan.Prepared {
		t.Errorf("the move is left at %s", stage)
	}
}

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
		{MarkSkipped{}, false, true},
		{MoveWatermarks{}, false, true},
		{Restore{}, false, true},
		{Change{Side: Source}, false, true},
		{Change{Side: Target}, true, false},
		{BackUp{}, true, true},
	} {
		m := &Memory{phase: phase{locked: [2]bool{true, true}}}
		err := Shards{{Memory: m}}.Record(Action{Transition: "write", Effect: c.effect}, Result{Err: failure})
		if !errors.Is(err, failure) || m.locked[Source] != c.source || m.locked[Target] != c.target {
			t.Errorf("%T: locked %v, %v", c.effect, m.locked, err)
		}
	}
}
