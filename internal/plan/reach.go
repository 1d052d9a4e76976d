package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Reach is what listings of the bucket show of a Change.
type Reach struct {
	// Read and Unread count the objects under the incoming glob.
	// OldestRead is when the first of those read was written.
	Read, Unread int64
	OldestRead   time.Time
	// Added will be read, and Passed lie under a watermark, or soon will. The outgoing glob matches neither.
	Added, Passed s3queue.Keys
	// Ahead are those of Added that sort above every object of the outgoing glob, and
	// Early those of Ahead that were written before the greatest of those.
	Ahead, Early s3queue.Keys
	// Moved are those of Added that lie where the queue moves what it has read.
	Moved s3queue.Keys
	// Namesakes are those of Added that have the name of a file which was read, and is gone from where it was.
	Namesakes s3queue.Keys
	// Forgotten are those of Added that the queue may have read, before a clean-up or a rebuild made it
	// forget the keys outside its glob.
	Forgotten s3queue.Keys
	// Dropped counts the objects that only the outgoing glob matches. It is -1 if that is not known.
	// Abandoned are the unread ones among them, in an ordered queue.
	Dropped   int64
	Abandoned s3queue.Keys
}

// NeedsListing reports whether CheckObjects must pass. It need not if the tables differ in nothing that it judges.
func (c Change) NeedsListing() bool {
	before, after := c.Queue.Metadata, c.declared()
	return c.ChangesObjects() || falls(before.Limit, after.Limit) || falls(before.TTLSeconds, after.TTLSeconds) ||
		(c.Queue.Mode == s3queue.Unordered && before.KeepsObjects() != after.KeepsObjects())
}

// CheckObjects returns a refusal if the incoming table would read an object again, or would pass over one for good.
func (c Change) CheckObjects(r Reach, now time.Time) error {
	if r.Moved.Count > 0 {
		return c.refuse(text.Plain("Narrow the glob, or take those objects away first"),
			"the glob of %s matches %s where the queue moves what it has read, so their rows would arrive twice: %s",
			c.incoming(), r.Moved.Size("object"), r.Moved)
	}
	if r.Namesakes.Count > 0 && !c.Job.Vouches(AcceptRowChanges) {
		return fault.Refuse("Narrow the glob. If those are other files, add "+AcceptRowChanges.Flag(),
			"the glob of %s matches what looks like files that were read and then moved, "+
				"whose rows would arrive twice: %s",
			c.incoming(), r.Namesakes)
	}
	if r.Forgotten.Count > 0 && !c.Job.Vouches(AcceptRowChanges) {
		return fault.Refuse("Narrow the glob, or take those objects away. If they were never read, or their rows may "+
			"arrive again, add "+AcceptRowChanges.Flag(),
			"the glob of %s brings in %s that the queue may have read, and then forgotten in a rebuild or a clean-up "+
				"of outside-glob, so their rows would arrive twice: %s",
			c.incoming(), r.Forgotten.Size("object"), r.Forgotten)
	}
	return cmp.Or(c.hasRoom(r), c.remembersLongEnough(r, now), c.mayChangeWhatIsKept(r), c.staysInOrder(r))
}

// kept counts the objects that will have been read and still be there when the tables change places.
func (c Change) kept(r Reach) int64 {
	if c.Queue.Metadata.KeepsObjects() {
		return r.Read + max(0, r.Unread-r.Added.Count)
	}
	return r.Read
}

// mustRemember reports whether the incoming table would read a file again if it forgot it.
func (c Change) mustRemember(r Reach) bool {
	return c.Queue.Mode == s3queue.Unordered && (c.declared().KeepsObjects() || c.kept(r) > 0)
}

// higherLimit is the remedy for a limit that is too low.
func (c Change) higherLimit(atLeast int64) string {
	if c.Undo {
		return fmt.Sprintf("Give the live table a new tracked_files_limit of at least %d with ALTER TABLE ... MODIFY "+
			"SETTING on every replica, and run this again. The rollback carries that back", atLeast)
	}
	return fmt.Sprintf("Give the file a tracked_files_limit of at least %d, or 0 for none", atLeast)
}

// hasRoom refuses unless the files stay safely under a limit that falls, or that a wider glob brings closer.
func (c Change) hasRoom(r Reach) error {
	const leastSpare = 20
	before, after := c.Queue.Metadata.Limit, c.declared().Limit
	files := c.Queue.Failed + c.Queue.Retriable
	if c.mustRemember(r) {
		files = max(files, c.Queue.Processed+r.Unread)
	}
	needed := files + max(files/4, leastSpare)
	switch {
	case after == 0 || (!falls(before, after) && (r.Added.Count == 0 || !c.mustRemember(r))):
	case falls(before, after) && c.mustRemember(r) && !c.Undo && c.Incoming.Setting("tracked_files_limit") == "":
		return fault.Refuse("Write the limit out in the file",
			"the file gives no tracked_files_limit, so that would fall from %s to the server's default of %s",
			text.Number(before), text.Number(after))
	case files > 0 && needed > after:
		return fault.Refuse(c.higherLimit(needed),
			"%s would track %s, which is above its tracked_files_limit of %s or too close to it. "+
				"It would forget the rest, and read them again", c.incoming(), text.Count(files, "file"),
			text.Number(after))
	}
	return nil
}

// remembersLongEnough refuses a shorter TTL under which the incoming table would forget a file and read it again. A
// rollback may go back to the old TTL while no object is older than that TTL.
func (c Change) remembersLongEnough(r Reach, now time.Time) error {
	before, after := c.Queue.Metadata, c.declared()
	switch {
	case !falls(before.TTLSeconds, after.TTLSeconds) || after.TTL() == 0:
	case !c.mustRemember(r) && c.Queue.Failed == 0:
	case c.Undo && (r.Read == 0 || now.Sub(r.OldestRead) < after.TTL()):
	default:
		return c.refuse(text.Plain("Give the file the present tracked_file_ttl_sec"),
			"%s would have tracked_file_ttl_sec = %d. It would forget files that are still in the bucket, "+
				"and read them again", c.incoming(), after.TTLSeconds)
	}
	return nil
}

// roomyLimit leaves weeks, at a modest rate, for inspect to warn that a queue with kept objects is nearing its limit.
const roomyLimit = 10_000

// mayChangeWhatIsKept is for a queue that begins to keep its objects, or leaves kept ones behind as it ceases to.
// Each such object is read again once the queue has forgotten it.
func (c Change) mayChangeWhatIsKept(r Reach) error {
	before, after := c.Queue.Metadata, c.declared()
	switch {
	case before.KeepsObjects() == after.KeepsObjects() || !c.mustRemember(r) || (after.Limit == 0 && after.TTL() == 0):
	case c.Undo && after.KeepsObjects(): // as it always did
	case c.Undo:
		return fault.Refuse("Remove the objects that have been read from the bucket, and run this again",
			"%s has kept %s since the cutover. The old table removes what it reads, and so forgets its files in time: "+
				"it would read the kept ones again", c.Table.FullName(), text.Count(c.kept(r), "object"))
	case after.TTL() > 0 || after.Limit < roomyLimit:
		return fault.Refuse(c.higherLimit(roomyLimit)+", and no tracked_file_ttl_sec",
			"with after_processing = '%s' in place of '%s', objects that have been read stay in the bucket. "+
				"The queue would read each again once it passes its tracked_files_limit of %s or its TTL",
			after.AfterProcessing, before.AfterProcessing, text.Number(after.Limit))
	}
	return nil
}

// Effects says what follows from another glob.
func (r Reach) Effects() (effects []string) {
	brought := "The new glob brings in " + text.Count(r.Added.Count+r.Passed.Count, "more object")
	switch {
	case r.Added.Count+r.Passed.Count == 0:
		effects = append(effects, "The new glob brings in no object that is there now.")
	case r.Passed.Count == 0:
		effects = append(effects, fmt.Sprintf("%s, which the queue will read: %s.", brought, r.Added))
	default:
		effects = append(effects, fmt.Sprintf("%s. A watermark has passed %s of them, which will never be read: %s.",
			brought, text.Number(r.Passed.Count), r.Passed))
	}
	if r.Dropped > 0 {
		effects = append(effects, "It leaves out "+text.Count(r.Dropped, "object")+
			" that the present one matches; any that is unread stays so.")
	}
	return effects
}
