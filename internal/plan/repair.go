package plan

// Repair is the rows that a job inserts. It names files, and never rows: each run finds those that are missing anew.
type Repair struct {
	// View, if set, is the only view whose rows are inserted. ViewIsNew says that it is being backfilled.
	View       string     `json:"view,omitempty"`
	ViewIsNew  bool       `json:"view_is_new,omitempty"`
	Downstream Downstream `json:"downstream,omitempty"`
	// Definition is a hash of the views' queries and the targets' columns.
	Definition string `json:"definition"`
	// Objects is a set of hashes of each object's key, size and time: those that lack rows, those that share rows with
	// them, and those that are only to be noted as loaded.
	Objects []byte `json:"objects"`
	// Holes is a set of hashes of each view and key that lacks rows, and HoleCount its size.
	Holes     []byte `json:"holes,omitempty"`
	HoleCount int64  `json:"hole_count"`

	// Files, Rows and Tables say what was missing when the plan was made, and Loaded counts the files to be noted.
	Files    int64    `json:"files"`
	Examples []string `json:"examples,omitempty"`
	Rows     int64    `json:"rows"`
	Tables   []string `json:"tables,omitempty"`
	Loaded   int64    `json:"loaded,omitempty"`
	// Statements are the first that a run would have sent then, without secrets. They are only shown.
	Statements []string `json:"statements,omitempty"`

	// Threads and Memory limit each query.
	Threads int   `json:"max_threads"`
	Memory  int64 `json:"max_memory_bytes"`
}

// Downstream says whether the views that read from a target get a repair's rows too.
type Downstream string

// The choices. With neither, a repair of a target that has such views is refused.
const (
	FeedDownstream Downstream = "feed"
	SkipDownstream Downstream = "skip"
)
