package s3queue

import (
	"fmt"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Halt says why an attached table reads nothing, for a cause that lies neither in its tree nor in its views. It returns
// the zero Obstacle if no such cause is seen.
func (t Table) Halt() Obstacle {
	name := text.SQLName(t.Database, t.Name)
	switch {
	case t.StreamingOff != "":
		return Obstacle{
			Cause: fmt.Sprintf("the server setting %s is 1 on %s, so no queue reads there", t.StreamingOff, t.Host),
			Remedy: text.Plain("set " + t.StreamingOff + " to 0 in that server's config. " +
				"If system.server_settings does not show the change, restart the server"),
		}
	case t.NotLoaded:
		return Obstacle{
			Cause: fmt.Sprintf("the table has not been loaded on %s since the last restart, because its database "+
				"has lazy_load_tables = 1. A queue reads nothing until it is loaded", t.Host),
			Remedy: text.Plain("load the table, now and after each restart: " +
				"DETACH TABLE " + name + "; ATTACH TABLE " + name),
		}
	case t.PausedBy != "":
		return Obstacle{
			Cause:  fmt.Sprintf("the user %s has run SYSTEM PAUSE or STOP on %s", t.PausedBy, t.Host),
			Remedy: text.Plain("when the queue may read again, run on that server: SYSTEM START " + name),
		}
	}
	return Obstacle{}
}

// halted reports each table that has a view to feed and does not poll.
func (e *examination) halted() {
	for _, t := range e.q.Tables {
		if halt := t.Halt(); halt.Cause != "" && len(t.Views) > 0 {
			e.add(NotReading, Warning, Usage{}, halt.Remedy, "%s does not read: %s", t.FullName(), halt.Cause)
		}
	}
}
