package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
)

// A lease starts short, because whoever takes over from a killed run must wait it
// out. It doubles whenever it may have lapsed too soon.
const shortestLease, longestLease = time.Second, 16 * time.Second

// restartTolerance allows for a server that gives its uptime in whole seconds.
const restartTolerance = 2 * time.Second

// ErrUnsupported is matched by the error of a statement that the server does not have.
var ErrUnsupported = errors.New("the server does not support it")

// performer has one job's effects, between lines of the journal.
type performer struct {
	e        *Executor
	trees    Trees
	replicas Replicas
	recorder *recorder
	lease    time.Duration

	pause   *pauseClock
	worked  bool
	nodes   int64
	backups []string
}

func newPerformer(e *Executor, job *plan.Job, number int, pause *pauseClock) *performer {
	p := &performer{e: e, lease: shortestLease, pause: pause}
	p.recorder = &recorder{journal: e.Journal, log: e.Log, number: number, queue: job.Name(), label: job.Name()}
	p.recorder.isRollback = e.isRollback
	p.trees, p.replicas = e.Cluster.Open(job, number)
	return p
}

// reopen gives the performer the second cutover that has taken its job's place. The journal keeps the job's number.
func (p *performer) reopen(job *plan.Job) {
	p.trees.Unlock()
	p.trees, p.replicas = p.e.Cluster.Open(job, p.recorder.number)
}

func (p *performer) perform(ctx context.Context, action protocol.Action, o *protocol.Observed) protocol.Result {
	if action.Resumes {
		ctx = context.WithoutCancel(ctx)
	}
	if err := p.recorder.begin(action); err != nil {
		return protocol.Result{Err: err}
	}
	p.worked = p.worked || (action.Step != "" && action.Step != plan.StepCheck)
	failpoint("do:" + string(action.Transition))
	if ctx.Err() != nil {
		return protocol.Result{Err: context.Cause(ctx)}
	}
	switch effect := action.Effect.(type) {
	case protocol.Wait:
		return protocol.Result{Err: p.e.Host.Sleep(ctx, effect.For)}
	case protocol.Vet:
		return protocol.Result{Err: p.replicas.Vet(ctx, effect, o)}
	case protocol.Settle:
		return p.settle(ctx, effect)
	case protocol.AwaitLog:
		return p.awaitLog(ctx, effect, action.Resumes)
	case protocol.Drain:
		return p.drain(ctx, effect)
	case protocol.Send:
		return p.send(ctx, action, effect)
	}
	return p.onTrees(ctx, action, o)
}

// end closes the step that is open, and gives up the locks.
func (p *performer) end(err error) error {
	err = p.recorder.end(err)
	p.trees.Unlock()
	return err
}

func (p *performer) onTrees(ctx context.Context, action protocol.Action, o *protocol.Observed) protocol.Result {
	report := p.trees.Perform(ctx, action.Effect, o, action.Resumes || o.Memory.Began())
	report.KeeperFull = errors.Is(report.Err, keeper.ErrOutOfMemory)
	if report.Backup != "" {
		p.backups = append(p.backups, report.Backup)
	}
	if slices.Contains([]plan.StepName{plan.StepRemove, plan.StepWrite, plan.StepRestore, plan.StepCompare},
		action.Step) {
		p.nodes += report.Nodes
	}
	for _, note := range report.Notes {
		if err := p.recorder.note(note); report.Err == nil {
			report.Err = err
		}
	}
	return report.Result
}

func (p *performer) settle(ctx context.Context, effect protocol.Settle) protocol.Result {
	results := make([]protocol.TableResult, len(effect.Tables))
	p.e.Host.Together(len(results), func(i int) {
		t := effect.Tables[i]
		limited, cancel := p.e.Host.Limit(ctx, p.e.MaxPause+p.e.Patience, errStillRunning)
		defer cancel()
		results[i].Index = t.Index
		if err := p.replicas.Settle(limited, t); err != nil {
			results[i].Err = fmt.Errorf("%s: %w", t.Host, err)
		}
	})
	return protocol.Result{Tables: results}
}

var errStillRunning = errors.New(
	"an earlier statement is still running, as a rule a DETACH that is finishing a file; see system.processes")

func (p *performer) drain(ctx context.Context, effect protocol.Drain) protocol.Result {
	errs := make([]error, len(effect.Replicas))
	p.e.Host.Together(len(errs), func(i int) { errs[i] = p.replicas.Drain(ctx, effect.Side, effect.Replicas[i]) })
	var result protocol.Result
	for i, batches := range effect.Replicas {
		for _, t := range batches.Tables {
			result.Tables = append(result.Tables, protocol.TableResult{Index: t.Index, Err: errs[i]})
		}
	}
	return result
}

var errTooSlow = errors.New("a statement was not answered in time")

func (p *performer) send(ctx context.Context, action protocol.Action, effect protocol.Send) protocol.Result {
	if action.Resumes {
		var cancel context.CancelFunc
		ctx, cancel = p.e.Host.Limit(ctx, p.e.Patience, errTooSlow)
		defer cancel()
	}
	results := make([]protocol.TableResult, len(effect.Scripts))
	p.e.Host.Together(len(results), func(i int) {
		script, result := effect.Scripts[i], &results[i]
		result.Index = script.Table.Index
		for _, s := range script.Statements {
			result.Started, result.Err = p.sendOne(ctx, effect.Under, script, s)
			if errors.Is(result.Err, ErrUnsupported) && s.Instead != nil {
				result.Started, result.Err = p.sendOne(ctx, effect.Under, script, *s.Instead)
			}
			if result.Err != nil {
				break
			}
		}
	})
	p.trees.Idle()
	for _, result := range results {
		if errors.Is(result.Err, protocol.ErrUnanswered) {
			p.e.Log.Warnf("%v", result.Err)
			p.lease = min(2*p.lease, longestLease)
		}
	}
	if action.Resumes && effect.Scripts[0].Statements[0].Verb.MayStart() {
		p.pause.restarted = p.e.Host.Now()
	}
	return protocol.Result{Tables: results}
}

// sendOne takes the lease first and then proves the lock. So a run that takes the
// lock over, and waits for the lease to lapse, knows that nothing more can arrive.
func (p *performer) sendOne(
	ctx context.Context, under protocol.Side, script protocol.Script, s protocol.Statement,
) (time.Time, error) {
	if err := p.recorder.statement(script.Table.Host, s); err != nil {
		return time.Time{}, err
	}
	lease, err := p.replicas.Lease(ctx, script.Table, s, p.lease)
	if err != nil {
		return time.Time{}, err
	}
	defer lease.Close()
	lapses, started := p.e.Host.Now().Add(p.lease), lease.Started()
	if !script.SameStart.IsZero() && started.Sub(script.SameStart).Abs() >= restartTolerance {
		return started, protocol.ErrRestarted
	}
	if err := p.trees.Touch(ctx, under, p.lease); err != nil {
		return started, err
	}
	if p.e.Host.Now().After(lapses) {
		return started, fmt.Errorf("%s: Keeper took over %s to confirm our lock: %w", script.Table.Host, p.lease,
			protocol.ErrUnanswered)
	}
	failpoint("sending:" + s.SQL)
	err = lease.Send(ctx)
	if errors.Is(err, protocol.ErrUnanswered) || (err != nil && ctx.Err() != nil) {
		// It may still be on its way.
		_ = p.e.Host.Sleep(context.WithoutCancel(ctx), lapses.Add(LeaseSlack).Sub(p.e.Host.Now()))
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%s on %s: %w", strings.ToUpper(string(s.Verb)), script.Table.Host, context.Cause(ctx))
	}
	return started, err
}

// pauseClock adds up the time from each stop until ingestion ran again.
type pauseClock struct {
	since, restarted time.Time
	total            time.Duration
}

// observe returns the pause that has just been seen to end, or a length of zero.
func (c *pauseClock) observe(stoppedSince time.Time) (since time.Time, length time.Duration) {
	if stoppedSince.IsZero() && !c.since.IsZero() && c.restarted.After(c.since) {
		since, length = c.since, c.restarted.Sub(c.since)
	}
	c.since, c.total = stoppedSince, c.total+length
	return since, length
}
