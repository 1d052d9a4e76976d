// Package plan holds what all operations have in common: the Plan value, how far a job has come, and the checks
// that a job still holds. It does no I/O, and never asks which kind a job is. Where jobs differ it goes by their
// steps, which package op gives them. The public package plan gives some of these names to other modules.
//
// It may import s3queue and the base packages.
package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// The name of the plan file's format, and the version in which plans are written.
const (
	Format        = "keepermig-plan"
	NewestVersion = 2
)

// Plan is a list of jobs, each on one tree.
type Plan struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Jobs    []Job     `json:"jobs"`
	// Notes say what was left out, and why.
	Notes []text.Hint `json:"notes,omitempty"`
	// Hash is the SHA-256 of the plan without this field.
	Hash string `json:"sha256"`
}

// Kind is the stored name of a job's operation, together with the code of its Rule if it has one.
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
	// KindStoppedEdit deletes claims or failures, or replays or skips files, with the tables stopped.
	KindStoppedEdit Kind = "release"
	// KindRepair inserts rows that the queue's targets lack.
	KindRepair Kind = "repair"
	// KindPause keeps a queue from reading until a KindResume.
	KindPause  Kind = "pause"
	KindResume Kind = "resume"
	// KindRebuild works out the progress of a queue whose tree is gone.
	KindRebuild Kind = "rebuild"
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
	Repair      *Repair      `json:"repair,omitempty"`
	// Pause is the record that the job is to write or, in a resume, the one that it is to remove.
	Pause    *s3queue.Pause `json:"pause,omitempty"`
	Recovery *Recovery      `json:"recovery,omitempty"`
	// RoundTrip is how long a request to the servers took as the job was planned, if that is long enough to matter.
	RoundTrip time.Duration `json:"round_trip_ns,omitempty"`

	// altered is set on a second cutover, to the alteration that it completes.
	altered *Alteration
	summary string
}

// Summary says in a sentence what the job does, as it was planned.
func (j Job) Summary() string { return j.summary }

// Migrates reports whether the job ends with its tables on another tree.
func (j Job) Migrates() bool { return j.HasStep(StepSwap) }

// Copies reports whether the job's successor waits on a copy of the whole tree, so that the cutover can go either way.
func (j Job) Copies() bool { return j.HasStep(StepCopy) }

// JoinsLiveTree reports whether the job's target is in use already, so that the job neither builds it nor commits to
// it.
func (j Job) JoinsLiveTree() bool { return j.Migrates() && !j.Stops() }

// Redefines reports whether the job's successor has another definition than the table that it replaces.
func (j Job) Redefines() bool { return j.Alteration != nil }

// Seeds reports whether a server builds the job's target, as it creates the successor.
func (j Job) Seeds() bool { return j.HasStep(StepSeed) || j.Redefines() }

// MayBeGuest reports whether the job can run on the tree of a migration that waits for its prune.
func (j Job) MayBeGuest() bool { return !j.Migrates() }

// Builds reports whether the job builds its queue's tree, which is gone, and works out the progress for it.
func (j Job) Builds() bool { return j.Recovery != nil && j.Recovery.TreeIsGone }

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

// Conversion holds the choices for a queue that changes its mode.
type Conversion struct {
	Buckets int `json:"buckets"`
	// MaxDisorder is how much later than a greater key a past key may have arrived.
	MaxDisorder time.Duration `json:"max_disorder_ns"`
	// Attempts bounds the cutovers tried while unread files lie under the watermark.
	Attempts int `json:"attempts"`
	// Limit is the tracked_files_limit of a queue that becomes unordered, for which the fields above are not set.
	Limit int64 `json:"tracked_files_limit,omitempty"`
	// Vouched is the operator's word that keys only rise, for where the history does not show it.
	Vouched bool `json:"vouched,omitempty"`
}

// Hazard looks for what would make a conversion lose or repeat rows. omission is a sign that the bucket's listing
// is not whole, and disorder a sign that keys arrive out of order.
func (c Conversion) Hazard(omission, disorder s3queue.Observation) s3queue.Observation {
	if c.Vouched && disorder.Presence == s3queue.Unknown {
		disorder = s3queue.RuledOut(
			"the history does not show the order of the keys, and the operator vouches for it with --vouch-for-order")
	}
	return s3queue.NoneOf(omission, disorder)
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
	// Open says that an orphan had no fence when the plan was made. Polls is how often tables had polled it by then.
	Open  bool              `json:"open,omitempty"`
	Polls s3queue.PollCount `json:"next_poll,omitempty"`
	// Selection is set for a replay or a skip.
	Selection *Selection `json:"selection,omitempty"`
}

// Selection is the files that a replay or a skip meant when it was planned. Apply takes no others.
type Selection struct {
	// Before, if set, keeps a skip to the objects written earlier.
	Before time.Time `json:"before,omitzero"`
	// Objects is a set of hashes of each object's key, size and time, if a listing chose the files.
	// Adjustments counts the plans that had moved the queue's watermarks by then.
	Objects     []byte `json:"objects,omitempty"`
	Adjustments int    `json:"adjustments,omitempty"`
	// Newest bounds the files' times in a stored plan that has no Objects.
	Newest   time.Time `json:"newest,omitzero"`
	Files    int64     `json:"files"`
	Examples []string  `json:"examples,omitempty"`
}

// Alteration is a queue's new definition.
type Alteration struct {
	// File is where apply reads the statement again, for its secrets. DDL is the statement with those hidden.
	File string `json:"file"`
	DDL  string `json:"ddl"`
	// LaterSettings are those that migrations after the File have modified. DDL has them too.
	LaterSettings []ddl.Setting `json:"later_settings,omitempty"`
	// Differences are those from the present table, and Effects what follows from them.
	Differences []string `json:"differences,omitempty"`
	Effects     []string `json:"effects,omitempty"`
	// Afterwards are statements for the operator to run, once the queue is altered.
	Afterwards []string `json:"afterwards,omitempty"`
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

// New returns a plan with no job yet, made from a survey of that time.
func New(surveyed time.Time) Plan {
	return Plan{Format: Format, ID: uuid.NewString(), Created: surveyed.UTC().Truncate(time.Second), Jobs: []Job{}}
}

// Sealed returns the plan with its format's version, its hash, and each job's summary.
func (p Plan) Sealed(summarize func(Job) string) Plan {
	p.Version = cmp.Or(p.Version, NewestVersion)
	p.Jobs = slices.Clone(p.Jobs)
	for i, job := range p.Jobs {
		p.Jobs[i].summary = summarize(job)
	}
	p.Hash = p.Checksum()
	return p
}

// Checksum is what Hash must be. It covers the plan's compact JSON, in every version of the format. So a stored plan
// stays valid only while no field is moved or renamed, and every new field is left out while it is zero.
func (p Plan) Checksum() string {
	p.Hash = ""
	data, _ := json.Marshal(p)
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// LastPhase is how far apply goes unless it is told. A migration stops before prune, while rollback still works.
// Any other plan runs whole.
func (p Plan) LastPhase() Phase {
	if len(p.Jobs) > 0 && p.Jobs[0].Migrates() {
		return Cutover
	}
	return Prune
}
