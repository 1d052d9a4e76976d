package op

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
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

// Alter asks for one queue to be given the CREATE statement in a file, which apply reads again.
type Alter struct {
	Queue   choice.Choice
	File    string
	Vouched []plan.Vouch
}

// validate refuses a file that apply could not read again.
func (a Alter) validate() (survey.Need, error) {
	info, err := os.Stat(a.File)
	switch {
	case a.File == "":
		err = fault.BadInput("give --ddl FILE, with the table's new CREATE statement")
	case err != nil:
		err = fault.BadInput("--ddl: %w; give the file with the table's new CREATE statement", err)
	case !info.Mode().IsRegular():
		err = fault.BadInput("%s is not a regular file, and apply must read it again; save the statement in one",
			a.File)
	}
	return survey.NeedBoth, err
}

func (a Alter) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	queues, file := a.Queue, a.File
	s, err := surveyQueues(ctx, c, survey.Scope{Choice: queues, Depth: tree.Sample})
	if err == nil {
		queues, err = survey.Choose(s, queues)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	if len(queues.Tables) != 1 {
		return plan.Plan{}, fault.BadInput("a file defines one queue, and --table means %s",
			text.Some(queues.Tables, 3))
	}
	r, notes, err := redefinition(ctx, c, s, queues.Tables[0], file)
	if err != nil {
		return plan.Plan{}, err
	}
	r.Vouched = a.Vouched
	targets, err := r.targets(s)
	if err == nil {
		err = c.ReadTrees(ctx, &s, targets, survey.Scope{})
	}
	if err == nil {
		err = c.FindPassedClaims(ctx, &s)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := planWithVetting(ctx, c, &s, func() (plan.Plan, error) { return r.From(s) })
	if err != nil {
		return plan.Plan{}, err
	}
	for i := range p.Jobs {
		if err := explain(ctx, c, p.Jobs[i].Locate(s), &p.Jobs[i]); err != nil {
			return plan.Plan{}, err
		}
	}
	if !slices.ContainsFunc(p.Jobs, func(job plan.Job) bool { return len(job.Alteration.Differences) > 0 }) {
		p.Jobs, notes = p.Jobs[:0], append(notes, text.Hintf("%s is as %s defines it already.", r.Table, file))
	}
	p.Notes = append(p.Notes, notes...)
	return Seal(p), nil
}

// Redefinition is what the operator asks to have altered.
type Redefinition struct {
	// Table is database.name.
	Table string
	// File and DDL are those of the Alteration.
	File, DDL string
	Vouched   []plan.Vouch
}

// redefinition reads the file, and has a server parse it.
func redefinition(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, name, file string,
) (r Redefinition, notes []text.Hint, err error) {
	queues, err := s.Select([]string{name})
	if err != nil {
		return r, nil, err
	}
	t := queues[0].Tables[slices.IndexFunc(queues[0].Tables, func(t s3queue.Table) bool {
		return t.FullName() == name
	})]
	create, others, err := vet.ReadDefinition(file, t.Database, t.Name)
	if err != nil {
		return r, nil, fault.BadInput("%w", err)
	}
	masked, err := ddl.Parse(create.Masked())
	if err != nil {
		return r, nil, fault.BadInput("%s: %w", file, err)
	}
	r = Redefinition{Table: name, DDL: masked.Rewrite(ddl.Name(t.Database, t.Name), nil)}
	if r.File, err = filepath.Abs(file); err != nil {
		return r, nil, err
	}
	replica := c.Replica(t.Address)
	if err = replica.CheckSyntax(ctx, r.DDL); err == nil {
		_, err = replica.Columns(ctx, masked)
	}
	// A setting that has no rule is refused later. One that the server lacks is more likely a slip.
	if err == nil && slices.ContainsFunc(masked.SettingNames(), func(name string) bool { return !plan.HasRule(name) }) {
		if tried := replica.TryDefinition(ctx, t, masked); clickhouse.Code(tried) == clickhouse.CodeUnknownSetting {
			err = tried
		}
	}
	if clickhouse.Faults(err) {
		return r, nil, fault.BadInput("%s is not a statement that the server takes (%v); correct the file", file, err)
	}
	if others > 0 {
		notes = append(notes, text.Hintf("%s has %s, which this plan does not run.", file,
			text.Count(others, "other statement")))
	}
	if masked.Setting(ddl.PathSetting) == "" {
		notes = append(notes,
			text.Hintf("%s gives no keeper_path, so the queue keeps its path and has it written out. "+
				"Add that to the file: a table that is created without it starts from nothing.", file))
	}
	return r, notes, err
}

// targets lists the trees that From needs in its survey, beside the sources.
func (r Redefinition) targets(s s3queue.Survey) (targets []s3queue.Location, err error) {
	queues, err := s.Select([]string{r.Table})
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		job, err := r.job(&plan.Plan{ID: uuid.NewString()}, s, q)
		if err != nil {
			return targets, err
		}
		targets = append(targets, job.Target)
	}
	return targets, nil
}

// From makes the plan. The survey must cover the table's trees and r.targets.
func (r Redefinition) From(s s3queue.Survey) (plan.Plan, error) {
	queues, err := s.Select([]string{r.Table})
	if err != nil {
		return plan.Plan{}, err
	}
	p := plan.New(s.Taken)
	for _, q := range queues {
		job, err := r.job(&p, s, q)
		if err == nil {
			err = movesWith(job, p.Jobs, q)
		}
		if err != nil {
			return plan.Plan{}, err
		}
		if i := slices.IndexFunc(p.Jobs, func(other plan.Job) bool { return other.Touches(job.Target) }); i >= 0 {
			return plan.Plan{}, fault.Refuse("Give the file's keeper_path a macro that tells them apart, such as "+
				"{shard}",
				"%s has several trees, and both %s and %s would go to %s",
				r.Table, p.Jobs[i].Source, job.Source, job.Target)
		}
		p.Jobs = append(p.Jobs, job)
	}
	return checkAndSeal(p, s)
}

func (r Redefinition) job(p *plan.Plan, s s3queue.Survey, q s3queue.Queue) (plan.Job, error) {
	next, err := ddl.Parse(r.DDL)
	if err != nil {
		return plan.Job{}, fault.BadInput("%s: %w", r.File, err)
	}
	if err := cmp.Or(refuseUnreadTree(q), r.hasTreeToItself(q), sameObjects(q)); err != nil {
		return plan.Job{}, err
	}
	job := newJob(p.ID, plan.KindAlter, q)
	job.Alteration = &plan.Alteration{File: r.File, DDL: r.DDL}
	job.Vouched = r.Vouched
	for _, t := range tablesOf(s, q) {
		t.Spare = t.Name + ddl.SpareInfix + p.ID[:8]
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
	if job.HasSecondCutover() && q.HasForgotten() {
		return plan.Job{}, fault.Refuse("Give the file another keeper_path",
			"%s must stay as a fenced skeleton, "+
				"since a table that a clean-up took from its registry may yet come back", q.Location)
	}
	job.Warnings = migrationWarnings(s, q, job)
	return withSize(job, q), nil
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
