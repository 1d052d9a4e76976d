package pressure

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// surveyLimit is how long a Keeper that may be stalled gets to show its trees.
const surveyLimit = 8 * time.Second

// Request says what to look at.
type Request struct {
	// Live, if not zero, is how long to sample the counters. Otherwise system.metric_log is read for the last Since.
	Since, Live time.Duration
	// Plan, if set, is a migration. The time before its cutover is compared with the time after.
	Plan *plan.Plan
	// NoListing leaves the buckets alone.
	NoListing bool
}

type diagnoser struct {
	Request
	cluster  *survey.Cluster
	replicas []*clickhouse.Replica
	missing  []string
	// miscounts holds the replicas whose count of files to read wrongly includes the files that an ordered queue has
	// already read.
	miscounts map[*clickhouse.Replica]bool
}

// Diagnose collects the counters, judges them and gives advice. It carries on without whatever it cannot read, and
// names that in Missing.
func Diagnose(ctx context.Context, cluster *survey.Cluster, request Request) (Diagnosis, error) {
	d := &diagnoser{Request: request, cluster: cluster, missing: []string{}, miscounts: map[*clickhouse.Replica]bool{}}
	s, down := cluster.AskReplicas(ctx)
	if len(s.Replicas) == 0 {
		return Diagnosis{}, down[0]
	}
	for _, err := range down {
		d.missing = append(d.missing, err.Error())
	}
	for _, note := range s.Notes {
		d.missing = append(d.missing, note.Text)
	}
	for _, r := range s.Replicas {
		d.replicas = append(d.replicas, cluster.Replica(r.Address))
		d.miscounts[cluster.Replica(r.Address)] = r.Traits.OffersReadFiles &&
			slices.ContainsFunc(r.Tables, func(t s3queue.Table) bool { return t.Declared.Mode == s3queue.Ordered })
	}
	cutovers, err := d.cutovers(ctx)
	if err != nil {
		return Diagnosis{}, err
	}
	out := Diagnosis{Cutovers: cutovers}
	var samples []sample
	step := time.Second
	if d.Live > 0 {
		samples, out.Ensembles = d.live(ctx)
	} else if samples, step, err = d.history(ctx); err != nil {
		return out, err
	}
	if ctx.Err() != nil {
		return out, context.Cause(ctx)
	}
	j := judge(samples, step)
	out.Verdict, out.Summary = j.verdict, j.summary()
	out.StepSeconds, out.Series = int(step.Seconds()), j.series()
	out.Windows, out.Signals = j.windows, j.signals()
	if d.Plan != nil {
		comparison, after := compare(samples, step,
			slices.MaxFunc(slices.Collect(maps.Values(cutovers)), time.Time.Compare))
		out.Comparison, out.Verdict, out.Summary = &comparison, after.verdict,
			text.Hintf("Since the cutover: %s", after.summary())
	}
	out.Totals = map[string]float64{}
	for m, value := range sum(samples).of {
		if name, isEvent := strings.CutPrefix(string(m), clickhouse.EventPrefix); isEvent {
			out.Totals[name] = value
		}
	}
	replication, replicated := d.replication(ctx)
	out.Suspects = []Suspect{replication, d.failures(ctx, s, sum(samples)), storage(j)}
	var lagErr error
	var lagging sync.WaitGroup
	lagging.Go(func() { out.Lag, lagErr = d.lags(ctx) })
	out.Survey = d.trees(ctx, s)
	lagging.Wait()
	if lagErr != nil {
		d.miss("the queues' lag: " + lagErr.Error())
	}
	out.overrule(lagErr)
	out.Queues = rank(out.Survey, out.Lag, roundTrip(samples), replicated)
	out.Options, out.Missing = options(out, cluster.KeeperNames()), d.missing
	return out, nil
}

// cutovers returns the time of each job's cutover. That is when the new tree got its processing node, so no journal is
// needed.
func (d *diagnoser) cutovers(ctx context.Context) (map[s3queue.Location]time.Time, error) {
	if d.Plan == nil {
		return nil, nil
	}
	if len(d.Plan.Jobs) == 0 || !d.Plan.Jobs[0].Migrates() {
		return nil, fault.BadInput("--plan must be a migration")
	}
	opened := map[s3queue.Location]time.Time{}
	for _, job := range d.Plan.Jobs {
		client, err := d.cluster.Keeper(ctx, job.Target.Keeper)
		if err != nil {
			return nil, err
		}
		stat, err := client.Tree(job.Target.Path).Stat(ctx, s3queue.ProcessingNode)
		if errors.Is(err, keeper.ErrNoNode) {
			d.miss("the cutover of " + job.Name() + ", which has not happened, was rolled back, or left it paused")
			continue
		} else if err != nil {
			return nil, err
		}
		opened[job.Target] = stat.Created
	}
	if len(opened) == 0 {
		return nil, fault.BadInput("%s has not been cut over, so there is nothing to compare; see %s",
			d.Plan.Jobs[0].Name(), text.Keepermig("status PLAN"))
	}
	return opened, nil
}

// trees reads the queues' trees. If Keeper cannot be read, it returns what the replicas alone can tell.
func (d *diagnoser) trees(ctx context.Context, replicas s3queue.Survey) s3queue.Survey {
	limited, cancel := context.WithTimeoutCause(ctx, surveyLimit, fmt.Errorf("no answer within %s", surveyLimit))
	defer cancel()
	scope := survey.Scope{
		AllTables: true, Depth: tree.Glance, Checkup: survey.CheckCaches,
		Criteria: s3queue.Criteria{OlderThan: s3queue.OrphanAge},
	}
	s := replicas
	err := d.cluster.ReadScope(limited, &s, scope)
	if err != nil {
		d.missing = append(d.missing, "the queues' trees: "+err.Error())
		s = replicas
		scope.Checkup = survey.NoCheckup
		_ = (&survey.Cluster{}).ReadScope(ctx, &s, scope) // with no Keeper it does no I/O
	} else if len(d.cluster.KeeperNames()) == 0 {
		d.missing = append(d.missing, "the queues' trees and the Keeper members, since no --keeper was given")
	} else if len(d.cluster.Keepers) == 0 && d.Live > 0 {
		d.missing = append(d.missing, "the Keeper members, since no --keeper was given")
	}
	return s
}

func (d *diagnoser) replication(ctx context.Context) (Suspect, map[string]int64) {
	const deep = 100
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	suspect, tables := Suspect{"replication", RuledOut, "there is no replicated table"}, map[string]int64{}
	deepest := int64(-1)
	for _, r := range d.replicas {
		all, err := r.Replication(ctx)
		if err != nil {
			d.missing = append(d.missing, r.Address+" did not give system.replicas")
			suspect.Ruling, suspect.Detail = NotChecked, "system.replicas could not be read"
		}
		for _, one := range all {
			tables[one.Keeper] = max(tables[one.Keeper], one.Tables)
			if one.Deepest > deepest {
				deepest, suspect.Detail = one.Deepest,
					fmt.Sprintf("the longest replication queue has %s entries, in %s",
						text.Number(one.Deepest), one.Table)
			}
		}
	}
	if deepest >= deep {
		suspect.Ruling = RuledIn
	}
	return suspect, tables
}

// failures checks whether many files fail. It uses the queue logs if they exist, and the servers' counters otherwise.
func (d *diagnoser) failures(ctx context.Context, s s3queue.Survey, total sample) Suspect {
	const many = 0.05
	var files, bad float64
	source := ""
	for _, r := range s.Replicas {
		logs := map[string]bool{}
		for _, t := range r.Tables {
			if t.Engine == "AzureQueue" {
				logs["azure_queue_log"] = true
			} else {
				logs["s3queue_log"] = true
			}
		}
		for log := range logs {
			all, failures, err := d.cluster.Replica(r.Address).FileOutcomes(ctx, log, max(d.Since, d.Live))
			files, bad = files+float64(all), bad+float64(failures)
			switch {
			case err == nil:
				source = "system." + log
			case clickhouse.Code(err) == clickhouse.CodeUnknownTable:
				d.miss(r.Address + " has no system." + log)
			default:
				d.miss("system." + log + ": " + err.Error())
			}
		}
	}
	if _, counted := total.of[failed]; source == "" && !counted {
		return Suspect{"file-failures", NotChecked, "neither a queue log nor the counter could be read"}
	} else if source == "" {
		files, bad, source = total.of[processed]+total.of[failed], total.of[failed], "the servers' counters"
	}
	return Suspect{
		"file-failures", ruledInIf(ratio(bad, files) >= many),
		fmt.Sprintf("%.0f of %.0f files failed, by %s", bad, files, source),
	}
}

func ruledInIf(seen bool) Ruling {
	if seen {
		return RuledIn
	}
	return RuledOut
}

func storage(j judgement) Suspect {
	const slowReading = 0.5
	during, otherwise := j.split()
	if len(j.windows) == 0 {
		during = otherwise
	}
	if during.of[read] == 0 || during.of[pullTime] == 0 {
		return Suspect{"object-storage", NotChecked, "no file's reading was timed"}
	}
	lagsOnIt := len(j.windows) > 0 && ratio(during.of[pullTime]/1e6, during.seconds) >= slowReading
	return Suspect{
		"object-storage", ruledInIf(lagsOnIt),
		fmt.Sprintf("reading a file took %.0f ms", ratio(during.of[pullTime], during.of[read])/1000),
	}
}
