package plan

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Tombstone is what the job leaves in place of its old tree. It is nil if no statement could name that path again.
func (j Job) Tombstone() *s3queue.Tombstone {
	if !j.Migrates() || strings.HasSuffix(j.Source.Path, TemporarySuffix) ||
		!slices.ContainsFunc(j.Tables, j.namesSource) {
		return nil
	}
	return &s3queue.Tombstone{Table: j.Name(), MovedTo: j.Target}
}

// namesSource reports whether a new table could name the source's path. None could if the server made that path from
// the old table's UUID.
func (j Job) namesSource(t Table) bool {
	create, err := ddl.Parse(t.DDL)
	return err != nil || !strings.Contains(j.Source.Path, t.UUID) ||
		strings.Contains(create.Setting(ddl.PathSetting), t.UUID)
}

// KeepsSkeleton says why prune must leave a fenced skeleton until a clean-up names it, or "".
// A table that is only hidden could not load on a tombstone.
func (j Job) KeepsSkeleton(st State) string {
	switch {
	case j.KeepFence:
		return "the plan was made with --keep-fence"
	case st.Source.HasForgotten():
		return "a table that a clean-up took from its registry may yet come back"
	case j.HasSecondCutover() || j.IsSecondCutover(): // the queue comes back to its own path
	case st.Survey.SomeHidesOwners():
		return "a server before 25.9 can have a table that no registry shows"
	}
	return ""
}

// mayReplaceTombstone holds for the queue that has left the tombstone. If another queue took the path,
// a table from the old statement would read its own bucket again through that queue's tree.
func (c Checker) mayReplaceTombstone(otherPath text.Hint) error {
	tombstone := c.State.Target.Tombstone
	if c.Copies() && !c.Redefines() && (tombstone.MovedTo == c.Source || tombstone.Table == c.Name()) {
		return nil
	}
	// Removing the tombstone would let an outdated file take the queue back to where it has moved from.
	if c.Redefines() && (tombstone.MovedTo == c.Source || tombstone.Table == c.Name()) {
		return fault.Refuse(otherPath, "the file is out of date. Its keeper_path is the old path of %s, %s, "+
			"and the queue has moved to %s", tombstone.Table, c.Target, c.Source)
	}
	return fault.Refuse(text.Hintf("%s; or remove the tombstone first: %s", otherPath, s3queue.CleanByName(c.Target)),
		"%s is the old path of %s, which has moved to %s", c.Target, tombstone.Table, tombstone.MovedTo)
}
