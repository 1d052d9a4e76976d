package tree

// Standing is where a file stands: for example waiting, read or failed. Only this source file decides a Standing, for a
// Ledger and a Record alike, so that no two commands disagree about a file.
type Standing int

// The standings.
const (
	// Waiting is neither read nor failed, although it may be claimed.
	Waiting Standing = iota
	// Retrying has failed, and will be tried again.
	Retrying
	// Done is known to have been read, or to have been loaded by a repair.
	Done
	// Passed lies under a watermark, with no record of its own.
	Passed
	// GivenUp has failed for good, or has failed and been passed by a watermark with no later read.
	GivenUp
)

// IsUnread reports whether the queue has yet to read the file.
func (s Standing) IsUnread() bool { return s == Waiting || s == Retrying }

// traces are what is known of one file.
type traces struct {
	// isRead says that the file has a node of its own or is its own watermark, or that a repair has loaded it.
	isRead bool
	// underWatermark says that a watermark is at or above the key.
	underWatermark bool
	// hasFailed says that the file has failed for good. hasRetryCounter says little by itself, since a counter outlives
	// its file's success.
	hasFailed, hasRetryCounter bool
	// isReadSinceRetry says that the file is seen to have been read after the last try that the counter records.
	isReadSinceRetry bool
}

func (t traces) standing() Standing {
	switch {
	case t.isRead:
		return Done
	case t.hasFailed:
		return GivenUp
	case t.hasRetryCounter && t.isReadSinceRetry:
		return Done
	case t.underWatermark && t.hasRetryCounter:
		return GivenUp
	case t.underWatermark:
		return Passed
	case t.hasRetryCounter:
		return Retrying
	}
	return Waiting
}
