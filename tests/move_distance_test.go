package tests

import (
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/tests/lab"
)

// make bench has the length of the pause. This shows that a move from afar is sound, and that the plan allows for it.
func TestMoveFromFarAway(t *testing.T) {
	const roundTrip, leastTrips = 30 * time.Millisecond, 70
	o := onShared(t)
	q := o.busy(lab.QueueSpec{})
	env, stop, err := o.cluster.FarEnv(roundTrip)
	t.Cleanup(stop)
	noError(t, err)
	far := o.with(env...)
	estimate := decoded[apply.Status](far, q.planArgs()...).Jobs[0].ExpectedPauseSeconds
	if estimate < (leastTrips * roundTrip).Seconds() {
		t.Errorf("the plan expects a pause of %.1f s", estimate)
	}
	far.ok(applyPlan...)
	q.exact()
}
