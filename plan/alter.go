package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Alteration is a queue's new definition.
type Alteration struct {
	// File is where apply reads the statement again, for its secrets. DDL is the statement with those hidden.
	File string `json:"file"`
	DDL  string `json:"ddl"`
	// Differences are those from the present table, and Effects what follows from them.
	Differences []string `json:"differences,omitempty"`
	Effects     []string `json:"effects,omitempty"`
	// Afterwards are statements for the operator to run, once the queue is altered.
	Afterwards []string `json:"afterwards,omitempty"`
}

// Redefinition is what the operator asks to have altered.
type Redefinition struct {
	// Table is database.name.
	Table string
	// File and DDL are those of the Alteration.
	File, DDL string
	Vouched   []Vouch
}

// temporarySuffix ends the path on which an altered queue runs while its own still holds the way back.
const temporarySuffix = "_altering"

// Targets lists the trees that Alter needs in its survey, beside the sources.
func (r Redefinition) Targets(s s3queue.Survey) (targets []s3queue.Location, err error) {
	queues, err := Select(s, []string{r.Table})
	if err != nil {
		return nil, err
	}
	for _, q := range queues {
		job, err := r.job(&Plan{ID: uuid.NewString()}, s, q)
		if err != nil {
			return targets, err
		}
		targets = append(targets, job.Target)
	}
	return targets, nil
}

// Alter plans to replace a queue by one of another definition. The survey must cover the table's trees and r.Targets.
func Alter(s s3queue.Survey, r Redefinition) (Plan, error) {
	queues, err := Select(s, []string{r.Table})
	if err != nil {
		return Plan{}, err
	}
	p := newPlan(s)
	for _, q := range queues {
		job, err := r.job(&p, s, q)
		if err == nil {
			err = job.movesWith(p.Jobs, q)
		}
		if err != nil {
			return Plan{}, err
		}
		if i := slices.IndexFunc(p.Jobs, func(other Job) bool { return other.Touches(job.Target) }); i >= 0 {
			return Plan{}, Refuse("Give the file's keeper_path a macro that tells them apart, such as {shard}",
				"%s has several trees, and both %s and %s would go to %s",
				r.Table, p.Jobs[i].Source, job.Source, job.Target)
		}
		p.Jobs = append(p.Jobs, job)
	}
	return p.finish(s)
}

func (r Redefinition) job(p *Plan, s s3queue.Survey, q s3queue.Queue) (Job, error) {
	next, err := ddl.Parse(r.DDL)
	if err != nil {
		return Job{}, BadInput("%s: %w", r.File, err)
	}
	if err := cmp.Or(readable(q), r.hasTreeToItself(q), sameObjects(q)); err != nil {
		return Job{}, err
	}
	job := p.newJob(KindAlter, q)
	job.Alteration = &Alteration{File: r.File, DDL: r.DDL}
	job.Vouched = r.Vouched
	for _, t := range tablesOf(s, q) {
		t.Spare = t.Name + ddl.SpareInfix + p.ID[:8]
		target, err := route(&t, t.Replica(s), next.Setting(ddl.PathSetting), job)
		if err != nil {
			return Job{}, err
		}
		if len(job.Tables) > 0 && target != job.Target {
			return Job{}, BadInput("the keeper_path of %s resolves to both %s and %s, "+
				"and replicas that share a tree must go on sharing it",
				r.File, job.Target, target)
		}
		job.Target, job.Tables = target, append(job.Tables, t)
	}
	if job.Returns() && q.HasForgotten() {
		return Job{}, Refuse("Give the file another keeper_path",
			"%s must stay as a fenced skeleton, "+
				"since a table that a clean-up took from its registry may yet come back", q.Location)
	}
	job.Steps, job.Stale = job.ownSteps(), q.AllStale()
	job.Size = s3queue.Usage{Nodes: q.Znodes - job.Stale.Nodes, Bytes: q.Bytes - job.Stale.Bytes}
	job.Warnings = warnings(s, q, job)
	return job, nil
}

func (r Redefinition) hasTreeToItself(q s3queue.Queue) error {
	for _, t := range q.Tables {
		if t.FullName() != r.Table {
			return Refuse("Give each queue a tree of its own first",
				"%s on %s also uses %s, and the tables of a tree must have the same columns and format",
				t.FullName(), t.Host, q.Location)
		}
	}
	return nil
}

// route works out a table's way to the keeper_path that the file gives, and returns the successor's tree.
func route(t *Table, r *s3queue.Replica, written string, job Job) (s3queue.Location, error) {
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
		end, written = job.Source, Migration{}.keeperPath(*t, r, job.Source)
	case followsUUID, end.Path == "/", end != job.Source && strings.ContainsFunc(end.Path, func(r rune) bool {
		return r < ' ' || r == '{' || r == '}'
	}):
		return end, BadInput("the keeper_path of %s must name a node, and %s", job.Alteration.File,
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
	t.SuccessorUUID, t.Return = derived("altered"), &Return{KeeperPath: written, UUID: derived("returned")}
	t.KeeperPath = strings.TrimRight(written, "/") + temporarySuffix
	end.Path += temporarySuffix
	if r.ResolveAgain(t.KeeperPath, identity, end) != end { // a macro's value ends in a slash
		t.KeeperPath = end.String()
	}
	return end, nil
}

func (j Job) validAlteration() bool {
	for _, t := range j.Tables {
		if (t.Return != nil) != j.Returns() || (t.Return != nil && (t.Return.UUID == "" || t.SuccessorUUID == "")) {
			return false
		}
	}
	if j.Alteration == nil {
		return true
	}
	_, err := ddl.Parse(j.Alteration.DDL)
	return err == nil
}
