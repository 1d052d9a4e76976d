package apply

import (
	"context"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// Status is where a plan stands.
type Status struct {
	Plan string      `json:"plan"`
	Jobs []JobStatus `json:"jobs"`
	// Next is the command to run, or "" if nothing is left.
	Next  text.Command `json:"next"`
	Notes []text.Hint  `json:"notes,omitempty"`
}

// JobStatus is where one job stands.
type JobStatus struct {
	Queue  string           `json:"queue"`
	Kind   plan.Kind        `json:"kind"`
	Source s3queue.Location `json:"source"`
	Target s3queue.Location `json:"target,omitzero"`
	Stage  plan.Stage       `json:"stage"`
	// Step is the last step that the cluster shows to be done.
	Step     plan.StepName   `json:"step"`
	Replicas []ReplicaStatus `json:"replicas"`
	// Size is as it was when the plan was made.
	Size s3queue.Usage `json:"size"`
	// PauseSeconds is how long the queue has been stopped, or else the sum of the pauses in the journal.
	PauseSeconds         float64 `json:"pause_seconds,omitempty"`
	ExpectedPauseSeconds float64 `json:"expected_pause_seconds"`

	Job plan.Job `json:"-"`
	// rolledBack says that the queue is back on its source, and the rollback has yet to discard the copy.
	rolledBack bool
	// mayBeStopped says that a cutover may have stopped a replica, also one that cannot be seen.
	mayBeStopped bool
}

// IsStopped reports whether some replica does not read, or cannot be seen to after a cutover, other than for a
// recorded pause.
func (j JobStatus) IsStopped() bool { return j.mayBeStopped || j.Ingestion() == protocol.Stopped }

// Heading is the stage by which to tell what comes next.
func (j JobStatus) Heading() plan.Stage {
	if j.rolledBack {
		return plan.Returned
	}
	return j.Stage
}

// Paused is PauseSeconds as a duration.
func (j JobStatus) Paused() time.Duration {
	return time.Duration(j.PauseSeconds * float64(time.Second))
}

// Ingestion is the worst of the replicas', or "" for a job with no table.
func (j JobStatus) Ingestion() (worst protocol.Ingestion) {
	for _, r := range j.Replicas {
		if worst == "" || worst == protocol.Running || worst == protocol.Paused || r.Ingestion == protocol.Stopped {
			worst = r.Ingestion
		}
	}
	return worst
}

// ReplicaStatus is what one replica's queue is doing.
type ReplicaStatus struct {
	Host      string             `json:"host"`
	Table     string             `json:"table"`
	Ingestion protocol.Ingestion `json:"ingestion"`
	Detail    string             `json:"detail"`
}

// ReadStatus works out a plan's status from the cluster. It writes nothing, and
// a replica that is down is reported, not fatal.
func ReadStatus(ctx context.Context, cluster Cluster, journal audit.Summary, p plan.Plan) (Status, error) {
	status := Status{Plan: p.ID, Jobs: []JobStatus{}}
	snapshot := cluster.Look(ctx, p.Jobs, Look{OthersPauses: true})
	for _, away := range snapshot.Away {
		if away.Keeper != "" || len(snapshot.Survey.Replicas) == 0 {
			return status, away.Err
		}
		status.Notes = append(status.Notes, text.Joined(away.Err))
	}
	p = p.WithMembers(snapshot.Survey)
	now := p.Onward(snapshot.Survey)
	for i := range p.Jobs {
		o := protocol.Observe(&now.Jobs[i], snapshot, &protocol.Memory{})
		// The observation itself has found a hidden table, or a Keeper that is not the one meant.
		if len(o.Away) > len(snapshot.Away) {
			if len(p.Groups()) == 1 {
				return status, o.Away[len(snapshot.Away)].Err
			}
			status.Notes = append(status.Notes,
				text.Hintf("the stage of %s may be wrong: %v", o.Job.Name(), o.Away[len(snapshot.Away)].Err))
		}
		if err := o.Job.At(o.State).TreesAreInSight(); err != nil {
			status.Notes = append(status.Notes, text.Hintf("the stage may be wrong: %v", err))
		}
		if journal[i+1].Finished || o.Job.IsSeenDone(o.State) {
			o.Stage = plan.Finished
		}
		job := statusOf(p.Jobs[i], o, journal[i+1].Paused)
		if job.Stage == plan.NotStarted && journal[i+1].RolledBack {
			job.Stage = plan.RolledBack
		}
		status.Jobs = append(status.Jobs, job)
	}
	return status, nil
}

// PlannedStatus is that of a job which has just been planned.
func PlannedStatus(job plan.Job) JobStatus {
	return JobStatus{
		Queue: job.Name(), Kind: job.Kind, Source: job.Source, Target: job.Target, Stage: plan.NotStarted,
		Replicas: []ReplicaStatus{}, Size: job.Size, ExpectedPauseSeconds: job.ExpectedPause().Seconds(), Job: job,
	}
}

func statusOf(job plan.Job, o *protocol.Observed, paused time.Duration) JobStatus {
	if since := o.StoppedSince(); !since.IsZero() && o.MayBeStopped() {
		paused = o.Survey.Taken.Sub(since)
	}
	status := PlannedStatus(job)
	status.Stage, status.Step, status.PauseSeconds = o.Job.Overall(o.Stage), o.Job.Reached(o.State), paused.Seconds()
	status.rolledBack, status.mayBeStopped = o.Job.HoldOn(o.Source).Received, o.MayBeStopped()
	for i, t := range o.Tables {
		ingestion, detail := o.Ingestion(i)
		if halt := o.Halt(i); ingestion == protocol.Running && halt.Cause != "" {
			ingestion, detail = protocol.Stopped, detail+": "+halt.Cause+". To start it, "+halt.Remedy.Text
		}
		status.Replicas = append(status.Replicas, ReplicaStatus{t.Host, t.FullName(), ingestion, detail})
	}
	return status
}
