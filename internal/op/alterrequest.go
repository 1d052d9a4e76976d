package op

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/sqlfiles"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file finds the queues that some files define, and plans an alter for each that differs from its definition.

// Alter asks for queues to be given the CREATE statements in some files and directories, which apply reads again.
type Alter struct {
	Queues choice.Choice
	Paths  []string
	// RotatesSecrets takes the files' secrets for new ones, also where the present ones cannot be seen.
	RotatesSecrets bool
	Vouched        []plan.Vouch
}

func (a Alter) validate() (survey.Need, error) {
	_, err := a.files()
	return survey.NeedBoth, err
}

func (a Alter) files() ([]sqlfiles.File, error) {
	if len(a.Paths) == 0 || slices.Contains(a.Paths, "") {
		return nil, fault.BadInput("give --ddl FILE, with the table's new CREATE statement, or a directory of them")
	}
	files, err := sqlfiles.Read(a.Paths)
	if err != nil {
		return nil, fault.BadInput("--ddl: %w", err)
	}
	return files, nil
}

// alterPlanning is an Alter's plan in the making.
type alterPlanning struct {
	Alter
	cluster *survey.Cluster
	survey  s3queue.Survey
	notes   []text.Hint
	// compared holds how each tree that is to be altered differs from its definition.
	compared map[s3queue.Location]comparison
}

func (a Alter) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	files, err := a.files()
	if err != nil {
		return plan.Plan{}, err
	}
	p := alterPlanning{Alter: a, cluster: c, compared: map[s3queue.Location]comparison{}}
	scope := survey.Scope{Choice: a.Queues, AllTables: len(a.Queues.Tables) == 0, Depth: tree.Sample}
	if p.survey, err = surveyQueues(ctx, c, scope); err != nil {
		return plan.Plan{}, err
	}
	defined, err := p.match(files)
	if err != nil {
		return plan.Plan{}, err
	}
	var changed []Redefinition
	var targets []s3queue.Location
	for _, d := range defined {
		r, own, err := p.compare(ctx, d)
		if err != nil {
			return plan.Plan{}, err
		}
		if len(own) > 0 {
			changed, targets = append(changed, r), append(targets, own...)
		}
	}
	return p.planChanged(ctx, changed, targets)
}

func (p *alterPlanning) planChanged(
	ctx context.Context, changed []Redefinition, targets []s3queue.Location,
) (plan.Plan, error) {
	c, s := p.cluster, &p.survey
	if len(changed) == 0 {
		nothing := plan.New(s.Taken)
		nothing.Notes = p.notes
		return Seal(nothing), nil
	}
	if err := c.ReadTrees(ctx, s, targets, survey.Scope{}); err != nil {
		return plan.Plan{}, err
	}
	if err := c.FindPassedClaims(ctx, s); err != nil {
		return plan.Plan{}, err
	}
	planned, err := planWithVetting(ctx, c, s, func() (plan.Plan, error) { return planRedefinitions(*s, changed) })
	refusals, err := plan.SoFar(planned, err)
	if err != nil {
		return plan.Plan{}, err
	}
	err = refusals.Sift(func(job *plan.Job) error {
		return explain(ctx, c, job.Locate(*s), job, p.compared[job.Source])
	})
	copy(planned.Jobs, refusals.Others)
	planned.Notes = append(planned.Notes, p.notes...)
	return Seal(planned), cmp.Or(err, refusals.Err())
}

// definedQueue is a queue of the cluster, on one of its replicas, with what the files say of it.
type definedQueue struct {
	table s3queue.Table
	sqlfiles.Definition
}

// chosenTables has one table for each chosen queue.
func (p *alterPlanning) chosenTables() (tables []s3queue.Table, err error) {
	exact, err := survey.Choose(p.survey, p.Queues)
	for _, q := range p.survey.Queues {
		for _, t := range q.Tables {
			isChosen, _ := exact.Takes([]string{t.FullName()})
			isNew := !slices.ContainsFunc(tables, func(other s3queue.Table) bool {
				return other.FullName() == t.FullName()
			})
			if isChosen && isNew && ddl.WithoutSpareSuffix(t.Name) == t.Name {
				tables = append(tables, t)
			}
		}
	}
	slices.SortFunc(tables, func(a, b s3queue.Table) int { return cmp.Compare(a.FullName(), b.FullName()) })
	return tables, err
}

// match pairs the chosen queues with their definitions, and notes what is left over on either side.
func (p *alterPlanning) match(files []sqlfiles.File) (defined []definedQueue, err error) {
	tables, err := p.chosenTables()
	if err = cmp.Or(err, p.noneIsDetached(files)); err != nil {
		return nil, err
	}
	var undefined []string
	for _, t := range tables {
		d, err := sqlfiles.DefinitionOf(files, t.Database, t.Name)
		// A server's own .sql file does not name its table, and any other file gets an error that says what it has.
		if err == nil && d.Create == nil && len(files) == 1 && len(tables) == 1 && len(p.Queues.Tables) > 0 {
			d, err = sqlfiles.DefinitionIn(files[0], t.Database, t.Name)
		}
		twin := slices.IndexFunc(defined, func(other definedQueue) bool {
			return d.Create != nil && other.File.Path == d.File.Path && other.Create.Database == "" &&
				d.Create.Database == "" && other.Create.Name == d.Create.Name
		})
		switch {
		case err != nil:
			return nil, fault.BadInput("%w", err)
		case d.Create == nil && slices.Contains(p.Queues.Tables, t.FullName()):
			return nil, fault.BadInput("no file of --ddl creates %s; check --table", t.FullName())
		case d.Create == nil:
			undefined = append(undefined, t.FullName())
		case twin >= 0:
			return nil, fault.BadInput("%s names no database, and could mean %s or %s; choose one with --table",
				d.File.Path, defined[twin].table.FullName(), t.FullName())
		default:
			defined = append(defined, definedQueue{t, d})
		}
	}
	if len(defined) == 0 {
		return nil, fault.BadInput("--ddl has no CREATE TABLE of a queue that is there. It creates: %s. "+
			"The chosen queues are: %s", cmp.Or(text.Some(p.missingQueues(files), 3), "none"),
			cmp.Or(text.Some(undefined, 3), "none"))
	}
	if len(undefined) > 0 && len(files) > 1 {
		p.notes = append(p.notes, text.Hintf("No file defines %s.", text.Some(undefined, 5)))
	}
	if missing := p.missingQueues(files); len(missing) > 0 && len(p.Queues.Tables) == 0 {
		p.notes = append(p.notes, text.Hintf("The files create %s, which no replica has attached. "+
			"keepermig changes queues, and creates none.", text.Some(missing, 5)))
	}
	return defined, nil
}

// noneIsDetached keeps a queue that a killed run has left stopped from passing for one that does not differ.
func (p *alterPlanning) noneIsDetached(files []sqlfiles.File) error {
	known := p.survey.TableNames()
	for _, r := range p.survey.Replicas {
		for _, t := range r.Dormant {
			known = append(known, t.FullName())
		}
	}
	chosen, err := p.Queues.Among(known, "queue")
	if err != nil {
		return err
	}
	for _, r := range p.survey.Replicas {
		for _, t := range r.Dormant {
			name := t.FullName()
			if isChosen, _ := chosen.Takes([]string{name}); !isChosen || t.Dropped || t.MayBeGone {
				continue
			}
			if d, _ := sqlfiles.DefinitionOf(files, t.Database, t.Name); d.Create != nil {
				return fault.Refuse(text.Hintf("If a run of keepermig was interrupted, run its apply again. "+
					"Otherwise attach the table, or leave it out with --exclude. See %s", text.Keepermig("lag")),
					"%s is not attached on %s, so it reads nothing there and cannot be compared with %s", name, r.Host,
					d.File.Path)
			}
		}
	}
	return nil
}

// missingQueues names those that the files define and the cluster lacks.
func (p *alterPlanning) missingQueues(files []sqlfiles.File) (names []string) {
	for _, f := range files {
		for _, create := range f.Queues {
			isThere := slices.ContainsFunc(p.survey.TableNames(), func(full string) bool {
				database, table, _ := strings.Cut(full, ".")
				return sqlfiles.Names(create.Database, create.Name, database, table)
			})
			if d, _ := sqlfiles.DefinitionOf(files, create.Database, create.Name); !isThere && d.Create != nil {
				names = append(names, strings.TrimPrefix(create.Database+"."+create.Name, "."))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// compare returns the trees that a queue is to go to, or none if it is as it is defined.
// It needs no more than the grants for reading, so that any user can check for drift.
func (p *alterPlanning) compare(
	ctx context.Context, d definedQueue,
) (r Redefinition, targets []s3queue.Location, err error) {
	if r, err = p.redefinition(ctx, d); err != nil {
		return r, nil, err
	}
	queues, err := p.survey.Select([]string{r.Table})
	differs, unseenSecrets := false, false
	for i := 0; err == nil && i < len(queues); i++ {
		var job plan.Job
		var c comparison
		if job, err = r.job(uuid.NewString(), p.survey, queues[i]); err == nil {
			c, err = compareTree(ctx, p.cluster, queues[i], job, d.Create, p.RotatesSecrets)
		}
		p.compared[job.Source], targets = c, append(targets, job.Target)
		differs, unseenSecrets = differs || len(c.differences) > 0, unseenSecrets || c.secrets == s3queue.Unknown
	}
	switch {
	case err != nil:
		return r, nil, err
	case differs:
		p.noteOn(d)
		return r, targets, nil
	case unseenSecrets:
		p.notes = append(p.notes, text.Hintf("%s is as %s defines it already. The server hides its secrets, so those "+
			"were not compared; if the file has new ones, add --rotate-secrets.", r.Table, d.File.Path))
	default:
		p.notes = append(p.notes, text.Hintf("%s is as %s defines it already.", r.Table, d.File.Path))
	}
	return r, nil, nil
}

func (p *alterPlanning) noteOn(d definedQueue) {
	if d.File.Others > 0 {
		p.notes = append(p.notes, text.Hintf("%s has %s, which this plan does not run.", d.File.Path,
			text.Count(d.File.Others, "other statement")))
	}
	if d.Create.Setting(ddl.PathSetting) == "" {
		p.notes = append(p.notes,
			text.Hintf("%s gives no keeper_path, so the queue keeps its path and has it written out. "+
				"Add that to the file: a table that is created without it starts from nothing.", d.File.Path))
	}
}

// redefinition has a server parse the statement.
func (p *alterPlanning) redefinition(ctx context.Context, d definedQueue) (r Redefinition, err error) {
	t, file := d.table, d.File.Path
	masked, err := ddl.Parse(d.Create.Masked())
	if err != nil {
		return r, fault.BadInput("%s: %w", file, err)
	}
	r = Redefinition{
		Table: t.FullName(), DDL: masked.Rewrite(ddl.Name(t.Database, t.Name), nil), LaterSettings: d.Settings,
		Vouched: p.Vouched,
	}
	if r.File, err = filepath.Abs(file); err != nil {
		return r, err
	}
	replica := p.cluster.Replica(t.Address)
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
		return r, fault.BadInput("%s is not a statement that the server takes (%v); correct the file", file, err)
	}
	return r, err
}
