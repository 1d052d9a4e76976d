package op

import (
	"cmp"
	"context"
	"slices"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/vet"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// departed makes an unordered queue forget the files whose objects are no longer in the bucket.
type departed struct{ liveEdit }

func init() { registerLive(s3queue.DepartedFiles, func(e liveEdit) editor { return departed{e} }) }

// Hazard has nothing to say, since the evidence comes from the listing in Pick.
func (departed) Hazard(plan.State) s3queue.Observation {
	return s3queue.Observation{Presence: s3queue.Absent}
}

func (d departed) Check(st plan.State) error {
	c := d.At(st)
	return c.MayGoOn(func() error { return c.HasPlannedMetadata(st.Source) }, c.IsUnchanged,
		func() error { return listable(st.Survey, st.Source) })
}

func (d departed) CheckRollback(st plan.State) error {
	return d.refuseRollbackOnceRun(st, isMoreThanSkeleton(st))
}

func (d departed) Recipe() protocol.Recipe {
	recipe := d.recipe(protocol.DeleteNodes)
	recipe.IsNeeded, recipe.ListsBucket = isMoreThanSkeleton, true
	return recipe
}

// Pick fails without evidence, and then leaves no backup for a deletion to rest on.
func (departed) Pick(ctx context.Context, p *Picking) error {
	sources, err := p.Servers.Sources(ctx, p.Queue)
	if err != nil {
		return err
	}
	omission, err := p.Tree.Departed(ctx, sources, p.Visit)
	if err != nil {
		return err
	}
	evidence, err := omission.Evidence()
	if err == nil {
		p.Evidence(evidence)
	}
	return err
}

// planDeparted completes the job that a clean-up has begun.
func planDeparted(job *plan.Job, s s3queue.Survey, q s3queue.Queue) {
	job.Tables = tablesOf(s, q)
	job.Warnings = []string{"An object that is uploaded again under one of these keys will be read."}
}

// findDeparted refuses a queue whose listing proves nothing if it was chosen, and otherwise leaves it out.
func findDeparted(
	ctx context.Context, c *survey.Cluster, s *s3queue.Survey, cleanup *Cleanup, chosen bool,
) ([]plan.Refused, error) {
	if err := s.Sighted(); err != nil {
		return nil, err
	}
	if err := vet.Listings(ctx, c, s, func(q s3queue.Queue) bool { return q.Mode == s3queue.Unordered }); err != nil {
		return nil, err
	}
	var refusals plan.Refusals
	cleanup.Departed, cleanup.Listed = map[s3queue.Location]s3queue.Usage{}, map[s3queue.Location]string{}
	for _, q := range s.Queues {
		if q.InMaintenance() || (!chosen && (len(q.Tables) == 0 || q.Mode != s3queue.Unordered)) {
			continue
		}
		usage, omission, err := countDeparted(ctx, c, *s, q)
		evidence, unproved := omission.Evidence()
		switch {
		case err == nil && unproved == nil:
			cleanup.Departed[q.Location], cleanup.Listed[q.Location] = usage, evidence
		case err == nil && !chosen:
			s.Notes = append(s.Notes, text.Hintf("%s is left alone: %v", q.Location, unproved))
		default:
			if err := refusals.Keep(q.Names(), cmp.Or(err, unproved)); err != nil {
				return nil, err
			}
		}
	}
	return refusals.Refused, nil
}

func countDeparted(
	ctx context.Context, c *survey.Cluster, s s3queue.Survey, q s3queue.Queue,
) (usage s3queue.Usage, omission s3queue.Observation, err error) {
	if err := listable(s, q); err != nil {
		return usage, omission, err
	}
	t, sources, err := open(ctx, c, q)
	if err == nil {
		omission, err = t.Departed(ctx, sources, tree.Tally(&usage))
	}
	return usage, omission, err
}

// listable returns a refusal unless one bucket listing can show which of a
// tree's tracked files still exist.
func listable(s s3queue.Survey, q s3queue.Queue) error {
	if len(q.Tables) == 0 || q.Mode != s3queue.Unordered {
		return fault.Refuse("Choose an unordered queue with --table", "%s has no attached table in unordered mode",
			q.Location)
	}
	for _, entry := range q.Entries() {
		if slices.ContainsFunc(q.Tables, func(t s3queue.Table) bool { return t.Registered(entry) }) {
			continue
		}
		if owner := s3queue.NoneOf(s.TableOf(entry, q, s3queue.Criteria{}),
			s.HiddenTable(entry)); owner.Presence != s3queue.Absent {
			remedy := "Add that replica with --clickhouse, with the table attached"
			if slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool { return r.Wrote(entry) }) {
				remedy = "Attach the table there"
			}
			return fault.Refuse(remedy+"; or, if the table is gone, first clean its ghost-registration",
				"%s is also registered by %s, whose URL we cannot see: %s", q.Location, entry.Host, owner.Why)
		}
	}
	if err := plan.Permitted(q.Tables[:1]); err != nil {
		return err
	}
	return sameObjects(q)
}
