package s3queue

import (
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Names reports whether the operator gave the tree's exact path.
func (c Criteria) Names(at Location) bool {
	return slices.ContainsFunc(c.Named, func(named string) bool {
		given := ParseLocation(named)
		return given == at || (strings.HasPrefix(named, "/") && given.Path == at.Path)
	})
}

// Disowns reports whether the operator vouches that no table can come back to the tree.
func (c Criteria) Disowns(at Location) bool { return c.NoOwner && c.Names(at) }

// noOwnerFlag is the flag by which the operator vouches that a tree has no owner. No remedy puts it in a command, since
// a command might be pasted without being read.
const noOwnerFlag = "--vouch-for-no-owner"

// IfNoOwner is the remedy for a tree that may have an owner out of sight.
const IfNoOwner = "give every replica with --clickhouse, including any that is stopped now; " +
	"if you are sure that no server has a table on this tree, name the tree with --path in a clean-up, " +
	"and add " + noOwnerFlag

// CleanByName returns the command that plans a clean-up of one tree, given by its exact path.
func CleanByName(at Location) text.Command {
	return text.Keepermig("plan clean --path " + text.Shell(at.String()) + " -o clean.json")
}

// Owner looks for any table that uses a tree. If it finds none, HiddenOwner says whether a table could have been
// missed.
func (s Survey) Owner(q Queue, criteria Criteria) Observation {
	if len(q.Tables) > 0 {
		return Seen("", "%s on %s uses it", q.Tables[0].FullName(), q.Tables[0].Host)
	}
	if q.Paused && !criteria.Disowns(q.Location) {
		return Seen(
			"if the queue is never to be resumed, name its tree with --path in a clean-up, and add "+noOwnerFlag,
			"its queue is %s", q.Pause)
	}
	if len(s.Replicas) == 0 {
		return Unseen("add each replica with --clickhouse", "no replica was asked")
	}
	var all []Observation
	for _, address := range s.Unreachable {
		all = append(all, Unseen("inspect again when that replica is back",
			"the replica at %s does not answer", address))
	}
	for _, r := range s.Replicas {
		if r.Blind != "" {
			all = append(all, Unseen("see the notes, then inspect again",
				"%s may be hiding tables from keepermig", r.Host))
		}
	}
	for _, entry := range q.Entries() {
		all = append(all, s.TableOf(entry, q, criteria))
	}
	return NoneOf(append(all, q.signOfLife(), s.unregisteredOwner(q, criteria))...)
}

// signOfLife looks in the tree itself for a sign that some server uses it. It returns Unknown rather than Present,
// since it cannot name the table.
func (q Queue) signOfLife() Observation {
	_, unreadable := q.Registry.Entries()
	switch {
	case unreadable != nil:
		return Unseen("read the registry with a Keeper client", "%v", unreadable)
	case len(q.Polling) > 0:
		return Unseen("add "+q.Polling[0].Host+" with --clickhouse", "%s is polling it right now", q.Polling[0].Host)
	case q.Ephemeral != "":
		return Unseen("add that server with --clickhouse, or wait until it is done",
			"a server holds the ephemeral node %s in it right now", q.Ephemeral)
	}
	return Observation{Presence: Absent}
}

// unregisteredOwner looks for an owner of a tree whose registry lists no table. A server before 24.9 keeps no registry,
// and a server from 25.4 to 25.8 removes a table from the registry at a DETACH.
func (s Survey) unregisteredOwner(q Queue, criteria Criteria) Observation {
	if len(q.Entries()) > 0 {
		return Observation{Presence: Absent}
	}
	silent, named := "its registry is empty", criteria.Names(q.Location)
	if !q.HasRegistry {
		silent = "it has no registry"
	}
	// No table can attach to a root without metadata. But on a server that hides owners, a table may be waiting for the
	// metadata to be put back.
	isRemnant := q.LacksMetadata() && (q.Children == 0 || !s.SomeHidesOwners())
	// If keepermig has fenced the tree, it checked the owners at that time.
	judged := q.FencedByUs() || (isRemnant && (named || q.Children == 0))
	for _, r := range s.Replicas {
		detached := slices.IndexFunc(r.Dormant, func(t DormantTable) bool { return !t.Dropped })
		switch {
		case r.DetachedDatabase.Presence == Present:
			return Unseen(r.DetachedDatabase.Remedy, "%s, and %s", silent, r.DetachedDatabase.Why)
		case detached >= 0 && !judged && r.Dormant[detached].MayBeGone:
			return Unseen("have an administrator GRANT SHOW COLUMNS ON *.* to keepermig's user, "+
				"so that it can tell a detached table from a dropped one",
				"%s, and the table %s on %s, which is detached or has been dropped, may own it",
				silent, r.Dormant[detached].FullName(), r.Host)
		case detached >= 0 && !judged:
			return Unseen(attachOrDrop, "%s, and the table %s.%s on %s, which is detached or not loaded, may own it",
				silent, r.Dormant[detached].Database, r.Dormant[detached].Name, r.Host)
		}
	}
	switch {
	case judged || isRemnant || s.registryIsWhole(q):
	case s.mayResolveTo(q.Location):
		return Unseen("leave the tree, or upgrade the server", "%s, and it may belong to a table whose relative "+
			"keeper_path matches the end of this path", silent)
	case !criteria.Disowns(q.Location):
		return Unseen(IfNoOwner, "%s, and a server before 25.9 can own a tree without being listed in its registry",
			silent)
	default:
		return RuledOut("no table on %s resolves to it, and the operator vouches for all other servers with %s",
			strings.Join(s.hosts(), ", "), noOwnerFlag)
	}
	return RuledOut("%s, and no table on %s resolves to it", silent, strings.Join(s.hosts(), ", "))
}

// registryIsWhole reports whether the registry is sure to list every table that uses the tree.
func (s Survey) registryIsWhole(q Queue) bool {
	return q.HasRegistry && since261(q.RawMetadata) && !s.SomeHidesOwners()
}

func (s Survey) hosts() (hosts []string) {
	for _, r := range s.Replicas {
		hosts = append(hosts, r.Host)
	}
	return hosts
}

// mayResolveTo reports whether a table whose path had to be inferred from its DDL would be on this tree, if its
// server's path prefix differed from the one that keepermig assumed.
func (s Survey) mayResolveTo(at Location) bool {
	for _, r := range s.Replicas {
		for _, t := range r.Tables {
			if t.Inferred != nil && t.Inferred.Relative != "" && strings.HasSuffix(at.Path, "/"+t.Inferred.Relative) {
				return true
			}
		}
	}
	return false
}

// HiddenOwner looks for a way in which a table could come back to a tree that has no Owner. Unless the result is
// Absent, the tree's fence must stay.
func (s Survey) HiddenOwner(q Queue) Observation {
	entries := q.Entries()
	switch {
	case q.HasForgotten():
		return Unseen("", "an entry was removed from its registry with no proof that the table is gone")
	case !q.HasRegistry:
		return Unseen("", "it has no registry, so a server that we did not ask may use it")
	case len(entries) == 0 && !s.registryIsWhole(q):
		return Unseen("", "its registry is empty, which proves nothing: a server before 25.9 also leaves it empty "+
			"when it shuts down")
	case len(entries) == 0:
		return detachedDatabase(s.Replicas)
	}
	all := make([]Observation, len(entries))
	for i, entry := range entries {
		all[i] = s.HiddenTable(entry)
	}
	return NoneOf(all...)
}

// since261 reports whether a server from 26.1 on wrote the metadata.
func since261(metadata []byte) bool {
	keys, _ := metadataKeys(metadata)
	return keys["bucketing_mode"] != ""
}

// Activity looks for a change to an unowned tree within criteria.OlderThan.
func (s Survey) Activity(q Queue, criteria Criteria) Observation {
	still := s.Taken.Sub(q.Changed)
	if still < criteria.OlderThan {
		return Seen("wait, or lower --older-than", "it changed %s ago", text.Duration(max(0, still)))
	}
	return RuledOut("nothing in it has changed for %s", text.Duration(still))
}

// unowned examines a tree that no attached table uses.
func (e *examination) unowned() {
	switch owner, activity := e.Owner(e.q, e.criteria), e.Activity(e.q, e.criteria); {
	case len(e.Replicas) == 0:
	case owner.Presence == Present:
		e.ghosts()
	case e.q.IsSkeleton():
	case owner.Presence == Unknown:
		e.add(UnknownOwner, Info, e.whole(), owner.Remedy, "no table on the given replicas uses this tree, but %s",
			owner.Why)
	case activity.Presence == Absent && !e.q.LacksMetadata():
		e.add(OrphanTree, Warning, e.whole(), e.cleanOlderThan(OrphanTree, OrphanAge).Hint(),
			"no table owns this tree, and %s", activity.Why)
	}
}

const putMetadataBack = "to keep the progress, create a table from the same DDL with another keeper_path and no " +
	"view, copy that table's metadata node into this tree with a Keeper client, and drop that table"

func (e *examination) withoutMetadata() {
	remedy := e.clean(MissingMetadata).Hint()
	if owner := e.Owner(e.q, e.criteria); owner.Presence == Present {
		remedy = text.Plain(owner.Why + ", which cannot attach; " + putMetadataBack)
	}
	e.add(MissingMetadata, Warning, e.whole(), remedy,
		"this root has no %s node, as after an interrupted DROP, so every CREATE of a queue on this path fails",
		MetadataNode)
	e.unowned()
}

var (
	seeRestore    = text.Hintf("see %s", text.Keepermig("plan restore --help"))
	restoreOrphan = text.Hintf("restore the orphan-tree backup from the .run directory of the clean-up's plan; %s",
		seeRestore)
)

func (e *examination) fence() {
	switch q := e.q; {
	case q.Open || q.Mode == Exclusive:
	case q.IsSkeleton():
		e.skeleton()
	case len(q.Tables) > 0:
		detach := "detach the table on every replica"
		if q.KeepsCache() {
			detach = "detach the table permanently on every replica, restart each server to empty its cache"
		}
		e.add(Fenced, Error, Usage{},
			text.Hintf("if the tree still has all its progress, %s, create the missing node, "+
				"and only then attach the table; if a clean-up removed the node, %s", detach, restoreOrphan),
			"the tree has no %s node, so its tables read nothing", ProcessingNode)
	}
}

func (e *examination) skeleton() {
	q := e.q
	story, remedy := "a clean-up took this tree for an orphan and deleted its progress", restoreOrphan
	if peer := q.Hold.Peer; peer != nil {
		story = "the queue moved to " + peer.String()
		remedy = text.Plain("once that server is back, inspect again with it in --clickhouse; " +
			"that prints the plan migrate command which moves its table too")
		if len(q.Tables) > 0 {
			remedy = text.Keepermig("plan migrate " + e.selector() + " --to " +
				text.Shell(peer.Keeper) + " -o join.json").Hint()
		}
	}
	if q.KeepsCache() {
		remedy = text.Hintf("on this ClickHouse release, a server wrongly caches the files that it lists on this "+
			"tree as read, until it restarts; %s",
			remedy)
	}
	switch hosts := strings.Join(Hosts(q.Entries()), ", "); {
	case len(q.Tables) > 0:
		e.add(Fenced, Error, e.whole(), remedy, "%s, and %s on %s reads nothing, since it still uses what is left of "+
			"this tree", story,
			q.Tables[0].FullName(), q.Tables[0].Host)
	case hosts != "":
		e.add(Fenced, Info, e.whole(), remedy, "%s without %s, whose table reads nothing while it uses this skeleton "+
			"(an emptied tree on which no file can be taken)", story,
			hosts)
	default:
		e.add(Fenced, Info, e.whole(), text.Hintf("once no table can come back to this path: %s", e.clean(Fenced)),
			"%s, and this fenced skeleton (an emptied tree on which no file can be taken) keeps any table that is "+
				"attached or created here from reading the whole bucket again", story)
	}
}
