package op

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// This file makes the job for one backup: a restore or a reopen, whichever the backup and the tree call for.

// Restoration is a backup to be written back.
type Restoration struct {
	plan.Backup
	// Tree is where it goes, which is where it was taken unless From is set. Metadata is its metadata node.
	Tree     s3queue.Location
	Metadata []byte
	Size     s3queue.Usage
	// Registry is the one in the backup.
	Registry s3queue.Registry
	// ForgetHosts are servers that the operator declares gone for good.
	ForgetHosts []string
}

// readBackup verifies a backup and says what restoring it means. A migration's
// backup comes back paused unless open is set, because its queue lives elsewhere.
func readBackup(file string, open bool) (Restoration, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return Restoration{}, err
	}
	backup, err := keeper.OpenBackup(file)
	if err != nil {
		return Restoration{}, fault.BadInput("%w", err)
	}
	local, err := tree.Local(backup)
	r := Restoration{
		Backup:   plan.Backup{File: file, SHA256: backup.SHA256, Taken: backup.Taken, Purpose: backup.Purpose},
		Tree:     s3queue.ParseLocation(backup.Keeper + ":" + backup.Path),
		Metadata: backup.Note, Size: s3queue.Usage{Nodes: backup.Digest.Nodes, Bytes: backup.Digest.Bytes},
	}
	r.Registry = s3queue.Registry(local[s3queue.RegistryNode].Data)
	_, wasOpen := local[s3queue.ProcessingNode]
	r.Open = isWhole(r.Backup) && (open ||
		(wasOpen && (r.Purpose == plan.PurposeManual || r.Purpose == string(s3queue.OrphanTree))))
	return r, err
}

// elsewhere turns a restoration to another Keeper or path, where it is paused unless open is set.
// An empty part stays as it was.
func elsewhere(r Restoration, to s3queue.Location, open bool) (Restoration, error) {
	if to.Path != "" && (!path.IsAbs(to.Path) || path.Clean(to.Path) == "/" || strings.ContainsAny(to.Path, "{}") ||
		strings.ContainsFunc(to.Path, unicode.IsControl)) {
		return r, fault.BadInput("--to-path %s must start with /, name a node, and hold no macro", to.Path)
	}
	from := r.Tree
	r.Tree, r.Open = s3queue.Location{
		Keeper: cmp.Or(to.Keeper, from.Keeper), Path: path.Clean(cmp.Or(to.Path, from.Path)),
	}, isWhole(r.Backup) && open
	if r.Tree != from {
		r.From = &from
	}
	return r, nil
}

// FromSurvey makes the plan that writes the backup as it is, from a survey that covers the tree.
func (r Restoration) FromSurvey(s s3queue.Survey) (plan.Plan, error) {
	p := plan.New(s.Taken)
	job, err := r.job(p.ID, s)
	if err != nil {
		return plan.Plan{}, err
	}
	p.Jobs, p.Notes = append(p.Jobs, job), r.notes(job)
	return checkAndSeal(p, s)
}

func (r Restoration) job(planID string, s s3queue.Survey) (plan.Job, error) {
	metadata, err := s3queue.ParseMetadata(r.Metadata)
	if err != nil {
		err = fault.BadInput("%s is not the backup of a queue: %v", r.File, err)
	}
	if err := cmp.Or(r.isRestorable(), err, r.opensNoSecondTree(s)); err != nil {
		return plan.Job{}, err
	}
	q := s.Queue(r.Tree)
	job := newJob(planID, plan.KindRestore,
		s3queue.Queue{Location: r.Tree, Mode: metadata.Mode, RawMetadata: r.Metadata})
	job.Backup, job.Size, job.Warnings = &r.Backup, r.Size, r.warnings(s, false)
	if reopens(r.Backup, q) {
		job.Kind, job.Tables, job.LeftBehind = plan.KindReopen, tablesOf(s, q), absent(s, q, r.ForgetHosts)
	}
	return job, nil
}

func (r Restoration) notes(job plan.Job) []text.Hint {
	if r.From == nil {
		return nil
	}
	return []text.Hint{
		text.Hintf("Once it is restored, create the table on every replica as it was, but with: %s",
			tableSettings(job)),
	}
}

// unrestorable is an operation whose backup may do harm if it is put back.
type unrestorable interface{ refuseRestore(file string) error }

const keepAsRecord = "Keep the file as a record only"

func (r Restoration) isRestorable() error {
	// An Edit's backup has the code of its Rule for a purpose.
	rule := &plan.Rule{Code: s3queue.Code(r.Purpose)}
	for name, decode := range decoders {
		if op, is := decode(plan.Job{Rule: rule}).(unrestorable); is && name.code == rule.Code {
			if err := op.refuseRestore(r.File); err != nil {
				return err
			}
		}
	}
	switch {
	case r.Purpose == plan.PurposeRemainder:
		return fault.Refuse("Restore the earlier backup of this tree, in the same directory",
			"%s holds only what an interrupted deletion had left", r.File)
	case r.Purpose == string(s3queue.Fenced) && r.Open:
		return fault.Refuse("Restore it without --open",
			"%s holds a skeleton with no progress, so a table would read the whole bucket again", r.File)
	case r.From != nil && !isWhole(r.Backup):
		return fault.Refuse("Restore a backup of the whole tree",
			"%s holds only what a clean-up removed, which means nothing on another tree", r.File)
	}
	return nil
}

func (r Restoration) warnings(s s3queue.Survey, catchesUp bool) (warnings []string) {
	if !isWhole(r.Backup) {
		return nil
	}
	q := s.Queue(r.Tree)
	if !catchesUp && r.Open {
		warnings = append(warnings, fmt.Sprintf("The backup is from %s. It could not be brought up to date, since no "+
			"table of the queue is there to ask. A table created on this tree reads every object that is not in it.",
			text.Time(r.Taken)))
	}
	if r.Tree.EndsInUUID() && len(q.Tables) == 0 {
		warnings = append(warnings, s3queue.UnnamedPathWarning(r.Tree))
	}
	if !r.Open && r.Purpose == string(s3queue.OrphanTree) {
		warnings = append(warnings, "The orphan was fenced already, "+
			"so an interrupted clean-up may have deleted part of it. Prefer that clean-up's backup.")
	}
	switch {
	case r.Open || r.Purpose == string(s3queue.Fenced):
	case q.IsSkeleton():
		warnings = append(warnings, "The progress goes back into a skeleton that a plan has left. That stays fenced.")
	default:
		warnings = append(warnings, "The tree comes back paused, so no table reads from it. Once its tables and "+
			"views are there, plan resume adds what has been read since the backup, and opens it.")
	}
	if s.SomeKeepsCache() {
		warnings = append(warnings, cacheOutlivesFence)
	}
	if r.From != nil {
		warnings = append(warnings, fmt.Sprintf("Two open trees on one bucket read every file twice. "+
			"No table may read from %s, now or if its Keeper comes back, once one reads from %s.", r.From, r.Tree))
	}
	return warnings
}

// twins lists the other trees that may have the restored queue's progress. The survey must cover r.Tree.
func (r Restoration) twins(s s3queue.Survey) (twins []s3queue.Location) {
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
	for _, at := range r.twins(s) {
		if q := s.Queue(at); r.Open && q.Reads() && len(q.Tables) > 0 {
			return fault.Refuse(text.Hintf("To take the queue to %s, move it: %s", r.Tree.String(),
				s3queue.MoveCommand(q.Tables[0].FullName(), r.Tree)),
				"%s still runs on %s. Two open trees on one bucket read every file twice", q.Tables[0].FullName(), at)
		}
	}
	return nil
}
