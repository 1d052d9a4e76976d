package audit

import "time"

// JobSummary is what a journal says of one job in the end.
type JobSummary struct {
	// Stage is empty if the job was last heard of in Step, as after a kill or a run of the first release.
	Stage, Step string
	// Result is that of the last run that had something to say of the job.
	Result string
	// Paused is how long the last run that stopped its queue did so.
	Paused time.Duration
	// Finished is set for a job that leaves no trace on the cluster, once it is done.
	Finished bool

	draining time.Time
}

// Summary holds the jobs by their numbers.
type Summary map[int]JobSummary

// Add takes the next line of the journal in.
func (s Summary) Add(e Entry) {
	job := s[e.Job]
	switch e.Event {
	case StepStarted:
		job.Stage, job.Step, job.Result = "", e.Step, ""
		if e.Step == "drain" {
			job.draining = e.Time
		}
	case StepEnded:
		job.Result = e.Result
		// The steps' times stand in until the run says what it measured.
		if endsPause(e.Step) && !job.draining.IsZero() {
			job.Paused, job.draining = e.Time.Sub(job.draining), time.Time{}
		}
	case JobLeft:
		job.Stage, job.Result = e.Stage, e.Result
		if e.Paused > 0 {
			job.Paused = e.Paused
		}
	case JobFinished:
		job.Finished = true
	default:
		return
	}
	s[e.Job] = job
}

// Finished holds the numbers of the jobs that are.
func (s Summary) Finished() map[int]bool {
	finished := map[int]bool{}
	for number, job := range s {
		finished[number] = job.Finished
	}
	return finished
}
