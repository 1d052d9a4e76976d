package plan

import (
	"fmt"
	"slices"

	"github.com/keepermig/keepermig/s3queue"
)

// Failures is the failed files of one tree that a retry would release.
type Failures struct {
	Tree s3queue.Location
	s3queue.Usage
	// UpToZxid is the newest of their nodes.
	UpToZxid int64
	// PartlyInserted are the files of which some rows may have arrived before they failed.
	PartlyInserted s3queue.Keys
	Vouched        []Vouch
}

// RepeatNoRows returns a *Refusal if a retry would insert rows that have arrived already.
func (f Failures) RepeatNoRows() error {
	if f.PartlyInserted.Count == 0 || slices.Contains(f.Vouched, AcceptRepeatedRows) {
		return nil
	}
	return Refuse("Delete those files' rows from every target, unless the target deduplicates and the objects are "+
		"unchanged. Then add "+AcceptRepeatedRows.Flag(),
		"%s failed after the server had begun to insert its rows, so a retry would repeat some: %s",
		f.PartlyInserted.Size("file"), f.PartlyInserted)
}

// Retry plans to release failed files whose keys match a glob.
func Retry(s s3queue.Survey, match string, failures []Failures) (Plan, error) {
	p := newPlan(s)
	for _, f := range failures {
		q := s.Queue(f.Tree)
		if f.Nodes == 0 {
			p.Notes = append(p.Notes, fmt.Sprintf("No failed file of %s matches.", q.Location))
			continue
		}
		job := p.newJob(KindRelease, q)
		job.Tables, job.Size, job.Vouched = tablesOf(s, q), f.Usage, f.Vouched
		job.Rule = &Rule{Code: s3queue.FailedFiles, Match: match, UpToZxid: f.UpToZxid}
		job.Warnings = []string{
			"Rows that the server inserted from a file before it failed arrive again when the file is read.",
		}
		if slices.ContainsFunc(q.Tables, inReplicated) && q.Processing > 0 {
			job.Warnings = append(job.Warnings,
				"In a Replicated database the stop also deletes claims that have no owner. The journal records them.")
		}
		job.Evidence = job.Grounds(job.Locate(s)).Why
		if f.PartlyInserted.Count > 0 {
			job.Evidence += "; some rows of " + f.PartlyInserted.String() +
				" may have arrived, which the operator accepts"
		}
		p.Jobs = append(p.Jobs, job)
	}
	return p.finish(s)
}
