package lag

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

func (e *evidence) abandoned() *verdict {
	var claims, files int64
	var oldest s3queue.Claim
	for _, claim := range e.Tree.Claims {
		if !e.isAbandoned(claim) || (e.count != nil && e.count.held[claim.Node] == 0) {
			continue
		}
		claims++
		if claims == 1 || claim.Since.Before(oldest.Since) {
			oldest = claim
		}
		if e.count != nil {
			files += e.count.held[claim.Node]
		}
	}
	if claims == 0 {
		return nil
	}
	holds := "files"
	if e.count != nil {
		holds = text.Count(files, "file")
	}
	release := text.Keepermig("plan clean " + e.Flag() + " --only abandoned-claim --older-than 0s -o clean.json")
	v := stalled(AbandonedClaims, e.Tree.ToReleaseClaims(release.Hint()),
		"%s keep %s from being read; %s took the oldest %s ago, and is no longer working on it",
		text.Count(claims, "abandoned claim"), holds, oldest.Owner(), text.Duration(max(0, e.now.Sub(oldest.Since))))
	v.standsStill = false
	if claims == 1 {
		v.Cause = strings.Replace(v.Cause, " keep ", " keeps ", 1)
	}
	return v
}

// isAbandoned reports whether no replica is working on a claim. A replica keeps its claims only until its poll ends, so
// a claim is abandoned if its owner is running no poll that could have made it.
func (e *evidence) isAbandoned(claim s3queue.Claim) bool {
	if !claim.MayBeAbandoned() || !slices.Contains(e.before.Tree.Claims, claim) {
		return false
	}
	old := e.now.Sub(claim.Since) >= s3queue.ClaimAge
	owners := slices.DeleteFunc(slices.Clone(e.Members), func(m Member) bool { return !claim.IsOf(m.Host) })
	if len(owners) == 0 {
		return old || !slices.ContainsFunc(e.Unasked, func(entry s3queue.Registration) bool {
			return claim.IsOf(entry.Host) && e.mayPoll(entry)
		})
	}
	return !slices.ContainsFunc(owners, func(m Member) bool {
		before, now := e.first.servers[m.Address], e.second.servers[m.Address]
		// A poll that ended after the tree was read has just committed, so a recent read also shows a live owner.
		return (now.mayHold(m, claim) && now.running[m.UUID] >= betweenLooks/2) ||
			(before.mayHold(m, claim) && e.idle() <= pollSlack) || (!now.showsTasks && !old)
	})
}

// mayPoll reports whether a registered table may be polling. It is false if the tables of this tree leave a marker in
// Keeper while they poll, and this table has none.
func (e *evidence) mayPoll(entry s3queue.Registration) bool {
	return e.Tree.Polls == 0 || slices.Contains(e.Tree.Polling, entry)
}
