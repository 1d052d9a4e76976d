package plan

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/s3queue"
)

// permitted covers every table on either tree, since an undo acts on those too.
func (c checker) permitted() error {
	return Permitted(slices.Concat(c.st.Source.Tables, c.st.Target.Tables))
}

// Permitted returns a *Refusal if a server has shown that a statement on one of the tables would fail.
func Permitted(tables []s3queue.Table) error {
	for _, t := range tables {
		switch {
		case len(t.Obstacles) > 0 && len(t.MissingGrants) > 0:
			return Refuse(t.Obstacles[0].Remedy+". It needs grants too. "+fault.HaveGranted(t.MissingGrants), "%s",
				t.Obstacles[0].Cause)
		case len(t.Obstacles) > 0:
			return Refuse(t.Obstacles[0].Remedy, "%s", t.Obstacles[0].Cause)
		case len(t.MissingGrants) > 0:
			return Refuse(fault.HaveGranted(t.MissingGrants), "our user lacks grants for %s on %s", t.FullName(),
				t.Host)
		case t.Unrevealed != "":
			return Refuse("Run keepermig where it can read the table's .sql file, "+
				"or give its CREATE statement with --secrets-from FILE, or let the server show secrets",
				"this needs the secrets of %s on %s, which are hidden: %s", t.FullName(), t.Host, t.Unrevealed)
		}
	}
	return nil
}
