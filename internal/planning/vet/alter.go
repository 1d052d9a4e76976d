package vet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// redefinition is an alter job that has yet to give a table another definition, or to give it its old one back.
type redefinition struct {
	job   plan.Job
	stage plan.Stage
}

// redefinition notes what stands in the way: a file that has changed, and a view that would break.
func (v *vetting) redefinition(ctx context.Context, t *s3queue.Table, r redefinition) error {
	at := slices.IndexFunc(r.job.Tables, func(planned plan.Table) bool {
		on := planned.Replica(v.survey)
		return on != nil && on.Address == t.Address && planned.FullName() == t.FullName()
	})
	if at < 0 || len(t.MissingGrants)+len(t.Obstacles) > 0 {
		return nil
	}
	planned, incoming := r.job.Tables[at], r.job.Tables[at].DDL
	if !v.intent.Undo {
		incoming = r.job.Alteration.DDL
		if err := v.definitionFile(ctx, t, r, planned); err != nil {
			return err
		}
	}
	next, err := ddl.Parse(incoming)
	if err != nil {
		return err
	}
	present, err := ddl.Parse(t.DDL)
	if err != nil {
		return err
	}
	var fits []clickhouse.ViewFit
	same, err := v.replica.SameColumns(ctx, present, next)
	if err == nil && !same {
		fits, err = v.replica.FitViews(ctx, *t, next)
	}
	if clickhouse.Rejected(err) {
		fits, err = []clickhouse.ViewFit{{Database: t.Database, Name: "*", Doubt: err}}, nil
	}
	for _, fit := range fits {
		if v.intent.Undo || r.job.Vouches(plan.AcceptRowChanges) {
			// A rollback may leave a column as it was before, unless the rehearsal finds values there.
			fit.Unfilled = nil
		}
		if obstacle := misfit(*t, fit, v.intent.Undo); obstacle.Cause != "" {
			t.Obstacles = append(t.Obstacles, obstacle)
		}
	}
	return err
}

// definitionFile needs no file once the successors are there, but a changed one is no longer what the operator wants.
func (v *vetting) definitionFile(
	ctx context.Context, t *s3queue.Table, r redefinition, planned plan.Table,
) (err error) {
	switch {
	case v.intent.StopTag != "":
	case r.stage == plan.Prepared:
		_, err = reread(v.cluster.SecretFiles, *r.job.Alteration, planned)
		if _, isMissing := errors.AsType[missing](err); isMissing {
			err = nil
		}
	default:
		_, err = Statement(ctx, v.cluster, r.job, planned, t.Address)
	}
	if hidden, is := errors.AsType[*clickhouse.Unrevealed](err); is {
		t.Unrevealed = hidden.Error()
		return nil
	}
	if refusal, is := errors.AsType[*fault.Refusal](err); is {
		t.Obstacles = append(t.Obstacles, s3queue.Obstacle{Cause: refusal.Cause, Remedy: refusal.Hint()})
		return nil
	}
	return err
}

// misfit words a view that would break.
func misfit(t s3queue.Table, fit clickhouse.ViewFit, undo bool) s3queue.Obstacle {
	view := fmt.Sprintf("the view %s.%s on %s", fit.Database, fit.Name, t.Host)
	table, columns := "the new "+t.FullName(), "the column "+strings.Join(fit.Changed, " or the column ")
	remedy := "First let the view do without that, with ALTER TABLE " + text.SQLName(fit.Database, fit.Name) +
		" MODIFY QUERY; "
	if undo {
		table, remedy = "the old "+t.FullName(), remedy+"then run this again"
	} else {
		remedy += "or keep the column in the file until a later alter"
	}
	switch {
	case fit.Doubt != nil:
		return s3queue.Obstacle{
			Cause:  fmt.Sprintf("whether %s would work on %s cannot be told: %v", view, table, fit.Doubt),
			Remedy: text.Plain("Mend the view, or let our user DESCRIBE its query and its target"),
		}
	case fit.Broken != nil:
		return s3queue.Obstacle{
			Cause: fmt.Sprintf("%s would break on %s, which lacks %s or has it in another type (%s)",
				view, table, columns, gist(fit.Broken)),
			Remedy: text.Plain(remedy),
		}
	case len(fit.Unfilled) > 0:
		return s3queue.Obstacle{
			Cause: fmt.Sprintf("%s would break on %s: it would no longer fill the column %s of its target, "+
				"and no error would show it",
				view, table, fit.Unfilled[0].Name),
			Remedy: text.Plain(remedy + ". If you mean that, add " + plan.AcceptRowChanges.Flag()),
		}
	}
	return s3queue.Obstacle{}
}

// gist leaves out the query that the server quotes, which is our own probe.
func gist(err error) string {
	message := err.Error()
	if own, is := errors.AsType[*clickhouse.Error](err); is {
		message = own.Message
	}
	for _, quote := range []string{" in scope ", " In scope ", " while processing", " While processing"} {
		message, _, _ = strings.Cut(message, quote)
	}
	return strings.TrimRight(message, ".:")
}
