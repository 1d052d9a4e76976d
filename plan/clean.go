package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// DefaultOlderThan is how long an unowned tree must have been still, unless the operator says otherwise.
const DefaultOlderThan = s3queue.OrphanAge

// DefaultCleanCodes lists what is cleaned when no code is chosen. A skeleton or a tombstone goes only if it is named.
func DefaultCleanCodes() []s3queue.Code {
	return []s3queue.Code{
		s3queue.OrphanTree, s3queue.StaleUnordered, s3queue.StaleRetryMarker, s3queue.GhostRegistration,
		s3queue.MissingMetadata, s3queue.Fenced, s3queue.MovedAway,
	}
}

// CleanCodes lists what can be cleaned.
func CleanCodes() []s3queue.Code {
	return append(DefaultCleanCodes(), s3queue.AbandonedClaim, s3queue.DepartedFiles, s3queue.PassedUnread)
}

// NoWait is the OlderThan of a Cleanup that takes a tree or a claim however lately it has changed.
const NoWait time.Duration = -1

// Cleanup is what the operator asks to have removed. An OlderThan of zero means DefaultOlderThan.
type Cleanup struct {
	// Only replaces DefaultCleanCodes.
	Only []s3queue.Code
	s3queue.Criteria
	// Departed holds, for each tree, what a bucket listing showed to be gone, and Listed the evidence.
	Departed map[s3queue.Location]s3queue.Usage
	Listed   map[s3queue.Location]string
}

// Judging returns the criteria by which the clean-up judges a tree.
func (c Cleanup) Judging() s3queue.Criteria {
	c.OlderThan = max(0, cmp.Or(c.OlderThan, DefaultOlderThan))
	return c.Criteria
}

func (c Cleanup) wants(code s3queue.Code) bool {
	return slices.Contains(c.Only, code) || (code == s3queue.Fenced && slices.Contains(c.Only, s3queue.OrphanTree))
}

// Clean plans a clean-up of every tree in the survey.
func Clean(s s3queue.Survey, c Cleanup) (Plan, error) {
	if len(c.Only) == 0 {
		c.Only = DefaultCleanCodes()
	}
	if c.NoOwner && len(c.Named) == 0 {
		return Plan{}, BadInput("%s is only for trees that are named; add --path", NoOwner.Flag())
	}
	c.Criteria = c.Judging()
	cleaning := cleaning{Plan: newPlan(s), Cleanup: c, survey: s}
	cleaning.Notes = slices.Clone(s.Notes)
	var refusals Refusals
	for _, q := range s.Queues {
		if err := refusals.Keep(q.Names(), cleaning.tree(q)); err != nil {
			return Plan{}, err
		}
	}
	// Only a ghost's removal needs a write that a Keeper at its memory limit refuses.
	slices.SortStableFunc(cleaning.Jobs, func(a, b Job) int { return cmp.Compare(a.writeRank(), b.writeRank()) })
	return cleaning.finish(s, refusals.Refused...)
}

func (j Job) writeRank() int {
	if j.OnlyDeletes() {
		return 0
	}
	return 1
}

// OnlyDeletes reports whether the job can do without any write but deletes.
func (j Job) OnlyDeletes() bool {
	return j.Kind == KindClean && j.Rule.Code != s3queue.GhostRegistration
}

// RemovesTree reports whether the rule is for a whole tree.
func (r Rule) RemovesTree() bool {
	return r.Code == s3queue.OrphanTree || r.Code == s3queue.Fenced || r.Code == s3queue.MissingMetadata ||
		r.Code == s3queue.MovedAway
}

// cleaning is a plan in the making.
type cleaning struct {
	Plan
	Cleanup
	survey s3queue.Survey
}

func (c *cleaning) leave(q s3queue.Queue, why, remedy string) {
	c.Notes = append(c.Notes, fmt.Sprintf("%s is left alone: %s. Next: %s.", q.Location, why, remedy))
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
	if usage := c.Departed[q.Location]; usage.Nodes > 0 {
		findings = append(findings, s3queue.Finding{Code: s3queue.DepartedFiles, Usage: usage})
	}
	for _, f := range findings {
		if (Rule{Code: f.Code}).RemovesTree() && c.wants(f.Code) && c.wholeTree(q, f) {
			return nil
		}
	}
	if len(q.Tables) == 0 && c.Names(q.Location) {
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
				fmt.Sprintf("The record of files that %s has passed unread stays: %s. See keepermig inspect.",
					q.Location, text.Some(q.Passed, 5)))
		case c.wants(f.Code) && !(Rule{Code: f.Code}).RemovesTree():
			if err := c.part(q, f); err != nil {
				return err
			}
		}
	}
	if c.wants(s3queue.AbandonedClaim) && slices.ContainsFunc(q.Claims, s3queue.Claim.MayBeAbandoned) &&
		finding(findings, s3queue.AbandonedClaim) == nil {
		c.Notes = append(c.Notes,
			fmt.Sprintf("The claims on %s are younger than 20 minutes. To release them now, pass --older-than 0s.",
				q.Location))
	}
	return nil
}

// wholeTree reports whether it has dealt with the tree, by a job or a note.
func (c *cleaning) wholeTree(q s3queue.Queue, f s3queue.Finding) bool {
	if f.Code == s3queue.Fenced && (!q.IsSkeleton() || !removable(q, c.Criteria)) {
		if q.IsSkeleton() {
			c.leave(q, f.Message, f.Remedy)
		}
		return q.IsSkeleton()
	}
	if hidden := c.guardedOwner(q); f.Code == s3queue.Fenced && hidden.Presence != s3queue.Absent {
		c.leave(q, "its fence may be all that keeps a table from reading the whole bucket again: "+hidden.Why,
			s3queue.IfNoOwner)
		return true
	}
	job := c.newJob(KindClean, q)
	if c.Disowns(q.Location) {
		job.Vouched = []Vouch{NoOwner}
	}
	job.Rule, job.Size = &Rule{Code: f.Code, Criteria: c.Criteria, Open: q.Open, NextPoll: q.Polls + 1}, f.Usage
	st := job.Locate(c.survey)
	evidence, err := job.Grounds(st).Evidence()
	if refusal, is := errors.AsType[*fault.Refusal](cmp.Or(err, understood(q))); is {
		c.leave(q, refusal.Cause, refusal.Remedy)
		return f.Code != s3queue.OrphanTree
	}
	job.Evidence = evidence
	job.Rule.Keys = slices.Sorted(slices.Values(slices.Concat(q.Passed, q.PassedFailures)))
	job.warnOfKeys()
	if hidden := job.FenceStays(st); hidden != "" {
		job.Warnings = append(job.Warnings, "A fenced skeleton stays, because "+hidden+". "+
			"A table that is attached or created on it reads nothing, "+
			"until the backup is restored or the skeleton is cleaned by name.")
		if c.survey.SomeKeepsCache() {
			job.Warnings = append(job.Warnings, cacheOutlivesFence)
		}
	}
	if f.Code == s3queue.Fenced || f.Code == s3queue.MovedAway {
		job.Warnings = append(job.Warnings,
			"From then on, a table that is attached or created on this path reads the whole bucket.")
	}
	c.Jobs = append(c.Jobs, job)
	return true
}

// removable holds for a skeleton that is named, or that is only there for hosts that are.
func removable(q s3queue.Queue, criteria s3queue.Criteria) bool {
	return criteria.Names(q.Location) || (ownersAreForgotten(q, criteria) && !q.Hold.Kept)
}

// ownersAreForgotten holds if the registry names some hosts, and the operator declares each gone for good.
func ownersAreForgotten(q s3queue.Queue, criteria s3queue.Criteria) bool {
	hosts := s3queue.Hosts(q.Entries())
	return len(hosts) > 0 && !slices.ContainsFunc(hosts, func(host string) bool {
		return !slices.Contains(criteria.ForgetHosts, host)
	})
}

// guardedOwner looks for a table that could come back to a skeleton, and for which the operator has not vouched.
func (c *cleaning) guardedOwner(q s3queue.Queue) s3queue.Observation {
	isInSight := c.survey.Owner(q, c.Criteria).Presence != s3queue.Absent // the job's grounds speak of that one
	if isInSight || c.Disowns(q.Location) || ownersAreForgotten(q, c.Criteria) {
		return s3queue.Observation{Presence: s3queue.Absent}
	}
	return c.survey.HiddenOwner(q)
}

func (j *Job) warnOfKeys() {
	if len(j.Rule.Keys) > 0 {
		j.Warnings = append(j.Warnings,
			fmt.Sprintf("This removes the last record of %s that a watermark has passed, "+
				"and that may never have been read: %s",
				text.Count(len(j.Rule.Keys), "file"), strings.Join(j.Rule.Keys, ", ")))
	}
}

func finding(findings []s3queue.Finding, code s3queue.Code) *s3queue.Finding {
	if i := slices.IndexFunc(findings, func(f s3queue.Finding) bool { return f.Code == code }); i >= 0 {
		return &findings[i]
	}
	return nil
}

// part plans the removal of some of a tree's nodes.
func (c *cleaning) part(q s3queue.Queue, f s3queue.Finding) error {
	job, rule := c.newJob(KindClean, q), &Rule{Code: f.Code, Criteria: c.Criteria}
	switch f.Code {
	case s3queue.AbandonedClaim:
		if q.UnnamedClaims != "" {
			return Refuse("Let our user list the bucket, as for departed-files",
				"a claim on %s may be the only trace of a file that the watermark has passed, "+
					"and its file cannot be named (%s)", q.Location, q.UnnamedClaims)
		}
		job, rule.Keys = c.newJob(KindRelease, q), q.PassedClaims
		job.Tables, job.LeftBehind = tablesOf(c.survey, q), absent(c.survey, q, c.ForgetHosts)
		job.Warnings = []string{"Rows that a dead owner had inserted from a claimed file, without committing it, " +
			"arrive again when the file is read."}
	case s3queue.DepartedFiles:
		job.Tables = tablesOf(c.survey, q)
		job.Warnings = []string{"An object that is uploaded again under one of these keys will be read."}
	case s3queue.PassedUnread:
		rule.Keys = q.Passed
	}
	if len(job.Tables) == 0 {
		job.UsedBy = q.Names()
	}
	job.Rule, job.Size = rule, f.Usage
	job.warnOfKeys()
	grounds := job.Grounds(job.Locate(c.survey))
	if grounds.Presence != s3queue.Absent {
		c.leave(q, grounds.Why, grounds.Remedy)
		return nil
	}
	job.Evidence = cmp.Or(grounds.Why, c.Listed[q.Location])
	c.Jobs = append(c.Jobs, job)
	return nil
}

// Applies reports whether a clean-up or a release still has something to do.
func (j Job) Applies(st State) bool {
	q := st.Source
	switch code := j.Rule.Code; {
	case q.IsSkeleton():
		// The first release removed the skeleton of a replica left behind as an orphan.
		return code == s3queue.Fenced || (code == s3queue.OrphanTree && !q.Hold.Kept)
	// Only the lack of a finding shows that nothing is left, and no finding counts the failures that a retry means.
	case j.HoldOn(q).Binding(), !slices.Contains(s3queue.Codes(), code), code == s3queue.FailedFiles:
		return true
	case j.Rule.RemovesTree():
		return q.Exists
	}
	return !q.InMaintenance() && finding(st.Survey.Examine(q, j.Rule.Criteria), j.Rule.Code) != nil
}
