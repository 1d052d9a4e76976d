package op

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// alter replaces a queue by one of another definition, which has all its progress.
type alter struct{ replacement }

func init() {
	register(plan.KindAlter, "", func(j plan.Job) Operation { return alter{replacement{j}} })
}

func (a alter) hasItsParts() bool { return partsOf(a.Job) == parts{alteration: true} }

// Steps has the successor before the copy, since only a server can write the new tree's metadata.
func (a alter) Steps() []plan.Step {
	steps := a.MigrationSteps([]plan.StepName{plan.StepSuccessor, plan.StepCopy})
	if a.HasSecondCutover() {
		steps = append(steps, plan.Prune.Stopped(plan.StepReturn)...)
	}
	return steps
}

func (alter) Recipe() protocol.Recipe { return protocol.OnNewMetadata }

func (a alter) Describe() Description {
	d := Description{
		Label: string(plan.KindAlter),
		Summary: fmt.Sprintf("Alter %s (%s; %s) on %s as %s defines it, keeping its progress.",
			a.Name(), a.Mode, sizeOf(a.Job), hostsOf(a.Job), a.Alteration.File),
		Stages: map[plan.Stage]string{
			plan.Moved:   "runs as the file defines it; the old table and tree are kept for rollback",
			plan.Pruning: "runs as the file defines it, and prune has yet to end",
		},
	}
	if a.HasSecondCutover() {
		d.Summary += fmt.Sprintf(" It runs on %s until prune, which takes it back to %s in a second cutover: "+
			"prune also stops ingestion for seconds, and obeys --window and --max-pause.", where(a.Target),
			where(a.Source))
	} else {
		d.Summary += fmt.Sprintf(" It moves from %s to %s.", where(a.Source), where(a.Target))
	}
	return d
}

// Check judges the change only before the stop, so that no verdict can hold up a cutover.
func (a alter) Check(st plan.State) error {
	c := a.At(st)
	if st.Stage == plan.CuttingOver {
		return c.MayMigrate()
	}
	return c.MayMigrate(func() error { return c.ChangeIsAllowed(false) })
}

// secondCutover takes an altered queue back to its own path. No plan file lists it; see plan.Onward.
type secondCutover struct{ move }

func (secondCutover) Recipe() protocol.Recipe { return protocol.SecondCutover{} }

func (s secondCutover) Describe() Description {
	return Description{Label: string(plan.KindAlter), Summary: fmt.Sprintf(
		"Take the altered %s on %s from %s back to its own path, %s. This stops ingestion for seconds.",
		s.Name(), hostsOf(s.Job), where(s.Source), where(s.Target))}
}

// Redefinition is what the operator asks to have altered.
type Redefinition struct {
	// Table is database.name.
	Table string
	// File, DDL and LaterSettings are those of the Alteration.
	File, DDL     string
	LaterSettings []ddl.Setting
	Vouched       []plan.Vouch
}

// From makes the plan. The survey must cover the table's trees, and those that it is to go to.
func (r Redefinition) From(s s3queue.Survey) (plan.Plan, error) {
	return planRedefinitions(s, []Redefinition{r})
}

func planRedefinitions(s s3queue.Survey, all []Redefinition) (plan.Plan, error) {
	p := plan.New(s.Taken)
	var refusals plan.Refusals
	for _, r := range all {
		jobs, refusal := r.jobs(p, s)
		if err := refusals.Keep([]string{r.Table}, refusal); err != nil {
			return plan.Plan{}, err
		}
		p.Jobs = append(p.Jobs, jobs...)
	}
	return checkAndSeal(p, s, refusals.Refused...)
}

// jobs has one for each of the table's trees, to go after those that the plan has.
func (r Redefinition) jobs(p plan.Plan, s s3queue.Survey) (jobs []plan.Job, err error) {
	queues, err := s.Select([]string{r.Table})
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		if err := cmp.Or(refuseUnreadTree(q), r.hasTreeToItself(q), sameObjects(q)); err != nil {
			return nil, err
		}
		job, err := r.job(p.ID, s, q)
		if err == nil {
			err = movesWith(job, jobs, q)
		}
		if err != nil {
			return nil, err
		}
		if job.HasSecondCutover() && q.HasForgotten() {
			return nil, fault.Refuse("Give the file another keeper_path",
				"%s must stay as a fenced skeleton, "+
					"since a table that a clean-up took from its registry may yet come back", q.Location)
		}
		for _, other := range slices.Concat(p.Jobs, jobs) {
			if other.Touches(job.Target) {
				return nil, fault.Refuse("Give each a keeper_path of its own; a macro such as {shard} tells the "+
					"trees of one table apart", "both %s and %s would go to %s", other.Source, job.Source, job.Target)
			}
		}
		job.Warnings = migrationWarnings(s, q, job)
		if job.Target.Keeper != job.Source.Keeper {
			job.Warnings = append(job.Warnings, fmt.Sprintf("The file's keeper_path takes the queue from the Keeper "+
				"%s to %s. If the file is just out of date, correct it and plan again.", job.Source.Keeper,
				job.Target.Keeper))
		}
		jobs = append(jobs, withSize(job, q))
	}
	return jobs, nil
}

// job works out where one tree goes, and judges nothing.
func (r Redefinition) job(planID string, s s3queue.Survey, q s3queue.Queue) (plan.Job, error) {
	next, err := ddl.Parse(r.DDL)
	if err != nil {
		return plan.Job{}, fault.BadInput("%s: %w", r.File, err)
	}
	job := newJob(planID, plan.KindAlter, q)
	job.Alteration = &plan.Alteration{File: r.File, DDL: r.DDL, LaterSettings: r.LaterSettings}
	job.Vouched = r.Vouched
	for _, t := range tablesOf(s, q) {
		t.Spare = t.Name + ddl.SpareInfix + planID[:8]
		target, err := route(&t, t.Replica(s), next.Setting(ddl.PathSetting), job)
		if err != nil {
			return plan.Job{}, err
		}
		if len(job.Tables) > 0 && target != job.Target {
			return plan.Job{}, fault.BadInput("the keeper_path of %s resolves to both %s and %s, "+
				"and replicas that share a tree must go on sharing it",
				r.File, job.Target, target)
		}
		job.Target, job.Tables = target, append(job.Tables, t)
	}
	return job, nil
}

func (r Redefinition) hasTreeToItself(q s3queue.Queue) error {
	for _, t := range q.Tables {
		if t.FullName() != r.Table {
			return fault.Refuse("Give each queue a tree of its own first",
				"%s on %s also uses %s, and the tables of a tree must have the same columns and format",
				t.FullName(), t.Host, q.Location)
		}
	}
	return nil
}

// route works out a table's way to the keeper_path that the file gives, and returns the successor's tree.
func route(t *plan.Table, r *s3queue.Replica, written string, job plan.Job) (s3queue.Location, error) {
	if !r.Traits.LiteralPaths {
		// A server puts these in as it creates the table, which then has a spare name.
		written = strings.NewReplacer("{database}", t.Database, "{table}", t.Name).Replace(written)
	}
	identity := s3queue.Identity{Database: t.Database, DatabaseUUID: t.DatabaseUUID, Name: t.Name, UUID: t.UUID}
	end := r.ResolveAgain(written, identity, job.Source)
	followsUUID := end != r.ResolveAgain(written,
		s3queue.Identity{Database: t.Database, DatabaseUUID: t.DatabaseUUID, Name: t.Name}, job.Source)
	switch {
	case written == "", followsUUID && end == job.Source:
		end, written = job.Source, keeperPath("", *t, r, job.Source)
	case followsUUID, end.Path == "/", end != job.Source && strings.ContainsFunc(end.Path, func(r rune) bool {
		return r < ' ' || r == '{' || r == '}'
	}):
		return end, fault.BadInput("the keeper_path of %s must name a node, and %s", job.Alteration.File,
			ruleForMacros(r))
	}
	if end != job.Source {
		t.KeeperPath = written
		return end, nil
	}
	// Replicas of a Replicated database share a UUID, and so must their successors.
	derived := func(purpose string) string {
		return uuid.NewSHA1(uuid.MustParse(job.PlanID), []byte(t.UUID+purpose)).String()
	}
	t.SuccessorUUID, t.Return = derived("altered"), &plan.Return{KeeperPath: written, UUID: derived("returned")}
	t.KeeperPath = strings.TrimRight(written, "/") + plan.TemporarySuffix
	end.Path += plan.TemporarySuffix
	if r.ResolveAgain(t.KeeperPath, identity, end) != end { // a macro's value ends in a slash
		t.KeeperPath = end.String()
	}
	return end, nil
}
