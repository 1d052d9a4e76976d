package tests

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/s3queue"
	"github.com/keepermig/keepermig/tests/lab"
)

// asIn248 makes the engine answer as 24.8 would: without the tables, columns and statements that came later.
var asIn248 = strings.NewReplacer(
	"system.s3_queue_settings", "system.came_in_24_10",
	"system.azure_queue_settings", "system.came_in_24_10",
	"system.background_schedule_pool", "system.came_in_25_12",
	"system.s3queue_metadata_cache", "system.came_in_26_1",
	"system.s3queue ", "system.s3queue_metadata_cache ",
	"CHECK GRANT", "CHECK NOTHING",
	"SYSTEM PAUSE", "SYSTEM NOTHING",
)

func TestOldServerIsInspectedAndCleaned(t *testing.T) {
	o := onOwn(t, lab.Options{})
	old := o.spied(asIn248.Replace)
	q := o.idle(lab.QueueSpec{Settings: settings{"loading_retries": "0", "max_processed_files_before_commit": "1"}})
	byDefault := o.idle(lab.QueueSpec{Settings: settings{"keeper_path": ""}, Replicas: o.cluster.Replicas[:1]})
	dropped := o.idle(lab.QueueSpec{})
	dropped.orphan()
	q.fail("in/bad.csv")
	const unseen = "has no system.s3_queue_settings"

	old.start("", "inspect").ends(0, unseen, q.Path, byDefault.resolved(byDefault.Replicas[0]))
	old.start("", "files", "--table", q.Name(), "--state", "processed").ends(0, unseen, q.Key(10))
	old.start("", "backup", "--table", q.Name(), "-o", "q.backup").ends(0, unseen)
	old.start("", "diagnose", "--live", "3s").ends(0, unseen, "system.background_schedule_pool")

	// A claim does not name its file; the cache, under its old name, does.
	o.put("default", q.Path+"/processing/"+s3queue.NodeName(q.Key(3)), `{"hostname":"ch-1","processor_id":"x"}`)
	noError(t, q.Store.Delete(q.Bucket, q.Key(3)))
	o.contains(old.ok("files", "--table", q.Name(), "--state", "processing"), q.Key(3))
	noError(t, o.cluster.Ensemble("default").Remove(q.Path+"/processing/"+s3queue.NodeName(q.Key(3))))

	old.start("", "plan", "clean", "--older-than", "0s", "--only", "orphan-tree", "--only", "departed-files", "-o",
		planFile).ends(0, unseen)
	old.ok(applyMove...)
	if o.exists("default", dropped.Path) || o.exists("default", q.Path+"/processed/"+s3queue.NodeName(q.Key(3))) {
		t.Error("the orphan or the departed file is left")
	}
	if backups := must(filepath.Glob(o.path(planFile + ".run/*.backup")))(t); len(backups) != 2 {
		t.Errorf("two jobs were expected, and the backups are %v", backups)
	}

	// What must stop a table is refused, since its tasks cannot be seen.
	old.fails(3, "the streaming tasks", "plan", "retry", "--table", q.Name(), "-o", "retry.json")
	old.fails(3, "the streaming tasks", q.planArgs("-o", "other.json")...)
	q.exact()
	byDefault.exact()
}
