//go:build failpoints

package simulator

import (
	"slices"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

func omit(rule protocol.Transition) Guards {
	return Guards{Omit: func(m protocol.Machine) { protocol.Omit(m, rule) }}
}

// editChange edits the transactions of one transition.
func editChange(transition protocol.Transition, edit func(*protocol.Change)) Guards {
	return Guards{Edit: func(a *protocol.Action, _ *protocol.Observed) {
		if change, is := a.Effect.(protocol.Change); is && a.Transition == transition {
			edit(&change)
			a.Effect = change
		}
	}}
}

// editScripts edits the statements of one transition.
func editScripts(transition protocol.Transition, edit func(*protocol.Script)) Guards {
	return Guards{Edit: func(a *protocol.Action, _ *protocol.Observed) {
		for i := 0; a.Transition == transition && i < len(a.Scripts()); i++ {
			edit(&a.Scripts()[i])
		}
	}}
}

func blindTo(edit func(*s3queue.Replica)) Guards {
	return Guards{Blind: func(s *s3queue.Survey) {
		for i := range s.Replicas {
			edit(&s.Replicas[i])
		}
	}}
}

// exchangeOnResume is a swap that goes by the stage and not by the UUIDs: a run that takes over exchanges again.
func exchangeOnResume(a *protocol.Action, o *protocol.Observed) {
	for i := 0; a.Transition == "unmark" && !o.Memory.Began() && o.Stage.Committed() && i < len(a.Scripts()); i++ {
		script := &a.Scripts()[i]
		script.Statements = append(script.Statements, protocol.Statement{Verb: protocol.Exchange, Name: queueName})
	}
}

// guards holds each guard, taken out, by the name of the story in testdata that shows what it is for.
var guards = map[string]Guards{
	"pin":                    {NoPin: true},
	"fence":                  omit("fence"),
	"drain":                  omit("drain"),
	"pause":                  omit("pause"),
	"deduplication-off":      omit("stop-deduplicating"),
	"deletions-in-catch-up":  {NoDeletions: true},
	"swap-by-uuid":           {Edit: exchangeOnResume},
	"announce":               omit("announce"),
	"version-of-the-hold":    {NoVersionCheck: true},
	"detach-before-lifting":  omit("unload-outgoing"),
	"settle":                 omit("settle"),
	"restart-ends-the-pause": editScripts("detach", func(s *protocol.Script) { s.SameStart = time.Time{} }),
	"hash-ring-off": editScripts("stop-deduplicating", func(s *protocol.Script) {
		s.Statements[0].WithHashRing = false
	}),
	"skeleton":         omit("keep-skeleton"),
	"tombstone":        {NoTombstone: true},
	"change-is-judged": omit("judge-change"),

	"a-successor-registers":      omit("incoming-is-registered"),
	"a-successor-registers-anew": editChange("unregister-incoming", func(c *protocol.Change) { c.Unregister = nil }),
	"b-no-view-on-successor":     omit("incoming-has-no-view"),
	"c-known-binding":            blindTo(func(r *s3queue.Replica) { r.QueuePrefix = "" }),
	"d-setting-left-alone": editScripts("pause", func(s *protocol.Script) {
		s.Statements = append(s.Statements, protocol.Statement{Verb: protocol.DeduplicationOff, Name: queueName})
	}),
	"d-no-retry-without-pause": {NoRetryCheck: true},
	"e-compare-every-node": {Edit: func(a *protocol.Action, _ *protocol.Observed) {
		if catchUp, is := a.Effect.(protocol.CatchUp); is {
			catchUp.SinceLast = true
			a.Effect = catchUp
		}
	}},
	"g-mark-on-the-replica": omit("mark"),
	"h-new-queue-works":     omit("new-queue-works"),
	"j-lease":               {NoLease: true},

	"log-pause-is-confirmed": omit("confirm-pause"),
	"log-is-awaited":         omit("await-log"),
	"log-detach-is-replayed": blindTo(func(r *s3queue.Replica) {
		for i := range r.Memberships[database].Members {
			r.Memberships[database].Members[i].Behind = 0
		}
	}),

	"orphan-keeps-its-fence": omit("keep-fence"),
	"orphan-is-fenced-first": omit("fence-orphan"),
	"ghost-leaves-a-pin":     editChange("remove-picked", func(c *protocol.Change) { c.Register = nil }),
	"detached-database": blindTo(func(r *s3queue.Replica) {
		r.DetachedDatabase = s3queue.RuledOut("it is not listed")
	}),
	"entry-by-name": blindTo(func(r *s3queue.Replica) {
		r.Dormant = slices.DeleteFunc(r.Dormant, func(t s3queue.DormantTable) bool { return t.UUID == noUUID })
	}),
	"empty-listing":    {TrustsListing: true},
	"keys-by-name":     {NoLookUp: true},
	"listing-is-whole": omit("listing-is-whole"),
	"order-of-reads":   {NoHistory: true},

	"no-plan-lifts-a-pause": {LiftsPause: true},
	"reads-are-written":     omit("write-reads"),

	"replay-only-once":         {ReplaysAgain: true},
	"watermark-takes-no-other": {TakesOthers: true},
}

// A simulator that passes a protocol with a guard taken out proves nothing.
func TestEveryGuardIsMissed(t *testing.T) {
	for name, without := range guards {
		t.Run(name, func(t *testing.T) {
			// A dry run is of the whole protocol, and so would differ for no good reason.
			without.NoDryRuns = true
			_, found := explore(1, 200_000, without, 1)
			if len(found) == 0 {
				t.Fatal("without it, no history breaks")
			}
			broken := found[0]
			_, err := broken.history.Play(without)
			t.Logf("without %s, seed %d: %.150v", name, broken.seed, err)
			if *update && !slices.Contains(stories(t), name) {
				broken.history.Shrink(without)
				writeStory(t, name, broken.history.String())
			}
		})
	}
}
