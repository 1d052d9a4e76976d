package plan

import (
	"fmt"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Reach is how the objects of a new glob differ from those of the present one.
type Reach struct {
	// Added will be read, and Passed lie under a watermark. Neither is matched now.
	Added, Passed s3queue.Keys
	// Ahead are those of Added that sort above every object that is matched now.
	Ahead int64
	// Moved are those of Added that lie where the queue moves what it has read.
	Moved s3queue.Keys
	// Dropped counts the objects that are matched now and will not be. It is -1 if that is not known.
	Dropped int64
}

// Note adds to an alter job what follows from its glob, or returns a *Refusal if files would be read twice.
func (r Reach) Note(job *Job, q s3queue.Queue) error {
	next, err := ddl.Parse(job.Alteration.DDL)
	if err != nil {
		return err
	}
	limits, tracked := declared(next, q.Metadata), q.Processed+r.Added.Count
	keeps := limits.KeepsObjects() || q.Metadata.KeepsObjects()
	switch {
	case r.Moved.Count > 0:
		return Refuse("Narrow the glob, or take those objects away first",
			"the new glob matches %s where %s moves what it has read, "+
				"so their rows would arrive twice: %s", text.Count(r.Moved.Count, "object"), job.Name(), r.Moved)
	case q.Mode == s3queue.Unordered && keeps && r.Added.Count > 0 && limits.Limit > 0 && tracked > limits.Limit:
		return Refuse("Raise tracked_files_limit in the file",
			"the new glob brings in %s, so %s would track %s, above its tracked_files_limit of %s. "+
				"It would forget the oldest, and read them again",
			text.Count(r.Added.Count, "more object"), job.Name(), text.Number(tracked), text.Number(limits.Limit))
	}
	job.Alteration.Effects = append(job.Alteration.Effects, r.effects()...)
	if q.Mode == s3queue.Ordered {
		job.Warnings = append(job.Warnings, r.warningsOfOrder()...)
	}
	return nil
}

func (r Reach) effects() (effects []string) {
	brought := "The new glob brings in " + text.Count(r.Added.Count+r.Passed.Count, "more object")
	switch {
	case r.Added.Count+r.Passed.Count == 0:
		effects = append(effects, "The new glob brings in no object that is there now.")
	case r.Added.Count == 0:
		effects = append(effects, brought+".")
	case r.Passed.Count == 0:
		effects = append(effects, fmt.Sprintf("%s, which the queue will read: %s.", brought, r.Added))
	default:
		effects = append(effects,
			fmt.Sprintf("%s. The queue will read %s of them: %s.", brought, text.Number(r.Added.Count), r.Added))
	}
	if r.Dropped > 0 {
		effects = append(effects, "It leaves out "+text.Count(r.Dropped, "object")+
			" that the present one matches; any that is unread stays so.")
	}
	return effects
}

func (r Reach) warningsOfOrder() (warnings []string) {
	if r.Passed.Count > 0 {
		warnings = append(warnings,
			fmt.Sprintf("A watermark passes over %s that the new glob brings in, which will never be read: %s. "+
				"To get their rows, %s.",
				text.Count(r.Passed.Count, "object"), r.Passed, s3queue.LateRows))
	}
	if r.Added.Count > r.Ahead {
		warnings = append(warnings, "The watermarks go on rising until the cutover, and may pass more of them.")
	}
	if r.Ahead > 0 {
		warnings = append(warnings,
			fmt.Sprintf("The new glob brings in %s whose keys sort above all that the queue has now. "+
				"Once it has read them, an object that comes with a lower key is never read, even after a rollback.",
				text.Count(r.Ahead, "object")))
	}
	if r.Dropped != 0 {
		warnings = append(warnings, "A rollback does not bring back the objects that the new glob leaves out and a "+
			"watermark has passed meanwhile.")
	}
	return warnings
}
