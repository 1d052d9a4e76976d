package op

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has what the operations share that hand a queue to successors on another tree: move, convert, alter and
// join.

// replacement is embedded by those operations.
type replacement struct{ plan.Job }

func (r replacement) hasItsParts() bool { return partsOf(r.Job) == parts{} }

func (replacement) LargestListing(st plan.State) int64 {
	return int64(max(st.Source.LargestDir, st.Target.LargestDir))
}

func (r replacement) Check(st plan.State) error { return r.At(st).MayMigrate() }

func (r replacement) CheckRollback(st plan.State) error {
	c := r.At(st)
	return c.MayRollBack(c.MayCutOverBack)
}

// refuseRollbackAfterCommit is the CheckRollback of an operation whose old tree cannot take the queue back.
// why follows the queue's name.
func (r replacement) refuseRollbackAfterCommit(st plan.State, why string) error {
	return r.At(st).MayRollBack(func() error {
		return fault.Refuse(text.Hintf("Carry on with %s", text.Keepermig("apply PLAN --through prune")), "%s %s",
			r.Name(), why)
	})
}

// noWayBack is the Stages of such an operation's Description.
var noWayBack = map[plan.Stage]string{
	plan.Moved: "runs on the new tree, and cannot be rolled back; the old one is kept until prune",
}

func (r replacement) label() string { return fmt.Sprintf("%s to %s", r.Kind, r.Target.Keeper) }

// withSize notes what a job would copy of a tree, and what it would leave out.
func withSize(job plan.Job, q s3queue.Queue) plan.Job {
	job.Stale = q.AllStale()
	job.Size = s3queue.Usage{Nodes: q.Znodes - job.Stale.Nodes, Bytes: q.Bytes - job.Stale.Bytes}
	return job
}

// ruleForMacros ends a sentence that says what a new path must be like.
func ruleForMacros(r *s3queue.Replica) string {
	if r.Traits.LiteralPaths {
		return "hold no macro, since ClickHouse " + r.Version + " on " + r.Host + " would not expand it"
	}
	return "use only macros in the config of " + r.Host
}

// keeperPath is how a successor's statement names the target. That is the operator's pattern or else the table's own,
// with its macros if it still resolves to the target.
func keeperPath(pattern string, t plan.Table, r *s3queue.Replica, target s3queue.Location) string {
	if create, err := ddl.Parse(t.DDL); err == nil && pattern == "" {
		pattern = create.Setting(ddl.PathSetting)
		if name, rest, found := strings.Cut(pattern, ":"); found && !strings.Contains(name, "/") {
			pattern = rest
		}
		// Written out, these would differ from shard to shard, and they mean something else for the successor.
		if t.Member != "" {
			pattern = strings.NewReplacer("{uuid}", t.UUID, "{database}", t.Database, "{table}",
				t.Name).Replace(pattern)
		}
		if prefix, found := strings.CutSuffix(target.Path, path.Clean("/"+r.ExpandPathMacros(pattern))); found &&
			!path.IsAbs(pattern) {
			pattern = prefix + "/" + pattern
		}
	}
	if strings.Contains(pattern, "{") && path.Clean(r.ExpandPathMacros(pattern)) == target.Path {
		target.Path = pattern
	}
	return target.String()
}

// movesWith refuses unless one CREATE can serve the job and the earlier ones on other trees of its table.
func movesWith(j plan.Job, earlier []plan.Job, q s3queue.Queue) error {
	if !slices.ContainsFunc(q.Tables, plan.InReplicated) {
		return nil
	}
	if j.Kind == plan.KindJoin {
		return fault.Refuse("Wait until it has run the database's log, which moves it too",
			"%s on %s was left behind, and its database is Replicated", j.Name(), j.Tables[0].Host)
	}
	first := j
	if i := slices.IndexFunc(earlier, func(other plan.Job) bool {
		return slices.ContainsFunc(q.Tables, other.HasTable)
	}); i >= 0 {
		first = earlier[i]
	}
	switch {
	case first.Source.Keeper != j.Source.Keeper:
		return fault.Refuse("Leave this queue out", "the trees of %s are on different Keepers, %s and %s", j.Name(),
			first.Source, j.Source)
	case first.Source != j.Source && j.Kind == plan.KindConvert && j.Mode == s3queue.Unordered:
		return fault.Refuse("Move the queue as it is, without --mode",
			"%s has several trees, each with a watermark of its own, "+
				"and in a Replicated database one CREATE would give them all the same", j.Name())
	case first.Source != j.Source && first.Target == j.Target,
		slices.ContainsFunc(j.Tables, func(t plan.Table) bool { return t.KeeperPath != first.Tables[0].KeeperPath }):
		macro := "{shard}"
		if first.Tables[0].Member.Shard() == j.Tables[0].Member.Shard() {
			macro = "{replica}"
		}
		if j.Kind == plan.KindAlter {
			return fault.Refuse("Give the file's keeper_path a macro that tells them apart, such as "+macro,
				"%s has several trees, and in a Replicated database one keeper_path must give each a target of its "+
					"own", j.Name())
		}
		return fault.Refuse("Give --to-path with a macro that tells its trees apart, as in "+
			"/clickhouse/s3queue/"+macro+"/"+
			j.Tables[0].Name,
			"%s has several trees, and in a Replicated database one keeper_path must give each a target of its own",
			j.Name())
	}
	return nil
}

func migrationWarnings(s s3queue.Survey, q s3queue.Queue, job plan.Job) []string {
	out := serverWarnings(s, job)
	for _, f := range s.Examine(q, s3queue.Criteria{OlderThan: s3queue.OrphanAge}) {
		if f.Code == s3queue.UnsafeOrdered || f.Code == s3queue.ReingestRisk || f.Code == s3queue.PassedUnread {
			out = append(out, fmt.Sprintf("With or without a migration (%s): %s.", f.Code, f.Message))
		}
	}
	out = append(out, warningsOfClaims(q)...)
	if job.KeepsSkeleton(plan.State{Survey: s, Source: q}) != "" {
		out = append(out,
			fmt.Sprintf("Prune leaves a fenced skeleton at %s, "+
				"so that a table that is attached or created there reads nothing.", q.Location))
		if slices.ContainsFunc(q.Tables, func(t s3queue.Table) bool { return t.HashRing && t.Traits.RingCrashes }) {
			out = append(out, plan.RingCrash+", so take "+ddl.HashRingSetting+
				" out of any DDL that still names the old path.")
		}
	}
	if len(job.LeftBehind) > 0 {
		joins := "After prune, a new plan lets it join."
		if slices.ContainsFunc(q.Tables, plan.InReplicated) {
			joins = "It joins by itself, as it replays the database's log."
		}
		out = append(out, strings.Join(s3queue.Hosts(job.LeftBehind), ", ")+
			" is left behind. Once the source is fenced, the cutover can only go forward, "+
			"and rollback is refused until that replica answers. "+joins)
	}
	return slices.Compact(out)
}

// warningsOfClaims is for a job that fences the tree.
func warningsOfClaims(q s3queue.Queue) []string {
	switch {
	case len(q.PassedClaims) > 0:
		return []string{"The cutover deletes claims that have no owner, and with them the last record of files that " +
			"a watermark has passed: " + strings.Join(q.PassedClaims, ", ")}
	case q.UnnamedClaims != "":
		return []string{"The cutover deletes claims that have no owner. One may be the last record of a file that a " +
			"watermark has passed, but its file cannot be named: " + q.UnnamedClaims}
	}
	return nil
}

// serverWarnings are about the servers' releases of ClickHouse.
func serverWarnings(s s3queue.Survey, job plan.Job) (out []string) {
	for _, t := range job.Tables {
		r := t.Replica(s)
		if !s3queue.IsTested(r.Version) {
			out = append(out, fmt.Sprintf("%s runs ClickHouse %s, and keepermig has been tested on %s only. "+
				"Rehearse on a queue that does not matter.", t.Host, r.Version, s3queue.TestedReleases))
		}
		if r.Traits.NoAuxiliary && job.Target.Keeper != s3queue.DefaultKeeper {
			out = append(out, fmt.Sprintf("Auxiliary Keepers for queues came in ClickHouse 26.2, and %s runs %s. "+
				"Unless its build adds them, prepare will refuse, and undo what it has done.", t.Host, r.Version))
		}
	}
	return out
}
