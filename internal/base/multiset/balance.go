package multiset

import "slices"

// Balance is how one owner's rows compare with the table.
type Balance struct {
	// Missing and Extra count the missing and the surplus rows that can be attributed to this owner.
	Missing, Extra int64
	// MayLack and MayRepeat say that the owner has rows equal to other owners' rows, and that the table has too few or
	// too many of them, but the difference cannot be attributed to one owner.
	MayLack, MayRepeat bool
	// SharesMissing says that the table has too few of a row that both this owner and another have.
	SharesMissing bool

	// own counts the owner's rows that no other owner has. ownMissing and ownExtra count only such rows.
	own, ownMissing, ownExtra int64
}

// HasOwnRowsThere reports whether the table has some row that only this owner can have put there.
func (b Balance) HasOwnRowsThere() bool { return b.own > b.ownMissing }

// Result has a Balance for each owner.
type Result struct {
	Owners []Balance
	// Explained counts the table's rows that equal an expected one.
	Explained int64
}

// Shortfall is a number of equal rows of one owner that are missing from the table.
type Shortfall struct {
	Owner int
	Hash  uint64
	Rows  int64
	// IsAll says that every copy that the owner has of that row is missing.
	IsAll bool
}

// Settle compares the expected rows with the table's, given the role of each owner. It may be called again after more
// witnesses were added.
func (c *Comparison) Settle(roles []Role) (Result, error) {
	r := Result{Owners: make([]Balance, len(roles))}
	var t table
	var disputed []*spool
	for _, part := range c.parts {
		if err := t.load(part, roles); err != nil {
			return r, err
		}
		isDisputed := false
		for _, n := range t.counts {
			r.Explained += n.found
			isDisputed = isDisputed || (n.isShared && n.missing()+n.extra() > 0)
			if b := &r.Owners[n.owner]; !n.isShared {
				b.own, b.ownMissing, b.ownExtra = b.own+n.required+n.optional, b.ownMissing+n.missing(),
					b.ownExtra+n.extra()
				b.Missing, b.Extra = b.ownMissing, b.ownExtra
			}
		}
		if isDisputed {
			disputed = append(disputed, part)
		}
	}
	for _, part := range disputed {
		if err := t.load(part, roles); err != nil {
			return r, err
		}
		if err := t.eachDisputed(part, func(n count, shares []share) {
			r.note(roles, n, shares)
		}); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r Result) note(roles []Role, n count, shares []share) {
	if n.extra() > 0 {
		blamed, isPinned := r.pin(n.extra(), shares, func(b Balance) int64 { return b.ownExtra })
		for _, s := range blamed {
			if b := &r.Owners[s.owner]; isPinned {
				b.Extra += s.rows
			} else {
				b.MayRepeat = true
			}
		}
		return
	}
	for _, s := range shares {
		r.Owners[s.owner].SharesMissing = true
	}
	blamed, isPinned := r.pinLoss(roles, n, shares)
	for _, s := range blamed {
		if b := &r.Owners[s.owner]; isPinned {
			b.Missing += s.rows
		} else {
			b.MayLack = true
		}
	}
}

func (r Result) pinLoss(roles []Role, n count, shares []share) (blamed []share, isPinned bool) {
	shares = slices.DeleteFunc(slices.Clone(shares), func(s share) bool { return roles[s.owner] == Optional })
	switch {
	case n.found == 0:
		return shares, true
	case len(shares) == 1:
		return []share{{shares[0].owner, n.missing()}}, true
	}
	// The rows are equal, so it does not matter to which of the Lacking owners the loss is attributed.
	left := n.missing()
	for _, s := range shares {
		if roles[s.owner] == Lacking && left > 0 {
			blamed, left = append(blamed, share{s.owner, min(left, s.rows)}), left-min(left, s.rows)
		}
	}
	if left == 0 {
		return blamed, true
	}
	return r.pin(n.missing(), shares, func(b Balance) int64 { return b.ownMissing })
}

// pin looks for the owners to which a difference in some shared rows can be attributed. A suspect is an owner whose
// unshared rows show the same fault. If the difference cannot be attributed with certainty, pin returns the owners that
// may be to blame, and false.
func (r Result) pin(difference int64, shares []share, faulty func(Balance) int64) (blamed []share, isPinned bool) {
	var suspects []share
	var suspectRows int64
	suspectsAreWhollyFaulty, othersAreSound := true, true
	for _, s := range shares {
		b := r.Owners[s.owner]
		if faulty(b) == 0 {
			othersAreSound = othersAreSound && b.own > 0
			continue
		}
		suspects, suspectRows = append(suspects, s), suspectRows+s.rows
		suspectsAreWhollyFaulty = suspectsAreWhollyFaulty && faulty(b) == b.own
	}
	switch {
	case difference == suspectRows && (suspectsAreWhollyFaulty || othersAreSound):
		return suspects, true
	case difference > suspectRows || !othersAreSound:
		return shares, false
	case len(suspects) == 1:
		return []share{{suspects[0].owner, difference}}, true
	}
	return suspects, false
}

// Shortfalls visits the rows that a result of Settle counts as Missing.
func (c *Comparison) Shortfalls(roles []Role, r Result, visit func(Shortfall)) error {
	var t table
	for _, part := range c.parts {
		if err := t.load(part, roles); err != nil {
			return err
		}
		for _, n := range t.counts {
			if !n.isShared && n.missing() > 0 {
				visit(Shortfall{int(n.owner), n.hash, n.missing(), n.found == 0})
			}
		}
		if err := t.eachDisputed(part, func(n count, shares []share) {
			if n.missing() == 0 {
				return
			}
			blamed, isPinned := r.pinLoss(roles, n, shares)
			for i := 0; isPinned && i < len(blamed); i++ {
				visit(Shortfall{int(blamed[i].owner), n.hash, blamed[i].rows, slices.Contains(shares, blamed[i])})
			}
		}); err != nil {
			return err
		}
	}
	return nil
}
