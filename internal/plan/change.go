package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// Change is a live table giving way to another on the same progress: to the successor in an alter, to the parked
// table in a rollback, or to what a paused queue has become. All pass the same three checks.
// Check judges the statements, CheckObjects what
// the bucket holds, and CheckRows what the two definitions make of real objects.
type Change struct {
	Job Job
	// Table is the live one, and Queue its tree.
	Table s3queue.Table
	Queue s3queue.Queue
	// Outgoing and Incoming have their secrets hidden.
	Outgoing, Incoming *ddl.Create
	Undo               bool
	// Resumes says that Outgoing is the statement at a pause, and Incoming that of the Table. IsOnCopy says that the
	// Table's bucket is another, and has been shown to be a copy.
	Resumes, IsOnCopy bool
	// Planned is the replica's part of the job.
	Planned TableState
}

// Changes returns one for each replica on which an alter, or the rollback of a job that has moved, has a live table.
func (j Job) Changes(st State, undo bool) (changes []Change, err error) {
	for _, t := range st.Tables {
		c := Change{Job: j, Queue: st.Source, Undo: undo, Planned: t}
		live := t.Old.Table
		if undo {
			c.Queue, live = st.Target, t.New.Table
		}
		if live == nil {
			continue
		}
		c.Table = *live
		if c.Outgoing, err = ddl.Parse(live.DDL); err != nil {
			return nil, fmt.Errorf("the DDL of %s on %s cannot be read: %w", t.FullName(), t.Host, err)
		}
		if c.Incoming, err = ddl.Parse(j.incomingDDL(t, undo)); err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// ChangeInPause returns the Change from a table's statement at its pause to its present one. It leaves out what the
// plans that have run in the pause have changed safely: a stop's settings, and the mode.
func (j Job) ChangeInPause(t TableState, q s3queue.Queue, pausedDDL string) (Change, error) {
	c := Change{Job: j, Table: *t.Old.Table, Queue: q, Resumes: true, Planned: t}
	paused, errPaused := ddl.Parse(pausedDDL)
	present, errPresent := ddl.Parse(c.Table.DDL)
	if err := cmp.Or(errPaused, errPresent); err != nil {
		return c, fmt.Errorf("a statement of %s on %s cannot be read: %w", t.FullName(), t.Host, err)
	}
	taken := []string{ddl.PathSetting, ddl.DeduplicationSetting, ddl.HashRingSetting}
	if then := s3queue.Declared(paused.Setting); then.Mode != q.Mode {
		taken = append(taken, "mode", "buckets", ddl.WatermarkSetting, "tracked_files_limit", "tracked_file_ttl_sec")
	} else { // an ALTER in the pause has changed the tree's metadata too
		m := &c.Queue.Metadata
		m.Limit, m.TTLSeconds, m.AfterProcessing = then.Limit, then.TTLSeconds, then.AfterProcessing
	}
	var settings []ddl.Setting
	for _, name := range taken {
		if slices.Contains(present.SettingNames(), name) {
			settings = append(settings, present.Literal(name))
		}
	}
	outgoing, err := ddl.Parse(paused.Rewrite(ddl.Name(t.Database, t.Name), settings))
	c.Outgoing, c.Incoming = outgoing, present
	return c, err
}

// ChangesBucket reports whether the incoming table reads from another bucket, or reaches one by another address.
func (c Change) ChangesBucket() bool { return c.Outgoing.Place() != c.Incoming.Place() }

func (j Job) incomingDDL(t TableState, undo bool) string {
	if !undo {
		return j.Alteration.DDL
	}
	parked, err := ddl.Parse(t.parkedDDL())
	if err != nil {
		return t.parkedDDL()
	}
	return parked.Rewrite(ddl.Name(t.Database, t.Name), j.CarriedBack(t))
}

// parkedDDL is the plan's while the table is detached, since no system table shows it then.
func (t TableState) parkedDDL() string {
	if t.Old.Table != nil {
		return t.Old.Table.DDL
	}
	return t.DDL
}

// ChangeIsAllowed is Change.Check for each replica, in a job that has not begun its cutover.
func (c Checker) ChangeIsAllowed(undo bool) error {
	changes, err := c.Changes(c.State, undo)
	for _, change := range changes {
		err = cmp.Or(err, change.Check())
	}
	return err
}

// Check returns a refusal unless every difference between the two statements has a rule that allows it.
func (c Change) Check() error {
	return First(c.sameMode, c.addressesAreShown, c.sameBucket, c.argumentsHaveRules, c.sameClauses,
		c.settingsHaveRules, c.sameBuckets, c.sameDrain, c.leavesMovedObjects)
}

// addressesAreShown refuses an alter if the server hides either table's address, since two hidden addresses would look
// the same.
func (c Change) addressesAreShown() error {
	switch {
	case !c.Job.Redefines():
	case c.Incoming.HidesAddress() && !c.Undo:
		return fault.Refuse("Write the address, container, glob and format out in the file. "+
			"The signature may stay hidden, as in 'https://HOST/?"+ddl.Hidden+"'",
			"the file hides every engine argument of %s", c.Table.FullName())
	case c.Outgoing.HidesAddress() || c.Incoming.HidesAddress():
		return fault.Refuse("Run keepermig on that server, or give the table's CREATE statement with --secrets-from",
			"%s hides every engine argument of %s, so what it reads cannot be compared", c.Table.Host,
			c.Table.FullName())
	}
	return nil
}

// incoming is how a message names the table that would take over.
func (c Change) incoming() string {
	if c.Undo {
		return "the old " + c.Table.FullName()
	}
	return "the new " + c.Table.FullName()
}

// refuse takes the remedy for an alter. A parked table has no file to correct.
func (c Change) refuse(remedy text.Hint, format string, args ...any) error {
	if c.Undo {
		remedy = text.Hintf("Put back what was changed since the cutover, if anything was. Or keep the queue as it "+
			"is: %s", text.Keepermig("apply PLAN --through prune"))
	}
	if c.Resumes {
		remedy = text.Hintf("Create the table again as it was at the pause, which this shows: %s",
			text.Keepermig("inspect --table "+text.Shell(c.Table.FullName())+" --format json"))
	}
	return fault.Refuse(remedy, format, args...)
}

const newQueue = "Create a second queue for that, with a keeper_path of its own"

func (c Change) sameMode() error {
	mode, name := s3queue.Mode(strings.ToLower(c.Incoming.Setting("mode"))), c.Table.FullName()
	switch {
	case mode == c.Queue.Mode, (c.Undo || c.Resumes) && mode == "":
		return nil
	case mode == "":
		return fault.Refuse("Add mode = '"+string(c.Queue.Mode)+"' to the file's SETTINGS",
			"the file gives no mode, and %s is %s", name, c.Queue.Mode)
	case mode == s3queue.Ordered && c.Queue.Mode == s3queue.Unordered:
		convert := text.Keepermig("plan migrate --table " + text.Shell(name) + " --to " +
			text.Shell(c.Queue.Keeper) + " --mode ordered -o convert.json")
		return c.refuse(text.Hintf("Convert it first: %s", convert),
			"%s would have another mode, and its tracked files mean nothing to an ordered queue", c.incoming())
	}
	return c.refuse(
		text.Plain("Keep the mode, or convert the queue first with plan migrate --mode"),
		"the mode of %s would change from %s to %s, and it would read the bucket again", name, c.Queue.Mode, mode)
}

func (c Change) sameBucket() error {
	before, after := c.Outgoing.Bucket(), c.Incoming.Bucket()
	switch {
	case c.Outgoing.Engine != c.Incoming.Engine:
		return c.refuse(text.Plain(newQueue),
			"%s would turn from %s into %s, and its progress is about another store's objects",
			c.Table.FullName(), c.Outgoing.Engine, c.Incoming.Engine)
	case before != after && before != "" && after != "" && !c.IsOnCopy:
		return c.OtherBucket(before, after)
	}
	return nil
}

// OtherBucket is the refusal of a definition that reads from another bucket.
func (c Change) OtherBucket(before, after string) error {
	return c.refuse(text.Plain(newQueue),
		"%s reads the bucket %s, and %s would read another bucket, %s. Progress goes by the key alone, so an object "+
			"there could be counted as already read", c.Table.FullName(), before, c.incoming(), after)
}

// CannotList is the refusal of a definition that the storage turns away.
func (c Change) CannotList(err error) error {
	return c.refuse(text.Plain("Check the address and the credentials in the file"), "%s cannot list its bucket (%v)",
		c.incoming(), err)
}

// arguments are the named ones that may differ. A listing judges those of the address and
// the credentials, and a rehearsal those of the format.
var arguments = []string{
	"url", "filename", "connection_string", "storage_account_url", "container", "blob_path",
	"access_key_id", "secret_access_key", "session_token", "no_sign_request", "use_environment_credentials",
	"role_arn", "role_session_name", "extra_credentials", "headers", "account_name", "account_key", "client_id",
	"tenant_id",
	"format", "compression", "compression_method",
}

func (c Change) argumentsHaveRules() error {
	for _, name := range differing(c.Outgoing.NamedArguments(), c.Incoming.NamedArguments()) {
		if !slices.Contains(arguments, name) {
			return c.noRule("the engine's argument " + name)
		}
	}
	return nil
}

func (c Change) sameClauses() error {
	if names := differing(c.Outgoing.Clauses(), c.Incoming.Clauses()); len(names) > 0 {
		return c.noRule("the clause " + names[0])
	}
	return nil
}

// differing lists the keys whose values differ, in order.
func differing(a, b map[string]string) []string {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return a[key] == b[key] })
}

func (c Change) noRule(part string) error {
	return c.refuse(text.Plain("Leave that as SHOW CREATE TABLE has it"),
		"%s would differ in %s, and keepermig has no rule by which to tell that this is safe", c.incoming(), part)
}

// declared is the metadata that the incoming table asks for.
func (c Change) declared() s3queue.Metadata {
	m := s3queue.Declared(c.Incoming.Setting)
	// Without a number of threads, a server takes one from its cores. Its own metadata is judged later.
	m.Mode, m.Threads = c.Queue.Mode, cmp.Or(m.Threads, c.Queue.Metadata.Threads)
	return m
}

func (c Change) sameBuckets() error {
	before, after := c.Queue.Metadata.BucketCount(), c.declared().BucketCount()
	if c.Queue.Mode != s3queue.Ordered || before == after {
		return nil
	}
	return c.misplaces(fmt.Sprintf("Give the file buckets = %d", before),
		fmt.Sprintf("it has %d buckets and would have %d", before, after))
}

func (c Change) misplaces(remedy string, changes ...string) error {
	return c.refuse(text.Plain(remedy),
		"%s would not find the progress of the queue, and would read files twice or never: %s",
		c.incoming(), strings.Join(changes, "; "))
}

// sameDrain refuses unless both tables can be stopped in the same way.
func (c Change) sameDrain() error {
	setting, on := ddl.HashRingSetting, c.Incoming.UsesHashRing()
	deduplicates := c.Table.Deduplicates || c.Outgoing.Setting(ddl.DeduplicationSetting) != ""
	if given := c.Incoming.Setting(ddl.DeduplicationSetting); given != "" {
		deduplicates = ddl.IsOn(given)
	}
	switch planned, err := ddl.Parse(c.Planned.DDL); {
	case err != nil:
		return err
	case c.Resumes: // there is only one table to stop
		return nil
	// A drain may have left both off on the parked table, and the cutover puts them back as the plan has them.
	case c.Undo && (c.Planned.CanPause || planned.UsesHashRing() == c.Outgoing.UsesHashRing()):
		return nil
	case c.Undo:
		on = planned.UsesHashRing()
	case deduplicates != c.Table.Deduplicates:
		setting, on = ddl.DeduplicationSetting, deduplicates
	case on == c.Outgoing.UsesHashRing():
		return nil
	}
	return fault.Refuse("The server changes that in place. Run this on each replica, and try again: "+
		c.Outgoing.Turn(text.SQLName(c.Table.Database, c.Table.Name), on, setting),
		"%s would differ in %s, on which a safe stop depends", c.incoming(), setting)
}

// leavesMovedObjects refuses a glob that matches the folder to which the queue moves what it has read. It compares the
// globs and lists nothing, since a folder that is empty now will fill as the queue runs.
func (c Change) leavesMovedObjects() error {
	if c.Outgoing.MovesIntoGlob() && !c.ChangesObjects() {
		return nil // it does so already, which inspect reports
	}
	_, hidden := c.Incoming.KeyGlob()
	for _, mover := range c.movers() {
		switch {
		case c.Incoming.ReadsWhatIsMovedBy(mover):
			return c.refuse(text.Plain("Narrow the glob, or move objects elsewhere"),
				"the glob of %s matches what the queue moves to %s/ once it is read, so those rows would arrive twice",
				c.incoming(), mover.MovePrefix())
		case hidden != nil && mover.MovePrefix() != "" &&
			(c.ChangesObjects() || mover.MovePrefix() != c.Outgoing.MovePrefix()):
			return c.refuse(text.Plain("Write the address out in the file, with url = '...' or blob_path = '...'"),
				"a named collection hides the glob of %s, which may match what the queue moves to %s/ once it is read",
				c.incoming(), mover.MovePrefix())
		}
	}
	return nil
}

// movers are the definitions under which the queue has moved objects, or would.
func (c Change) movers() []*ddl.Create {
	movers := []*ddl.Create{c.Outgoing}
	if c.Undo && c.Job.Alteration != nil {
		if atCutover, err := ddl.Parse(c.Job.Alteration.DDL); err == nil {
			movers = append(movers, atCutover)
		}
	}
	// A parked table that reads its own moved objects did so before.
	if !c.Undo {
		movers = append(movers, c.Incoming)
	}
	return movers
}

// ChangesObjects reports whether the incoming table has another address or glob. A copy has the same objects.
func (c Change) ChangesObjects() bool {
	return !c.IsOnCopy && (c.Outgoing.Source() != c.Incoming.Source() || c.ChangesBucket())
}

// progressCarriesOver judges the target once it is this job's and has the metadata that a server has written.
func (c Checker) progressCarriesOver() error {
	target := c.State.Target
	switch {
	case target.Mode == "" || !c.HoldOn(target).Binding() || c.State.Stage.Committed():
		return nil
	case c.IsSecondCutover():
		return c.HasPlannedMetadata(target)
	case c.Redefines():
		return c.findsProgress(false, []byte(c.Metadata), target.RawMetadata)
	}
	return nil
}

// progressCarriesBack refuses unless the old tree keeps keys where the live one does, and is as the queue left it. Its
// limits may have been raised, since a rollback carries such a change back.
func (c Checker) progressCarriesBack() error {
	if err := c.findsProgress(true, c.State.Target.RawMetadata, c.State.Source.RawMetadata); err != nil {
		return err
	}
	planned, _ := s3queue.ParseMetadata([]byte(c.Metadata))
	if now := c.State.Source.Metadata; falls(planned.Limit, now.Limit) || falls(planned.TTLSeconds, now.TTLSeconds) {
		return c.HasPlannedMetadata(c.State.Source)
	}
	return c.HasPlannedMetadata(c.State.Source, "tracked_files_limit", "tracked_files_ttl_sec")
}

func (c Checker) findsProgress(undo bool, live, incoming []byte) error {
	changes := s3queue.ProgressChanges(live, incoming)
	if len(changes) == 0 {
		return nil
	}
	change := Change{Undo: undo, Table: s3queue.Table{Database: c.Tables[0].Database, Name: c.Tables[0].Name}}
	return change.misplaces("Write the present values out in the file", changes...)
}
