package tests

import (
	"fmt"
	"regexp"
	"syscall"
	"testing"

	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// byDSN is the operator who names no Keeper, and may only read and list.
func (o *operator) byDSN() *operator { return o.lister().with("KEEPERMIG_KEEPER=") }

// A server's start is worked out from its uptime, so the time that its logs reach back to varies by a second.
var passingTime = regexp.MustCompile(`"taken": "[^"]*"|reach back to \S+ \S+|\(?\d+[hms]\w* ago\)?`)

// It has clusters of its own, since the reports' notes are also about a server's other queues.
func TestRealServerDSNAloneGivesTheSameAnswers(t *testing.T) {
	t.Parallel()
	for _, engine := range []lab.Engine{lab.Engine248, lab.Engine258} {
		t.Run(string(engine), func(t *testing.T) { givesTheSameAnswersByDSN(onOwn(t, lab.Options{Engine: engine})) })
	}
}

func givesTheSameAnswersByDSN(o *operator) {
	unordered, withBuckets := o.idle(lab.QueueSpec{Settings: failsAtOnce}), o.idle(lab.QueueSpec{Settings: ordered})
	unordered.fail("in/bad.csv")
	for _, q := range []*queue{unordered, withBuckets} {
		q.dropView()
		noError(o.T, q.Write(2, 3))
		noError(o.T, q.AwaitIdle(o.Context()))
		o.everywhere("SYSTEM FLUSH LOGS")
		for _, args := range [][]string{
			{"inspect", "--format", "json"}, {"files", "--state", "unread"}, {"files", "--state", "failed"},
			{"why", q.Key(1), q.Key(11), "in/bad.csv"},
		} {
			args = append([]string{args[0], "--table", q.Name()}, args[1:]...)
			direct := passingTime.ReplaceAllString(o.lister().ok(args...), "")
			if relayed := passingTime.ReplaceAllString(o.byDSN().ok(args...), ""); relayed != direct {
				o.Errorf("%v gives\n%s\nand with --keeper\n%s", args, relayed, direct)
			}
		}
		q.agrees(o.byDSN().lagOf(q), 2)

		o.ok("backup", "--table", q.Name(), "-o", q.Database+".direct")
		o.byDSN().ok("backup", "--table", q.Name(), "-o", q.Database+".relayed")
		direct := must(keeper.OpenBackup(o.path(q.Database + ".direct")))(o.T)
		if relayed := must(keeper.OpenBackup(o.path(q.Database +
			".relayed")))(o.T); relayed.Digest != direct.Digest {
			o.Errorf("the backup has %s, and with --keeper %s", relayed.Digest, direct.Digest)
		}
		q.createView()
		q.feed(1)
		if l := o.byDSN().lagOf(q); l.State != lag.Current {
			o.Errorf("%s: %s", l.State, l.Cause)
		}
	}
	o.contains(o.byDSN().ok("diagnose", "--live", "3s"), unordered.Name())
}

func TestRealServerDSNAloneFollowsAPlanButChangesNothing(t *testing.T) {
	o := onRelease(t, lab.Engine258)
	q, desk := o.idle(lab.QueueSpec{}), o.with("KEEPERMIG_KEEPER=")
	flag := "--keeper " + o.cluster.Ensemble("default").Flag()
	desk.fails(2, flag, q.planArgs()...)
	q.plan()
	o.ok(applyPlan...)
	if direct, relayed := o.ok("status", planFile), desk.ok("status", planFile); direct != relayed {
		t.Errorf("status gives\n%s\nand with --keeper\n%s", relayed, direct)
	}
	before := q.snapshot()
	desk.fails(2, flag, applyAll...)
	desk.fails(2, flag, rollback...)
	o.same(before, q.snapshot())
}

func TestRealServerDSNAloneReadsAnAuxiliaryKeeperAndKeepsToTheLimits(t *testing.T) {
	o := onRelease(t, lab.Engine258)
	const files = tree.RelayedListing + 1
	q, aux := o.idle(lab.QueueSpec{}), o.cluster.Ensemble("aux")
	for path, data := range o.dump("default", q.Path) {
		noError(t, aux.Put(path, data))
	}
	inspect := func(flags ...string) s3queue.Queue {
		return o.byDSN().inspect(append(flags, "--path", "aux:"+q.Path)...).Queues[0]
	}
	if got := inspect(); got.Keeper != "aux" || got.Processed != 10 || got.Estimated {
		t.Fatalf("%+v", got)
	}
	noError(t, aux.Fill(q.Path+"/processed", files, func(i int) (name, data string) {
		return s3queue.NodeName(q.Key(1000 + i)), filePayload(q.Key(1000 + i))
	}))
	if got := inspect(); got.Processed != 10+files || !got.Estimated {
		t.Fatalf("%+v", got)
	}
	if got := inspect("--exact"); got.Processed != 10+files || got.Estimated {
		t.Fatalf("%+v", got)
	}
	o.byDSN().fails(3, "the limit is 100", "inspect", "--path", "aux:"+q.Path, "--exact", "--max-listing", "100")
}

func TestRealServerDSNAloneServesMetrics(t *testing.T) {
	forEach(t, []lab.Engine{lab.Engine248, lab.Engine258}, func(o *operator) {
		q, addr := o.idle(lab.QueueSpec{}), must(lab.FreeAddr())(o.T)
		p := o.byDSN().start("", "watch", "--table", q.Name(), "--listen", addr, "--interval", "300ms",
			"--lag-interval", "500ms")
		labels := fmt.Sprintf(`{keeper="default",path=%q,table=%q}`, q.Path, q.Name())
		o.scrape(addr, "keepermig_scan_success 1", "keepermig_queue_tracked_files"+labels+" 10\n")
		q.stopWith(q.dropView, 2)
		o.scrape(addr, "keepermig_lag_scan_success 1", "keepermig_queue_unread_files"+labels+" 2\n")
		noError(o.T, p.cmd.Process.Signal(syscall.SIGTERM))
		p.ends(0)
	})
}
