package op

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/s3queue"
)

// This file has the servers try an alter's new definition, and puts into words how it differs from the present one.

// comparison is how a tree's tables differ from a definition.
type comparison struct {
	differences, effects []string
	// secrets is Present if the definition has new ones, and Unknown if the tables' own cannot be seen.
	secrets s3queue.Presence
}

// compareTree gives the differences of the first table that has any. defined has the file's secrets.
func compareTree(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, job plan.Job, defined *ddl.Create, rotates bool,
) (out comparison, err error) {
	job.Alteration = new(*job.Alteration)
	a := altering{Cluster: c, queue: q, job: &job}
	if a.next, err = ddl.Parse(job.Alteration.DDL); err != nil {
		return out, err
	}
	for i := 0; i < len(q.Tables) && len(out.differences) == 0; i++ {
		a.table, job.Alteration.Effects = q.Tables[i], nil
		if a.present, err = ddl.Parse(a.table.DDL); err != nil {
			return out, err
		}
		if err := a.columns(ctx); err != nil {
			return out, err
		}
		if before, after := a.present.Arguments(), a.next.Arguments(); before != after {
			a.differs("~ engine: %s -> %s", before, after)
		}
		if out.secrets, err = a.newSecrets(ctx, defined, rotates); err != nil {
			return out, err
		} else if out.secrets == s3queue.Present {
			a.differs("~ secrets: those in the file")
		}
		a.settings()
		if i > 0 && len(job.Alteration.Differences) > 0 {
			a.differs("(on %s; the table on %s is as the file defines it)", a.table.Host, q.Tables[0].Host)
		}
		out.differences, out.effects = job.Alteration.Differences, job.Alteration.Effects
	}
	return out, nil
}

// newSecrets looks for a secret in the file that the table does not have.
func (a altering) newSecrets(ctx context.Context, defined *ddl.Create, rotates bool) (s3queue.Presence, error) {
	writesOne := slices.ContainsFunc(defined.Secrets(), func(secret string) bool {
		return !strings.Contains(secret, ddl.Hidden)
	})
	switch {
	case rotates && !writesOne:
		return s3queue.Absent, fault.BadInput("--rotate-secrets needs the new secret of %s written out in %s",
			a.table.FullName(), a.job.Alteration.File)
	case rotates:
		return s3queue.Present, nil
	case !writesOne:
		return s3queue.Absent, nil
	}
	present, err := a.Reveal(ctx, a.table.Address, a.table.UUID, a.table.DDL)
	if _, isHidden := errors.AsType[*clickhouse.Unrevealed](err); isHidden {
		return s3queue.Unknown, nil
	} else if err != nil {
		return s3queue.Unknown, err
	}
	if filled, unfit := defined.Fill(present); unfit == nil &&
		slices.Equal(sorted(present.Secrets()), sorted(filled.Secrets())) {
		return s3queue.Absent, nil
	}
	return s3queue.Present, nil
}

// explain fills in what an alter job changes, and what follows from that.
func explain(ctx context.Context, c *survey.Cluster, st plan.State, job *plan.Job, compared comparison) error {
	t := st.Source.Tables[0]
	job.Alteration.Differences, job.Alteration.Effects = compared.differences, compared.effects
	a := altering{Cluster: c, state: st, queue: st.Source, table: t, job: job, secrets: compared.secrets}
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
	for _, part := range []func(context.Context) error{a.format, a.trial, a.rows, a.views, a.wayBack} {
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
	// secrets is that of the comparison.
	secrets s3queue.Presence
}

// format finds a misspelt name, which the server would take for a session token.
func (a altering) format(ctx context.Context) error {
	file, before, after := a.job.Alteration.File, a.present.Format(), a.next.Format()
	switch {
	case after == "" && before != "":
		return fault.BadInput("%s names no format where %s has %s; check its spelling, or write 'auto'",
			file, a.table.FullName(), before)
	case after == "" || after == before || after == "auto":
		return nil
	}
	known, err := a.Replica(a.table.Address).ReadsFormat(ctx, after)
	if err == nil && !known {
		return fault.BadInput("%s names the format %s, which the server cannot read; see system.formats", file, after)
	}
	return err
}

// trial finds the settings and columns that the server would reject at prepare.
func (a altering) trial(ctx context.Context) error {
	err := a.Replica(a.table.Address).TryDefinition(ctx, a.table, a.revealed)
	if clickhouse.Faults(err) {
		return fault.BadInput("%s is not a statement that the server takes (%v); correct the file",
			a.job.Alteration.File, err)
	}
	if clickhouse.Rejected(err) {
		return fault.Refuse("Give our user what that message asks for", "our user could not create the new %s (%v)",
			a.table.FullName(), err)
	}
	return err
}

func (a altering) differs(format string, args ...any) {
	a.job.Alteration.Differences = append(a.job.Alteration.Differences, fmt.Sprintf(format, args...))
}

func (a altering) follows(format string, args ...any) {
	a.job.Alteration.Effects = append(a.job.Alteration.Effects, fmt.Sprintf(format, args...))
}

func (a altering) columns(ctx context.Context) error {
	replica := a.Replica(a.table.Address)
	before, err := replica.Columns(ctx, a.present)
	if err != nil {
		return err
	}
	after, err := replica.Columns(ctx, a.next)
	if err != nil || slices.Equal(before, after) {
		return err
	}
	var keptBefore, keptAfter []string
	for _, c := range before {
		if now, kept := clickhouse.FindColumn(after, c.Name); !kept {
			a.differs("- column %s %s", c.Name, c.Definition())
		} else if keptBefore = append(keptBefore, c.Name); now != c {
			a.differs("~ column %s: %s -> %s", c.Name, c.Definition(), now.Definition())
		}
	}
	for _, c := range after {
		if _, isOld := clickhouse.FindColumn(before, c.Name); isOld {
			keptAfter = append(keptAfter, c.Name)
		} else {
			a.differs("+ column %s %s", c.Name, c.Definition())
		}
	}
	if !slices.Equal(keptBefore, keptAfter) {
		a.differs("~ order of columns: %s", strings.Join(keptAfter, ", "))
	}
	fate := "fails, until you mend it and run plan retry"
	if a.queue.Mode == s3queue.Ordered {
		fate = "fails, and an ordered queue cannot retry it once a watermark has passed it"
	}
	a.follows("Every object that is written from now on must fit the table that reads it. One that does not %s.", fate)
	return nil
}

// rows runs both definitions on real objects.
func (a altering) rows(ctx context.Context) error {
	if format := a.next.Format(); format != "" && !strings.EqualFold(format, a.queue.Metadata.Format) {
		a.follows("Every object that is unread at the cutover is read as %s.", format)
	}
	if a.secrets == s3queue.Unknown {
		a.follows("The queue gets the secrets in the file. The server hides its present ones.")
	}
	judge := vet.Judge{Cluster: a.Cluster, ProvesAccess: a.secrets != s3queue.Absent}
	verdict, err := judge.Change(ctx, *a.job, a.state)
	a.job.Evidence, a.job.Alteration.Effects = verdict.Evidence, append(a.job.Alteration.Effects, verdict.Effects...)
	return err
}

// wayBack warns of a rollback that the statements alone would keep from running.
func (a altering) wayBack(context.Context) error {
	switch after := s3queue.Declared(a.next.Setting); {
	case a.present.ReadsWhatIsMovedBy(a.next):
		a.job.Warnings = append(a.job.Warnings, "Rollback is refused once the cutover has committed: "+
			"the old glob matches the objects that the successor moves to "+a.next.MovePrefix()+"/.")
	case a.queue.Mode == s3queue.Unordered && after.KeepsObjects() && !a.queue.Metadata.KeepsObjects():
		a.job.Warnings = append(a.job.Warnings,
			"Rollback is refused while the bucket holds objects that the successor "+
				"has read and kept: the old table would in time read them again.")
	}
	return nil
}

func sorted(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

func (a altering) settings() {
	for _, s := range a.present.SettingChanges(a.next) {
		switch {
		// The path matters only as it resolves.
		case s.Name == ddl.PathSetting && a.job.HasSecondCutover():
		// A drain leaves this setting written out with its default, which is on.
		case s.Name == ddl.DeduplicationSetting &&
			ddl.IsOn(cmp.Or(s.Before, "1")) == ddl.IsOn(cmp.Or(s.After, "1")):
		case s.Before == "":
			a.differs("+ setting %s = %s", s.Name, s.After)
		case s.After == "":
			a.differs("- setting %s = %s", s.Name, s.Before)
		default:
			a.differs("~ setting %s: %s -> %s", s.Name, s.Before, s.After)
		}
	}
	if !maps.Equal(a.present.Clauses(), a.next.Clauses()) {
		a.differs("~ the statement's other clauses")
	}
	if before, after := a.present.Comment(), a.next.Comment(); before != after {
		a.differs("~ comment: %q -> %q", before, after)
	}
	if after := cmp.Or(a.next.Setting("after_processing"), "keep"); after != cmp.Or(a.queue.Metadata.AfterProcessing,
		"keep") {
		a.follows("after_processing = '%s' holds for the objects that are read from the cutover on. "+
			"Those read before stay as they are.", after)
	}
	if a.queue.Failed > 0 {
		a.follows("The queue has given up on %s. "+
			"To have them tried again afterwards: %s",
			text.Count(a.queue.Failed, "file"), RetryAfterAlter(*a.job))
	}
}

func (a altering) views(ctx context.Context) error {
	for _, t := range a.queue.Tables {
		if same, err := a.Replica(t.Address).SameColumns(ctx, a.present, a.next); same || err != nil {
			return err
		}
		fits, err := a.Replica(t.Address).FitViews(ctx, t, a.next)
		if err != nil {
			return err
		}
		for _, fit := range fits {
			a.advise(fit)
		}
	}
	return nil
}

// advise says each thing once, since the replicas' views are as a rule the same.
func (a altering) advise(fit clickhouse.ViewFit) {
	add := func(list *[]string, format string, args ...any) {
		if line := fmt.Sprintf(format, args...); !slices.Contains(*list, line) {
			*list = append(*list, line)
		}
	}
	view, alteration := text.SQLName(fit.Database, fit.Name), a.job.Alteration
	var unread []string
	for _, c := range fit.Unread {
		unread = append(unread, text.SQLIdentifier(c.Name))
	}
	query := fit.Query.Selecting(a.table.Database, a.table.Name, unread)
	if len(unread) > 0 && (query == "" || (fit.Target == "" && len(fit.Lacking) > 0)) {
		add(&alteration.Effects, "The view %s goes on without %s. "+
			"If it should use that, add it to this query afterwards:\nALTER TABLE %s MODIFY QUERY %s",
			view, strings.Join(unread, ", "), view, fit.Query)
		return
	}
	for i := 0; fit.Target != "" && i < len(fit.Lacking); i++ {
		add(&alteration.Afterwards, "ALTER TABLE %s ADD COLUMN %s %s", fit.Target,
			text.SQLIdentifier(fit.Lacking[i].Name), fit.Lacking[i].Type)
	}
	if len(unread) > 0 {
		add(&alteration.Afterwards, "ALTER TABLE %s MODIFY QUERY %s", view, query)
	}
}

// RetryAfterAlter is the command that an Alteration's Effects may name. A plan file stores those as plain text.
func RetryAfterAlter(job plan.Job) text.Command {
	return text.Keepermig("plan retry --table " + text.Shell(job.Name()) + " -o retry.json")
}
