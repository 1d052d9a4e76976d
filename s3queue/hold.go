package s3queue

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

// holdVersion is the format version of a Hold.
const holdVersion = 1

// Hold is the payload of HoldNode: which plan is at work on the tree, and what
// cannot be told from the tree and its tables alone. It changes in the same
// transaction as the step that it records, so any machine can resume.
type Hold struct {
	Version int    `json:"version"`
	Plan    string `json:"plan"`
	// Peer is the other tree of a migration, and nil for other plans.
	Peer  *Location `json:"peer,omitempty"`
	Stage HoldStage `json:"stage,omitempty"`
	// Received is set when the queue is handed to this tree: the commit point.
	Received bool `json:"received,omitempty"`
	// Stopped is when a cutover began to stop ingestion on this tree.
	Stopped time.Time `json:"stopped,omitzero"`
	// Parents counts the nodes above the root that the plan had to create.
	Parents int `json:"parents,omitempty"`
	// RootExisted is set if the plan found an empty root, which an undo leaves.
	RootExisted bool `json:"root_existed,omitempty"`
	// RootWasTombstone is set if the plan found a tombstone there, which an undo puts back.
	RootWasTombstone bool `json:"root_was_tombstone,omitempty"`
	// OldTreeRemains is set on the target during a prune, for as long as the source's path must still have the old
	// tree, or its skeleton or tombstone. A run that finds nothing at that path is looking in the wrong place.
	OldTreeRemains bool `json:"old_tree_remains,omitempty"`
	// Seeding is set on the source of a conversion once a server may have
	// created the target.
	Seeding bool `json:"seeding,omitempty"`
	// Marks is set by a cutover that creates a mark on each replica before it pauses the queue there, and that alters
	// no table which it can pause. A cutover begun by keepermig's first release does neither, and leaves Marks unset.
	Marks bool `json:"marks,omitempty"`
	// PollsAtFence is how often tables had polled the tree when it was fenced.
	PollsAtFence PollCount `json:"next_poll,omitempty"`
	// LeftBehindDetached says that an undo has detached tables that were left behind.
	LeftBehindDetached bool `json:"left_behind_detached,omitempty"`
	// Joined names the replicas that a cutover has paused although the plan file lacks them.
	// It is a pointer so that a Hold can be compared.
	Joined *[]MemberName `json:"joined,omitempty"`
	// Founded is when keepermig began this copy. It distinguishes the copy from another one that a run with a wrong
	// --keeper has made at the same path on another Keeper.
	Founded time.Time `json:"founded,omitzero"`
	// PeerFounded is the Founded time of the tree to which a run is trying to hand the queue.
	PeerFounded time.Time `json:"peer_founded,omitzero"`
	// Kept is set if the tree's skeleton must stay until the operator names it in a clean-up.
	Kept bool `json:"kept,omitempty"`
	// Guest is the hold of another plan, which is at work on the tree while this plan waits for its prune.
	Guest *Hold `json:"guest,omitempty"`
}

// PollCount notes how often tables had polled a tree at some moment, so that a later poll can be noticed.
// It is stored as that count plus one, since zero must mean that no count was taken.
type PollCount int64

const (
	// NotCounted means that no count was taken: the tree is not fenced, or keepermig's first release fenced it.
	NotCounted PollCount = 0
	// MayHavePolled replaces the count once keepermig is about to attach a table to the fenced tree.
	MayHavePolled PollCount = -1
)

// CountPolls returns the number of polls so far, as a PollCount.
func (q Queue) CountPolls() PollCount { return PollCount(q.Polls + 1) }

// PolledSince reports whether a table has polled the tree since a count was taken, or may have.
func (q Queue) PolledSince(then PollCount) bool { return then != NotCounted && q.CountPolls() > then }

// HoldStage is how far a plan has come on one tree.
type HoldStage string

// The stages of a Hold. The zero value means that nothing is under way.
const (
	// HoldCopied: the target holds a verified copy, or a conversion is rehearsed.
	HoldCopied HoldStage = "copied"
	// HoldDraining: the tree's tables may be paused, detached or fenced.
	HoldDraining HoldStage = "draining"
	// HoldCommitting: as HoldDraining, and only the peer knows whether it has received the queue.
	HoldCommitting HoldStage = "committing"
	// HoldConfirmed: the queue runs on this tree on every replica.
	HoldConfirmed HoldStage = "confirmed"
	// HoldPruning: the old tables are being dropped, so there is no way back.
	HoldPruning HoldStage = "pruning"
	// HoldDeleting: part of this tree may have been deleted.
	HoldDeleting HoldStage = "deleting"
	// HoldRestoring: the tree holds only part of a backup so far.
	HoldRestoring HoldStage = "restoring"
	// HoldSkeleton: the progress has moved to the peer or, if there is no peer, a clean-up has deleted it. The fence
	// keeps a table that comes back from reading the whole bucket again.
	HoldSkeleton HoldStage = "skeleton"
)

// Stopping reports whether a cutover away from this tree has begun.
func (h Hold) Stopping() bool { return h.Stage == HoldDraining || h.Stage == HoldCommitting }

// Binding reports whether the hold must stay after the run that made it has ended. A hold that is not binding serves
// only as a lock.
func (h Hold) Binding() bool { return h.Peer != nil || h.Stage != "" }

// AdmitsGuest reports whether the hold's plan has moved the queue to this tree and is waiting for its prune. Another
// plan may then run, provided that it leaves the queue on this tree. A rollback copies the tree as it is at that time,
// and so keeps the other plan's changes.
func (h Hold) AdmitsGuest() bool { return h.Received && h.Stage == HoldConfirmed }

// Acting returns the guest's hold while that plan has work left here, and otherwise the hold itself.
func (h Hold) Acting() Hold {
	if h.Guest != nil && h.Guest.Binding() {
		return *h.Guest
	}
	return h
}

// IsAtRest reports whether no plan is stopping the queue. The hold may be nil.
func (h *Hold) IsAtRest() bool { return h == nil || !h.Acting().Stopping() }

// Of returns one plan's own part of the hold, or the zero Hold.
func (h Hold) Of(planID string) Hold {
	switch {
	case h.Plan == planID:
		h.Guest = nil
		return h
	case h.IsGuest(planID):
		return *h.Guest
	}
	return Hold{}
}

// IsGuest reports whether the plan is the guest.
func (h Hold) IsGuest(planID string) bool { return h.Guest != nil && h.Guest.Plan == planID }

// With returns the hold with a plan's own part replaced.
func (h Hold) With(planID string, own Hold) Hold {
	if !h.IsGuest(planID) {
		return own
	}
	h.Guest = &own
	return h
}

// Without returns what is left of the hold once a plan has released the tree. It is nil unless that plan was the guest.
func (h Hold) Without(planID string) *Hold {
	if !h.IsGuest(planID) {
		return nil
	}
	h.Guest = nil
	return &h
}

// Rival returns the id of another plan whose hold keeps the given plan from working on the tree, or "".
func (h Hold) Rival(planID string, mayBeGuest bool) string {
	switch acting := h.Acting(); {
	case acting.Plan == planID, !acting.Binding(), acting.Stage == HoldSkeleton, mayBeGuest && acting.AdmitsGuest():
		return ""
	default:
		return acting.Plan
	}
}

// LockedBy returns the hold once a plan that has no Rival has locked the tree.
func (h Hold) LockedBy(planID string) Hold {
	switch {
	case !h.Binding():
		h.Plan = planID
	case h.Plan == planID:
		h.Guest = nil
	case h.AdmitsGuest() && !h.IsGuest(planID):
		h.Guest = &Hold{Plan: planID}
	}
	return h
}

// SeeStatus returns the remedy that finds the file of the hold's plan, and prints that plan's status.
func (h Hold) SeeStatus() text.Hint {
	// The pattern takes only the start of the id, because a second cutover adds to its plan's id. It includes the key
	// plan_id, because a saved report holds the id too, under another key.
	const enough = 8
	pattern := text.Shell("plan_id.*" + h.Plan[:min(enough, len(h.Plan))])
	return text.Hintf("in the plan's directory, this finds the plan's file and shows how far it has come: "+
		"%s", text.Keepermig("status \"$(grep -l "+pattern+" *.json)\""))
}

// ParseHold reads a hold.
func ParseHold(data []byte) (Hold, error) {
	var h Hold
	if err := json.Unmarshal(data, &h); err != nil || h.Version != holdVersion {
		return Hold{}, fmt.Errorf("the %s node is damaged or from a newer keepermig", HoldNode)
	}
	return h, nil
}

// Bytes is the hold's payload.
func (h Hold) Bytes() []byte {
	h.Version = holdVersion
	data, _ := json.Marshal(h)
	return data
}
