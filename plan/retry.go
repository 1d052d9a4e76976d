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
		job.Tables, job.Size = tablesOf(s, q), f.Usage
		job.Rule = &Rule{Code: s3queue.FailedFiles, Match: match, UpToZxid: f.UpToZxid}
		job.Warnings = []string{
			"Rows that the server inserted from a file before it failed arrive again when the file is read.",
		}
		if slices.ContainsFunc(q.Tables, inReplicated) && q.Processing > 0 {
			job.Warnings = append(job.Warnings,
				"In a Replicated database the stop also deletes claims that have no owner. The journal records them.")
		}
		job.Evidence = job.Grounds(job.Locate(s)).Why
		p.Jobs = append(p.Jobs, job)
	}
	return p.finish(s)
}
