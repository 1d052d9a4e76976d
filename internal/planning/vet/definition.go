package vet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/sqlfiles"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
)

// readDefinition reads a table's statement from a file.
func readDefinition(file, database, table string) (*ddl.Create, error) {
	files, err := sqlfiles.Read([]string{file})
	if err != nil {
		return nil, err
	}
	if len(files) != 1 {
		return nil, fmt.Errorf("%s is no longer a file", file)
	}
	d, err := sqlfiles.DefinitionIn(files[0], database, table)
	return d.Create, err
}

// Statement returns the one that a table's successor is made from, with its secrets. It must never be shown or stored.
func Statement(
	ctx context.Context, c *survey.Cluster, job plan.Job, t plan.Table, address string,
) (*ddl.Create, error) {
	switch {
	case job.IsSecondCutover():
		return c.Reveal(ctx, address, t.UUID, t.DDL, job.Definition().File)
	case !job.Redefines():
		return c.Reveal(ctx, address, t.UUID, t.DDL)
	}
	next, err := reread(c.SecretFiles, *job.Alteration, t)
	if err != nil || !next.HasHidden() {
		return next, err
	}
	present, err := c.Reveal(ctx, address, t.UUID, t.DDL)
	if err != nil {
		return nil, err
	}
	if present.Place() != next.Place() {
		return nil, fault.Refuse("Write the secret out in the file",
			"%s gives %s another address, and %s would send its present secret there",
			job.Alteration.File, t.FullName(), ddl.Hidden)
	}
	if next, err = next.Fill(present); err != nil {
		return nil, fault.Refuse("Write the secret out in the file", "%s: %v", job.Alteration.File, err)
	}
	return next, nil
}

// missing is the refusal for a file that is not on this machine.
type missing struct{ error }

func (m missing) Unwrap() error { return m.error }

// reread takes the statement from --secrets-from, or else from where the plan was made.
func reread(secretFiles []string, a plan.Alteration, t plan.Table) (*ddl.Create, error) {
	planned, errPlanned := ddl.Parse(a.DDL)
	present, errPresent := ddl.Parse(t.DDL)
	if err := errors.Join(errPlanned, errPresent); err != nil {
		return nil, err
	}
	read := func(file string) (*ddl.Create, error) {
		create, err := readDefinition(file, t.Database, t.Name)
		if err != nil {
			return nil, err
		}
		return create.With(a.LaterSettings)
	}
	var changed error
	for _, file := range secretFiles {
		// The flag also serves for other tables, and for this one's present secrets.
		switch given, err := read(file); {
		case err != nil:
		case given.Same(planned):
			return given, nil
		case !isLike(given, present):
			changed = hasChanged(file)
		}
	}
	if changed != nil {
		return nil, changed
	}
	switch recorded, err := read(a.File); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		return nil, missing{fault.Refuse("Give the same statement with --secrets-from FILE",
			"the new definition of %s is read again for its secrets (%v)", t.FullName(), err)}
	case err != nil:
		return nil, fault.Refuse("Put the file back as it was, or make a new plan", "the plan is stale: %v", err)
	case !recorded.Same(planned):
		return nil, hasChanged(a.File)
	default:
		return recorded, nil
	}
}

// isLike reports whether a statement is that of the table as it is, however that is spelled.
func isLike(given, present *ddl.Create) bool {
	_, err := present.Reveal(given)
	sameNames := slices.Equal(given.ColumnNames(), present.ColumnNames())
	return err == nil && sameNames &&
		!slices.ContainsFunc(given.SettingChanges(present), func(s ddl.SettingChange) bool {
			return s.Before != "" && s.After != "" && s.After != ddl.Hidden
		})
}

func hasChanged(file string) error {
	return fault.Refuse("Put the file back as it was, or make a new plan",
		"the plan is stale: %s has changed in more than its secrets since the plan was made", file)
}
