// Package plan turns a survey into a Plan, and says whether a Plan still holds
// and how far it has come. It does no I/O on a cluster: a Plan is a value, and
// the plan file is its JSON.
//
// It may import s3queue and the base packages.
package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/s3queue"
)

// Plan is a list of jobs, each on one tree.
type Plan struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Jobs    []Job     `json:"jobs"`
	// Notes say what was left out, and why.
	Notes []string `json:"notes,omitempty"`
	// Hash is the SHA-256 of the plan without this field.
	Hash string `json:"sha256"`
}

// Kind is what a job does.
type Kind string

// The kinds of job.
const (
	// KindMove copies a tree and recreates its tables on the copy.
	KindMove Kind = "move"
	// KindConvert replaces an unordered queue by an ordered one.
	KindConvert Kind = "convert"
	// KindAlter replaces a queue by one of another definition, which has all its progress.
	KindAlter Kind = "alter"
	// KindJoin lets a replica that was left behind follow a moved queue.
	KindJoin Kind = "join"
	// KindClean deletes nodes that no running table can miss.
	KindClean Kind = "clean"
	// KindRelease deletes claims or failures, or replays or skips files, with the tables stopped.
	KindRelease Kind = "release"
	// KindRestore writes a backup back.
	KindRestore Kind = "restore"
	// KindReopen gives an orphan's fenced skeleton its progress back, and lifts the fence.
	KindReopen Kind = "reopen"
)

// Job is the work on one tree. It holds rules, never lists of nodes.
type Job struct {
	PlanID string           `json:"plan_id"`
	Kind   Kind             `json:"kind"`
	Source s3queue.Location `json:"source"`
	// Target is set for a job that Migrates.
	Target s3queue.Location `json:"target,omitzero"`
	Mode   s3queue.Mode     `json:"mode"`
	// Metadata is the metadata node as it was when the plan was made.
	Metadata   string                 `json:"metadata"`
	Tables     []Table                `json:"tables,omitempty"`
	LeftBehind []s3queue.Registration `json:"left_behind,omitempty"`
	Conversion *Conversion            `json:"conversion,omitempty"`
	Rule       *Rule                  `json:"rule,omitempty"`
	Backup     *Backup                `json:"backup,omitempty"`
	// Size is what the job would have copied or deleted when it was planned,
	// and Stale what it would have left out of the copy. Neither is checked again.
	Size     s3queue.Usage `json:"size"`
	Stale    s3queue.Usage `json:"stale,omitzero"`
	Warnings []string      `json:"warnings,omitempty"`
	Steps    []Step        `json:"steps"`
	// Evidence is what a deletion or a conversion rested on when it was planned. Apply looks again.
	Evidence string `json:"evidence,omitempty"`
	// KeepFence has prune leave the source's fenced skeleton.
	KeepFence bool `json:"keep_fence,omitempty"`
	// UsedBy names the tables on the tree of a clean-up that has no Tables of its own.
	UsedBy []string `json:"used_by,omitempty"`
	// Replication is set for a job that stops a table in a Replicated database.
	Replication *Replication `json:"replication,omitempty"`
	Alteration  *Alteration  `json:"alteration,omitempty"`
	Vouched     []Vouch      `json:"vouched,omitempty"`

	// altered is set on a second cutover, to the alteration that it completes.
	altered *Alteration
}

// Migrates reports whether the job ends with its tables on another tree.
func (j Job) Migrates() bool {
	return j.Copies() || j.Kind == KindConvert || j.Kind == KindJoin
}

// Copies reports whether the job's successor waits on a copy of the whole tree, so that the cutover can go either way.
func (j Job) Copies() bool { return j.Kind == KindMove || j.Kind == KindAlter }

// Seeds reports whether a server builds the job's target, as it creates the successor.
func (j Job) Seeds() bool { return j.Kind == KindConvert || j.Kind == KindAlter }

// Touches reports whether one of the job's trees is at a location, or lies around or inside it.
func (j Job) Touches(at s3queue.Location) bool {
	return j.Source.Overlaps(at) || (j.Migrates() && j.Target.Overlaps(at))
}

// Name is the queue's name, or the tree's if it has no table.
func (j Job) Name() string {
	if len(j.Tables) > 0 {
		return j.Tables[0].FullName()
	}
	return j.Source.String()
}

// Queues lists the names by which --table and --exclude mean the job, each once.
func (j Job) Queues() []string {
	names := slices.Clone(j.UsedBy)
	for _, t := range j.Tables {
		names = append(names, t.FullName())
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// Table is one queue table on one replica.
type Table struct {
	Host         string `json:"host"`
	Address      string `json:"address"`
	ServerUUID   string `json:"server_uuid,omitempty"`
	Database     string `json:"database"`
	DatabaseUUID string `json:"database_uuid"`
	Name         string `json:"name"`
	UUID         string `json:"uuid"`
	// DDL has its secrets hidden.
	DDL   string   `json:"ddl"`
	Views []string `json:"views"`
	// Deduplicates is the value of deduplication_v2, which a drain turns off.
	Deduplicates bool `json:"deduplication_v2"`
	// CanPause says that the server has SYSTEM PAUSE. Cloning on the server came
	// in the same release; apply falls back to the DDL's text if it is refused.
	CanPause bool `json:"can_pause"`
	// FinishesFiles says that the server had no deduplication_v2.
	FinishesFiles bool `json:"finishes_files,omitempty"`
	// Spare is the name under which the successor waits and the old table is parked.
	Spare string `json:"spare,omitempty"`
	// KeeperPath is the successor's keeper_path.
	KeeperPath string `json:"keeper_path,omitempty"`
	// SuccessorUUID is set where a later job must know the successor, and Return is that job's part.
	SuccessorUUID string  `json:"successor_uuid,omitempty"`
	Return        *Return `json:"return,omitempty"`
	// Member is the replica's name in a Replicated database.
	Member s3queue.MemberName `json:"member,omitempty"`
	// Joined is set by WithMembers, on a table that the plan file does not have.
	Joined bool `json:"-"`
}

// FullName is the table's name as --table takes it.
func (t Table) FullName() string { return t.Database + "." + t.Name }

// Conversion holds the choices for a queue that becomes ordered.
type Conversion struct {
	Buckets int `json:"buckets"`
	// MaxDisorder is how much later than a greater key a past key may have arrived.
	MaxDisorder time.Duration `json:"max_disorder_ns"`
	// Attempts bounds the cutovers tried while unread files lie under the watermark.
	Attempts int `json:"attempts"`
	// Vouched is the operator's word that keys only rise, for where the history does not show it.
	Vouched bool `json:"vouched,omitempty"`
}

// Rule says which nodes a job deletes or, in a skip, writes.
type Rule struct {
	Code s3queue.Code `json:"code"`
	s3queue.Criteria
	// Match is a glob on keys; empty matches all.
	Match string `json:"match,omitempty"`
	// UpToZxid spares failures that came after the plan was made.
	UpToZxid int64 `json:"up_to_zxid,omitempty"`
	// Keys, which are sorted, are the files whose last record the job removes.
	Keys []string `json:"keys,omitempty"`
	// Open says that an orphan had no fence yet, and NextPoll is one more than its Polls were.
	Open     bool  `json:"open,omitempty"`
	NextPoll int64 `json:"next_poll,omitempty"`
	// Selection is set for a replay or a skip.
	Selection *Selection `json:"selection,omitempty"`
}

// Backup names the file that a job restores.
type Backup struct {
	File   string    `json:"file"`
	SHA256 string    `json:"sha256"`
	Taken  time.Time `json:"taken"`
	// Purpose is why it was taken: a Purpose constant or the code of a clean-up.
	Purpose string `json:"purpose"`
	// Open says that the restored tree gets a processing node.
	Open bool `json:"open,omitempty"`
	// From is where it was taken, if it is restored elsewhere.
	From *s3queue.Location `json:"from,omitempty"`
}

// Why a backup of a whole tree was taken.
const (
	PurposeManual   = "manual"
	PurposePrepare  = "prepare"
	PurposePrune    = "prune"
	PurposeRollback = "rollback"
	// PurposeRemainder is what an interrupted deletion had left: not a whole tree.
	PurposeRemainder = "remainder"
)

// Whole reports whether the backup holds an entire tree.
func (b Backup) Whole() bool {
	switch b.Purpose {
	case PurposeManual, PurposePrepare, PurposePrune, PurposeRollback, string(s3queue.OrphanTree),
		string(s3queue.Fenced):
		return true
	}
	return false
}

func newPlan(s s3queue.Survey) Plan {
	return Plan{Format: format, ID: uuid.NewString(), Created: s.Taken.UTC().Truncate(time.Second), Jobs: []Job{}}
}

func (p *Plan) newJob(kind Kind, q s3queue.Queue) Job {
	return Job{
		PlanID: p.ID, Kind: kind, Source: q.Location, Mode: q.Mode, Metadata: string(q.RawMetadata),
		Steps: stepsOf(kind),
	}
}

func tablesOf(s s3queue.Survey, q s3queue.Queue) []Table {
	var tables []Table
	for _, t := range q.Tables {
		planned := Table{
			Host: t.Host, Address: t.Address, ServerUUID: t.ServerUUID, Database: t.Database,
			DatabaseUUID: t.DatabaseUUID,
			Name:         t.Name, UUID: t.UUID, DDL: t.DDL, Views: t.Views, Deduplicates: t.Deduplicates,
			FinishesFiles: t.Traits.FinishesFiles,
		}
		if r := planned.Replica(s); r != nil {
			planned.CanPause, planned.Member = r.CanPause, r.Memberships[t.Database].Self
		}
		tables = append(tables, planned)
	}
	return tables
}

// finish checks each job as apply will, and seals the plan. What is refused is added to the earlier refusals.
func (p Plan) finish(s s3queue.Survey, earlier ...Refused) (Plan, error) {
	p.addOtherShards(s)
	p.noteReplication(s)
	// The other trees of a Replicated table stand or fall with the one that is refused.
	p.Jobs = slices.DeleteFunc(p.Jobs, func(job Job) bool {
		return job.Replication != nil && slices.ContainsFunc(earlier, func(r Refused) bool {
			return slices.Contains(r.Queues, job.Name())
		})
	})
	refusals := &Refusals{Refused: earlier, Others: p.Jobs}
	err := refusals.Sift(func(job *Job) error {
		st := job.Locate(s)
		job.Warnings = job.WarningsAt(st)
		return job.Check(st)
	})
	if err := cmp.Or(err, refusals.Err()); err != nil {
		return Plan{}, err
	}
	copy(p.Jobs, refusals.Others)
	return p.Sealed(), nil
}
