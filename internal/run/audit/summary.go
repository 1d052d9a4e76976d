package audit

import (
	"slices"
	"time"
)

// JobSummary is what a journal says of one job in the end.
type JobSummary struct {
	// Stage is empty if the job was last heard of in Step, as after a kill or a run of the first release.
	Stage, Step string
	// Result is that of the last run that had something to say of the job, and was not refused after one that worked.
	// Refusal is that of a later run, which has left the job as it was.
	Result, Refusal string
	// Pauses are all the times for which its queue was stopped, in whichever runs, and Paused is their sum.
	Pauses Pauses
	Paused time.Duration
	// Finished is set for a job that leaves no trace on the cluster, once it is done.
	Finished bool
	// RolledBack says that a rollback has taken the job back, and that it has not been applied since.
	RolledBack bool

	// settled is the line with which the last run that worked left the job.
	settled   Entry
	restarted time.Time
}

// Summary holds the jobs by their numbers.
type Summary map[int]JobSummary

// Add takes the next line of the journal in.
func (s Summary) Add(e Entry) {
	if e.Job == 0 {
		return
	}
	job := s[e.Job]
	job.Pauses = job.Pauses.with(e, job.restarted)
	job.Paused = job.Pauses.total(e.Time)
	switch e.Event {
	case StepStarted:
		job.Stage, job.Step, job.Result, job.Refusal = "", e.Step, "", ""
		job.noteDirection(e)
	case Statement:
		if endsPause(e.Step) {
			job.restarted = e.Time
		}
	case StepEnded:
		job.Result = e.Result
	case JobLeft:
		job.leave(e)
	case JobFinished:
		job.Finished = true
	}
	s[e.Job] = job
}

// noteDirection passes over the steps by which either command ends a cutover that the other has begun.
func (j *JobSummary) noteDirection(e Entry) {
	switch {
	case e.Rollback && (e.Step == "swap" || e.Step == "discard"):
		j.RolledBack = true
	case !e.Rollback && !endsPause(e.Step) && e.Step != "confirm":
		j.RolledBack = false
	}
}

func (j *JobSummary) leave(e Entry) {
	if e.Refused && j.settled.Result == OK && (e.Stage == j.settled.Stage || e.Stage == "") {
		j.Stage, j.Result, j.Refusal = j.settled.Stage, OK, e.Result
		return
	}
	j.Stage, j.Result, j.Refusal, j.settled = e.Stage, e.Result, "", e
	if e.Refused {
		j.Refusal = e.Result
	}
}

// Finished holds the numbers of the jobs that are.
func (s Summary) Finished() map[int]bool {
	finished := map[int]bool{}
	for number, job := range s {
		finished[number] = job.Finished
	}
	return finished
}

// Pauses returns those of all the jobs, in the order in which they began.
func (s Summary) Pauses() (all Pauses) {
	for _, job := range s {
		all = append(all, job.Pauses...)
	}
	slices.SortFunc(all, func(a, b Pause) int { return a.From.Compare(b.From) })
	return all
}
