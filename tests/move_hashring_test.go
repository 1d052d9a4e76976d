package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

// Before 26.7, a table with the hash ring that polls twice behind a fence crashes its server (ClickHouse #108977).
func TestHashRingIsOffBehindTheFence(t *testing.T) {
	o := onOwn(t, lab.Options{Engine: lab.Engine265})
	q := o.busy(lab.QueueSpec{Settings: settings{"enable_hash_ring_filtering": "1"}})
	q.plan()
	o.stopAt("after:fence", applyPlan...).kill()
	// An undo attaches the table behind the fence, puts deduplication back, and detaches it again.
	undo := o.stopAt("sql:DETACH", prepare...)
	time.Sleep(4 * time.Second)
	undo.ends(0)
	for _, command := range [][]string{applyPlan, rollback} {
		p := o.stopAt("sql:EXCHANGE", command...)
		time.Sleep(4 * time.Second)
		p.ends(0)
		q.runs()
		for _, r := range q.Replicas {
			o.contains(q.ddl(r), "enable_hash_ring_filtering = 1")
		}
	}
	q.exact()

	o.everywhere("ALTER TABLE " + q.SQLName("") + " MODIFY SETTING deduplication_v2 = 0")
	o.fails(3, "enable_hash_ring_filtering = 0", q.planArgs("-o", "again.json")...)
}

func TestHashRingIsRefusedWhereItWouldCrashAServer(t *testing.T) {
	o := onRelease(t, lab.Engine267)
	q := o.idle(lab.QueueSpec{Settings: settings{"enable_hash_ring_filtering": "1"}})
	as := func(version string) *operator {
		return o.spied(func(sql string) string {
			return strings.Replace(sql, "FQDN(), version()", "FQDN(), '"+version+"'", 1)
		})
	}
	as("26.7.1.1315").fails(3, "crashes its server", q.planArgs()...)
	as("26.7.2.59").ok(q.planArgs()...)
}
