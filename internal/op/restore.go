package op

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// restore writes a backup back, and never overwrites a node.
type restore struct{ plan.Job }

func init() { register(plan.KindRestore, "", func(j plan.Job) Operation { return restore{j} }) }

func (r restore) hasItsParts() bool { return partsOf(r.Job) == parts{backup: true} }

func (restore) Steps() []plan.Step {
	return slices.Concat(plan.Prepare.Running(plan.StepCheck), plan.Prune.Running(plan.StepRestore))
}

func (r restore) Describe() Description {
	d := Description{
		Label:   string(r.Kind),
		Summary: fmt.Sprintf("Restore %s to %s from %s.", sizeOf(r.Job), where(r.Source), r.Backup.File),
	}
	d.Result = func(nodes int64, _ plan.Stage) string {
		switch {
		case nodes == 0:
			return ""
		case !isWhole(*r.Backup):
			return text.Count(nodes, "znode") + " restored"
		case r.Backup.Purpose == string(s3queue.Fenced):
			return "the fenced skeleton is restored"
		case !r.Backup.Open:
			return "the whole tree is restored, and paused, so a table on it reads nothing until plan resume"
		}
		return "the whole tree is restored"
	}
	if r.Backup.From != nil || (isWhole(*r.Backup) && r.Source.EndsInUUID()) {
		d.TableSettings = tableSettings(r.Job)
	}
	return d
}

func (r restore) Recipe() protocol.Recipe { return r.writeBack() }

func (r restore) writeBack() protocol.WriteBack {
	b, purpose := *r.Backup, s3queue.Code(r.Backup.Purpose)
	return protocol.WriteBack{
		WholeTree: isWhole(b), Refills: func(q s3queue.Queue) bool { return refills(b, q) },
		Opens: b.Open, ComesBackPaused: isWhole(b) && !b.Open && purpose != s3queue.Fenced,
		// Entries come back only where a clean-up took them. Those of dropped tables
		// would make the tree outlive its next DROP.
		WithRegistry: b.From == nil && (purpose == s3queue.OrphanTree || purpose == s3queue.GhostRegistration),
	}
}

func (r restore) LargestListing(st plan.State) int64 {
	return max(int64(st.Source.LargestDir), r.Size.Nodes)
}

func (r restore) Check(st plan.State) error {
	c := r.At(st)
	return c.MayGoOn(func() error { return fitsTree(c) }, func() error { return overwritesNothing(c) })
}

// CheckRollback refuses if there is a sign that the restore has run.
func (r restore) CheckRollback(st plan.State) error {
	q, remedy := st.Source,
		text.Hintf("If no table needs the tree, remove it: %s", s3queue.CleanByName(r.Source).With("--older-than 1s"))
	switch {
	case st.KnownFinished:
		return fault.Refuse(remedy, "the restore of %s is finished, and %s", r.Name(), onlyMigrationsRollBack)
	case isWhole(*r.Backup) && q.Mode != "" && !r.HoldOn(q).Binding() && !q.IsSkeleton() && !reopens(*r.Backup, q):
		return fault.Refuse(remedy, "there is a tree at %s, and %s", r.Source, onlyMigrationsRollBack)
	}
	return nil
}

// fitsTree refuses if the backup is a part of a tree, and the tree that is there cannot take it.
func fitsTree(c plan.Checker) error {
	q, b := c.State.Source, *c.Backup
	switch {
	case !isWhole(b) && q.Mode != c.Mode:
		return fault.Refuse("Restore a backup of the whole tree first",
			"%s holds part of a tree in %s mode, and there is none at %s", b.File, c.Mode, c.Source)
	case b.Purpose == string(s3queue.DepartedFiles) && q.Limit > 0 && q.Processed+c.Size.Nodes > q.Limit:
		return fault.Refuse("Raise tracked_files_limit on every replica first",
			"%s would pass its limit, and the server would evict files that are still in the bucket", c.Source)
	}
	return nil
}

func overwritesNothing(c plan.Checker) error {
	q, b, skeleton := c.State.Source, *c.Backup, c.State.Source.IsSkeleton()
	switch {
	case reopens(b, q):
		return c.StalePlan("%s has been fenced", c.Source)
	case !isWhole(b) || refills(b, q):
		return nil
	case skeleton && b.From != nil:
		return fault.Refuse(text.Hintf("Choose another --to-path, or remove it first: %s",
			s3queue.CleanByName(c.Source)),
			"%s is a fenced skeleton", c.Source)
	case skeleton && b.Open:
		return fault.Refuse("Restore it fenced, from a migration's backup and without --open",
			"%s is a skeleton whose progress is not in this backup, "+
				"and lifting the fence would make rows arrive twice", c.Source)
	case skeleton:
		return c.HasPlannedMetadata(q)
	case len(q.Around) > 0:
		return fault.Refuse("Move that queue first", "%s lies inside another queue's tree, %s", c.Source, q.Around[0])
	case len(q.Tables) > 0:
		if q.Mode != "" {
			return treeIsThere(q.Tables[0].FullName(), q)
		}
		return c.StalePlan("%s on %s has come to %s", q.Tables[0].FullName(), q.Tables[0].Host, c.Source)
	case q.Paused:
		return fault.Refuse(text.Hintf("Choose another --to-path, or use that tree: %s", q.ToResume()),
			"%s is not empty: its queue is %s", c.Source, q.Pause)
	case q.Hold == nil && q.Children > 0, q.Children > 1 && !c.HoldOn(q).Binding():
		return fault.Refuse(text.Hintf("If no table uses it, remove it first: %s",
			s3queue.CleanByName(c.Source).With("--older-than 1s")),
			"%s is not empty, and restore never overwrites a tree", c.Source)
	}
	return nil
}

// isWhole reports whether the backup holds an entire tree.
func isWhole(b plan.Backup) bool {
	switch b.Purpose {
	case plan.PurposeManual, plan.PurposePrepare, plan.PurposePrune, plan.PurposeRollback, string(s3queue.OrphanTree),
		string(s3queue.Fenced):
		return true
	}
	return false
}

// refills reports whether the backup is an orphan's, and the tree is what an
// abandoned clean-up left of it. Only missing nodes are then added.
func refills(b plan.Backup, q s3queue.Queue) bool {
	return b.From == nil && b.Purpose == string(s3queue.OrphanTree) && q.Mode != "" && q.Created.Before(b.Taken)
}

// tableSettings is the clause with which a table uses a restored tree. The server demands these to be as the tree has
// them.
func tableSettings(j plan.Job) string {
	m, _ := s3queue.ParseMetadata([]byte(j.Metadata))
	clause := fmt.Sprintf(
		"SETTINGS %s = %s, mode = '%s', after_processing = %s, tracked_files_limit = %d, tracked_file_ttl_sec = %d",
		ddl.PathSetting, ddl.String(j.Source.String()), m.Mode, ddl.String(cmp.Or(m.AfterProcessing, "keep")), m.Limit,
		m.TTLSeconds)
	switch {
	case m.Mode != s3queue.Ordered:
	case m.Buckets > 0:
		clause += fmt.Sprintf(", buckets = %d", m.Buckets)
	default:
		clause += fmt.Sprintf(", processing_threads_num = %d", m.BucketCount())
	}
	return clause
}
