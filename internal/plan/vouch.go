package plan

import "slices"

// Vouch is the operator's word for something that keepermig cannot know. Its value is the name of the flag that gives
// it, and the journal records it.
type Vouch string

// The things that an operator can vouch for.
const (
	// AcceptRowChanges lets an alter or a rollback change the rows that the views give, or go on with none compared.
	AcceptRowChanges Vouch = "accept-row-changes"
	// KeysRise says that the keys under an ordered queue's new glob only rise.
	KeysRise Vouch = "vouch-for-order"
	// NewContent says that the objects of a replay are not what was read, so that no target drops their rows.
	NewContent Vouch = "vouch-for-new-content"
	// AcceptRepeatedRows lets a retry read a file again although some of its rows may have arrived.
	AcceptRepeatedRows Vouch = "accept-repeated-rows"
	// Removal says that skipped objects will be gone from the bucket before the queue forgets them.
	Removal Vouch = "vouch-for-removal"
	// NoOwner says that no table can come back to the trees that a clean-up names.
	NoOwner Vouch = "vouch-for-no-owner"
	// FewerViews lets a queue resume with fewer views than it had at its pause.
	FewerViews Vouch = "accept-fewer-views"
	// BucketIsCopy says that a queue's other bucket has the objects of the one that it read before its pause.
	BucketIsCopy Vouch = "vouch-for-copy"
	// OldTreeIsGone lets a prune end although nothing shows that it has deleted the old tree.
	OldTreeIsGone Vouch = "old-tree-is-gone"
)

// Flag is the vouch as it is typed.
func (v Vouch) Flag() string { return "--" + string(v) }

// Vouches reports whether the operator has given that word for the job.
func (j Job) Vouches(v Vouch) bool { return slices.Contains(j.Vouched, v) }

// ForRun returns the plan with the vouches that were given to one run.
// Those of the plan file were for the way forward, so they do not hold for a rollback.
func (p Plan) ForRun(undo bool, vouched []Vouch) Plan {
	p.Jobs = slices.Clone(p.Jobs)
	for i := range p.Jobs {
		job := &p.Jobs[i]
		if undo {
			job.Vouched = nil
		}
		job.Vouched = slices.Concat(job.Vouched, vouched)
	}
	return p
}

// Vouched lists the vouches of all the jobs, each once.
func (p Plan) Vouched() (all []Vouch) {
	for _, job := range p.Jobs {
		all = append(all, job.Vouched...)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}
