package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// This file says under which new definitions a queue's progress keeps its meaning.

// alterable judges by the statement's text. Prepare judges again, by the metadata that a server makes of it.
func (r Redefinition) alterable(q s3queue.Queue, next *ddl.Create) error {
	for _, t := range q.Tables {
		if t.FullName() != r.Table {
			return Refuse("Give each queue a tree of its own first",
				"%s on %s also uses %s, and the tables of a tree must have the same columns and format",
				t.FullName(), t.Host, q.Location)
		}
		present, err := ddl.Parse(t.DDL)
		if err != nil {
			return fmt.Errorf("the DDL of %s on %s cannot be read: %w", t.FullName(), t.Host, err)
		}
		c := change{queue: q, table: t, present: present, next: next}
		if err := first(c.sameMode, c.sameBucket, c.sameLimits, c.samePlacement, c.sameDrain, c.readsOnce); err != nil {
			return err
		}
	}
	return sameObjects(q)
}

// change is one table's two definitions.
type change struct {
	queue         s3queue.Queue
	table         s3queue.Table
	present, next *ddl.Create
}

const newQueue = "Create a second queue for that, with a keeper_path of its own"

func (c change) sameMode() error {
	mode, name := s3queue.Mode(c.next.Setting("mode")), c.table.FullName()
	switch {
	case mode == c.queue.Mode:
		return nil
	case mode == "":
		return Refuse("Add mode = '"+string(c.queue.Mode)+"' to the file's SETTINGS",
			"the file gives no mode, and %s is %s", name, c.queue.Mode)
	case mode == s3queue.Ordered && c.queue.Mode == s3queue.Unordered:
		return Refuse("Convert it first: keepermig plan migrate --table "+text.Shell(name)+" --to "+
			text.Shell(c.queue.Keeper)+" --mode ordered -o convert.json",
			"the file would change the mode of %s, and its tracked files mean nothing to an ordered queue", name)
	}
	return Refuse(
		"Keep the mode. The only change that keeps a queue's place is from unordered, by plan migrate --mode ordered",
		"the file would change the mode of %s from %s to %s, and it would read the bucket again",
		name, c.queue.Mode, mode)
}

func (c change) sameBucket() error {
	before, after := c.present.Bucket(), c.next.Bucket()
	switch {
	case c.present.Engine != c.next.Engine:
		return Refuse(newQueue,
			"the file would turn %s from %s into %s, and its progress is about another store's objects",
			c.table.FullName(), c.present.Engine, c.next.Engine)
	case before != after && before != "" && after != "":
		return OtherBucket(c.table.FullName(), before, after)
	}
	return nil
}

// OtherBucket is the refusal of a definition that reads from another bucket.
func OtherBucket(table, before, after string) error {
	return Refuse(newQueue,
		"%s reads the bucket %s, and the file names another bucket, %s. Progress goes by the key alone, "+
			"so an object there could be taken for read", table, before, after)
}

// declared is the metadata that a server will make of the new statement, as far as it bears on progress.
func declared(next *ddl.Create, present s3queue.Metadata) s3queue.Metadata {
	const defaultLimit = 1000
	number := func(setting string, unset int64) int64 {
		n, err := strconv.ParseUint(next.Setting(setting), 10, 64)
		if err != nil {
			return unset
		}
		return int64(min(n, 1<<62))
	}
	return s3queue.Metadata{
		Mode: present.Mode, AfterProcessing: cmp.Or(next.Setting("after_processing"), "keep"),
		Limit: number("tracked_files_limit", defaultLimit), TTLSeconds: number("tracked_file_ttl_sec", 0),
		Buckets: number("buckets", 0), Threads: number("processing_threads_num", present.Threads),
	}
}

func (c change) sameLimits() error {
	return carriesOver(c.table.FullName(), c.queue.Metadata.Outgrows(declared(c.next, c.queue.Metadata)))
}

func carriesOver(table string, changes []string) error {
	if len(changes) == 0 {
		return nil
	}
	return Refuse(
		"Give the file the present values, or higher limits; a setting that it leaves out has the server's default",
		"under the new definition the progress of %s would mean something else, "+
			"and files would be read twice or never: %s",
		table, strings.Join(changes, "; "))
}

func (c change) samePlacement() error {
	defaults := map[string]string{
		"bucketing_mode": "path", "partitioning_mode": "none", "use_hive_partitioning": "0", "partition_regex": "",
		"partition_component": "",
	}
	var changes []string
	for _, s := range c.present.SettingChanges(c.next) {
		unset, placesKeys := defaults[s.Name]
		before, after := ddl.AsNumber(cmp.Or(s.Before, unset)), ddl.AsNumber(cmp.Or(s.After, unset))
		switch {
		case c.queue.Mode != s3queue.Ordered:
		case placesKeys && before != after:
			changes = append(changes, fmt.Sprintf("%s is %.60q and would be %.60q", s.Name, before, after))
		case s.Name == ddl.WatermarkSetting && s.After != "":
			return Refuse("Leave it as it is. To pass over files, see keepermig plan skip --help",
				"the file changes %s, which only a new queue heeds; %s keeps its watermarks",
				s.Name, c.table.FullName())
		}
	}
	return carriesOver(c.table.FullName(), changes)
}

// sameDrain holds if both tables can be stopped in the same way, as a rollback needs.
func (c change) sameDrain() error {
	deduplicates := c.table.Deduplicates || c.present.Setting(ddl.DeduplicationSetting) != ""
	if given := c.next.Setting(ddl.DeduplicationSetting); given != "" {
		deduplicates = ddl.AsNumber(given) != "0"
	}
	setting, on := ddl.DeduplicationSetting, deduplicates
	if deduplicates == c.table.Deduplicates {
		setting, on = ddl.HashRingSetting, c.next.UsesHashRing()
		if on == c.present.UsesHashRing() {
			return nil
		}
	}
	return Refuse("The server changes that in place. Run this on each replica, and plan again: "+
		c.present.Turn(text.SQLName(c.table.Database, c.table.Name), on, setting),
		"the file would change %s of %s, on which a safe stop depends", setting, c.table.FullName())
}

func (c change) readsOnce() error {
	switch parallel := ddl.AsNumber(c.next.Setting("parallel_inserts")) == "1"; {
	case parallel && !c.table.ParallelInserts && c.queue.Mode == s3queue.Ordered:
		return Refuse("Take that setting out of the file",
			"with parallel_inserts, the ordered queue %s would duplicate rows", c.table.FullName())
	case c.next.MovesIntoGlob() && !c.present.MovesIntoGlob():
		return Refuse("Narrow the glob, or move objects elsewhere",
			"the new glob of %s matches the objects that it moves to %s, so each would be read twice",
			c.table.FullName(), c.next.MovePrefix())
	}
	return nil
}

// progressCarriesOver judges the target once it is this job's and has its metadata.
func (c checker) progressCarriesOver() error {
	target := c.st.Target
	switch {
	case target.Mode == "" || !c.HoldOn(target).Binding():
		return nil
	case c.IsSecondCutover():
		return c.sameMetadata(target)
	case c.Kind == KindAlter && !c.st.Stage.Committed():
		return carriesOver(c.Name(), s3queue.ProgressChanges([]byte(c.Metadata), target.RawMetadata))
	}
	return nil
}

// progressCarriesBack holds if the old tree would keep all that the queue has read since it left.
func (c checker) progressCarriesBack() error {
	if c.Kind != KindAlter {
		return c.sameMetadata(c.st.Target)
	}
	old, now := c.st.Source.Metadata, c.st.Target
	const remedy = "Prune, and then plan alter with the earlier statement and limits that hold all its files"
	switch {
	case c.Mode != s3queue.Unordered:
	case keepsWhatWasRemoved(old, now.Metadata):
		return Refuse(remedy,
			"%s keeps the objects that it reads now. The old table removes them, and so forgets its files in time: "+
				"it would read the kept ones again", c.Name())
	case old.Limit > 0 && now.Processed > old.Limit && old.Limit != now.Metadata.Limit && old.KeepsObjects():
		return Refuse(remedy, "%s tracks %s now, and the old table has a tracked_files_limit of %s. "+
			"It would forget the rest, and read them again",
			c.Name(), text.Count(now.Processed, "file"), text.Number(old.Limit))
	}
	return nil
}

func keepsWhatWasRemoved(old, now s3queue.Metadata) bool {
	return !old.KeepsObjects() && now.KeepsObjects() && forgets(old)
}

func forgets(m s3queue.Metadata) bool { return m.Limit > 0 || m.TTLSeconds > 0 }

// warningsOfKeeping are for an unordered queue that begins or ceases to keep its objects.
func warningsOfKeeping(q s3queue.Queue, next *ddl.Create) (warnings []string) {
	old, now := q.Metadata, declared(next, q.Metadata)
	if q.Mode != s3queue.Unordered || old.KeepsObjects() == now.KeepsObjects() {
		return nil
	}
	if keepsWhatWasRemoved(old, now) {
		warnings = append(warnings, "Rollback is refused once the cutover has committed: "+
			"the old table would in time read the kept objects again.")
	}
	switch {
	case forgets(now) && now.KeepsObjects():
		warnings = append(warnings,
			"The queue will keep its objects, and reads each again once it passes tracked_files_limit or the TTL.")
	case forgets(now):
		warnings = append(warnings,
			"The objects that were read so far stay in the bucket. Remove them before the queue passes "+
				"tracked_files_limit or the TTL, or it reads them again.")
	}
	return warnings
}
