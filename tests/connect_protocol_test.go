package tests

import (
	"testing"

	"github.com/keepermig/keepermig/tests/lab"
)

var protocols = []lab.Protocol{lab.Native, lab.HTTP, lab.NativeTLS, lab.HTTPS}

func TestReadOnlyUserReadsOverEveryProtocol(t *testing.T) {
	t.Parallel()
	for _, protocol := range protocols {
		t.Run(string(protocol), func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{})
			q.plan()
			reader := o.as(lab.Reader, protocol)
			if got := reader.inspect("--table", q.Name()).Queues[0]; got.Processed != 10 {
				t.Fatalf("%+v", got)
			}
			o.contains(reader.ok("files", "--table", q.Name(), "--state", "processed"), q.Key(10))
			reader.ok("files", "--table", q.Name(), "--state", "processing")
			reader.ok("backup", "--table", q.Name(), "-o", "q.backup")
			o.contains(reader.ok("diagnose"), "Verdict")
			o.contains(reader.ok("diagnose", "--live", "3s"), "Verdict")
			o.contains(reader.ok("status", planFile), "running")
			reader.ok("plan", "clean", "--table", q.Name())
			reader.fails(3, "readonly = 1", q.planArgs("-o", "other.json")...)
			reader.fails(3, "readonly = 1", applyPlan...)
		})
	}
}

func TestLeastGrantsMoveOverEveryProtocol(t *testing.T) {
	t.Parallel()
	for _, protocol := range protocols {
		t.Run(string(protocol), func(t *testing.T) {
			o := onShared(t).as(lab.Mover, protocol)
			q := o.busy(lab.QueueSpec{})
			q.plan()
			o.ok(applyPlan...)
			o.ok(rollback...)
			o.ok(applyAll...)
			q.exact()
			q.livesOn("aux", "default")
		})
	}
}
