package planner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// CheckDefinitionFile refuses what apply could not read again, before any server is asked.
func CheckDefinitionFile(file string) error {
	switch info, err := os.Stat(file); {
	case file == "":
		return plan.BadInput("give --ddl FILE, with the table's new CREATE statement")
	case err != nil:
		return plan.BadInput("--ddl: %w; give the file with the table's new CREATE statement", err)
	case !info.Mode().IsRegular():
		return plan.BadInput("%s is not a regular file, and apply must read it again; save the statement in one", file)
	}
	return nil
}

// Alter plans to give one queue the definition in a file.
func Alter(
	ctx context.Context, c *survey.Cluster, queues choice.Choice, file string, vouched []plan.Vouch,
) (plan.Plan, error) {
	s, err := c.Survey(ctx, survey.Scope{Choice: queues, Depth: tree.Sample})
	if err == nil {
		err = s.Sighted()
	}
	if err == nil {
		queues, err = survey.Choose(s, queues)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	if len(queues.Tables) != 1 {
		return plan.Plan{}, plan.BadInput("a file defines one queue, and --table means %s", text.Some(queues.Tables, 3))
	}
	r, notes, err := redefinition(ctx, c, s, queues.Tables[0], file)
	if err != nil {
		return plan.Plan{}, err
	}
	r.Vouched = vouched
	targets, err := r.Targets(s)
	if err == nil {
		err = c.ReadTrees(ctx, &s, targets, survey.Scope{})
	}
	if err == nil {
		err = c.FindPassedClaims(ctx, &s)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := vetted(ctx, c, &s, func() (plan.Plan, error) { return plan.Alter(s, r) })
	if err != nil {
		return plan.Plan{}, err
	}
	for i := range p.Jobs {
		if err := explain(ctx, c, p.Jobs[i].Locate(s), &p.Jobs[i]); err != nil {
			return plan.Plan{}, err
		}
	}
	if !slices.ContainsFunc(p.Jobs, func(job plan.Job) bool { return len(job.Alteration.Differences) > 0 }) {
		p.Jobs, notes = p.Jobs[:0], append(notes, fmt.Sprintf("%s is as %s defines it already.", r.Table, file))
	}
	p.Notes = append(p.Notes, notes...)
	return p.Sealed(), nil
}

// redefinition reads the file, and has a server parse it.
func redefinition(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, name, file string,
) (r plan.Redefinition, notes []string, err error) {
	queues, err := plan.Select(s, []string{name})
	if err != nil {
		return r, nil, err
	}
	t := queues[0].Tables[slices.IndexFunc(queues[0].Tables, func(t s3queue.Table) bool {
		return t.FullName() == name
	})]
	create, others, err := vet.ReadDefinition(file, t.Database, t.Name)
	if err != nil {
		return r, nil, plan.BadInput("%w", err)
	}
	masked, err := ddl.Parse(create.Masked())
	if err != nil {
		return r, nil, plan.BadInput("%s: %w", file, err)
	}
	r = plan.Redefinition{Table: name, DDL: masked.Rewrite(ddl.Name(t.Database, t.Name), nil)}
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
		return r, nil, plan.BadInput("%s is not a statement that the server takes (%v); correct the file", file, err)
	}
	if others > 0 {
		notes = append(notes, fmt.Sprintf("%s has %s, which this plan does not run.", file,
			text.Count(others, "other statement")))
	}
	if masked.Setting(ddl.PathSetting) == "" {
		notes = append(notes,
			fmt.Sprintf("%s gives no keeper_path, so the queue keeps its path and has it written out. "+
				"Add that to the file: a table that is created without it starts from nothing.", file))
	}
	return r, notes, err
}

// explain fills in what an alter job changes, and what follows from that.
func explain(ctx context.Context, c *survey.Cluster, st plan.State, job *plan.Job) error {
	t := st.Source.Tables[0]
	a := altering{Cluster: c, state: st, queue: st.Source, table: t, job: job}
	var err error
	if a.present, err = ddl.Parse(t.DDL); err != nil {
		return err
	}
	if a.next, err = ddl.Parse(job.Alteration.DDL); err != nil {
		return err
	}
	if a.revealed, err = vet.Statement(ctx, c, *job, job.Tables[0], t.Address); err != nil {
		return err
	}
	for _, part := range []func(context.Context) error{
		a.format, a.trial, a.columns, a.engine, a.settings, a.views, a.wayBack,
	} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	return nil
}

// altering is one tree's alter job, with its first table.
type altering struct {
	*survey.Cluster
	state plan.State
	queue s3queue.Queue
	table s3queue.Table
	job   *plan.Job
	// present and next have their secrets hidden. revealed is next with them.
	present, next, revealed *ddl.Create
}

// format finds a misspelt name, which the server would take for a session token.
func (a altering) format(ctx context.Context) error {
	file, before, after := a.job.Alteration.File, a.present.Format(), a.next.Format()
	switch {
	case after == "" && before != "":
		return plan.BadInput("%s names no format where %s has %s; check its spelling, or write 'auto'",
			file, a.table.FullName(), before)
	case after == "" || after == before || after == "auto":
		return nil
	}
	known, err := a.Replica(a.table.Address).ReadsFormat(ctx, after)
	if err == nil && !known {
		return plan.BadInput("%s names the format %s, which the server cannot read; see system.formats", file, after)
	}
	return err
}

// trial finds the settings and columns that the server would reject at prepare.
func (a altering) trial(ctx context.Context) error {
	err := a.Replica(a.table.Address).TryDefinition(ctx, a.table, a.revealed)
	if clickhouse.Faults(err) {
		return plan.BadInput("%s is not a statement that the server takes (%v); correct the file",
			a.job.Alteration.File, err)
	}
	if clickhouse.Rejected(err) {
		return plan.Refuse("Give our user what that message asks for", "our user could not create the new %s (%v)",
			a.table.FullName(), err)
	}
	return err
}
