package s3queue

import (
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
)

// Survey is what the replicas and the Keepers said at one time.
type Survey struct {
	Taken    time.Time `json:"taken"`
	Replicas []Replica `json:"replicas"`
	// Queues has one element for each tree, heaviest first.
	Queues []Queue `json:"queues"`
	// Unreachable holds the addresses of the given replicas that did not answer, if the survey went on without them.
	Unreachable []string `json:"unreachable,omitempty"`
	// SilentKeepers names the ensembles that did not answer, if the survey went on without them.
	SilentKeepers []string `json:"silent_keepers,omitempty"`
	// Notes say what the survey could not see.
	Notes []text.Hint `json:"notes,omitempty"`
}

// Queue returns the tree at a location. A tree that was not surveyed is returned as one that does not exist.
func (s Survey) Queue(at Location) Queue {
	for _, q := range s.Queues {
		if q.Location == at {
			return q
		}
	}
	return Queue{Location: at}
}

// Replica is one ClickHouse server.
type Replica struct {
	// Address is the host and port that it was reached at.
	Address string `json:"address"`
	// Host is the name under which the server enters its tables in a registry.
	Host string `json:"host"`
	// ServerUUID is empty if the server has none.
	ServerUUID string `json:"server_uuid,omitempty"`
	Version    string `json:"version"`
	// CanPause says whether it has SYSTEM PAUSE.
	CanPause bool   `json:"can_pause"`
	Traits   Traits `json:"-"`
	// Blind, if not empty, says why some of its tables may be hidden from us.
	Blind string `json:"blind,omitempty"`

	// FQDN is the server's full name, which older plans hold in place of Host.
	FQDN string `json:"-"`
	// MissingGrants are the GRANT statements without which its queues, or its
	// detached tables, are hidden from our user.
	MissingGrants []string `json:"-"`
	// Unseen says what the server could not show, and what keepermig uses instead.
	Unseen []string `json:"-"`

	Macros map[string]string `json:"-"`
	// QueuePrefix is the path under which the server puts default and relative keeper_paths, for keepermig's user. It
	// is empty if not known.
	QueuePrefix string `json:"-"`
	// Placeholders names the empty views that keepermig has made there.
	Placeholders []string `json:"-"`
	// Databases holds the UUIDs of its databases.
	Databases []string `json:"-"`
	// DatabaseEngines holds their engines, by name, and DatabaseUUIDs their UUIDs. They are nil if not known.
	DatabaseEngines map[string]string `json:"-"`
	DatabaseUUIDs   map[string]string `json:"-"`
	// LazyDatabases names the databases that have lazy_load_tables.
	LazyDatabases []string `json:"-"`
	// StreamingOff names a server setting that keeps all its queues from reading, if one is on.
	StreamingOff string `json:"-"`
	// Memberships holds, by name, the Replicated databases that the server was asked about and could describe.
	Memberships map[string]Membership `json:"-"`
	// DetachedDatabase says whether the server has a detached database. It is checked only when a decision depends on a
	// table being gone.
	DetachedDatabase Observation `json:"-"`
	// Tables holds all its attached queue tables, surveyed or not.
	Tables []Table `json:"-"`
	// Dormant holds its detached tables and those dropped but not yet removed.
	Dormant []DormantTable `json:"-"`
	// CachedTrees are the trees for which the server has cached file states. It is filled only if the cache outlives a
	// DETACH.
	CachedTrees []Location `json:"-"`
}

// CanPauseIn reports whether SYSTEM PAUSE works on the queues of a database. In one with lazy_load_tables, a restart
// puts each table behind a proxy, which does not pass that statement on.
func (r Replica) CanPauseIn(database string) bool {
	return r.CanPause && !slices.Contains(r.LazyDatabases, database)
}

// SomeHidesOwners reports whether some replica has Traits.HidesOwners.
func (s Survey) SomeHidesOwners() bool {
	return slices.ContainsFunc(s.Replicas, func(r Replica) bool { return r.Traits.HidesOwners })
}

// SomeKeepsCache reports whether some replica has Traits.KeepsCache.
func (s Survey) SomeKeepsCache() bool {
	return slices.ContainsFunc(s.Replicas, func(r Replica) bool { return r.Traits.KeepsCache })
}

// Wrote reports whether a registry entry names this server.
func (r Replica) Wrote(entry Registration) bool {
	if entry.Server != "" && r.ServerUUID != "" {
		return entry.Server == r.ServerUUID
	}
	return entry.Host == r.Host
}

// Has reports whether the server has the table in any state.
func (r Replica) Has(uuid string) bool {
	return slices.ContainsFunc(r.Tables, func(t Table) bool { return t.UUID == uuid }) ||
		slices.ContainsFunc(r.Dormant, func(t DormantTable) bool { return t.UUID == uuid })
}

// Shows reports whether a table that was dormant a moment ago is listed, in any state.
func (r Replica) Shows(t DormantTable) bool {
	if t.UUID != zeroUUID {
		return r.Has(t.UUID)
	}
	return r.Owns(Registration{Table: t.Database + "." + t.Name})
}

// Owns reports whether the server has an entry's table in any state.
func (r Replica) Owns(entry Registration) bool {
	return r.Has(entry.Table) ||
		slices.ContainsFunc(r.Tables, func(t Table) bool {
			return t.UUID == zeroUUID && entry.hasName(t.Database, t.Name)
		}) ||
		slices.ContainsFunc(r.Dormant, func(t DormantTable) bool { return t.Registered(entry) })
}

// Find returns the name of a table that is attached or detached.
func (r Replica) Find(uuid string) (database, name string, found bool) {
	for _, t := range r.Tables {
		if t.UUID == uuid {
			return t.Database, t.Name, true
		}
	}
	for _, t := range r.Dormant {
		if t.UUID == uuid && !t.Dropped {
			return t.Database, t.Name, true
		}
	}
	return "", "", false
}

// DormantTable is a table that is detached, or dropped and still recoverable.
type DormantTable struct {
	Database, Name, UUID string
	Dropped              bool
	// MayBeGone says that the table may have been dropped: its server lists dropped tables as detached, and keepermig's
	// user lacks the grant to tell the two apart.
	MayBeGone bool
	// Unloaded says why a table that is not detached cannot be looked at, such as the error of its loading.
	Unloaded string
	// View names a view that would read from the table once it is attached. It is known only for keepermig's own spare
	// tables.
	View string
}

// FullName is the table's name as --table takes it.
func (t DormantTable) FullName() string { return t.Database + "." + t.Name }

// Registered reports whether a registry entry, which the table's own server wrote, belongs to this table. An entry that
// holds the table's name still counts if the database has since been made Atomic.
func (t DormantTable) Registered(entry Registration) bool {
	return entry.Table == t.UUID || entry.hasName(t.Database, t.Name)
}

// Table is an attached queue table on one replica.
type Table struct {
	Host     string `json:"host"`
	Address  string `json:"address"`
	Database string `json:"database"`
	Name     string `json:"name"`
	UUID     string `json:"uuid"`
	Engine   string `json:"engine"`
	// Views are the views that read from it, as database.name.
	Views []string `json:"views"`

	ServerUUID     string   `json:"-"`
	Traits         Traits   `json:"-"`
	DatabaseUUID   string   `json:"-"`
	DatabaseEngine string   `json:"-"`
	Location       Location `json:"-"`
	// DDL is the CREATE statement with its secrets hidden.
	DDL string `json:"-"`
	// Source is the engine's address of the objects, without credentials.
	Source string `json:"-"`
	// Declared is what the DDL demands of the metadata node.
	Declared Metadata `json:"-"`
	// Deduplicates is the value of deduplication_v2.
	Deduplicates bool `json:"-"`
	// HashRing says that the table assigns each file to one replica, which alone may read it.
	HashRing        bool          `json:"-"`
	ParallelInserts bool          `json:"-"`
	Threads         int64         `json:"-"`
	ClaimTTL        time.Duration `json:"-"`
	Polling         Polling       `json:"-"`
	// CommitsOnSelect says that a direct SELECT marks the files that it reads as done.
	CommitsOnSelect bool `json:"-"`
	// ListsUnsorted says that its bucket does not list keys in order.
	ListsUnsorted bool `json:"-"`
	// WrittenPath is keeper_path as the DDL has it, macros and all.
	WrittenPath string `json:"-"`
	// MovePrefix is the directory of the table's own bucket to which it moves the objects that it has read.
	// MovesIntoGlob says that the table's glob is known to match keys in that directory.
	MovePrefix    string `json:"-"`
	MovesIntoGlob bool   `json:"-"`
	// Targets are the tables that this table's views write to, and MissingTargets are the targets that are not
	// attached. Severed are the views that get no rows from this table. ViewChain is its views, and every view that
	// they feed in turn. These fields are filled only for findings, a pause and a resume.
	Targets, MissingTargets, ViewChain []string      `json:"-"`
	Severed                            []SeveredView `json:"-"`
	// ReadOnlyTargets are the tables at any depth of its ViewChain that take no INSERT.
	ReadOnlyTargets []string `json:"-"`
	// DroppedViews are those of its Views that no longer exist. A server keeps such a name if the view is dropped
	// after its queue was renamed, and the queue then reads nothing.
	DroppedViews []string `json:"-"`
	// NotLoaded says that the table's database has lazy_load_tables, and that nothing has used the table since the
	// server started. StreamingOff is a copy of Replica.StreamingOff. PausedBy names the user whose SYSTEM PAUSE or
	// STOP is in force, if the survey looked for one. See Halt.
	NotLoaded              bool   `json:"-"`
	StreamingOff, PausedBy string `json:"-"`
	// Inferred is set if Location was worked out from the DDL, and does not come from the server.
	Inferred *Inference `json:"-"`
	// MissingGrants are the GRANT statements that keepermig's user lacks. Unrevealed says why the table's hidden
	// secrets cannot be obtained. Obstacles are whatever else would make one of a plan's statements fail. These fields
	// are filled only for a plan that needs them.
	MissingGrants []string   `json:"-"`
	Unrevealed    string     `json:"-"`
	Obstacles     []Obstacle `json:"-"`
}

// Inference holds what is uncertain about a path that was worked out from the DDL.
type Inference struct {
	// Literal is where the tree is if the server expands no macros and knows no auxiliary Keepers.
	Literal Location
	// Relative is the part of the path under the server's prefix, which our
	// user's profile may give differently. It is empty for an absolute path.
	Relative string
}

// Obstacle is something that would stop a plan midway, and what to do about it.
type Obstacle struct {
	Cause  string
	Remedy text.Hint
}

// FullName is the table's name as --table takes it.
func (t Table) FullName() string { return t.Database + "." + t.Name }

// Registered reports whether a registry entry is this table's. Tables created
// ON CLUSTER share a UUID, so the server must match too.
func (t Table) Registered(entry Registration) bool {
	same := entry.Table == t.UUID || (t.UUID == zeroUUID && entry.hasName(t.Database, t.Name))
	return same && Replica{Host: t.Host, ServerUUID: t.ServerUUID}.Wrote(entry)
}

// Registration is the entry that a table with a UUID makes as it is attached.
func (t Table) Registration() Registration {
	return Registration{Host: t.Host, Table: t.UUID, Server: strings.TrimPrefix(t.ServerUUID, zeroUUID)}
}

// Usage is the size of a part of a tree.
type Usage struct {
	Nodes int64 `json:"nodes"`
	Bytes int64 `json:"bytes"`
}

// Failure is a group of files that failed for one reason.
type Failure struct {
	Reason  string `json:"reason"`
	Files   int64  `json:"files"`
	Example string `json:"example"`
}

// Queue is one tree and every table that resolves to it.
type Queue struct {
	Location
	Mode   Mode    `json:"mode"`
	Tables []Table `json:"tables"`
	// Processed counts tracked files; in ordered mode, watermarks.
	Processed  int64 `json:"processed"`
	Failed     int64 `json:"failed"`
	Retriable  int64 `json:"retriable"`
	Processing int64 `json:"processing"`
	Limit      int64 `json:"tracked_files_limit"`
	Znodes     int64 `json:"znodes"`
	// Bytes counts payloads.
	Bytes int64 `json:"bytes"`
	// Estimated is set if Bytes, Oldest, Newest and the shares below come from
	// a sample. Processed and Znodes are exact either way.
	Estimated bool      `json:"estimated"`
	Oldest    *File     `json:"oldest,omitempty"`
	Newest    *File     `json:"newest,omitempty"`
	Findings  []Finding `json:"findings"`
	// Hold is set while a keepermig plan holds the tree.
	Hold *Hold `json:"hold,omitempty"`

	// Tombstone is set if the metadata node holds a tombstone. Children and RawMetadata then leave that node out.
	Tombstone *Tombstone `json:"tombstone,omitempty"`
	// Exists says whether the root node exists. Open says that the queue belongs to this tree: the tree has
	// ProcessingNode, or is Paused.
	Exists bool `json:"exists"`
	Open   bool `json:"open"`
	// Paused says that the Pause is in force. If a queue was moved while paused, its old tree has a Pause but is not
	// Paused.
	Paused bool   `json:"paused"`
	Pause  *Pause `json:"pause,omitempty"`
	// Unread, if not empty, says why the tree could not be read.
	Unread string `json:"unread,omitempty"`

	// AdjustedBy names the plans that have left an Adjustment.
	AdjustedBy []string `json:"-"`
	// Children counts the nodes directly under the root.
	Children    int      `json:"-"`
	RawMetadata []byte   `json:"-"`
	Metadata    Metadata `json:"-"`
	HasRegistry bool     `json:"-"`
	Registry    Registry `json:"-"`
	// Polling holds the tables that are looking for files right now.
	Polling []Registration `json:"-"`
	// Polls counts the times that a table has begun to look for files.
	Polls  int64   `json:"-"`
	Claims []Claim `json:"-"`
	// Ephemeral names a node that a server's session holds, if there is one.
	Ephemeral string `json:"-"`
	// Unknown holds some of the paths whose names this version does not know.
	Unknown []string `json:"-"`
	// Below holds other queues' trees that lie inside this tree. Around holds the trees that contain this tree.
	Below, Around []Location `json:"-"`
	// Stale is the per-file state under an ordered tree.
	Stale Usage `json:"-"`
	// StaleRetries is the retry counters of files that have since been read, or have failed for good.
	StaleRetries Usage `json:"-"`
	// Passed holds the keys that failed and lie under a watermark, with only a retry counter as their record.
	// PassedFailures holds the keys under a watermark whose failure is final. PassedClaims holds the keys under a
	// watermark that are claimed, if the survey looked for them.
	Passed, PassedFailures, PassedClaims []string `json:"-"`
	PassedBytes                          int64    `json:"-"`
	// UnnamedClaims, if not empty, says why the files of some claims could not be identified.
	UnnamedClaims string    `json:"-"`
	OldestFailure time.Time `json:"-"`
	FailedBytes   int64     `json:"-"`
	Failures      []Failure `json:"-"`
	// Malformed counts payloads that cannot be read; the example names one.
	Malformed        Usage  `json:"-"`
	MalformedExample string `json:"-"`
	// LargestDir is the most children under one node.
	LargestDir int `json:"-"`
	// Created is the root's time; Changed, the latest modification time seen.
	Created, Changed time.Time `json:"-"`
	// Opened is when ProcessingNode was created, and Altered when MetadataNode was last written over, if ever.
	Opened, Altered time.Time `json:"-"`

	Health `json:"-"`
}

// InMaintenance reports whether a plan is at work on the tree.
func (q Queue) InMaintenance() bool {
	return q.Hold != nil && q.Hold.Binding() && !q.IsSkeleton()
}

// IsSkeleton reports whether the tree's progress has been moved or deleted, and the tree is kept only for its fence.
func (q Queue) IsSkeleton() bool { return q.Hold != nil && q.Hold.Stage == HoldSkeleton }

// FencedByUs reports whether a plan has closed the tree for good.
func (q Queue) FencedByUs() bool {
	return !q.Open && q.Hold != nil && (q.Hold.Stage == HoldSkeleton || q.Hold.Stage == HoldDeleting)
}

// LacksMetadata reports whether there is a root, and no metadata node in it.
func (q Queue) LacksMetadata() bool { return q.Exists && q.RawMetadata == nil && q.Tombstone == nil }

// AllStale is Stale and StaleRetries together: what a migration does not copy.
func (q Queue) AllStale() Usage {
	return Usage{Nodes: q.Stale.Nodes + q.StaleRetries.Nodes, Bytes: q.Stale.Bytes + q.StaleRetries.Bytes}
}

// Entries returns the registry's entries that are not pins.
func (q Queue) Entries() []Registration {
	entries, _ := q.Registry.Entries()
	return slices.DeleteFunc(entries, Registration.IsPin)
}

// Mismatches names the settings in which a table's DDL disagrees with the metadata node. Such a table fails its next
// ATTACH, and a copy of the table fails its CREATE.
func (q Queue) Mismatches(t Table) []string {
	var out []string
	out = mismatch(out, "mode", t.Declared.Mode, q.Metadata.Mode)
	out = mismatch(out, "after_processing", t.Declared.AfterProcessing, q.Metadata.AfterProcessing)
	out = mismatch(out, "tracked_files_limit", t.Declared.Limit, q.Metadata.Limit)
	out = mismatch(out, "tracked_file_ttl_sec", t.Declared.TTLSeconds, q.Metadata.TTLSeconds)
	if q.Mode == Ordered && t.Declared.Buckets != 0 {
		out = mismatch(out, "buckets", t.Declared.Buckets, q.Metadata.BucketCount())
	}
	return out
}
