package keepermig

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/keepermig/keepermig/dryrun"
	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/live"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
)

// The ways in which a run ends short, beside a refusal and a failure that leaves ingestion running.
// Test for them in this order, since either may also hold a refusal.
var (
	// ErrIngestionStopped means that someone must act now: mend the cause, and run Apply or Rollback again.
	ErrIngestionStopped = apply.ErrIngestionStopped
	// ErrStoppedEarly means that ingestion is running, and that the same call goes on.
	ErrStoppedEarly = apply.ErrStoppedEarly
)

// DefaultMaxPause is what a MaxPause of zero means.
const DefaultMaxPause = 5 * time.Minute

// RunOptions say when and how a run may work. The zero value is that of the command with no flag.
type RunOptions struct {
	// Queues chooses some of the plan's. Any other that is found stopped is still got running.
	Queues
	// Through is the last phase to run. By default a migration stops before prune, and any other plan runs whole.
	Through plan.Phase
	// MaxPause is how long one cutover may stop ingestion before it is undone.
	MaxPause time.Duration
	// Window is when cutovers may happen, as in "23:30-02:00 Europe/Berlin". Wait waits for it to open.
	Window string
	Wait   bool
	// Parallel is how many queues are worked on at once. KeepGoing goes on with the others if one fails.
	Parallel  int
	KeepGoing bool
	// FullPace does not yield to Keeper's other clients. MaxRate, if set, caps the znodes a second.
	FullPace bool
	MaxRate  int
	// Vouched is the operator's word for this run. A rollback goes by this alone, and not by the plan's.
	Vouched []plan.Vouch
	// Comment follows the command's name in the journal.
	Comment string
	// Confirm, if set, is asked before anything is changed, and ends the run with its error.
	Confirm func(chosen []plan.Job, through plan.Phase) error
}

// DryRunOptions say which run to foresee, and how to print it.
type DryRunOptions struct {
	RunOptions
	Rollback bool
	// Full gives the steps and their SQL also for several queues.
	Full bool
	// MaxZnodes, if set, is how many znodes a target may hold without a warning.
	MaxZnodes int64
	// Width, if set, is the number of columns to fit.
	Width int
}

// Outcome is what a run has done, whether or not it got to its end.
type Outcome []JobOutcome

// JobOutcome is what a run has done for one job.
type JobOutcome struct {
	Job plan.Job
	// Stage is empty if the last observation does not show it.
	Stage plan.Stage
	// Worked says that the run had something to do, and Arrived that the job has come as far as was asked.
	Worked, Arrived bool
	// Skipped says that it was not chosen, and is here because it was found stopped.
	Skipped bool
	// Paused is how long ingestion was stopped.
	Paused time.Duration
	// IsPaused says that the queue was last seen under a recorded pause, and so reads nothing.
	IsPaused bool
	// Nodes counts what a clean-up has deleted or a restore has written.
	Nodes   int64
	Backups []string
	// Err is why the job got no further, unless that was another job.
	Err error
	// Status is what the last observation shows of the job. Its JSON is that of the command status.
	Status apply.JobStatus
}

// Apply carries a plan out, or goes on with it from wherever it stands.
// In a plan of several queues it leaves one that was rolled back, unless o.Tables has that one's exact name.
// If ctx ends in a cutover, Apply returns only once that is undone or finished.
func (c *Cluster) Apply(ctx context.Context, saved SavedPlan, o RunOptions) (Outcome, error) {
	return c.run(ctx, saved, o, false)
}

// Rollback undoes a migration or an alteration, from any point before prune.
func (c *Cluster) Rollback(ctx context.Context, saved SavedPlan, o RunOptions) (Outcome, error) {
	return c.run(ctx, saved, o, true)
}

// DryRun makes every check that needs no write, and prints each step of a run with its SQL.
func (c *Cluster) DryRun(ctx context.Context, out io.Writer, saved SavedPlan, o DryRunOptions) error {
	files := live.NewFiles(planfile.RunDir(saved.File), saved.Plan)
	options, part, err := c.prepare(saved.Plan, files, o.RunOptions, o.Rollback)
	if err := cmp.Or(err, op.Validate(saved.Plan), c.servers.Require(ctx, live.Needs(saved.Plan))); err != nil {
		return err
	}
	roundTrip := c.servers.RoundTrip(ctx)
	for i := range part.Plan.Jobs {
		part.Plan.Jobs[i].RoundTrip = roundTrip
	}
	preview := live.Preview{Servers: c.servers, Summary: part.Journal(files.Summary()), Undo: o.Rollback}
	return dryrun.Run(ctx, out, preview, part.Plan.ForRun(o.Rollback, o.Vouched), dryrun.Options{
		Through: options.Through, Rollback: o.Rollback, Gentle: !o.FullPace, MaxRate: o.MaxRate,
		MaxZnodes: o.MaxZnodes, Brief: overview.IsFleet(part.Plan.Jobs) && !o.Full, Width: o.Width,
	})
}

func (c *Cluster) run(ctx context.Context, saved SavedPlan, o RunOptions, isRollback bool) (Outcome, error) {
	log, files := c.servers.Log, live.NewFiles(planfile.RunDir(saved.File), saved.Plan)
	options, part, err := c.prepare(saved.Plan, files, o, isRollback)
	if err := cmp.Or(err, op.Validate(saved.Plan)); err != nil {
		return nil, err
	}
	// Whichever servers were given may show that ingestion is stopped, and that must be said first.
	missing := c.servers.Require(ctx, live.Needs(saved.Plan))
	if len(c.servers.Keepers) == 0 && (len(c.servers.Replicas) == 0 || !live.HasTables(saved.Plan)) {
		return nil, missing
	}
	if o.Confirm != nil {
		if err := o.Confirm(part.Plan.Jobs, options.Through); err != nil {
			return nil, err
		}
	}
	work := (*apply.Executor).Apply
	if isRollback {
		work = (*apply.Executor).Rollback
	}
	options.RoundTrip = func() time.Duration { return c.servers.RoundTrip(ctx) }
	pace := keeper.Pace{Gentle: !o.FullPace, MaxRate: o.MaxRate, Explain: func(why string) { log.Infof("%s", why) }}
	jobs, err := work(&apply.Executor{
		Plan: saved.Plan, Cluster: live.New(c.servers, files, pace), Journal: files, Host: live.Host{}, Log: log,
		Machine: op.Machine, Options: options,
	}, ctx)
	if missing != nil && err != nil && !errors.Is(err, ErrIngestionStopped) {
		return nil, missing
	}
	outcome := Outcome{}
	for _, job := range jobs {
		outcome = append(outcome, JobOutcome(job))
	}
	return outcome, err
}

// prepare checks the options, and finds the part of the plan that they choose.
func (c *Cluster) prepare(
	p plan.Plan, files *live.Files, o RunOptions, isRollback bool,
) (options apply.Options, part planfile.Part, err error) {
	options = apply.Options{
		Through: cmp.Or(o.Through, p.LastPhase()), MaxPause: cmp.Or(o.MaxPause, DefaultMaxPause), Wait: o.Wait,
		Patience: c.config.Timeout, MaxListing: c.config.MaxListing,
		Parallel: cmp.Or(o.Parallel, 1), KeepGoing: o.KeepGoing, Vouched: o.Vouched, Comment: o.Comment,
	}
	switch {
	case !options.Through.IsValid():
		err = fault.BadInput("--through takes prepare, cutover or prune, not %q", o.Through)
	case options.MaxPause < 0 || o.MaxRate < 0:
		err = fault.BadInput("--max-pause and --max-rate cannot be negative")
	case options.Parallel < 1 || options.Parallel > apply.MaxParallel:
		err = fault.BadInput("--parallel must be from 1 to %d", apply.MaxParallel)
	case o.Wait && o.Window == "":
		err = fault.BadInput("--wait waits for a window, and there is none; add --window, or leave --wait out")
	case o.Window != "":
		options.Window, err = apply.ParseWindow(o.Window)
	}
	if err != nil {
		return options, part, err
	}
	if part, err = planfile.PartOf(p, choice.Choice(o.Queues)); err != nil {
		return options, part, err
	}
	journal := files.Summary()
	options.RolledBack = map[int]bool{}
	for _, number := range part.Numbers {
		options.RolledBack[number] = journal[number].RolledBack
	}
	if !isRollback && overview.IsFleet(p.Jobs) {
		part = part.Without(func(number int, job plan.Job) bool {
			isNamed := slices.ContainsFunc(job.Queues(), func(name string) bool {
				return slices.Contains(o.Tables, name)
			})
			if options.RolledBack[number] && !isNamed {
				c.servers.Log.Infof("%s was rolled back, and is left so; to apply it again, name it with --table",
					job.Name())
			}
			return options.RolledBack[number] && !isNamed
		})
	}
	options.Skip = part.Skip
	return options, part, nil
}
