package lag

import (
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// These are the cases that would take a real server minutes or hours to reach.

var now = time.Unix(1_800_000_000, 0)

// scene is a queue with the server's default polling, and 100 unread files of some age.
type scene struct{ *evidence }

func newScene(oldest time.Duration) scene {
	at := s3queue.Location{Keeper: "default", Path: "/q"}
	table := s3queue.Table{
		Host: "ch-1", Address: "a", Database: "d", Name: "t", UUID: "u", Views: []string{"d.v"}, Location: at,
		Polling: s3queue.Polling{Min: time.Second, Max: 10 * time.Minute, Backoff: 30 * time.Second},
	}
	s := Subject{
		Name: "d.t", Tree: s3queue.Queue{Location: at, Mode: s3queue.Unordered, Open: true},
		Members: []Member{{Table: table}},
	}
	l := look{servers: map[string]server{"a": {at: now, showsTasks: true, running: map[string]time.Duration{}}}}
	c := &count{
		at: now, unread: 100, oldest: []bucket.Object{{Key: "k", Modified: now.Add(-oldest)}},
		arrivals: arrivals{now: now}, held: map[string]int64{},
	}
	return scene{&evidence{Subject: s, before: s, first: l, second: l, now: now, count: c}}
}

// reading adds so many files in each of sixty seconds, the last of them some time ago.
func (s scene) reading(files int64, ago time.Duration) scene {
	ticks := map[int64]clickhouse.Tick{}
	for i := range int64(60) {
		at := now.Add(-ago).Unix() - i
		ticks[at] = clickhouse.Tick{Files: files, Began: time.Unix(at-1, 0)}
	}
	s.work.add(clickhouse.Activity{Ticks: ticks, Shown: true})
	return s
}

func (s scene) arriving(files int, over time.Duration) scene {
	for i := range files {
		s.count.arrivals.add(now.Add(-over * time.Duration(i) / time.Duration(files)))
	}
	return s
}

func (s scene) polling(elapsed time.Duration) scene {
	s.second.servers["a"].running["u"] = elapsed
	return s
}

func (s scene) claimed(host string, ago time.Duration) scene {
	s.Tree.Claims = []s3queue.Claim{{Node: "processing/1", Host: host, Since: now.Add(-ago)}}
	s.before.Tree.Claims, s.count.held["processing/1"] = s.Tree.Claims, 1
	return s
}

func (s scene) alsoOn(host string) scene {
	s.Unasked = []s3queue.Registration{{Host: host}}
	s.Tree.Polling, s.Tree.Polls = s.Unasked, 1
	return s
}

func TestCauses(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		scene
		state   State
		reason  Reason
		catchUp int64
	}{
		"a burst that is being read": {
			newScene(50*time.Second).reading(2, 0).arriving(500, time.Second), Behind, Backlog, 50,
		},
		"a stream that is slower": {newScene(time.Hour).reading(2, 0).arriving(60, time.Minute), Behind, Backlog, 100},
		"a stream that is faster": {
			newScene(time.Hour).reading(2, 0).arriving(180, time.Minute), Behind, Overrun, -1,
		},
		"files that have just come":     {newScene(time.Second).reading(80, 0), Current, "", 0},
		"a long rest after a quiet day": {newScene(9*time.Minute).reading(1, day), Behind, Resting, -1},
		"a rest that is over":           {newScene(11*time.Minute).reading(1, day), Stalled, NotPolling, -1},
		"no long rest so soon after work": {
			newScene(5*time.Minute).reading(1, 6*time.Minute), Stalled, NotPolling, -1,
		},
		"one large file": {
			newScene(time.Hour).polling(25*time.Minute).claimed("ch-1.example", 25*time.Minute), Behind, Backlog, -1,
		},
		"a poll that never ends": {newScene(time.Hour).polling(time.Hour), Stalled, NotPolling, -1},
		"a claim from before this poll": {
			newScene(time.Hour).reading(2, 0).polling(time.Minute).claimed("ch-1", 10*time.Minute), Stalled,
			AbandonedClaims, -1,
		},
		"a claim of a replica that polls": {
			newScene(time.Hour).claimed("ch-2", time.Minute).alsoOn("ch-2"), Behind, Backlog, -1,
		},
		"an old claim of such a replica": {
			newScene(time.Hour).claimed("ch-2", time.Hour).alsoOn("ch-2"), Stalled, AbandonedClaims, -1,
		},
		"a claim of a host that is no one": {
			newScene(time.Hour).claimed("ch-20", time.Minute).alsoOn("ch-2"), Stalled, AbandonedClaims, -1,
		},
	} {
		q, catchUp := c.result(), int64(-1)
		if q.CatchUpSeconds != nil {
			catchUp = *q.CatchUpSeconds
		}
		if q.State != c.state || q.Reason != c.reason || catchUp != c.catchUp {
			t.Errorf("%s: %s for %q, and catches up in %d: %s", name, q.State, q.Reason, catchUp, q.Cause)
		}
	}
}

func TestOneBadFileIsNoStall(t *testing.T) {
	s := newScene(0).reading(1, time.Hour)
	s.count.unread = 0
	for i, want := range []State{Current, Current, Stalled} {
		s.recorded = append(s.recorded,
			s3queue.File{Key: string(rune('a' + i)), Time: now, Exception: "Code: 27. Cannot parse"})
		if q := s.result(); q.State != want || q.IsOverdue(time.Hour) != (want == Stalled) {
			t.Errorf("%d failures: %s", i+1, q.State)
		}
	}
}

// In a swap, one replica is for a moment still on the fenced tree while the other reads.
func TestOneReplicaThatCannotReadIsLookedAtTwice(t *testing.T) {
	s := newScene(time.Second).reading(80, 0)
	if s.needsSecondLook() {
		t.Error("a healthy queue is looked at twice")
	}
	other := s.Members[0]
	other.Host, other.Views = "ch-2", nil
	s.Members = append(s.Members, other)
	if s.judge().State != Current || !s.needsSecondLook() {
		t.Errorf("it is %s, and looked at twice: %v", s.judge().State, s.needsSecondLook())
	}
}
