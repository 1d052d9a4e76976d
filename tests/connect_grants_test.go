package tests

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/tests/lab"
)

var documentedGrants = slices.Concat(lab.ReadGrants, lab.MoveGrants, lab.ListGrants, lab.CollectionGrants)

func TestDocsListTheGrantsThatTheLabGives(t *testing.T) {
	var listed []string
	for _, match := range regexp.MustCompile(`(?m)^GRANT (.*) TO keepermig;`).FindAllStringSubmatch(
		string(must(os.ReadFile("../docs/connecting.md"))(t)), -1) {
		listed = append(listed, match[1])
	}
	if all := slices.Concat(documentedGrants, lab.StagingGrants); !slices.Equal(listed, all) {
		t.Fatalf("the docs list %q, and the lab gives %q", listed, all)
	}
}

// singly splits grants into one for each privilege.
func singly(grants []string) (all []string) {
	for _, grant := range grants {
		privileges, on, _ := strings.Cut(grant, " ON ")
		for privilege := range strings.SplitSeq(privileges, ", ") {
			all = append(all, privilege+" ON "+on)
		}
	}
	return all
}

// fromCollection is a queue whose address and keys are in the named collection logs_bucket.
func (o *operator) fromCollection(spec lab.QueueSpec) lab.QueueSpec {
	o.Helper()
	o.everywhere(fmt.Sprintf("CREATE NAMED COLLECTION IF NOT EXISTS logs_bucket AS url = '%s/', "+
		"access_key_id = 'key', secret_access_key = '%s', format = 'CSV'",
		o.cluster.S3.URL(), lab.SecretKey))
	spec.Engine = func(bucket string) string { return "S3Queue(logs_bucket, filename = '" + bucket + "/in/**.csv')" }
	return spec
}

// running demands that every replica reads, as status and the rows tell it.
func (q *queue) running() {
	q.o.Helper()
	for _, r := range q.o.status().Jobs[0].Replicas {
		if r.Ingestion != protocol.Running {
			q.o.Fatalf("%+v", r)
		}
	}
	q.runs()
}

func TestEachGrantIsNamedByJustTheCommandsThatNeedIt(t *testing.T) {
	const (
		show, system, alter, create, drop = "SHOW TABLES ON *.*", "SELECT ON system.*", "ALTER SETTINGS ON logs.*",
			"CREATE TABLE ON logs.*", "DROP TABLE ON logs.*"
		selects, insert, streaming = "SELECT ON logs.*", "INSERT ON logs.*", "SYSTEM STREAMING ENGINES ON logs.*"
		engine, list, collection   = "TABLE ENGINE ON S3Queue", "S3 ON *.*", "NAMED COLLECTION ON logs_bucket"
		temporary                  = "CREATE TEMPORARY TABLE ON *.*"
	)
	// A grant that another implies is gone only with that one.
	impliedBy := map[string]string{engine: list, temporary: create}
	read := []string{show, system}
	stop := slices.Concat(read, []string{create, drop, engine, collection})
	if !lab.DefaultEngine().Before(lab.Engine267) { // an older server in the lab is stopped by a DETACH alone
		stop = append(stop, alter, streaming)
	}
	move := slices.Concat(stop, []string{selects, insert})
	all := singly(documentedGrants)
	var users []lab.User
	for i, missing := range all {
		left := slices.DeleteFunc(slices.Clone(all), func(grant string) bool {
			return grant == missing || grant == impliedBy[missing]
		})
		users = append(users, lab.User{Name: fmt.Sprint("without", i), Grants: left})
	}
	t.Parallel()
	cluster := ownCluster(t, lab.Options{Users: users})
	for i, missing := range all {
		t.Run(missing, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, cluster)
			q := o.idle(o.fromCollection(lab.QueueSpec{
				Settings: settings{"loading_retries": "0", "max_processed_files_before_commit": "1"},
			}))
			q.fail("in/0bad.csv")
			q.plan()
			listed := o.idle(lab.QueueSpec{}) // departed-files cannot read a glob in a collection
			lacking := o.as(users[i].Name, lab.Native)
			try := func(needs []string, args ...string) {
				t.Helper()
				before := q.snapshot()
				r := lacking.run(args...)
				said := strings.NewReplacer("`"+q.Database+"`.*", "logs.*", "`", "").Replace(r.stderr)
				lacked := slices.DeleteFunc(slices.Clone(needs), func(grant string) bool {
					return slices.Contains(users[i].Grants, grant)
				})
				needed := len(lacked) > 0
				named := slices.ContainsFunc(lacked, func(grant string) bool {
					if cluster.Engine() == lab.Engine255 { // it asks for both of a listing's grants if one is missing
						return slices.Contains(grantsAskedFor(users[i].Name, said), grant)
					}
					return strings.Contains(said, "GRANT "+grant+" TO "+users[i].Name)
				})
				switch {
				case needed && (r.code != 3 || !named):
					t.Errorf("%v must refuse, and ask for %s: %s", args, lacked, r)
				case needed:
					o.same(before, q.snapshot())
				case r.code != 0:
					t.Errorf("%v does not need it: %s", args, r)
				}
			}
			table := []string{"--table", q.Name(), "-o", "other.json"}
			try(read, "inspect", "--table", q.Name())
			try(read, "files", "--table", q.Name(), "--state", "failed")
			try(read, "backup", "--table", q.Name(), "-o", "q.backup")
			try(read, "status", planFile)
			try([]string{system}, "diagnose")
			try(read, append([]string{"plan", "clean"}, table...)...)
			try(slices.Concat(read, []string{list, temporary}), "plan", "clean", "--only", "departed-files", "--table",
				listed.Name())
			try(stop, append([]string{"plan", "retry"}, table...)...)
			try(move, q.planArgs("-o", "other.json")...)
			try(slices.Concat(move, []string{list}), q.planArgs("-o", "other.json", "--mode", "ordered")...)
			try(move, applyPlan...)
			q.running()
			o.ok(applyPlan...)
			try(move, rollback...)
			q.running()
			o.ok(applyPlan...)
			try(slices.Concat(read, []string{drop}), applyAll...)
			o.ok(applyAll...)
			q.exact()
		})
	}
}

// grantsAskedFor returns the single grants of a message's GRANT statements for a user.
func grantsAskedFor(user, message string) []string {
	var grants []string
	for _, match := range regexp.MustCompile(`GRANT ([^;\n]*?) TO `+user).FindAllStringSubmatch(message, -1) {
		grants = append(grants, match[1])
	}
	return singly(grants)
}

func TestNamedCollectionIsAskedForBeforeAnyDetach(t *testing.T) {
	o := onShared(t)
	q := o.idle(o.fromCollection(lab.QueueSpec{
		Settings: settings{"loading_retries": "0", "max_processed_files_before_commit": "1"},
	}))
	q.fail("in/bad.csv")
	const grant = "GRANT NAMED COLLECTION ON `logs_bucket` TO `mover`"
	retry, mover := []string{"plan", "retry", "--table", q.Name(), "-o", planFile}, o.as(lab.Mover, lab.Native)
	before := q.snapshot()
	mover.fails(3, grant, retry...)
	mover.fails(3, grant, q.planArgs()...)
	o.ok(retry...)
	mover.fails(3, grant, applyPlan...)
	o.same(before, q.snapshot())
	noError(t, q.Put("in/bad.csv", 3))
	o.ok(applyPlan...)
	q.exact()
}

// No grant shows these: the server finds them only when it resolves a statement as our user.
func TestProfilesThatWouldFailInTheWindowAreRefusedAtPlanning(t *testing.T) {
	profiles := []struct {
		user lab.User
		word string
	}{
		{lab.User{Settings: settings{"allow_ddl": "0"}}, "allow_ddl = 0"},
		{lab.User{Settings: settings{"restore_replace_external_engines_to_null": "1"}}, "does not do what it says"},
		{lab.User{Settings: settings{"limit": "1000"}, Fixed: []string{"limit"}}, "can cut short"},
		{lab.User{Settings: settings{"readonly": "2"}}, "readonly = 2"},
		{
			lab.User{Settings: settings{"check_referential_table_dependencies": "1"}},
			"check_referential_table_dependencies = 1",
		},
		{lab.User{Settings: settings{"log_comment": "ops"}, Fixed: []string{"log_comment"}}, "may not set log_comment"},
		{lab.User{Settings: settings{"poll_interval": "10"}, Fixed: []string{"poll_interval"}}, "may not lower"},
		{lab.User{Settings: settings{"allow_named_collection_override_by_default": "0"}}, "could not attach"},
	}
	var users []lab.User
	for i, p := range profiles {
		p.user.Name, p.user.Grants = fmt.Sprint("user", i), documentedGrants
		users = append(users, p.user)
	}
	o := onOwn(t, lab.Options{Users: users})
	spec := o.fromCollection(lab.QueueSpec{})
	spec.Engine = func(bucket string) string {
		return "S3Queue(logs_bucket, url = '" + o.cluster.S3.URL() + "/" + bucket + "/in/**.csv')"
	}
	q := o.idle(spec)
	q.plan()
	if o.cluster.Engine().Before(lab.Engine263) { // there the last profile does not keep the table from attaching
		profiles = profiles[:len(profiles)-1]
		unhindered := o.as(users[len(users)-1].Name, lab.Native)
		unhindered.ok(applyPlan...)
		unhindered.ok(rollback...)
	}
	refusals := func(args ...string) {
		t.Helper()
		before := q.snapshot()
		for i, p := range profiles {
			o.as(users[i].Name, lab.Native).fails(3, p.word, args...)
		}
		o.same(before, q.snapshot())
	}
	refusals(q.planArgs("-o", "other.json")...)
	refusals(applyPlan...)
	o.ok(applyPlan...)
	refusals(rollback...)
	o.finish(q)
}

func TestProfileThatShortensAnswersMakesNoOrphan(t *testing.T) {
	users := []lab.User{
		{Name: "limited", Settings: settings{"limit": "1"}},
		{Name: "offset", Settings: settings{"offset": "1"}},
		{Name: "broken", Settings: settings{"max_result_rows": "1000", "result_overflow_mode": "break"}},
		{Name: "stuck", Settings: settings{"limit": "2", "readonly": "1"}},
	}
	for i := range users {
		users[i].Grants = lab.ReadGrants
	}
	o := onOwn(t, lab.Options{Replicas: 1, Users: users})
	for range 4 {
		o.everywhere("DETACH TABLE " + o.queue(lab.QueueSpec{}).SQLName("") + " PERMANENTLY SYNC")
	}
	live := o.queue(lab.QueueSpec{})
	clean := []string{"plan", "clean", "--older-than", "0s", "--only", "orphan-tree"}
	for _, protocol := range []lab.Protocol{lab.Native, lab.HTTP} {
		for _, user := range users[:3] {
			o.contains(o.as(user.Name, protocol).ok(clean...), "nothing to do")
			o.as(user.Name, protocol).ok("inspect", "--table", live.Name())
		}
		o.contains(o.as("stuck", protocol).ok(clean...), "nothing to do", "can cut answers short")
	}
}
