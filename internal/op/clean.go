package op

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// This file plans a clean-up: it examines each tree, and asks the operation of each finding for a job.

// defaultCleanCodes lists what is cleaned when no code is chosen. A skeleton or a tombstone goes only if it is named.
func defaultCleanCodes() []s3queue.Code {
	return []s3queue.Code{
		s3queue.OrphanTree, s3queue.StaleUnordered, s3queue.StaleRetryMarker, s3queue.GhostRegistration,
		s3queue.MissingMetadata, s3queue.Fenced, s3queue.MovedAway,
	}
}

// CleanCodes lists what can be cleaned.
func CleanCodes() []s3queue.Code {
	return append(defaultCleanCodes(), s3queue.AbandonedClaim, s3queue.DepartedFiles, s3queue.OutsideGlob,
		s3queue.PassedUnread)
}

// NoWait is the OlderThan of a Cleanup that takes a tree or a claim however lately it has changed.
const NoWait time.Duration = -1

// Cleanup is what the operator asks to have removed. An OlderThan of zero means s3queue.OrphanAge.
type Cleanup struct {
	// Only replaces the codes that are cleaned by default.
	Only []s3queue.Code
	s3queue.Criteria
	// Departed holds, for each tree, what a bucket listing showed to be gone, and Listed the evidence.
	Departed map[s3queue.Location]s3queue.Usage
	Listed   map[s3queue.Location]string
	// Unmatched holds, for each tree, the tracked files that lie outside its glob.
	Unmatched map[s3queue.Location]s3queue.Usage
}

// judging returns the criteria by which the clean-up judges a tree.
func (c Cleanup) judging() s3queue.Criteria {
	c.OlderThan = max(0, cmp.Or(c.OlderThan, s3queue.OrphanAge))
	return c.Criteria
}

func (c Cleanup) wants(code s3queue.Code) bool {
	return slices.Contains(c.Only, code) || (code == s3queue.Fenced && slices.Contains(c.Only, s3queue.OrphanTree))
}

// Clean asks for a clean-up of the queues' trees, and of those under the paths that the Cleanup names.
type Clean struct {
	Queues choice.Choice
	Cleanup
}

func (r Clean) validate() (survey.Need, error) { //nolint:unparam // Request asks for the error
	if r.Queues.IsAll() {
		return survey.NeedKeeper, nil
	}
	return survey.NeedBoth, nil
}

func (r Clean) plan(ctx context.Context, c *survey.Cluster) (plan.Plan, error) {
	cleanup := r.Cleanup
	s, err := ask(ctx, c, cleanup.ForgetHosts, "--forget-host")
	if err != nil {
		return plan.Plan{}, err
	}
	scope := survey.Scope{
		Choice: r.Queues, Roots: r.Named, Depth: tree.Sample, Proves: true, Criteria: cleanup.judging(),
		RootsMustMatch: true,
	}
	err = c.ReadScope(ctx, &s, scope.Everything())
	if err == nil {
		err = checkForgottenHosts(c, s, cleanup.ForgetHosts, nil)
	}
	var refused []plan.Refused
	if err == nil && slices.Contains(cleanup.Only, s3queue.DepartedFiles) {
		refused, err = findDeparted(ctx, c, &s, &cleanup, len(scope.Tables) > 0)
	}
	if err == nil && slices.Contains(cleanup.Only, s3queue.OutsideGlob) {
		var more []plan.Refused
		more, err = findOutsideGlob(ctx, c, s, &cleanup)
		refused = append(refused, more...)
	}
	if err == nil && slices.Contains(cleanup.Only, s3queue.AbandonedClaim) {
		err = c.FindPassedClaims(ctx, &s)
	}
	if err != nil {
		return plan.Plan{}, err
	}
	p, err := planWithVetting(ctx, c, &s, func() (plan.Plan, error) { return cleanup.From(s) })
	return p, withEarlierRefusals(p, err, refused)
}

// From plans a clean-up of every tree in the survey.
func (c Cleanup) From(s s3queue.Survey) (plan.Plan, error) {
	if len(c.Only) == 0 {
		c.Only = defaultCleanCodes()
	}
	if c.NoOwner && len(c.Named) == 0 {
		return plan.Plan{}, fault.BadInput("%s is only for trees that are named; add --path", plan.NoOwner.Flag())
	}
	c.Criteria = c.judging()
	cleaning := cleaning{Plan: plan.New(s.Taken), Cleanup: c, survey: s}
	cleaning.Notes = slices.Clone(s.Notes)
	var refusals plan.Refusals
	for _, q := range s.Queues {
		if err := refusals.Keep(q.Names(), cleaning.tree(q)); err != nil {
			return plan.Plan{}, err
		}
	}
	// The jobs that only delete come first, since they make room on a Keeper that is too full for the others.
	slices.SortStableFunc(cleaning.Jobs, func(a, b plan.Job) int { return cmp.Compare(writeRank(a), writeRank(b)) })
	return checkAndSeal(cleaning.Plan, s, refusals.Refused...)
}

func writeRank(job plan.Job) int {
	if Decode(job).Recipe().(protocol.Edit).OnlyDeletes() {
		return 0
	}
	return 1
}

// cleaning is a plan in the making.
type cleaning struct {
	plan.Plan
	Cleanup
	survey s3queue.Survey
}

func (c *cleaning) leave(q s3queue.Queue, why string, remedy text.Hint) {
	c.Notes = append(c.Notes, text.Hintf("%s is left alone: %s. Next: %s.", q.Location, why, remedy))
}

func (c *cleaning) tree(q s3queue.Queue) error {
	findings := c.survey.Examine(q, c.Criteria)
	if held := finding(findings, s3queue.InMaintenance); held != nil {
		c.leave(q, held.Message, held.Remedy)
		return nil
	}
	if q.Tombstone != nil && (!c.Names(q.Location) || !c.wants(s3queue.MovedAway)) {
		return nil
	}
	findings = append(findings, c.counted(q)...)
	for _, f := range findings {
		if removesTree(f.Code) && c.wants(f.Code) && c.wholeTree(q, f) {
			return nil
		}
	}
	if len(q.Tables) == 0 && (c.Names(q.Location) || q.Paused) {
		if owner := c.survey.Owner(q, c.Criteria); owner.Presence == s3queue.Present {
			c.leave(q, owner.Why, owner.Remedy)
		}
	}
	if c.wants(s3queue.OrphanTree) && len(findings) == 0 && q.Exists &&
		c.survey.Owner(q, c.Criteria).Presence == s3queue.Absent {
		if activity := c.survey.Activity(q, c.Criteria); activity.Presence == s3queue.Present {
			c.leave(q, "no table owns it, but "+activity.Why, activity.Remedy)
		}
	}
	for _, f := range findings {
		switch {
		case f.Code == s3queue.UnknownOwner && c.wants(s3queue.OrphanTree):
			c.leave(q, f.Message, f.Remedy)
		case f.Code == s3queue.PassedUnread && !c.wants(f.Code):
			c.Notes = append(c.Notes,
				text.Hintf("The record of files that %s has passed unread stays: %s. See %s.",
					q.Location, text.Some(q.Passed, 5), text.Keepermig("inspect")))
		case c.wants(f.Code) && !removesTree(f.Code):
			if err := c.part(q, f); err != nil {
				return err
			}
		}
	}
	if c.wants(s3queue.AbandonedClaim) && slices.ContainsFunc(q.Claims, s3queue.Claim.MayBeAbandoned) &&
		finding(findings, s3queue.AbandonedClaim) == nil {
		c.Notes = append(c.Notes,
			text.Hintf("The claims on %s are younger than 20 minutes. To release them now, pass --older-than 0s.",
				q.Location))
	}
	return nil
}

// counted returns as findings what was counted only because the clean-up asks for it.
func (c *cleaning) counted(q s3queue.Queue) []s3queue.Finding {
	return slices.DeleteFunc([]s3queue.Finding{
		{Code: s3queue.DepartedFiles, Usage: c.Departed[q.Location]},
		{Code: s3queue.OutsideGlob, Usage: c.Unmatched[q.Location]},
	}, func(f s3queue.Finding) bool { return f.Nodes == 0 })
}

func finding(findings []s3queue.Finding, code s3queue.Code) *s3queue.Finding {
	if i := slices.IndexFunc(findings, func(f s3queue.Finding) bool { return f.Code == code }); i >= 0 {
		return &findings[i]
	}
	return nil
}

// part plans the removal of some of a tree's nodes.
func (c *cleaning) part(q s3queue.Queue, f s3queue.Finding) (err error) {
	job := newJob(c.ID, plan.KindClean, q)
	job.Rule, job.Size = &plan.Rule{Code: f.Code, Criteria: c.Criteria}, f.Usage
	switch f.Code {
	case s3queue.AbandonedClaim:
		err = planClaims(&job, c.survey, q)
	case s3queue.DepartedFiles:
		planDeparted(&job, c.survey, q)
	case s3queue.OutsideGlob:
		job.Tables, job.Evidence = tablesOf(c.survey, q), noTableListsThem
		job.Warnings = []string{"From then on, an alter that widens the glob over these keys is refused, " +
			"since the queue would read their objects again."}
	case s3queue.PassedUnread:
		job.Rule.Keys = q.Passed
	}
	if err != nil {
		return err
	}
	if len(job.Tables) == 0 {
		job.UsedBy = q.Names()
	}
	hazard := hazardOf(job, job.Locate(c.survey))
	if hazard.Presence != s3queue.Absent {
		c.leave(q, hazard.Why, hazard.Remedy)
		return nil
	}
	job.Warnings = append(job.Warnings, warningOfKeys(job.Rule.Keys)...)
	job.Evidence = cmp.Or(hazard.Why, job.Evidence, c.Listed[q.Location])
	c.Jobs = append(c.Jobs, job)
	return nil
}
