package s3queue

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
)

// accidents looks for the ways in which a queue that seems to run loses or doubles rows.
func (e *examination) accidents() {
	e.twoTrees()
	e.leftProgress()
	e.renamed()
	e.movesIntoGlob()
	e.moveCollisions()
	e.lateKeys()
	e.overwritten()
	e.leftovers()
	e.staleCaches()
}

// IsAccident reports whether a finding says that the queue is losing, doubling or passing over rows.
func (f Finding) IsAccident() bool {
	return slices.Contains([]Code{
		TwoTrees, LeftProgress, RenamedUnderView, MoveIntoGlob, LateKeys, UndeletedObjects, StaleCache, Overwritten,
		MoveCollision,
	}, f.Code)
}

func (e *examination) twoTrees() {
	for _, mine := range e.q.Tables {
		for _, other := range e.Queues {
			// The two trees of a move are surveyed one after the other, so both may appear open, although only one is
			// open at any time. They are not reported.
			if !e.q.Reads() || !other.Reads() || other.Location == e.q.Location || e.q.isPeerOf(other) ||
				other.isPeerOf(e.q) {
				continue
			}
			if i := slices.IndexFunc(other.Tables, func(theirs Table) bool {
				return e.readTwice(mine, theirs)
			}); i >= 0 {
				e.addTwoTrees(mine, other.Tables[i])
				return
			}
		}
	}
}

func (q Queue) isPeerOf(other Queue) bool {
	return other.Hold != nil && other.Hold.Peer != nil && *other.Hold.Peer == q.Location && q.Hold != nil
}

// readTwice reports whether two tables on different trees read the same objects, and share a name or a target.
func (s Survey) readTwice(a, b Table) bool {
	if a.Source == "" || a.Source != b.Source || len(a.Views) == 0 || len(b.Views) == 0 {
		return false
	}
	sharesTarget := slices.ContainsFunc(a.Targets, func(target string) bool {
		return slices.Contains(b.Targets, target)
	})
	meant := s.differsByMacro(a, b) && s.differsByMacro(b, a)
	return (a.FullName() == b.FullName() || sharesTarget) && !meant
}

// differsByMacro reports whether a macro in t's keeper_path, such as {shard}, is meant to give another tree on the
// other table's server.
func (s Survey) differsByMacro(t, other Table) bool {
	resolved := map[string]Location{}
	for _, r := range s.Replicas {
		resolved[r.Address] = r.Resolve(t.WrittenPath, Identity{})
	}
	mine, theirs := resolved[t.Address], resolved[other.Address]
	return t.Address != other.Address && (mine != theirs || strings.Contains(mine.Path, "{"))
}

func (e *examination) addTwoTrees(mine, theirs Table) {
	younger, older := mine, theirs
	// The findings of both trees must give the same advice. Creation times may come in whole seconds, so a tie is
	// broken by the location.
	if cmp.Or(e.Queue(theirs.Location).Created.Compare(e.q.Created),
		cmp.Compare(theirs.Location.String(), mine.Location.String())) > 0 {
		younger, older = theirs, mine
	}
	e.add(TwoTrees, Error, Usage{},
		text.Hintf("the tree %s is the newer of the two, or equally old; if it was created by mistake, "+
			"drop %s on %s and create that table with keeper_path = '%s', then remove the doubled rows",
			younger.Location, younger.FullName(), younger.Host, older.Location),
		"%s on %s reads the same objects as %s on %s, which keeps its progress in another tree, %s, "+
			"so every file arrives twice",
		mine.FullName(), mine.Host, theirs.FullName(), theirs.Host, theirs.Location)
}

func (e *examination) renamed() {
	i := slices.IndexFunc(e.q.Tables, func(t Table) bool { return len(t.Severed) > 0 })
	if i < 0 {
		return
	}
	t := e.q.Tables[i]
	view := t.Severed[0]
	e.add(RenamedUnderView, Error, Usage{},
		text.Hintf("rename the table back to %s on each replica; then load again the files that were read since "+
			"the rename",
			view.Selects),
		"%s on %s was renamed under its view %s, which still selects from %s. "+
			"The queue marks files as read and discards their rows",
		t.FullName(), t.Host, view.Name, view.Selects)
}

func (e *examination) movesIntoGlob() {
	for _, t := range e.q.Tables {
		moved := func(key string) bool { return t.MovePrefix != "" && strings.HasPrefix(key, t.MovePrefix+"/") }
		// A named collection can hide the glob. A listed or read key under the move prefix then shows that the glob
		// matches that directory.
		seen := e.q.ListsMoved || (e.q.Newest != nil && moved(e.q.Newest.Key))
		if t.MovesIntoGlob || (seen && t.MovePrefix != "") {
			e.add(MoveIntoGlob, Error, Usage{},
				text.Plain("on every replica, with a directory outside the glob: ALTER TABLE "+text.SQLName(t.Database,
					t.Name)+
					" MODIFY SETTING after_processing_move_prefix = 'DIRECTORY'"),
				"%s moves the objects that it has read to %s/, which its own glob also matches, "+
					"so each object is read again",
				t.FullName(), t.MovePrefix)
			return
		}
	}
}

// moveCollisions reports objects from different folders that after_processing = 'move' moves to the same key
// (ClickHouse #114847).
func (e *examination) moveCollisions() {
	pairs := e.q.MoveCollisions
	if pairs.Count == 0 {
		return
	}
	t := e.q.Tables[0]
	remedy := "on every replica: ALTER TABLE " + text.SQLName(t.Database, t.Name) +
		" MODIFY SETTING after_processing_move_preserve_path = 1"
	if t.Traits.NoPause {
		remedy = "give each object a name that no other folder has, or upgrade to ClickHouse 26.7 and set " +
			"after_processing_move_preserve_path = 1"
	}
	e.add(MoveCollision, Error, Usage{}, text.Plain(remedy),
		"after_processing = 'move' drops an object's folders, so objects of the same name replace each other in "+
			"the archive: %s. Their rows do arrive, but only the last object of each name is kept", pairs)
}

func (e *examination) overwritten() {
	keys := e.q.Overwritten
	if keys.Count == 0 {
		return
	}
	e.add(Overwritten, Warning, Usage{},
		text.Hintf("write new data under new keys. To see what to do about an object, run this with its key: %s",
			text.Keepermig("why "+e.selector()+" "+text.Shell(keys.Examples[0]))),
		"the bucket has %s that grew or got overwritten after being read: %s. The queue tracks objects by key only, "+
			"and does not read the new content", keys.Size("object"), keys)
}

func (e *examination) lateKeys() {
	if late := e.q.LateKeys; late.Count > 0 {
		e.add(LateKeys, Error, Usage{},
			text.Hintf("if new keys do not always sort after the old ones, convert the queue with plan migrate "+
				"--mode unordered; to load the missing rows: %s", e.lateRows(late)),
			"%s arrived under the watermark (the greatest key read so far), and will never be read: %s",
			late.Size("object"), late)
	}
}

func (e *examination) leftovers() {
	if again := e.q.Rewritten; again.Count > 0 {
		e.add(UndeletedObjects, Warning, Usage{}, text.Plain("do not remove them; copy each object to a new key, "+
			"so that the queue reads it"),
			"the queue has not read %s under a key that it was done with: %s. It tracks objects by key only, "+
				"so it takes the new content as already read",
			again.Size("new object"), again)
	}
	left := e.q.Leftovers
	if left.Count == 0 {
		return
	}
	fate := "Each object is read again once the queue stops tracking it"
	if e.q.Mode == Ordered {
		fate = "The watermark (the greatest key read so far) has passed them, so they are not read again"
	}
	e.add(UndeletedObjects, Warning, Usage{},
		text.Plain("check that the table's credentials may delete; remove an object only after you have seen its "+
			"current rows in the target table"),
		"after_processing is '%s', but the bucket still has %s that the queue is done with: %s. %s",
		e.q.Metadata.AfterProcessing, left.Size("object"), left, fate)
}

func (e *examination) staleCaches() {
	q, m := e.q, e.q.Metadata
	// A server's cache keeps files that another replica has evicted from the tree. That does no harm if the objects are
	// gone from the bucket, so it is not reported.
	evicts := q.Mode == Unordered &&
		(m.TTLSeconds > 0 || (m.Limit > 0 && float64(q.Processed) >= nearLimitShare*float64(m.Limit)))
	if !q.Listed && evicts && !m.KeepsObjects() {
		return
	}
	for _, stale := range q.StaleCaches {
		e.add(StaleCache, Warning, Usage{},
			text.Plain("first check whether the rows of these files have arrived, "+
				"since the files will be read once the cache is emptied; then, on "+stale.Host+
				", "+e.q.ToEmptyCache()),
			"%s has cached %s as being read or already read, of which Keeper has no record: %s. "+
				"If such an object is in the bucket, that server skips it until its cache is emptied",
			stale.Host, text.Count(len(stale.Keys), "file"), text.Some(stale.Keys, 5))
	}
}
