package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/s3queue"
)

// Migration is what the operator asks to have moved.
type Migration struct {
	// Tables are database.name; none means every queue.
	Tables []string
	// To is ClickHouse's name for the target ensemble.
	To string
	// ToPath, for a single tree, replaces its path. It may hold macros.
	ToPath string
	// Ordered, if set, converts unordered queues.
	Ordered     *Conversion
	LeaveBehind []string
	// KeepFence has prune leave the old tree's fenced skeleton.
	KeepFence bool
}

// Select returns the trees of the named tables; with no names, of all tables.
func Select(s s3queue.Survey, names []string) ([]s3queue.Queue, error) {
	queues, err := s.Select(names)
	return queues, exported(err)
}

// Targets lists the trees that Migrate needs in its survey, beside the sources.
func (m Migration) Targets(s s3queue.Survey) ([]s3queue.Location, error) {
	queues, err := Select(s, m.Tables)
	if err != nil {
		return nil, err
	}
	var targets []s3queue.Location
	for _, q := range queues {
		// Migrate gives the refusal, beside any others.
		target, err := m.target(s, q)
		if err != nil && !fault.IsRefusal(err) {
			return targets, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (m Migration) converts(q s3queue.Queue) bool {
	return m.Ordered != nil && q.Mode == s3queue.Unordered
}

func movedTo(q s3queue.Queue) *s3queue.Location {
	if q.IsSkeleton() {
		return q.Hold.Peer
	}
	return nil
}

func (m Migration) target(s s3queue.Survey, q s3queue.Queue) (s3queue.Location, error) {
	target := s3queue.Location{Keeper: m.To, Path: q.Path}
	if peer := movedTo(q); peer != nil {
		if peer.Keeper != m.To {
			return target, Refuse("Let it join the queue first, with --to "+peer.Keeper,
				"%s was left behind when its queue moved to %s", q.Tables[0].FullName(), peer)
		}
		return *peer, nil
	}
	if m.ToPath == "" {
		if m.converts(q) && target == q.Location {
			target.Path += "_ordered"
		}
		return target, nil
	}
	for i, t := range tablesOf(s, q) {
		resolved := path.Clean(t.Replica(s).ExpandPathMacros(m.ToPath))
		if !path.IsAbs(resolved) || resolved == "/" || strings.ContainsAny(resolved, "{}") ||
			strings.ContainsFunc(resolved, func(r rune) bool { return r < ' ' }) {
			return target, BadInput("--to-path %s must start with /, name a node, and %s", m.ToPath,
				ruleForMacros(t.Replica(s)))
		}
		if i > 0 && resolved != target.Path {
			return target,
				BadInput("--to-path resolves to both %s and %s, and replicas that share a tree must go on sharing it",
					target.Path, resolved)
		}
		target.Path = resolved
	}
	return target, nil
}

// ruleForMacros ends a sentence that says what a new path must be like.
func ruleForMacros(r *s3queue.Replica) string {
	if r.Traits.LiteralPaths {
		return "hold no macro, since ClickHouse " + r.Version + " on " + r.Host + " would not expand it"
	}
	return "use only macros in the config of " + r.Host
}

// keeperPath keeps the macros of the old path where they still resolve alike.
func (m Migration) keeperPath(t Table, r *s3queue.Replica, target s3queue.Location) string {
	pattern := m.ToPath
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

// Migrate plans a migration. The survey must cover the selected tables' trees
// and m.Targets. If some of several trees are refused, the error is *Refusals.
func Migrate(s s3queue.Survey, m Migration) (Plan, error) {
	queues, err := Select(s, m.Tables)
	if err != nil {
		return Plan{}, err
	}
	p := newPlan(s)
	var refusals Refusals
	for _, q := range queues {
		if err := refusals.Keep(q.Names(), m.add(&p, s, q)); err != nil {
			return Plan{}, err
		}
	}
	if len(refusals.Refused) == 0 {
		if err := m.checkWhole(p); err != nil {
			return Plan{}, err
		}
	}
	return p.finish(s, refusals.Refused...)
}

func (m Migration) add(p *Plan, s s3queue.Survey, q s3queue.Queue) error {
	target, err := m.target(s, q)
	if err != nil {
		return err
	}
	if target == q.Location {
		p.Notes = append(p.Notes,
			fmt.Sprintf("%s on %s is at %s already.", q.Tables[0].FullName(), q.Tables[0].Host, target))
		return nil
	}
	job, err := m.job(p, s, q, target)
	if err != nil {
		return err
	}
	if err := job.movesWith(p.Jobs, q); err != nil {
		return err
	}
	if len(p.Jobs) > 0 && m.ToPath != "" && !slices.ContainsFunc(q.Tables, p.Jobs[0].hasTable) {
		return BadInput("--to-path is for a single tree, and several are selected; make one plan for each")
	}
	for _, other := range p.Jobs {
		if target.Overlaps(other.Target) {
			return Refuse("Move them in separate plans, with --to-path", "the targets of %s and %s overlap, at %s",
				job.Name(), other.Name(), target)
		}
	}
	p.Jobs = append(p.Jobs, job)
	return nil
}

func (m Migration) checkWhole(p Plan) error {
	if len(p.Jobs) == 0 && len(m.Tables) > 0 {
		return Refuse("Choose another --to or --to-path", "the target is the source: %s",
			strings.TrimSuffix(p.Notes[0], "."))
	}
	for _, host := range m.LeaveBehind {
		if !slices.ContainsFunc(p.Jobs, func(j Job) bool {
			return slices.Contains(s3queue.Hosts(j.LeftBehind), host)
		}) {
			return Refuse("Check the name against the registry, or leave the flag out",
				"--leave-behind %s names no registered replica that is down; "+
					"one that answers must move with the rest", host)
		}
	}
	return nil
}

func (m Migration) job(p *Plan, s s3queue.Survey, q s3queue.Queue, target s3queue.Location) (Job, error) {
	if err := readable(q); err != nil {
		return Job{}, err
	}
	kind := KindMove
	switch {
	case movedTo(q) != nil:
		kind = KindJoin
	case m.converts(q):
		kind = KindConvert
	}
	job := p.newJob(kind, q)
	job.Target = target
	for _, t := range tablesOf(s, q) {
		// A table that was not selected stays out, and the check then names it.
		if len(m.Tables) == 0 || slices.Contains(m.Tables, t.FullName()) {
			t.Spare, t.KeeperPath = t.Name+ddl.SpareInfix+p.ID[:8], m.keeperPath(t, t.Replica(s), target)
			job.Tables = append(job.Tables, t)
		}
	}
	if kind == KindJoin {
		return job, nil
	}
	job.Stale = q.AllStale()
	job.Size = s3queue.Usage{Nodes: q.Znodes - job.Stale.Nodes, Bytes: q.Bytes - job.Stale.Bytes}
	job.LeftBehind, job.KeepFence = absent(s, q, m.LeaveBehind), m.KeepFence
	job.Warnings = warnings(s, q, job)
	if kind == KindConvert {
		job.Conversion = m.Ordered
		return job, convertible(q, job)
	}
	return job, nil
}

// readable holds if the tree of some tables was seen.
func readable(q s3queue.Queue) error {
	switch {
	case q.Unread != "":
		return Refuse("Give that Keeper with --keeper NAME=HOST:PORT", "%s cannot be read: %s", q.Location, q.Unread)
	case q.Mode == "":
		return Refuse("Check that --keeper names the ensemble and root that the server uses",
			"%s resolves to %s, but that Keeper has no readable metadata there", q.Tables[0].FullName(), q.Location)
	}
	return nil
}

// absent returns the entries of those hosts whose tables we cannot see.
func absent(s s3queue.Survey, q s3queue.Queue, hosts []string) []s3queue.Registration {
	return slices.DeleteFunc(q.Entries(), func(entry s3queue.Registration) bool {
		return !slices.Contains(hosts, entry.Host) || slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool {
			return r.Wrote(entry) && r.Owns(entry)
		})
	})
}

func convertible(q s3queue.Queue, job Job) error {
	const leave = "Move the queue as it is, without --mode"
	switch {
	case job.Conversion.Buckets < 2:
		return BadInput("--buckets must be at least 2: with one bucket, ordered mode duplicates rows across replicas")
	case q.Metadata.Partitioned:
		return Refuse(leave, "%s is partitioned, and a watermark cannot be given to a partitioned table", job.Name())
	case len(job.LeftBehind) > 0:
		return Refuse("Wait until every replica is back",
			"a replica that is left behind could not join a queue that has changed its mode")
	}
	for _, t := range q.Tables {
		create, err := ddl.Parse(t.DDL)
		if err != nil || create.IsPartitioned() {
			return Refuse(leave, "%s is partitioned, and a watermark cannot be given to a partitioned table",
				job.Name())
		}
		if t.ListsUnsorted {
			return Refuse(leave, "%s cannot become ordered: %s", t.FullName(), s3queue.UnsortedListing)
		}
		if t.ParallelInserts {
			return Refuse("Recreate it without that setting, or leave it unordered",
				"%s has parallel_inserts, with which ordered mode duplicates rows", t.FullName())
		}
	}
	return sameObjects(q)
}

func sameObjects(q s3queue.Queue) error {
	for _, t := range q.Tables {
		if t.Source != q.Tables[0].Source {
			return Refuse("Give each queue a tree of its own first",
				"the tables of %s differ in URL, so no one listing shows what exists", q.Location)
		}
	}
	return nil
}

func warnings(s s3queue.Survey, q s3queue.Queue, job Job) []string {
	out := releaseWarnings(s, job)
	for _, f := range s.Examine(q, s3queue.Criteria{OlderThan: DefaultOlderThan}) {
		if f.Code == s3queue.UnsafeOrdered || f.Code == s3queue.ReingestRisk || f.Code == s3queue.PassedUnread {
			out = append(out, fmt.Sprintf("With or without a migration (%s): %s.", f.Code, f.Message))
		}
	}
	if len(q.PassedClaims) > 0 {
		out = append(out, "The cutover deletes claims that have no owner, "+
			"and with them the last record of files that a watermark has passed: "+
			strings.Join(q.PassedClaims, ", "))
	} else if q.UnnamedClaims != "" {
		out = append(out, "The cutover deletes claims that have no owner. "+
			"One may be the last record of a file that a watermark has passed, "+
			"but its file cannot be named: "+q.UnnamedClaims)
	}
	if job.KeepsSkeleton(State{Survey: s, Source: q}) != "" {
		out = append(out,
			fmt.Sprintf("Prune leaves a fenced skeleton at %s, "+
				"so that a table that is attached or created there reads nothing.", q.Location))
		if slices.ContainsFunc(q.Tables, func(t s3queue.Table) bool { return t.HashRing && t.Traits.RingCrashes }) {
			out = append(out, ringCrash+", so take "+ddl.HashRingSetting+
				" out of any DDL that still names the old path.")
		}
	}
	if len(job.LeftBehind) > 0 {
		joins := "After prune, a new plan lets it join."
		if slices.ContainsFunc(q.Tables, inReplicated) {
			joins = "It joins by itself, as it replays the database's log."
		}
		out = append(out, strings.Join(s3queue.Hosts(job.LeftBehind), ", ")+
			" is left behind. Once the source is fenced, the cutover can only go forward, "+
			"and rollback is refused until that replica answers. "+joins)
	}
	if job.Kind == KindConvert {
		out = append(out, "Rollback is refused once the cutover has committed: "+
			"an ordered queue keeps no record of single files, so going back would read them again.",
			"From then on, an object whose key sorts below one already read is never read.")
	}
	return slices.Compact(out)
}
