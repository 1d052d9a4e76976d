package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Restoration is a backup to be written back.
type Restoration struct {
	Backup
	// Tree is where it goes, which is where it was taken unless From is set. Metadata is its metadata node.
	Tree     s3queue.Location
	Metadata []byte
	Size     s3queue.Usage
	// ForgetHosts are servers that the operator declares gone for good.
	ForgetHosts []string
}

// Restore plans to write a backup back. The survey must cover its tree.
func Restore(s s3queue.Survey, r Restoration) (Plan, error) {
	if r.Purpose == string(s3queue.MissingMetadata) {
		return Plan{}, Refuse("Keep the file as a record only",
			"%s holds a root without metadata. Put back, it would make every CREATE on that path fail", r.File)
	}
	if r.Purpose == string(s3queue.MovedAway) {
		return Plan{}, Refuse("Keep the file as a record only", "%s holds a tombstone, which has no progress", r.File)
	}
	metadata, err := s3queue.ParseMetadata(r.Metadata)
	if err != nil {
		return Plan{}, BadInput("%s is not the backup of a queue: %v", r.File, err)
	}
	switch r.Purpose {
	case string(s3queue.AbandonedClaim):
		return Plan{}, Refuse("Keep the file as a record only",
			"%s holds claims whose owners are gone. Put back, they would stall their files for hours or lose them",
			r.File)
	case string(s3queue.Replay), string(s3queue.Skip):
		return Plan{}, Refuse("Keep the file as a record only; plan skip and plan replay undo each other",
			"%s names the files of a %s", r.File, r.Purpose)
	case PurposeRemainder:
		return Plan{}, Refuse("Restore the earlier backup of this tree, in the same directory",
			"%s holds only what an interrupted deletion had left", r.File)
	}
	if r.Purpose == string(s3queue.Fenced) && r.Open {
		return Plan{}, Refuse("Restore it without --open",
			"%s holds a skeleton with no progress, so a table would read the whole bucket again", r.File)
	}
	if r.From != nil && !r.Whole() {
		return Plan{}, Refuse("Restore a backup of the whole tree",
			"%s holds only what a clean-up removed, which means nothing on another tree", r.File)
	}
	if err := r.opensNoSecondTree(s); err != nil {
		return Plan{}, err
	}
	p, q, kind := newPlan(s), s.Queue(r.Tree), KindRestore
	if r.Reopens(q) {
		kind = KindReopen
	}
	job := p.newJob(kind, s3queue.Queue{Location: r.Tree, Mode: metadata.Mode, RawMetadata: r.Metadata})
	job.Backup, job.Size = &r.Backup, r.Size
	if kind == KindReopen {
		job.Tables, job.LeftBehind = tablesOf(s, q), absent(s, q, r.ForgetHosts)
	}
	if r.Whole() {
		job.Warnings = []string{
			fmt.Sprintf("The backup is from %s. A table created on this tree reads every object that is not in it.",
				text.Time(r.Taken)),
		}
		if !r.Open && r.Purpose == string(s3queue.OrphanTree) {
			job.Warnings = append(job.Warnings, "The orphan was fenced already, "+
				"so an interrupted clean-up may have deleted part of it. Prefer that clean-up's backup.")
		}
		if !r.Open && r.Purpose != string(s3queue.Fenced) {
			job.Warnings = append(job.Warnings,
				"The tree comes back fenced, so no table reads from it, and no later plan opens it. "+
					"If the queue runs nowhere else, plan with --open instead.")
		}
	}
	if r.Whole() && s.SomeKeepsCache() {
		job.Warnings = append(job.Warnings, cacheOutlivesFence)
	}
	if r.From != nil {
		job.Warnings = append(job.Warnings, fmt.Sprintf("Two open trees on one bucket read every file twice. "+
			"No table may read from %s, now or if its Keeper comes back, once one reads from %s.", r.From, r.Tree))
		p.Notes = append(p.Notes, "Once it is restored, create the table on every replica as it was, but with: "+
			job.Settings())
	}
	p.Jobs = append(p.Jobs, job)
	return p.finish(s)
}

// Twins lists the other trees that may have the restored queue's progress. The survey must cover r.Tree.
func (r Restoration) Twins(s s3queue.Survey) (twins []s3queue.Location) {
	if r.From != nil {
		twins = append(twins, *r.From)
	}
	for _, at := range append(twins, r.Tree) {
		if tombstone := s.Queue(at).Tombstone; tombstone != nil {
			twins = append(twins, tombstone.MovedTo)
		}
	}
	return twins
}

func (r Restoration) opensNoSecondTree(s s3queue.Survey) error {
	for _, at := range r.Twins(s) {
		if q := s.Queue(at); r.Open && q.Open && len(q.Tables) > 0 {
			return Refuse("To take the queue to "+r.Tree.String()+", move it: "+
				s3queue.MoveCommand(q.Tables[0].FullName(), r.Tree),
				"%s still runs on %s. Two open trees on one bucket read every file twice", q.Tables[0].FullName(), at)
		}
	}
	return nil
}

// Settings is the clause with which a table uses a restored tree. The server demands these to be as the tree has them.
func (j Job) Settings() string {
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

func (c checker) restorable() error {
	q, b := c.st.Source, c.Backup
	skeleton := q.IsSkeleton()
	switch {
	case !b.Whole() && q.Mode != c.Mode:
		return Refuse("Restore a backup of the whole tree first",
			"%s holds part of a tree in %s mode, and there is none at %s", b.File, c.Mode, c.Source)
	case b.Purpose == string(s3queue.DepartedFiles) && q.Limit > 0 && q.Processed+c.Size.Nodes > q.Limit:
		return Refuse("Raise tracked_files_limit on every replica first",
			"%s would pass its limit, and the server would evict files that are still in the bucket", c.Source)
	case b.Reopens(q) && c.Kind == KindReopen:
		return first(c.hasNoWrongCache, c.unchanged, c.stoppable, c.reopenable, c.members, c.bound, c.permitted)
	case c.Kind == KindReopen && !b.Refills(q):
		return Refuse(
			"Check that --keeper names the ensemble and root that the plan was made with; if it does, make a new plan",
			"%s is not the fenced tree that this plan opens", c.Source)
	case b.Reopens(q):
		return c.stale("%s has been fenced", c.Source)
	case !b.Whole() || b.Refills(q):
		return nil
	case skeleton && b.From != nil:
		return Refuse("Choose another --to-path, or remove it first: "+s3queue.CleanByName(c.Source),
			"%s is a fenced skeleton", c.Source)
	case skeleton && b.Open:
		return Refuse("Restore it fenced, from a migration's backup and without --open",
			"%s is a skeleton whose progress is not in this backup, "+
				"and lifting the fence would make rows arrive twice", c.Source)
	case skeleton:
		return c.sameMetadata(q)
	case len(q.Around) > 0:
		return Refuse("Move that queue first", "%s lies inside another queue's tree, %s", c.Source, q.Around[0])
	case len(q.Tables) > 0:
		return Refuse("Restore is for a tree that is gone. Detach or drop the table on every replica first",
			"%s on %s uses %s, and restore never overwrites a live tree",
			q.Tables[0].FullName(), q.Tables[0].Host, c.Source)
	case q.Hold == nil && q.Children > 0, q.Children > 1 && !c.HoldOn(q).Binding():
		return Refuse("If no table uses it, remove it first: "+s3queue.CleanByName(c.Source)+" --older-than 1s",
			"%s is not empty, and restore never overwrites a tree", c.Source)
	}
	return nil
}

// Refills reports whether the backup is an orphan's, and the tree is what an
// abandoned clean-up left of it. Only missing nodes are then added.
func (b Backup) Refills(q s3queue.Queue) bool {
	return b.From == nil && b.Purpose == string(s3queue.OrphanTree) && q.Mode != "" && q.Created.Before(b.Taken)
}

// Reopens reports whether the tree is the orphan that the backup was taken of, behind a clean-up's fence.
func (b Backup) Reopens(q s3queue.Queue) bool {
	return b.Open && b.Refills(q) && !q.Open && (q.Hold == nil || q.Hold.Peer == nil)
}

// reopenable holds if every table that may be attached behind the fence is one that we will detach.
func (c checker) reopenable() error {
	const cached = "A table takes the files that it skips behind a fence for read, until it is detached"
	s, q := c.st.Survey, c.st.Source
	if len(s.Replicas) == 0 {
		return Refuse("Add each replica with --clickhouse", "no replica was asked whether it has a table on %s. %s",
			c.Source, cached)
	}
	if err := s.Sighted(); err != nil {
		return exported(err)
	}
	for _, t := range q.Tables {
		if !slices.ContainsFunc(c.st.Tables, func(own TableState) bool {
			return own.On.Address == t.Address && own.UUID == t.UUID
		}) {
			return Refuse("Detach it, run this again, and attach it afterwards",
				"%s on %s has been attached to %s since the plan was made. %s", t.FullName(), t.Host, c.Source, cached)
		}
	}
	for _, entry := range slices.Concat(q.Entries(), q.Polling) {
		asked := slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool {
			return r.Wrote(entry) && r.Blind == ""
		})
		if !asked && (!slices.Contains(c.LeftBehind, entry) || slices.Contains(q.Polling, entry)) {
			return Refuse(
				"Add it with --clickhouse, or pass --forget-host "+text.Shell(entry.Host)+" if it is gone for good",
				"%s is registered by %s, which we cannot see. %s", c.Source, entry.Host, cached)
		}
	}
	return nil
}
