package plan

import (
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// IsPermitted is Permitted for every table on either tree, since an undo acts on those too.
func (c Checker) IsPermitted() error {
	return Permitted(slices.Concat(c.State.Source.Tables, c.State.Target.Tables))
}

// Permitted returns a refusal if a server has shown that a statement on one of the tables would fail.
func Permitted(tables []s3queue.Table) error {
	for _, t := range tables {
		switch {
		case len(t.Obstacles) > 0 && len(t.MissingGrants) > 0:
			return fault.Refuse(t.Obstacles[0].Remedy+". It needs grants too. "+fault.HaveGranted(t.MissingGrants), "%s",
				t.Obstacles[0].Cause)
		case len(t.Obstacles) > 0:
			return fault.Refuse(t.Obstacles[0].Remedy, "%s", t.Obstacles[0].Cause)
		case len(t.MissingGrants) > 0:
			return fault.Refuse(fault.HaveGranted(t.MissingGrants), "our user lacks grants for %s on %s", t.FullName(),
				t.Host)
		case t.Unrevealed != "":
			return fault.Refuse("Run keepermig where it can read the table's .sql file, "+
				"or give its CREATE statement with --secrets-from FILE, or let the server show secrets",
				"this needs the secrets of %s on %s, which are hidden: %s", t.FullName(), t.Host, t.Unrevealed)
		}
	}
	return nil
}

// WithinListing returns a refusal if the tree has a directory above the limit on listings. Zero means no limit.
func WithinListing(q s3queue.Queue, limit int) error {
	if limit == 0 || q.LargestDir <= limit {
		return nil
	}
	return fault.Refuse("If Keeper has the memory for that, raise --max-listing",
		"%s has a directory of %s, above the limit of %s. Listing it is one reply of about %s",
		q.Location, text.Count(q.LargestDir, "znode"), text.Number(limit),
		text.Bytes(int64(q.LargestDir)*BytesPerListedName))
}

// BytesPerListedName is what one child adds to Keeper's reply to a listing.
const BytesPerListedName = 24
