package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Try proves that our user could attach a table again, and fills in what stands
// in the way. An ATTACH resolves the engine's arguments as its caller: the named
// collection, the credentials, the allowed hosts. The trial does the same in a
// CREATE, which the server rejects at its very last check, so that nothing is made.
//
// The server does not use most secrets before that check. So reveal is called only if the trial fails with placeholders
// for the secrets.
func (r *Replica) Try(ctx context.Context, tag string, t *s3queue.Table, reveal func() (*ddl.Create, error)) error {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return err
	}
	name := ddl.TrialName(t.Database, t.UUID)
	err = r.try(ctx, tag, *t, create, create.Trial(name, t.Location.String()))
	if Rejected(err) && Code(err) != codeAccessDenied && create.HasHidden() {
		revealed, revealErr := reveal()
		var hidden *Unrevealed
		if errors.As(revealErr, &hidden) {
			t.Unrevealed = hidden.Error()
			return nil
		}
		err = revealErr
		if err == nil {
			err = r.try(ctx, tag, *t, revealed, revealed.Trial(name, t.Location.String()))
		}
	}
	return noteDenial(t, err, "could not attach "+t.FullName()+" again")
}

// TryDefinition has the server check the columns and settings of a table's new statement, in a trial CREATE like that
// of Try.
func (r *Replica) TryDefinition(ctx context.Context, t s3queue.Table, revealed *ddl.Create) error {
	trial, err := revealed.DefinitionTrial(ddl.TrialName(t.Database, t.UUID), t.Location.String())
	if err != nil {
		return err
	}
	return r.try(ctx, "", t, revealed, trial)
}

// ErrNoTree means that the server found no tree at the path of a trial CREATE.
var ErrNoTree = errors.New("finds no tree")

func (r *Replica) try(ctx context.Context, tag string, t s3queue.Table, create *ddl.Create, trial string) error {
	name, logged := ddl.TrialName(t.Database, t.UUID), t.DatabaseEngine == s3queue.ReplicatedEngine
	err := r.Exec(ctx, tag, Statement{SQL: trial, Secrets: create.Secrets(), Logged: logged},
		create.IsHivePartitioned())
	switch {
	case Code(err) == codeMetadataMismatch, Code(err) == codeOtherColumns: // 24.8 has a code of its own for columns
		return nil
	case err != nil:
		return err
	}
	// The server has made a tree of its own, which the DROP removes.
	return errors.Join(r.Exec(ctx, tag, Statement{SQL: ddl.Drop(name), Logged: logged}, false),
		fmt.Errorf("%s %w at %s, so %s would start from nothing once attached, and read the whole bucket again; "+
			"check --keeper",
			t.Host, ErrNoTree, t.Location, t.FullName()))
}

// TryKeeper sends a trial CREATE with a path below an ephemeral node, where nothing can be created. It returns nil if
// the server fails on that node. This proves that the server knows the Keeper's name, and that the name means the same
// ensemble to the server as to us.
func (r *Replica) TryKeeper(
	ctx context.Context, tag string, t s3queue.Table, create *ddl.Create, at s3queue.Location,
) error {
	t.Location = at
	err := r.try(ctx, tag, t, create, create.Trial(ddl.TrialName(t.Database, t.UUID), at.String()))
	if err != nil && strings.Contains(strings.ToLower(err.Error()), "no children for ephemerals") {
		return nil
	}
	return err
}

// TryListing fills in what keeps our user from listing a table's objects. A fault
// of the storage itself is left for the listing to report.
func (r *Replica) TryListing(ctx context.Context, t *s3queue.Table, revealed *ddl.Create, format string) error {
	s, err := r.listing(ctx, revealed, "SELECT 1 FROM "+revealed.Listing(format)+" LIMIT 0")
	if err != nil {
		return err
	}
	err = r.query(ctx, readTimeout, s, func(scanner) error { return nil })
	if code := Code(err); code == 0 || code == codeAccessDenied || code == codeReadOnly || code == codeFixedSetting {
		return noteDenial(t, err, "may not list the objects of "+t.FullName())
	}
	return nil
}

// noteDenial is noteRejection for a trial of what our user may do.
func noteDenial(t *s3queue.Table, err error, what string) error {
	return noteRejection(t, err, s3queue.Obstacle{
		Cause:  fmt.Sprintf("our user %s on %s (%v)", what, t.Host, err),
		Remedy: text.Plain("Change our user's profile, or the server's config, as that message asks"),
	})
}

// noteRejection records the server's rejection on the table: as a missing grant if it is one, and otherwise as the
// given obstacle. It returns any other error.
func noteRejection(t *s3queue.Table, err error, obstacle s3queue.Obstacle) error {
	switch {
	case !Rejected(err):
		return err
	case deniedGrant(err) != "":
		t.MissingGrants = append(t.MissingGrants, deniedGrant(err))
	default:
		t.Obstacles = append(t.Obstacles, obstacle)
	}
	return nil
}
