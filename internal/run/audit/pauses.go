package audit

import (
	"slices"
	"time"
)

// Pause is a time for which a job had its queue stopped. To is zero if the journal shows no end.
type Pause struct {
	From, To time.Time
	// isMeasured says that a run has reported it. Otherwise the times of the steps stand in, as after a kill.
	isMeasured bool
}

// Pauses are one job's, in the order in which they began.
type Pauses []Pause

func (p Pauses) isOpen() bool { return len(p) > 0 && p[len(p)-1].To.IsZero() }

// with takes the job's next line of the journal in. restarted is when it last sent a statement to end a pause.
func (p Pauses) with(e Entry, restarted time.Time) Pauses {
	last := len(p) - 1
	switch {
	case e.Event == Outage:
		p = slices.DeleteFunc(p, func(one Pause) bool {
			return !one.isMeasured && (one.To.IsZero() || one.To.After(e.Since))
		})
		// A second run may report the same pause, when it gets one more replica going.
		p = slices.DeleteFunc(p, func(one Pause) bool { return one.From.Equal(e.Since) })
		return append(p, Pause{e.Since, e.Since.Add(e.Paused), true})
	// A run that takes over from another machine's begins with the end of the pause.
	case e.Event == StepStarted && !p.isOpen() && (e.Step == "drain" || (endsPause(e.Step) && len(p) == 0)):
		return append(p, Pause{From: e.Time})
	case e.Event == StepEnded && p.isOpen() && endsPause(e.Step) && e.Result == OK:
		p[last].To = e.Time
	// A run was killed just after it had got the queue going, and this one has gone on to other work.
	case e.Event == StepStarted && p.isOpen() && !endsPause(e.Step) && restarted.After(p[last].From):
		p[last].To = restarted
		return p.with(e, restarted)
	}
	return p
}

func endsPause(step string) bool { return step == "swap" || step == "resume" }

// total counts a pause that has not ended up to a time.
func (p Pauses) total(until time.Time) (sum time.Duration) {
	for _, one := range p {
		if one.To.IsZero() {
			one.To = until
		}
		sum += one.To.Sub(one.From)
	}
	return sum
}
