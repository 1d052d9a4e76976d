package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

func TestConversionToUnorderedReadsTheLateKeys(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]lab.QueueSpec{
		"Atomic": {Settings: ordered}, "Replicated": {Replicated: true, Settings: ordered}, "hive": lagLayouts["hive"],
	} {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(spec)
			q.feed(20)
			nextSecond()
			for n := range 3 {
				noError(t, q.Put(strings.Replace(q.Key(n+1), ".csv", "-late.csv", 1), 2))
			}
			q.staysAt(90)
			q.refuses("over its tracked_files_limit of 20",
				q.planArgs("--mode", "unordered", "--tracked-files-limit", "20")...)
			o.contains(q.plan("--mode", "unordered"), "30 files already read, 3 not yet read")
			o.ok("apply", planFile, "--dry-run")
			q.stopWriter = q.StartWriter(150 * time.Millisecond)
			o.stopAt("do:write-reads", applyPlan...).kill()
			o.ok(rollback...)
			q.runs()
			o.killsAt([]string{"after:fence", "do:adopt-target", "do:commit", "sql:EXCHANGE"}, applyPlan...)
			o.ok(applyPlan...)
			o.fails(3, "is unordered now", rollback...)
			o.ok(applyAll...)
			o.contains(q.ddl(q.Replicas[0]), "mode = 'unordered'")
			q.exact()
		})
	}
}

func TestKeysOutsideTheGlobAreForgottenAndAnAlterKnowsIt(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	wide := q.narrowsGlob()
	o.contains(q.applies("clean", "--only", "outside-glob"), "1 znode")
	if left := o.files(q, "processed"); len(left) != 9 {
		t.Fatalf("the tree has %v", left)
	}
	o.fails(3, q.Key(10), append(q.planAlter(wide), "-o", "widen.json")...)
}
