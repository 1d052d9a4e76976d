package op

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// move copies a queue's tree, and gives the queue the same tables on the copy.
type move struct{ replacement }

func init() { register(plan.KindMove, "", func(j plan.Job) Operation { return move{replacement{j}} }) }

func (m move) Steps() []plan.Step { return m.MoveSteps() }

func (move) Recipe() protocol.Recipe { return protocol.OnCopy }

func (m move) Describe() Description {
	return Description{Label: m.label(), Summary: fmt.Sprintf("Move %s (%s; %s) on %s from %s to %s.",
		m.Name(), m.Mode, sizeOf(m.Job), hostsOf(m.Job), where(m.Source), where(m.Target))}
}

// Migration is what the operator asks to have moved.
type Migration struct {
	// Tables are database.name; none means every queue.
	Tables []string
	// To is ClickHouse's name for the target ensemble.
	To string
	// ToPath, for a single tree, replaces its path. It may hold macros.
	ToPath string
	// Ordered, if set, converts unordered queues, and Unordered ordered ones.
	Ordered     *plan.Conversion
	Unordered   *Unordering
	LeaveBehind []string
	// KeepFence has prune leave the old tree's fenced skeleton.
	KeepFence bool
	// BucketsAreChosen says that Ordered.Buckets is not a default, so that an ordered queue must have as many already.
	BucketsAreChosen bool
	// MayBeThere plans nothing for Tables that are all at the target, where that would otherwise be refused.
	MayBeThere bool
}

// Migrate asks for queues to be moved. Where the Migration or the tree calls for it, the job is a convert or a join.
type Migrate struct {
	Queues choice.Choice
	Migration
}

func (r Migrate) validate() (survey.Need, error) {
	to, err := destination(r.To, r.ToPath)
	if err == nil && to.Keeper == "" {
		err = fault.BadInput("give --to NAME, the target Keeper's name in ClickHouse's <auxiliary_zookeepers>, or " +
			"default")
	}
	return survey.NeedBoth, err
}

func (r Migrate) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	m, queues := r.Migration, r.Queues
	to, _ := destination(m.To, m.ToPath) // validate has judged it
	m.To, m.ToPath, queues.Tables = to.Keeper, to.Path, slices.Concat(queues.Tables, m.Tables)
	if _, err := c.Keeper(ctx, m.To); err != nil {
		return plan.Plan{}, err
	}
	s, err := ask(ctx, c, m.LeaveBehind, "--leave-behind")
	if err != nil {
		return plan.Plan{}, err
	}
	if err := s.Sighted(); err != nil {
		return plan.Plan{}, err
	}
	if queues, err = survey.Choose(s, queues); err != nil {
		return plan.Plan{}, err
	}
	m.Tables = queues.Tables
	scope := survey.Scope{Choice: queues, AllTables: len(m.Tables) == 0, Depth: tree.Sample}
	if err := c.ReadScope(ctx, &s, scope); err != nil {
		return plan.Plan{}, err
	}
	c.AskMembersOfTrees(ctx, &s)
	targets, err := m.targets(s)
	if err != nil {
		return plan.Plan{}, err
	}
	if err := c.ReadTrees(ctx, &s, targets, survey.Scope{}); err != nil {
		return plan.Plan{}, err
	}
	if err := c.FindPassedClaims(ctx, &s); err != nil {
		return plan.Plan{}, err
	}
	p, err := planWithVetting(ctx, c, &s, func() (plan.Plan, error) { return m.From(s) })
	refusals, err := plan.SoFar(p, err)
	if err != nil {
		return plan.Plan{}, err
	}
	err = refusals.Sift(func(job *plan.Job) (err error) {
		if job.Recovery != nil {
			job.Recovery, job.Size, err = planRecovery(ctx, c, *job, nil)
		} else if job.Kind == plan.KindConvert {
			job.Evidence, err = inOrder(ctx, c, s.Queue(job.Source), *job.Conversion)
		}
		return err
	})
	copy(p.Jobs, refusals.Others)
	return Seal(p), cmp.Or(err, refusals.Err())
}

// targets lists the trees that From needs in its survey, beside the sources.
func (m Migration) targets(s s3queue.Survey) ([]s3queue.Location, error) {
	queues, err := s.Select(m.Tables)
	if err != nil {
		return nil, err
	}
	var targets []s3queue.Location
	for _, q := range queues {
		// From gives the refusal, beside any others.
		target, err := m.target(s, q)
		if err != nil && !fault.IsRefusal(err) {
			return targets, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (m Migration) target(s s3queue.Survey, q s3queue.Queue) (s3queue.Location, error) {
	target := s3queue.Location{Keeper: m.To, Path: q.Path}
	if peer := movedTo(q); peer != nil {
		if peer.Keeper != m.To {
			return target, fault.Refuse("Let it join the queue first, with --to "+peer.Keeper,
				"%s was left behind when its queue moved to %s", q.Tables[0].FullName(), peer)
		}
		return *peer, nil
	}
	if m.ToPath == "" {
		if m.converts(q) && target == q.Location {
			target.Path += "_ordered"
		} else if m.unorders(q) && target == q.Location {
			target.Path += "_unordered"
		}
		return target, nil
	}
	for i, t := range tablesOf(s, q) {
		resolved := path.Clean(t.Replica(s).ExpandPathMacros(m.ToPath))
		if !path.IsAbs(resolved) || resolved == "/" || strings.ContainsAny(resolved, "{}") ||
			strings.ContainsFunc(resolved, func(r rune) bool { return r < ' ' }) {
			return target, fault.BadInput("--to-path %s must start with /, name a node, and %s", m.ToPath,
				ruleForMacros(t.Replica(s)))
		}
		if i > 0 && resolved != target.Path {
			return target,
				fault.BadInput("--to-path resolves to both %s and %s, and replicas that share a tree must go on "+
					"sharing it",
					target.Path, resolved)
		}
		target.Path = resolved
	}
	return target, nil
}

// From plans a migration. The survey must cover the selected tables' trees
// and m.targets. If some of several trees are refused, the error is refusals.
func (m Migration) From(s s3queue.Survey) (plan.Plan, error) {
	queues, err := s.Select(m.Tables)
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.New(s.Taken)
	var refusals plan.Refusals
	for _, q := range queues {
		if err := refusals.Keep(q.Names(), m.add(&p, s, q)); err != nil {
			return plan.Plan{}, err
		}
	}
	if len(refusals.Refused) == 0 {
		if err := m.checkWhole(p); err != nil {
			return plan.Plan{}, err
		}
	}
	return checkAndSeal(p, s, refusals.Refused...)
}

func (m Migration) add(p *plan.Plan, s s3queue.Survey, q s3queue.Queue) error {
	target, err := m.target(s, q)
	if err := cmp.Or(err, m.checkFlagsApply(q, target)); err != nil {
		return err
	}
	if target == q.Location {
		p.Notes = append(p.Notes,
			text.Hintf("%s on %s is at %s already.", q.Tables[0].FullName(), q.Tables[0].Host, target))
		return nil
	}
	job, err := m.job(p, s, q, target)
	if err != nil {
		return err
	}
	if err := movesWith(job, p.Jobs, q); err != nil {
		return err
	}
	if len(p.Jobs) > 0 && m.ToPath != "" && !slices.ContainsFunc(q.Tables, p.Jobs[0].HasTable) {
		return fault.BadInput("--to-path is for a single tree, and several are selected; make one plan for each")
	}
	for _, other := range p.Jobs {
		if target.Overlaps(other.Target) {
			return fault.Refuse("Move them in separate plans, with --to-path",
				"the targets of %s and %s overlap, at %s",
				job.Name(), other.Name(), target)
		}
	}
	p.Jobs = append(p.Jobs, job)
	return nil
}

// checkFlagsApply finds a flag that asks for something which the queue's job would not do.
func (m Migration) checkFlagsApply(q s3queue.Queue, target s3queue.Location) error {
	name := q.Tables[0].FullName()
	otherPath := m.ToPath != "" && !strings.Contains(m.ToPath, "{") && path.Clean(m.ToPath) != target.Path
	switch {
	case movedTo(q) != nil && (otherPath || m.KeepFence || m.converts(q) || m.unorders(q)):
		return fault.BadInput("%s was left behind, and can only join its queue at %s; "+
			"leave out --to-path, --mode and --keep-fence", name, target)
	case m.BucketsAreChosen && m.Ordered != nil && q.Mode == s3queue.Ordered &&
		q.Metadata.BucketCount() != int64(m.Ordered.Buckets):
		return fault.BadInput("--buckets is only for a conversion. %s is ordered already, and would keep its %s; "+
			"leave out the flag, or that queue", name, text.Count(q.Metadata.BucketCount(), "bucket"))
	case m.Unordered != nil && m.Unordered.Limit != nil && q.Mode == s3queue.Unordered && q.Limit != *m.Unordered.Limit:
		return fault.BadInput("--tracked-files-limit is only for a conversion. %s is unordered already, and would "+
			"keep its limit; to change that, see %s", name, text.Keepermig("plan alter --help"))
	}
	return nil
}

func (m Migration) checkWhole(p plan.Plan) error {
	if len(p.Jobs) == 0 && len(m.Tables) > 0 && !m.MayBeThere {
		return fault.Refuse("Choose another --to or --to-path", "the target is the source: %s",
			strings.TrimSuffix(p.Notes[0].Text, "."))
	}
	converts := slices.ContainsFunc(p.Jobs, func(j plan.Job) bool { return j.Conversion != nil })
	if (m.Ordered != nil || m.Unordered != nil) && len(p.Jobs) > 0 && !converts {
		return fault.BadInput("--mode asks for a conversion, and this plan would make none: %s is %s already. "+
			"To move it as it is, leave --mode out", p.Jobs[0].Name(), p.Jobs[0].Mode)
	}
	for _, host := range m.LeaveBehind {
		if !slices.ContainsFunc(p.Jobs, func(j plan.Job) bool {
			return slices.Contains(s3queue.Hosts(j.LeftBehind), host)
		}) {
			return fault.Refuse("Check the name against the registry, or leave the flag out",
				"--leave-behind %s names no registered replica that is down; "+
					"one that answers must move with the rest", host)
		}
	}
	return nil
}

func (m Migration) job(p *plan.Plan, s s3queue.Survey, q s3queue.Queue, target s3queue.Location) (plan.Job, error) {
	if err := refuseUnreadTree(q); err != nil {
		return plan.Job{}, err
	}
	job := newJob(p.ID, plan.KindMove, q)
	job.Target = target
	for _, t := range tablesOf(s, q) {
		// A table that was not selected stays out, and the check then names it.
		if len(m.Tables) == 0 || slices.Contains(m.Tables, t.FullName()) {
			t.Spare, t.KeeperPath = t.Name+ddl.SpareInfix+p.ID[:8], keeperPath(m.ToPath, t, t.Replica(s), target)
			job.Tables = append(job.Tables, t)
		}
	}
	if movedTo(q) != nil {
		job.Kind = plan.KindJoin
		return job, nil
	}
	job.LeftBehind, job.KeepFence = absent(s, q, m.LeaveBehind), m.KeepFence
	job.Warnings = migrationWarnings(s, q, job)
	if m.converts(q) {
		return planConversion(withSize(job, q), q, m.Ordered)
	}
	if m.unorders(q) {
		return planUnordering(withSize(job, q), q, *m.Unordered)
	}
	return withSize(job, q), nil
}
