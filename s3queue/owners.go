package s3queue

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Owners sorts a registry's entries by what we know of their tables.
type Owners struct {
	// Living tables exist, in some state, or show a sign of life.
	Living []Registration
	// Ghosts are entries whose table is gone. Either the entry's server shows all its tables and lacks this one, or the
	// operator has declared that server gone.
	Ghosts []Registration
	// Unknown entries name a server that keepermig did not ask, or that may not show all its tables.
	Unknown []Registration
}

// Owners classifies the entries of a tree's registry. It leaves out keepermig's own pins.
func (s Survey) Owners(q Queue, criteria Criteria) Owners {
	var o Owners
	for _, entry := range q.Entries() {
		switch s.TableOf(entry, q, criteria).Presence {
		case Present:
			o.Living = append(o.Living, entry)
		case Absent:
			o.Ghosts = append(o.Ghosts, entry)
		default:
			o.Unknown = append(o.Unknown, entry)
		}
	}
	return o
}

const attachOrDrop = "unless a plan has stopped that table, attach it or drop it, then inspect again"

// TableOf looks for the table of a registry entry, in the databases that are attached. If it finds none, HiddenTable
// says whether the table could have been missed.
func (s Survey) TableOf(entry Registration, q Queue, criteria Criteria) Observation {
	if slices.Contains(q.Polling, entry) {
		return Seen("add "+entry.Host+" with --clickhouse", "%s is polling it right now", entry.Host)
	}
	writers := s.writersOf(entry)
	for _, r := range writers {
		if r.Owns(entry) {
			return Seen(attachOrDrop, "%s has the table %s", r.Host, entry.Table)
		}
	}
	for _, r := range writers {
		if doubt := r.doubt(entry); doubt.Presence != Absent {
			return Unseen(doubt.Remedy, "%s", doubt.Why)
		}
	}
	switch {
	case len(writers) > 0:
		return RuledOut("%s has no table %s, attached, detached or dropped", entry.Host, entry.Table)
	case slices.Contains(criteria.ForgetHosts, entry.Host):
		return RuledOut("--forget-host says that %s is gone", entry.Host)
	}
	if len(s.Unreachable) > 0 {
		return Unseen("inspect again when every replica answers", "its registry names %s, which we could not ask",
			entry.Host)
	}
	return Unseen(text.Hintf("add that server with --clickhouse; if it is gone for good: %s",
		CleanByName(q.Location).With("--forget-host "+text.Shell(entry.Host))),
		"its registry names %s, which we did not ask", entry.Host)
}

func (s Survey) writersOf(entry Registration) (writers []Replica) {
	for i := range s.Replicas {
		if s.Replicas[i].Wrote(entry) {
			writers = append(writers, s.Replicas[i])
		}
	}
	return writers
}

// doubt looks for a sign that the server has a table which it does not list.
func (r Replica) doubt(entry Registration) Observation {
	if r.Blind != "" {
		return Unseen("see the notes, then inspect again", "%s may be hiding tables from keepermig", r.Host)
	}
	if r.DetachedDatabase.Presence == Present {
		return r.DetachedDatabase
	}
	if !entry.byName() {
		return Observation{Presence: Absent}
	}
	for _, t := range r.Dormant {
		if t.UUID == zeroUUID {
			return Unseen(attachOrDrop, "%s.%s is detached on %s and has no UUID, so it may be %s under a new name",
				t.Database, t.Name, r.Host, entry.Table)
		}
	}
	for database, engine := range r.DatabaseEngines {
		if (engine == "Memory" || engine == "Lazy") && strings.HasPrefix(unquoted(entry.Table), database+".") {
			return Unseen("drop that database, then inspect again",
				"%s on %s is a %s database, whose detached tables cannot be listed", database, r.Host, engine)
		}
	}
	return Observation{Presence: Absent}
}

// HiddenTable looks for a way in which the table of a ghost's entry could yet come back.
func (s Survey) HiddenTable(ghost Registration) Observation {
	writers := s.writersOf(ghost)
	if len(writers) == 0 {
		return Unseen("", "nothing but --forget-host says that %s is gone", ghost.Host)
	}
	return detachedDatabase(writers)
}

func detachedDatabase(replicas []Replica) Observation {
	all := make([]Observation, len(replicas))
	for i, r := range replicas {
		all[i] = r.DetachedDatabase
		if all[i].Presence == Unknown && all[i].Why == "" {
			all[i] = Unseen("", "%s was not asked whether a database is detached", r.Host)
		}
	}
	return NoneOf(all...)
}

// Hosts lists the distinct hosts of entries.
func Hosts(entries []Registration) []string {
	var hosts []string
	for _, entry := range entries {
		hosts = append(hosts, entry.Host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func (e *examination) ghosts() {
	owners := e.Owners(e.q, e.criteria)
	// Ghosts are reported only beside a living entry. If the last entries were removed, the next DROP would delete the
	// tree.
	if len(owners.Ghosts) > 0 && len(owners.Living) > 0 {
		e.add(GhostRegistration, Warning, Usage{}, e.clean(GhostRegistration).Hint(),
			"the registry names %s that %s does not show; the tree would stay in Keeper after its last real table is "+
				"dropped, and keepermig refuses to migrate it",
			text.Count(len(owners.Ghosts), "table"), strings.Join(Hosts(owners.Ghosts), ", "))
	}
}
