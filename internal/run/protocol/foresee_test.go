package protocol_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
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
	p, err := op.Migration{To: "aux"}.From(s)
	if err != nil {
		t.Fatal(err)
	}
	return p.Jobs, s
}

func TestMoveTakesTheStepsThatCarryThePromiseOnceAndInOrder(t *testing.T) {
	for canPause, stop := range map[bool]protocol.Transition{true: "pause", false: "stop-deduplicating"} {
		jobs, s := plannedMove(t, canPause)
		actions, err := protocol.Foresee(jobs, op.ForProtocol, s, false, false)
		if err != nil {
			t.Fatal(err)
		}
		want := map[plan.Phase][]protocol.Transition{
			plan.Prepare: {"pin", "back-up", "copy", "seal", "create-successor"},
			plan.Cutover: {
				"begin-stop", stop, "drain", "detach", "fence", "catch-up", "announce", "commit", "exchange",
			},
		}
		watched, got := slices.Concat(want[plan.Prepare], want[plan.Cutover]), map[plan.Phase][]protocol.Transition{}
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
	left, err := protocol.Pursue(jobs, op.ForProtocol, s, protocol.Goal{Through: plan.Cutover, OutsideWindow: true})
	if !errors.Is(err, protocol.ErrOutsideWindow) {
		t.Errorf("got %v, want %v", err, protocol.ErrOutsideWindow)
	}
	if stage := jobs[0].Locate(left).Stage; stage != plan.Prepared {
		t.Errorf("the move is left at %s", stage)
	}
}
