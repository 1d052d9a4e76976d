package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Rehearsal is what the two definitions of a Change have made of the same objects.
type Rehearsal struct {
	// ParsesAlike says that the tables differ in nothing that could affect a row.
	ParsesAlike bool
	// Compared counts the objects that the outgoing definition could read. If it is zero, Lack may say why.
	Compared int64
	Lack     string
	// Failures are some of the objects that would fail under the incoming definition alone.
	Failures []ObjectFailure
	// Differences say, each of one view, how its rows would differ, or why that cannot be told.
	Differences []string
	// NoView says that the queue's own columns were compared, since it has no view.
	NoView bool
	// LeftOut names the columns that differ from run to run, such as now(), and so were not compared.
	LeftOut []string
	// Untried, if not empty, says why some unread objects of an ordered queue were not tried.
	Untried string
}

// ObjectFailure is an object that a definition cannot read, or on whose rows a view fails.
type ObjectFailure struct {
	Key, Cause string
	Unread     bool
}

// CheckRows returns the evidence that the change costs no row, or a refusal.
func (c Change) CheckRows(r Rehearsal) (evidence string, err error) {
	if err := c.losesNoUnreadObject(r); err != nil {
		return "", err
	}
	if r.ParsesAlike {
		return "both definitions parse an object in the same way", nil
	}
	var objection string
	remedy := "Correct the statement"
	switch {
	case len(r.Failures) > 0:
		objection = fmt.Sprintf("%s would fail on %s, which the present table can read (%s)",
			c.incoming(), r.Failures[0].Key, r.Failures[0].Cause)
	case len(r.Differences) > 0:
		objection = r.Differences[0]
	case r.Compared == 0:
		objection = fmt.Sprintf("%s parses objects in another way, and no object could be compared: %s",
			c.incoming(), cmp.Or(r.Lack, "the bucket holds none that the present table can read"))
		remedy = "Try again when an object can be compared"
	}
	evidence = "the two definitions were compared on " + text.Count(r.Compared, "object")
	switch {
	case objection == "" && r.NoView:
		return evidence + ". No view reads from the queue, and its own columns had the same values", nil
	case objection == "" && len(r.LeftOut) > 0:
		return evidence + ", and each view gave the same rows, apart from what changes by itself: " +
			strings.Join(r.LeftOut, ", "), nil
	case objection == "":
		return evidence + ", and each view gave the same rows", nil
	case c.Job.Vouches(AcceptRowChanges):
		return fmt.Sprintf("%s, and with %s the operator accepts that %s", evidence, AcceptRowChanges.Flag(),
			objection), nil
	case c.Undo:
		return "", fault.Refuse("If that is what you want, add "+AcceptRowChanges.Flag(), "%s", objection)
	}
	return "", fault.Refuse(remedy+". If you mean the change as it is, add "+AcceptRowChanges.Flag(), "%s", objection)
}

// losesNoUnreadObject takes no vouch. In an ordered queue a watermark passes a file that fails, and no retry helps.
func (c Change) losesNoUnreadObject(r Rehearsal) error {
	if c.Queue.Mode != s3queue.Ordered {
		return nil
	}
	const forGood = "An ordered queue loses such a file for good, so no flag allows it"
	if i := slices.IndexFunc(r.Failures, func(f ObjectFailure) bool { return f.Unread }); i >= 0 {
		return fault.Refuse("Let the present table read such objects first, or use a definition that can read them",
			"%s would fail on the unread object %s (%s). %s", c.incoming(), r.Failures[i].Key, r.Failures[i].Cause,
			forGood)
	}
	if r.Untried != "" {
		return fault.Refuse("Mend that, or let the queue catch up, and try again",
			"an unread object may fail under %s, since %s. %s", c.incoming(), r.Untried, forGood)
	}
	return nil
}
