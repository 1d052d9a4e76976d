package plan

// Recovery is what planning has found out about which of a queue's files have been read, where its tree cannot say.
// A run looks again. It needs the sets because a DETACH empties the caches from which some of that was learnt.
type Recovery struct {
	// Queue is the name of the tables whose servers, views and targets are asked.
	Queue string `json:"queue"`
	// TreeIsGone says that the job builds the tree, from its backup or from nothing.
	TreeIsGone bool `json:"tree_is_gone,omitempty"`
	// Read, Unread and Unproved are sets of hashes of each object's key, size and time.
	Read     []byte `json:"read,omitempty"`
	Unread   []byte `json:"unread,omitempty"`
	Unproved []byte `json:"unproved,omitempty"`
	// Unknown is the operator's choice for the files of which neither can be proved.
	Unknown Fate `json:"unknown,omitempty"`
	// Summary counts the files of each kind, in words.
	Summary string `json:"summary"`
	// StaysPaused says that the job leaves the queue paused, for a resume to start it.
	StaysPaused bool `json:"stays_paused,omitempty"`
}

// Fate is what becomes of a file that may or may not have been read.
type Fate string

// The fates. With none, such a file is refused.
const (
	// ReadUnknown leaves it to be read, which may repeat its rows.
	ReadUnknown Fate = "read"
	// SkipUnknown marks it as read, which may lose its rows until a repair.
	SkipUnknown Fate = "skip"
)
