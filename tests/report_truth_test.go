package tests

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/why"
	"github.com/keepermig/keepermig/tests/lab"
)

// An ordered queue leaves the counter of a file's tries behind, both when it reads the file after all and when its
// watermark passes the file.
func TestEveryCommandAgreesOnFilesThatOnceFailed(t *testing.T) {
	q, _ := onShared(t).lone(lab.QueueSpec{Settings: settings{
		"mode": "'ordered'", "processing_threads_num": "1", "loading_retries": "1000",
		"max_processed_files_before_commit": "1",
	}})
	o := q.o.lister()
	// The view always throws for the eleventh file, and for the next four until it is mended.
	q.selects("SELECT file, row FROM %s WHERE throwIf(file >= '" + q.Key(11) + "') = 0")
	noError(t, q.Write(5, 3))
	o.eventually(func() error {
		if retrying := o.files(q, "failed"); len(retrying) == 0 {
			return fmt.Errorf("no file is being tried again:\n%s", o.ok("lag", "--table", q.Name()))
		}
		return nil
	})
	q.selects("SELECT file, row FROM %s WHERE throwIf(file = '" + q.Key(11) + "') = 0")
	noError(t, q.Write(1, 3))
	q.awaitRows(33)
	noError(t, q.AwaitIdle(t.Context()))

	var lost []string
	for n := 11; n <= 15; n++ {
		isLost := q.total("SELECT count() FROM $rows WHERE file = '"+q.Key(n)+"'") == 0
		if f := o.why(q, q.Key(n))[0]; isLost == (f.State == why.Processed) {
			t.Errorf("lost is %t, and why says %s: %s", isLost, f.State, f.Detail)
		}
		if isLost {
			lost = append(lost, q.Key(n))
		}
	}
	if len(lost) == 0 || len(lost) == 5 {
		t.Fatalf("the scenario needs both a lost and a read file, and has lost %v", lost)
	}
	if failed, l := o.files(q, "failed"), o.lagOf(q); !slices.Equal(failed, lost) || *l.Failed != int64(len(lost)) {
		t.Errorf("%v are lost, but files gives %v and lag %d", lost, failed, *l.Failed)
	}
}

func TestKeysOfAnOrderedQueue(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{Settings: settings{"mode": "'ordered'"}})
	o := q.o.lister()
	const sortsLow = "in/0.txt"
	noError(t, q.Store.Put(q.Bucket, sortsLow, []byte("x,1\n")))
	o.states(q, map[string]why.State{sortsLow: why.OutsideGlob, "a/absent.csv": why.OutsideGlob})
	o.contains(o.run("why", "--table", q.Name(), "in/*.csv").String(), "keepermig files --table "+q.Name())
	o.start("", "files", "--table", q.Name(), "--match", q.Key(1)).ends(0, "is an ordered queue", "keepermig verify")
}

func TestLagFailsOnAFailedFile(t *testing.T) {
	q := onShared(t).idle(lab.QueueSpec{Settings: settings{"loading_retries": "0"}})
	o, args := q.o.lister(), []string{"lag", "--table", q.Name(), "--fail-on"}
	o.ok(append(args, "warning")...)
	q.fail("in/bad.csv")
	q.feed(1)
	o.fails(4, "failed-files", append(args, "warning")...)
	o.ok(append(args, "error")...)
	o.fails(2, "warning", append(args, "info")...)
}

func TestReportsGoOnWhileAReplicaIsDown(t *testing.T) {
	o := onOwn(t, lab.Options{})
	q := o.idle(lab.QueueSpec{})
	down := q.Replicas[1]
	down.Kill()

	s := o.inspect("--older-than", "0s")
	if len(s.Queues) != 1 || s.Queues[0].Processed != 10 || len(s.Unreachable) != 1 {
		t.Fatalf("%+v", s)
	}
	if remedies := o.ok("inspect", "--older-than", "0s"); strings.Contains(remedies, "plan clean") {
		t.Errorf("a replica that is down is taken to be gone:\n%s", remedies)
	}
	o.contains(o.ok("inspect"), s.Unreachable[0], "does not answer")
	o.lags(q, lag.Current, "")
	if files := o.files(q, "processed"); len(files) != 10 {
		t.Error(files)
	}

	addr := must(lab.FreeAddr())(t)
	p := o.start("", "watch", "--listen", addr, "--interval", "300ms")
	up := fmt.Sprintf("keepermig_replica_up{address=%q} ", s.Unreachable[0])
	o.scrape(addr, "keepermig_scan_success 1", up+"0", q.Name()+`"} 10`)
	noError(t, down.Start(t.Context()))
	o.scrape(addr, up+"1")
	noError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.ends(0)
}
