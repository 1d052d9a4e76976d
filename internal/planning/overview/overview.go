// Package overview gives each job of a plan a row, which is how the plan, the dry run, the status and the audit open.
//
// It may import plan, op, s3queue, keeper and the base, cluster and planning packages, and runs no plan.
package overview

import (
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Row is one job.
type Row struct {
	Job   plan.Job
	Stage string
	// Paused is the pause that was measured, if one was. Otherwise the row has the one to expect.
	Paused time.Duration
	// More fills the caller's own columns.
	More []string
}

// Cells returns the table's head and rows. more names the caller's own columns.
func Cells(rows []Row, more ...string) [][]string {
	cells := [][]string{append([]string{"QUEUE", "WORK", "ZNODES", "STAGE", "PAUSE"}, more...)}
	var jobs []plan.Job
	for _, r := range rows {
		jobs = append(jobs, r.Job)
	}
	labels := Labels(jobs)
	for i, r := range rows {
		cells = append(cells,
			append([]string{labels[i], op.Decode(r.Job).Describe().Label, text.Number(r.Job.Size.Nodes), r.Stage,
				r.pause()}, r.More...))
	}
	return cells
}

// Name is the job's queue, or its tree if it has no table.
func Name(job plan.Job) string {
	if len(job.UsedBy) > 0 {
		return job.UsedBy[0]
	}
	return job.Name()
}

// Labels names each job. Where the shards of a queue have a tree each, it adds a replica.
func Labels(jobs []plan.Job) []string {
	firstTree, sharded := map[string]s3queue.Location{}, map[string]bool{}
	for _, job := range jobs {
		if first, seen := firstTree[Name(job)]; !seen {
			firstTree[Name(job)] = job.Source
		} else if first != job.Source {
			sharded[Name(job)] = true
		}
	}
	labels := make([]string, len(jobs))
	for i, job := range jobs {
		labels[i] = Name(job)
		if sharded[Name(job)] && len(job.Tables) > 0 {
			labels[i] += " on " + job.Tables[0].Host
		}
	}
	return labels
}

func (r Row) pause() string {
	switch {
	case r.Paused > 0:
		return text.Duration(r.Paused)
	case !r.Job.Stops():
		return "none"
	}
	return "about " + text.Duration(r.Job.ExpectedPause().Round(time.Second))
}

// IsFleet reports whether the jobs are for several queues, whose details are too many to show unasked.
func IsFleet(jobs []plan.Job) bool {
	return slices.ContainsFunc(jobs, func(job plan.Job) bool { return Name(job) != Name(jobs[0]) })
}

// Remarks gathers what is said of the jobs, so that what holds for many stands once.
type Remarks struct {
	said     []remark
	of       map[remark][]string
	commands []text.Command
}

type remark struct{ kind, words string }

// Add notes a remark of some kind, such as a warning, unless it is empty.
func (r *Remarks) Add(job plan.Job, kind string, words text.Hint) {
	key := remark{kind, words.Text}
	if words.IsZero() || slices.Contains(r.of[key], Name(job)) {
		return
	}
	if r.of == nil {
		r.of = map[remark][]string{}
	}
	if r.of[key] == nil {
		r.said, r.commands = append(r.said, key), append(r.commands, words.Commands...)
	}
	r.of[key] = append(r.of[key], Name(job))
}

// Write gives each remark with the queues that it holds for.
func (r *Remarks) Write(p *layout.Page) {
	for _, said := range r.said {
		p.Blank()
		p.Paragraph("", text.Some(r.of[said], 3)+":")
		p.Hint("  "+said.kind+": ", text.Hint{Text: said.words, Commands: r.commands})
	}
}

// Alteration says what an alter job changes, and what follows from that. It says nothing of any other job.
func Alteration(p *layout.Page, job plan.Job) {
	if job.Alteration == nil {
		return
	}
	p.Paragraph("  ", "Difference:")
	for _, difference := range job.Alteration.Differences {
		p.Paragraph("    ", difference)
	}
	for _, effect := range job.Alteration.Effects {
		words, statement, hasStatement := strings.Cut(effect, "\n")
		p.Hint("  Effect: ", text.Hint{Text: words, Commands: []text.Command{op.RetryAfterAlter(job)}})
		if hasStatement {
			p.Statement("    ", statement+";")
		}
	}
}

// Afterwards gives the statements that let an altered queue's views use its new columns.
func Afterwards(p *layout.Page, job plan.Job) {
	if job.Alteration == nil || len(job.Alteration.Afterwards) == 0 {
		return
	}
	where := "on each replica"
	if job.Replication != nil {
		where = "on one replica"
	}
	p.Paragraph("  ", "To pass the new columns on, run this "+where+" after the cutover. "+
		"A rollback then needs the old query back.")
	for _, statement := range job.Alteration.Afterwards {
		p.Statement("    ", statement+";")
	}
}
