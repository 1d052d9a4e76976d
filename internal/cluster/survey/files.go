package survey

import (
	"context"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// FileState is where a file stands.
type FileState string

// The states that can be asked for, and the finer ones that a File can have.
const (
	Processed  FileState = "processed"
	Failed     FileState = "failed"
	Processing FileState = "processing"
	// Unread is in the bucket, and neither read nor failed for good. It takes a listing.
	Unread FileState = "unread"

	// Watermark stands for every key up to its own, in an ordered queue.
	Watermark FileState = "watermark"
	// Retrying has failed, and the server will try it again.
	Retrying FileState = "retrying"
	// Locked is a bucket that a replica is reading.
	Locked FileState = "bucket-lock"
	// Malformed is a payload that cannot be read.
	Malformed FileState = "malformed"
)

// File is one tracked file. Its Key is empty if it cannot be found out.
type File struct {
	s3queue.File
	State FileState `json:"state"`
	// Node is the znode, as keeper_path would spell it. An unread file has none.
	Node string `json:"node"`
	// Host owns the claim on a file in flight.
	Host string `json:"host,omitempty"`
	// Bytes is the size of an unread object, whose Time is when it was written.
	Bytes int64 `json:"bytes,omitempty"`
}

// Files streams a queue's files in one state whose keys match, in no set order.
func (c *Cluster) Files(
	ctx context.Context, q s3queue.Queue, state FileState, match func(string) bool, visit func(File) error,
) error {
	t, err := c.Tree(ctx, q)
	if err != nil {
		return err
	}
	emit := func(n keeper.Node, f File) error {
		f.Node = q.String() + "/" + n.Path
		if !match(f.Key) {
			return nil
		}
		return visit(f)
	}
	payload := func(n keeper.Node) error {
		file, err := s3queue.ParseFile(n.Data)
		f := File{File: file, State: state}
		if err != nil {
			f.State, f.Time = Malformed, n.Stat.Modified.UTC()
		}
		return emit(n, f)
	}
	switch {
	case state == Unread:
		return explained(c.unread(ctx, q, func(o bucket.Object, _ tree.Standing) bool { return match(o.Key) }, visit))
	case state == Processing:
		return c.claimed(ctx, q, t, emit)
	case state == Failed:
		return failures(ctx, t, emit, payload)
	case q.Mode == s3queue.Ordered:
		return t.EachWatermark(ctx, func(n keeper.Node, file s3queue.File) error {
			return emit(n, File{File: file, State: Watermark})
		})
	}
	return t.Children(ctx, s3queue.ProcessedNode, payload)
}

// failures emits, once each, the files that have failed and have not been read since. It calls other for each node that
// names no file.
func failures(
	ctx context.Context, t tree.Queue, emit func(keeper.Node, File) error, other func(keeper.Node) error,
) error {
	ledger, err := t.FailureLedger(ctx)
	if err != nil {
		return err
	}
	return t.Children(ctx, s3queue.FailedNode, func(n keeper.Node) error {
		file, err := s3queue.ParseFile(n.Data)
		if err != nil {
			return other(n)
		}
		isCounter := strings.HasSuffix(n.Path, s3queue.RetriableSuffix)
		switch standing := ledger.Standing(file.Key); {
		case standing == tree.Done, isCounter && ledger.HasFailed(file.Key):
			return nil
		case isCounter && standing != tree.GivenUp:
			return emit(n, File{File: file, State: Retrying})
		}
		return emit(n, File{File: file, State: Failed})
	})
}

func (c *Cluster) unread(
	ctx context.Context, q s3queue.Queue, wanted func(bucket.Object, tree.Standing) bool, visit func(File) error,
) error {
	_, err := c.Standings(ctx, q, q.Tables[0], false, func(o bucket.Object, ledger *tree.Ledger) error {
		if standing := ledger.Standing(o.Key); !standing.IsUnread() || !wanted(o, standing) {
			return nil
		}
		return visit(File{File: s3queue.File{Key: o.Key, Time: o.Modified.UTC()}, State: Unread, Bytes: o.Size})
	})
	return err
}

// AllFiles streams the files of every state. A file that is in flight or being retried is not also given as unread. If
// the bucket cannot be listed, AllFiles leaves out the unread files and returns a note.
func (c *Cluster) AllFiles(
	ctx context.Context, q s3queue.Queue, match func(string) bool, visit func(File) error,
) (note text.Hint, err error) {
	claimed := map[string]bool{}
	for _, state := range []FileState{Processed, Failed, Processing} {
		if err := c.Files(ctx, q, state, match, func(f File) error {
			if f.State == Processing {
				claimed[f.Key] = true
			}
			return visit(f)
		}); err != nil {
			return text.Hint{}, err
		}
	}
	var unwritten error
	err = c.unread(ctx, q, func(o bucket.Object, standing tree.Standing) bool {
		return standing == tree.Waiting && !claimed[o.Key] && match(o.Key)
	},
		func(f File) error {
			unwritten = visit(f)
			return unwritten
		})
	if err == nil || unwritten != nil || ctx.Err() != nil {
		return text.Hint{}, err
	}
	why, remedy := Unlistable(err)
	return text.Hintf("The unread files of %s are left out: %s. Next: %s.", q.Tables[0].FullName(), why, remedy), nil
}
