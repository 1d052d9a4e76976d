package apply

import (
	"errors"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// recorder writes one job's lines of the journal and the log. A step lasts from
// its first action until an action of another step.
type recorder struct {
	journal Journal
	log     Log
	number  int
	// label is the queue's name in the log, which tells its shards apart.
	queue, label string

	isRollback bool

	step plan.StepName
	// lenient is set while ingestion is put back, when a journal that fails is only reported.
	lenient bool
	// warning and evidence are the last given, which the next action may well repeat.
	warning, evidence string
	// stepped says that a step has begun since the last endJob.
	stepped bool
}

func (r *recorder) append(e audit.Entry) error {
	e.Job, e.Queue, e.Step, e.Rollback = r.number, r.queue, string(r.step), r.isRollback
	err := r.journal.Append(e)
	if err != nil && r.lenient {
		r.log.Warnf("%v; going on, to get ingestion running", err)
		return nil
	}
	return err
}

// begin records that an action is about to have its effect.
func (r *recorder) begin(action protocol.Action) error {
	if !action.Warning.IsZero() && action.Warning.Text != r.warning {
		r.warning = action.Warning.Text
		r.log.Warnf("%s", action.Warning)
	}
	if action.Step != "" && action.Step != r.step {
		if err := r.end(nil); err != nil {
			return err
		}
		r.step = action.Step
		if err := r.append(audit.Entry{Event: audit.StepStarted}); err != nil {
			r.step = ""
			return err
		}
		r.stepped = true
		r.log.Infof("%s: %s", r.label, r.step)
		failpoint("before:" + string(r.step))
	}
	if action.Evidence != "" && action.Evidence != r.evidence {
		r.evidence = action.Evidence
		if err := r.note(Note{Text: EvidencePrefix + action.Evidence}); err != nil {
			return err
		}
	}
	if change, is := action.Effect.(protocol.Change); is && len(change.Claims) > 0 {
		var paths []string
		for _, claim := range change.Claims {
			paths = append(paths, claim.Node)
		}
		return r.note(Note{
			Text: fmt.Sprintf("deleting the claims on files that no replica is reading any more; the first is by "+
				"%s: %v",
				change.Claims[0].Host, paths),
		})
	}
	return nil
}

// end closes the step that is open with a result, and returns that or the journal's failure.
func (r *recorder) end(err error) error {
	if r.step == "" {
		return err
	}
	if err == nil {
		failpoint("after:" + string(r.step))
	}
	journalErr := r.append(audit.Entry{Event: audit.StepEnded, Result: result(err)})
	r.step = ""
	if err != nil {
		return err
	}
	return journalErr
}

// failure closes the step in which an action has failed, and names it in the error.
func (r *recorder) failure(err error) error {
	step := r.step
	if err == nil || r.end(err) == nil || step == "" || refused(err) || errors.Is(err, ErrLockLost) {
		return err
	}
	return fmt.Errorf("%s, step %s: %w", r.queue, step, err)
}

func (r *recorder) statement(host string, s protocol.Statement) error {
	if err := r.append(audit.Entry{Event: audit.Statement, Replica: host, Text: s.SQL}); err != nil {
		return err
	}
	switch {
	case s.Verb.OnView():
		failpoint("rehearsal:" + s.SQL)
	case r.step == plan.StepReady:
		failpoint("ready:" + s.SQL)
	default:
		failpoint("sql:" + s.SQL)
	}
	return nil
}

func (r *recorder) note(n Note) error {
	return r.append(audit.Entry{Event: audit.Record, Text: n.Text, Nodes: n.Nodes})
}

// finish notes a job that leaves no trace on the cluster, which keeps it from running twice.
func (r *recorder) finish() {
	if err := errors.Join(r.end(nil), r.append(audit.Entry{Event: audit.JobFinished})); err != nil {
		r.log.Warnf("%v", err)
	}
}

// endJob notes where a job stands, if the run has anything to say of it.
func (r *recorder) endJob(stage plan.Stage, paused time.Duration, err error) {
	if !r.stepped && err == nil {
		return
	}
	r.stepped = false
	// Only a reader misses this line, and a journal that fails stops the next step.
	_ = r.append(audit.Entry{
		Event: audit.JobLeft, Stage: string(stage), Paused: paused, Result: result(err), Refused: refused(err),
	})
}

// outage notes a pause that has ended. Only a reader misses this line, too.
func (r *recorder) outage(since time.Time, length time.Duration) {
	_ = r.append(audit.Entry{Event: audit.Outage, Since: since.UTC(), Paused: length})
}

func result(err error) string {
	if err != nil {
		return err.Error()
	}
	return audit.OK
}
