package s3queue

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

const (
	nearLimitShare = 0.8
	// hurtsKeeper is the number of children at which the reply to one listing is about 24 MB.
	hurtsKeeper = 1_000_000
)

// FilesPerHour is the mean rate at which the tracked files were read, or zero
// if there are too few to tell.
func (q Queue) FilesPerHour() float64 {
	if q.Mode != Unordered || q.Oldest == nil || !q.Newest.Time.After(q.Oldest.Time) {
		return 0
	}
	return float64(q.Processed) / q.Newest.Time.Sub(q.Oldest.Time).Hours()
}

func (e *examination) limits() {
	if len(e.q.Tables) == 0 {
		return
	}
	e.oversized()
	if e.q.Mode != Unordered {
		return
	}
	e.unbounded()
	if e.q.Metadata.KeepsObjects() || e.q.Leftovers.Count > 0 {
		e.forgetsKeptObjects()
	} else {
		e.alteredNearLimit()
	}
}

func (e *examination) oversized() {
	q, m := e.q, e.q.Metadata
	shrink := text.Hintf("move it to an auxiliary Keeper, or stop tracking the objects that are gone from the "+
		"bucket: %s",
		e.clean(DepartedFiles))
	if q.Mode != Unordered {
		shrink = text.Hintf("move it to an auxiliary Keeper; see %s", text.Keepermig("plan migrate --help"))
	}
	if q.NoAuxiliary() {
		shrink = text.Hintf("on ClickHouse 26.2 or later you could %s", shrink)
	}
	if q.Znodes >= hurtsKeeper || (q.Mode == Unordered && m.Limit > hurtsKeeper) {
		e.add(Oversized, Warning, e.whole(), shrink,
			"the tree has %s and may track %s; at this size one listing can stall Keeper",
			text.Count(q.Znodes, "znode"), limitText(m.Limit))
	}
}

func (e *examination) unbounded() {
	if q := e.q; q.Metadata.Limit == 0 && q.Metadata.TTLSeconds == 0 {
		e.add(UnboundedTracking, Warning, Usage{q.Processed, q.Bytes},
			text.Hintf("remove read objects from the bucket now and then, and run: %s", e.clean(DepartedFiles)),
			"tracked files have no limit and no TTL, so the tree grows by a znode with each file, for ever")
	}
}

// forgetsKeptObjects is for a queue whose read objects are still in the bucket when the limit or the TTL evicts them.
func (e *examination) forgetsKeptObjects() {
	q, m := e.q, e.q.Metadata
	tracked, growth := Usage{q.Processed, q.Bytes}, ""
	if rate := q.FilesPerHour(); rate > 0 {
		growth = fmt.Sprintf("; it grows by %s files an hour", text.Number(int64(rate+0.5)))
		if left := float64(m.Limit-q.Processed) / rate; left > 0 && left < 1e6 {
			growth += " and reaches the limit in about " + text.Duration(time.Duration(left*float64(time.Hour)))
		}
	}
	remedy := q.orAlter("raise tracked_files_limit on every replica",
		text.Hintf("remove read objects from the bucket and run: %s", e.clean(DepartedFiles)))
	switch {
	case m.Limit == 0:
	case q.Processed >= m.Limit:
		e.add(ReingestRisk, Error, tracked, remedy,
			"%s tracked, and the limit is %s: "+
				"the server evicts the oldest now, and reads again any that are still in the bucket%s",
			text.Count(q.Processed, "file"), text.Number(m.Limit), growth)
	case float64(q.Processed) >= nearLimitShare*float64(m.Limit):
		e.add(NearLimit, Warning, tracked, remedy,
			"%s of at most %s files are tracked%s; past the limit, kept objects are read again",
			text.Number(q.Processed), text.Number(m.Limit), growth)
	}
	if ttl := m.TTL(); ttl > 0 {
		when := ""
		if q.Oldest != nil {
			when = ", the first at " + text.Time(q.Oldest.Time.Add(ttl))
		}
		e.add(ReingestRisk, Warning, tracked,
			q.orAlter("set tracked_file_ttl_sec = 0 on every replica",
				text.Plain("have the bucket expire the objects before the queue forgets them")),
			"files are forgotten after %s%s, and any still in the bucket are then read again%s",
			text.Duration(ttl), when, growth)
	}
}

// alteredNearLimit warns of the limit when the bucket was not listed. The tree shows that some setting was altered
// after its oldest file was read, but not which one. If it was after_processing, the older objects may still be in the
// bucket.
func (e *examination) alteredNearLimit() {
	q, m := e.q, e.q.Metadata
	if q.Listed || m.Limit == 0 || float64(q.Processed) < nearLimitShare*float64(m.Limit) || q.Oldest == nil ||
		q.Oldest.Time.After(q.Altered) {
		return
	}
	e.add(NearLimit, Warning, Usage{q.Processed, q.Bytes},
		text.Plain("remove the objects that were read before the ALTER, or raise tracked_files_limit on every replica"),
		"%s of at most %s files are tracked, and the table was altered at %s. "+
			"If the table kept its objects until then, they are read again once the limit is passed; "+
			"the bucket was not looked into", text.Number(q.Processed), text.Number(m.Limit), text.Time(q.Altered))
}

func limitText(limit int64) string {
	if limit == 0 {
		return "any number of files"
	}
	return text.Count(limit, "file")
}

func (e *examination) setup() {
	q := e.q
	for _, t := range q.Tables {
		if diffs := q.Mismatches(t); len(diffs) > 0 && q.Mode != "" {
			e.add(MetadataMismatch, Error, Usage{}, text.Plain("on "+t.Host+", "+t.ToMatchMetadata()),
				"%s on %s will fail its next ATTACH: %s", t.FullName(), t.Host, strings.Join(diffs, "; "))
		}
	}
	if i := slices.IndexFunc(q.Tables, func(t Table) bool {
		return t.FullName() != q.Tables[0].FullName() || t.Source != q.Tables[0].Source
	}); i >= 0 {
		a, b := q.Tables[0], q.Tables[i]
		e.add(SharedPath, Warning, Usage{},
			text.Plain("if that is not intended, recreate one of the tables with a keeper_path of its own"),
			"%s on %s and %s on %s differ in name or URL but share this tree, "+
				"so each key is read by only one of them", a.FullName(), a.Host, b.FullName(), b.Host)
	}
	for _, below := range q.Below {
		e.add(NestedPath, Error, Usage{}, e.moveOut(below),
			"another queue's tree is inside this one, at %s, and dropping the last table of the outer tree would "+
				"delete the inner tree too", below)
	}
	if why := q.UnsafeOrdered(); why != "" {
		e.add(UnsafeOrdered, Error, Usage{},
			text.Plain("recreate the queue with at least two buckets and without parallel_inserts"),
			"%s, which duplicates rows even in normal operation", why)
	}
	if q.Mode == Ordered && slices.ContainsFunc(q.Tables, func(t Table) bool { return t.ListsUnsorted }) {
		e.add(UnsafeOrdered, Error, Usage{}, text.Plain("recreate the queue in unordered mode"), "%s", UnsortedListing)
	}
	if q.Keeper == DefaultKeeper && strings.Contains(q.Path, ":/") {
		e.add(MisroutedAux, Error, e.whole(), e.reroute(),
			"a server without auxiliary Keepers put this path on the default Keeper; once upgraded, "+
				"the server will look for the tree on the auxiliary Keeper, and read the whole bucket again")
	}
}

// MoveCommand is the command that plans to move a table's tree.
func MoveCommand(table string, to Location) text.Command {
	return text.Keepermig(fmt.Sprintf("plan migrate --table %s --to %s --to-path %s -o move.json",
		text.Shell(table), text.Shell(to.Keeper), text.Shell(to.Path)))
}

// moveOut is the remedy for a tree that lies inside the examined tree. It suggests a path beside the examined tree.
func (e *examination) moveOut(inner Location) text.Hint {
	beside := Location{Keeper: inner.Keeper, Path: e.q.Path + "_" + path.Base(inner.Path)}
	for _, r := range e.Replicas {
		if i := slices.IndexFunc(r.Tables, func(t Table) bool { return t.Location == inner }); i >= 0 {
			return e.q.toMove(text.Hintf("move the inner queue: %s", MoveCommand(r.Tables[i].FullName(), beside)))
		}
	}
	return text.Hintf("find the inner tree's owner: %s", text.Keepermig("inspect --path "+text.Shell(inner.String())))
}

// reroute is the remedy for a path that holds a Keeper's name.
func (e *examination) reroute() text.Hint {
	if len(e.q.Tables) == 0 {
		return text.Plain("upgrade the server only once its table has another path")
	}
	_, meant, _ := strings.Cut(e.q.Path, ":/")
	plain := Location{Keeper: DefaultKeeper, Path: "/" + meant}
	return e.q.toMove(text.Hintf("before you upgrade the server to ClickHouse 26.2 or later: %s",
		MoveCommand(e.q.Tables[0].FullName(), plain)))
}

// UnsafeOrdered says why the queue duplicates rows with no migration at all, or "".
func (q Queue) UnsafeOrdered() string {
	switch {
	case q.Mode != Ordered:
	case slices.ContainsFunc(q.Tables, func(t Table) bool { return t.ParallelInserts }):
		return "ordered mode with parallel_inserts"
	case q.Metadata.BucketCount() == 1 && max(len(q.Tables), len(q.Entries())) > 1:
		return "ordered mode with one bucket on several replicas"
	}
	return ""
}

// ListsUnsorted reports whether a bucket's name marks it as an S3 directory bucket, which lists its keys unsorted.
func ListsUnsorted(bucket string) bool {
	return strings.HasSuffix(bucket, "--x-s3") || strings.HasSuffix(bucket, "--xa-s3")
}

// UnsortedListing says why ordered mode does not suit an S3 directory bucket.
const UnsortedListing = "a directory bucket lists its keys unsorted, so in ordered mode the queue moves past files " +
	"that were never read"
