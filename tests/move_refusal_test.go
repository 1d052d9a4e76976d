package tests

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/tests/lab"
)

const strangerEntry = "1\nch-3\n11111111-2222-3333-4444-555555555555\n99999999-2222-3333-4444-555555555555\n"

func (q *queue) register(entry string) {
	q.o.Helper()
	path := q.Path + "/registry"
	q.o.put("default", path, q.o.dump("default", path)[path]+","+entry)
}

// twin creates another queue table, without a view, at a path.
func (q *queue) twin(suffix, path string) {
	q.o.Helper()
	own := q.Settings
	q.Settings = settings{"keeper_path": "'" + path + "'"}
	q.o.sql(q.Replicas[0], q.DDL(q.SQLName(suffix)))
	q.Settings = own
}

func (q *queue) editMetadata(old, replacement string) {
	q.o.Helper()
	path := q.Path + "/metadata"
	q.o.put("default", path, strings.Replace(q.o.dump("default", path)[path], old, replacement, 1))
}

// Each of these is refused by plan, and by apply if it comes about after planning.
var hazards = map[string]struct {
	cause            func(q *queue)
	planned, applied string
}{
	"a registered replica that was not given": {
		func(q *queue) { q.register(strangerEntry) }, "--leave-behind ch-3", "ch-3",
	},
	"a registry in an unknown format": {func(q *queue) { q.register("7\nwhat") }, "no known format", "no known format"},
	"another table on the tree": {
		func(q *queue) { q.twin("_twin", q.Path) }, "events_twin", "events_twin",
	},
	"a detached table on the tree": {func(q *queue) {
		q.twin("_twin", q.Path)
		q.o.sql(q.Replicas[0], "DETACH TABLE "+q.SQLName("_twin")+" PERMANENTLY SYNC")
	}, "detached", "detached"},
	"a queue below the source": {func(q *queue) { q.twin("_inner", q.Path+"/inner") }, "lies inside", "lies inside"},
	"a target that is not empty": {
		func(q *queue) { q.o.put("aux", q.Path+"/something", "x") }, "not empty", "not empty",
	},
	"a node that we do not know": {func(q *queue) { q.o.put("default", q.Path+"/novelty", "x") }, "novelty", "novelty"},
	"an odd name among the files": {
		func(q *queue) { q.o.put("default", q.Path+"/processed/odd", "x") }, "processed/odd", "processed/odd",
	},
	"DDL that disagrees with metadata": {func(q *queue) {
		q.o.sql(q.Replicas[0], "ALTER TABLE "+q.SQLName("")+" MODIFY SETTING tracked_files_limit = 200000")
	}, "tracked_files_limit is 100000 in the DDL", "tracked_files_limit was 100000 and is 200000"},
	"exclusive mode": {func(q *queue) { q.editMetadata(`"unordered"`, `"exclusive"`) }, "exclusive mode", "mode was"},
	"a fenced tree": {func(q *queue) {
		noError(q.o.T, q.o.cluster.Ensemble("default").Remove(q.Path+"/processing"))
	}, "fenced", "fenced"},
}

func TestRefusalsLeaveEverythingAsItWas(t *testing.T) {
	t.Parallel()
	for name, hazard := range hazards {
		t.Run(name, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{})
			q.plan()
			hazard.cause(q)
			before := q.snapshot()
			o.fails(3, hazard.planned, q.planArgs("-o", "other.json")...)
			o.fails(3, hazard.applied, "apply", planFile, "--dry-run")
			o.fails(3, hazard.applied, applyPlan...)
			o.same(before, q.snapshot())
		})
	}
}

func TestStalePlanNamesWhatChanged(t *testing.T) {
	t.Parallel()
	for word, change := range map[string]func(q *queue){
		"polling_backoff_ms was 100 and is 77": func(q *queue) {
			q.o.sql(q.Replicas[1], "ALTER TABLE "+q.SQLName("")+" MODIFY SETTING polling_backoff_ms = 77")
		},
		"dropped or recreated": func(q *queue) {
			q.o.sql(q.Replicas[1], "DROP TABLE "+q.SQLName("")+" SYNC", q.DDL(q.SQLName("")))
		},
		"the views of": func(q *queue) {
			q.o.sql(q.Replicas[0], "CREATE MATERIALIZED VIEW "+q.SQLName("_more")+" ENGINE = Null AS SELECT * FROM "+
				q.SQLName(""))
		},
	} {
		t.Run(word, func(t *testing.T) {
			o := onShared(t)
			q := o.idle(lab.QueueSpec{})
			q.plan()
			o.ok(prepare...)
			change(q)
			before := q.snapshot()
			o.fails(3, word, applyPlan...)
			o.same(before, q.snapshot())
			o.ok(rollback...)
			q.livesOn("default", "aux")
			// The new plan takes the name, and the old one keeps its journal.
			o.start("", q.planArgs()...).ends(0, "the earlier plan of that name is now")
			o.ok("audit", "--verify", must(filepath.Glob(o.path("move.*.json")))(t)[0])
		})
	}
}

func TestTargetsThatAreRefused(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.twin("_outer", "aux:/around"+q.Path)
	before := q.snapshot("/around" + q.Path)
	o.fails(3, "lies inside another queue's tree", q.planArgs("--to-path", "/around"+q.Path+"/in")...)
	o.fails(3, "the target is the source", q.planArgs("--to", "default")...)
	o.fails(3, "overlaps the source", q.planArgs("--to", "default", "--to-path", q.Path+"/in")...)
	o.fails(3, "overlaps the source", q.planArgs("--to", "default", "--to-path", "/clickhouse")...)
	main := o.cluster.Ensemble("default").Addrs()[0]
	alias := o.with("KEEPERMIG_KEEPER=" + main + " aux=" + main)
	alias.fails(3, "same ensemble", q.planArgs()...)
	alias.fails(3, "lies inside", q.planArgs("--to-path", q.Path+"/in")...)
	o.same(before, q.snapshot("/around"+q.Path))
}

// Only the successor can show these, so prepare runs and is undone.
func TestAuxiliaryThatTheServerDoesNotShare(t *testing.T) {
	o := onOwn(t, lab.Options{Ensembles: []lab.EnsembleOptions{{Name: "default"}, {Name: "aux"}, {Name: "third"}}})
	q := o.idle(lab.QueueSpec{})
	main, third := o.cluster.Ensemble("default").Flag(), o.cluster.Ensemble("third").Addrs()[0]
	for name, word := range map[string]string{"unknown": "Unknown auxiliary", "aux": "means another ensemble"} {
		before, whole := q.snapshot(), o.dump("third", "/")
		wrong := o.with("KEEPERMIG_KEEPER=" + main + " " + name + "=" + third)
		wrong.ok("plan", "migrate", "--table", q.Name(), "--to", name, "-o", name+".json")
		wrong.fails(3, word, "apply", name+".json", "--yes")
		o.same(before, q.snapshot())
		o.same(whole, o.dump("third", "/"))
	}
	q.exact()
}

func TestOrdinaryDatabaseIsRefused(t *testing.T) {
	o := onShared(t)
	replica := o.cluster.Replicas[0]
	o.sql(replica, "CREATE DATABASE dplain ENGINE = Ordinary")
	q := o.idle(lab.QueueSpec{Database: "dplain", Replicas: []*lab.Replica{replica}})
	before := q.snapshot()
	o.fails(3, "Ordinary engine", q.planArgs()...)
	o.same(before, q.snapshot())
}

func TestReadingCommandsWriteNothing(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	var changes []string
	note := func(sql string) string {
		if verb := strings.Fields(sql)[0]; verb != "SELECT" && verb != "EXPLAIN" && verb != "CHECK" {
			changes = append(changes, sql)
		}
		return sql
	}
	watched, main, aux := o.spied(note).proxied()
	before := q.snapshot()
	watched.ok("inspect", "--table", q.Name())
	watched.ok("files", "--table", q.Name(), "--state", "processed")
	watched.ok("backup", "--table", q.Name(), "-o", "q.backup")
	watched.ok("plan", "clean", "--table", q.Name(), "--only", "departed-files")
	watched.ok(q.planArgs()...)
	preview := watched.ok("apply", "--dry-run", planFile)
	watched.ok("rollback", "--dry-run", planFile)
	watched.ok("status", planFile)
	watched.fails(2, "--yes", "apply", planFile)
	o.same(before, q.snapshot())
	if writes := main.Writes.Load() + aux.Writes.Load(); writes > 0 || len(changes) > 0 || main.Requests.Load() == 0 {
		t.Fatalf("%d Keeper writes of %d requests, and these statements: %q", writes, main.Requests.Load(), changes)
	}

	// The dry run's SQL is exact: it is all that apply sends, and apply sends all of it.
	watched.ok(applyAll...)
	for _, sql := range changes {
		if !strings.Contains(preview, "  "+sql+"\n") {
			t.Errorf("the dry run did not show %s", sql)
		}
	}
	if shown := strings.Count(preview, "\n        "); shown-strings.Count(preview, "\n         ") != len(changes) {
		t.Errorf("apply sent %d statements, and the dry run showed another number:\n%s", len(changes), preview)
	}
}

func TestBadInputGivesOneClearLine(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{})
	q.plan()
	whole := o.read(planFile)
	o.write("cut.json", whole[:len(whole)/2])
	o.write("foreign.json", `{"name": "left-pad", "version": "1.0.0"}`)
	o.write("edited.json", strings.Replace(whole, `"keeper": "aux"`, `"keeper": "default"`, 1))
	o.write("newer.json", strings.Replace(whole, `"version": 2`, `"version": 3`, 1))
	closed := must(lab.StartProxy("127.0.0.1:1"))(t)
	closed.Close()
	o.secrets = append(o.secrets, "hunter2")
	for _, c := range []struct {
		code int
		word string
		args []string
	}{
		{1, "refused", []string{"inspect", "--clickhouse", "http://default:hunter2@" + closed.Addr()}},
		{1, "refused", []string{"inspect", "--clickhouse", "clickhouse://default:hunter2@" + closed.Addr()}},
		{1, "Keeper default (" + closed.Addr(), []string{"inspect", "--table", q.Name(), "--keeper", closed.Addr()}},
		{
			1, "Keeper default (" + closed.Addr(),
			[]string{
				"apply", planFile, "--yes", "--keeper", closed.Addr(), "--keeper", o.cluster.Ensemble("aux").Flag(),
			},
		},
		{
			2, "no attached S3Queue or AzureQueue table is named no.such",
			[]string{"plan", "migrate", "--table", "no.such", "--to", "aux"},
		},
		{2, "no Keeper named nowhere", q.planArgs("--to", "nowhere")},
		{2, "cut short", []string{"apply", "cut.json", "--yes"}},
		{2, "it is not a plan", []string{"status", "foreign.json"}},
		{2, "checksum", []string{"rollback", "edited.json", "--yes"}},
		{2, "format version 3", []string{"audit", "newer.json"}},
		{2, "not a usable backup", []string{"plan", "restore", "--from", planFile}},
		{2, "not a DSN", []string{"inspect", "--clickhouse", "http://default:hunter2/x@host"}},
		{2, "takes no argument", []string{"inspect", "http://default:hunter2@host"}},
		{2, "did you mean plan migrate?", []string{"migrate", "--table", "a.b"}},
		{2, "has no flag --colour", []string{"inspect", "--colour"}},
		{2, "HH:MM", []string{"apply", planFile, "--window", "soon"}},
	} {
		// The limit only catches a command that waits out its 30 seconds of patience.
		start := time.Now()
		r := o.fails(c.code, c.word, c.args...)
		if strings.Count(r.stderr, "\n") != 1 || r.stdout != "" || time.Since(start) > 25*time.Second {
			t.Errorf("%v took %s and is not one line: %s", c.args, time.Since(start), r)
		}
	}
}
