package pressure

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
)

const (
	// listingLimit is how long all the buckets get to be listed.
	listingLimit = 30 * time.Second
	// longWait is how old a file must be to overrule counters that show no lag.
	longWait = time.Minute
)

// lags measures each queue's lag. The counters cannot show a stall, because in them a queue that reads nothing looks
// the same as a queue with nothing to read.
func (d *diagnoser) lags(ctx context.Context) ([]lag.Queue, error) {
	r, err := lag.Measure(ctx, d.cluster,
		lag.Request{NoListing: d.NoListing, Patience: surveyLimit, ListFor: listingLimit})
	return append([]lag.Queue{}, r.Queues...), err
}

// overrule keeps a verdict from being Healthy unless every queue is seen to read.
func (d *Diagnosis) overrule(unmeasured error) {
	stuck := slices.DeleteFunc(slices.Clone(d.Lag), func(q lag.Queue) bool {
		waits := q.State == lag.Behind && q.Reason != lag.Resting && q.IsOverdue(longWait)
		return q.State != lag.Stalled && !waits
	})
	unseen := slices.DeleteFunc(slices.Clone(d.Lag), func(q lag.Queue) bool {
		return q.State != lag.Unknown || q.SeenPolling
	})
	switch {
	case len(stuck) > 0 && (d.Verdict == Healthy || d.Verdict == NotEnoughData):
		d.Verdict, d.Summary = NotKeeper, troubleOf(stuck)
		if slices.ContainsFunc(stuck, func(q lag.Queue) bool {
			return q.Reason == lag.SlowKeeper || q.Reason == lag.KeeperAway
		}) {
			d.Verdict = KeeperPressure
		}
	case len(stuck) > 0 && stuck[0].State == lag.Stalled:
		d.Summary = text.Hintf("%s %s", d.Summary, troubleOf(stuck))
	case len(unseen) > 0 && d.Verdict == Healthy:
		d.Verdict = NotEnoughData
		d.Summary = text.Hintf("The counters show no lag, but nothing shows that every queue is reading. %s",
			troubleOf(unseen))
	case d.Verdict == Healthy && slices.ContainsFunc(d.Lag, func(q lag.Queue) bool { return q.State == lag.Unknown }):
		d.Summary = text.Hintf("The counters show no lag, and each queue is seen to poll. Not every queue's files "+
			"could be counted; see %s.", text.Keepermig("lag"))
	case unmeasured != nil && d.Verdict == Healthy:
		d.Verdict, d.Summary = NotEnoughData,
			text.Plain("The counters show no lag, but the queues themselves could not be looked at.")
	}
}

func troubleOf(queues []lag.Queue) text.Hint {
	first := queues[0]
	words := text.Hintf("%s is %s: %s.", first.Label, first.State, strings.TrimSuffix(first.Cause, "."))
	if len(queues) > 1 {
		return text.Hintf("%s For %s more, see %s.", words, text.Number(len(queues)-1), text.Keepermig("lag"))
	}
	return words
}
