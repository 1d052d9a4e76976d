package survey

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Standings compares a table's objects with its tree, for a report. Unless whole is set, it may jump over the part of a
// large bucket that lies under all the watermarks of an ordered queue, where no file can be unread.
func (c *Cluster) Standings(
	ctx context.Context, q s3queue.Queue, table s3queue.Table, whole bool,
	visit func(bucket.Object, *tree.Ledger) error,
) (Gap, error) {
	t, err := c.Tree(ctx, q)
	if err != nil {
		return Gap{}, err
	}
	if q.Mode == s3queue.Exclusive {
		return Gap{}, fault.Refuse("See system.s3queue_log",
			"%s is in exclusive mode, which keeps its progress in the server's memory", table.FullName())
	}
	// A listing of the bucket costs money, so none is begun if the tree is too large to compare it with.
	if most := t.Client().Config().MaxListing; q.Mode == s3queue.Unordered && q.LargestDir > most {
		return Gap{}, fmt.Errorf("list %s: %w: %d children, and the limit is %d", q.Location, keeper.ErrTooLarge,
			q.LargestDir, most)
	}
	objects := &quickObjects{}
	if objects.Objects, err = c.Objects(ctx, table, q.Metadata.Format); err != nil {
		return Gap{}, err
	}
	if !whole && !table.ListsUnsorted {
		lowest, err := t.LowestWatermark(ctx)
		if err != nil {
			return Gap{}, err
		}
		// The watermark's own object is listed, as proof that the listing is the queue's.
		_, lastLetter := utf8.DecodeLastRuneInString(lowest)
		objects.mayJumpTo = lowest[:len(lowest)-lastLetter]
	}
	err = t.Standings(ctx, objects, visit)
	return objects.gap, err
}

// Unlistable says why a bucket could not be compared with its tree, and what the operator can do about it.
func Unlistable(err error) (why string, remedy text.Hint) {
	refusal, isRefusal := errors.AsType[*fault.Refusal](err)
	hidden, isHidden := errors.AsType[*clickhouse.Unrevealed](err)
	server, isServers := errors.AsType[*clickhouse.Error](err)
	switch {
	case isHidden && len(hidden.OfGivenFiles()) > 0:
		return "the server hides the table's secrets, and --secrets-from does not have them (" +
				text.Some(hidden.OfGivenFiles(), 3) + ")",
			text.Plain("give --secrets-from a file with the table's present CREATE statement")
	case isHidden:
		return "the server hides the table's secrets, which a listing needs",
			text.Plain("pass --secrets-from FILE with the table's CREATE statement, or run keepermig on the " +
				"server's host")
	case clickhouse.IsReadOnly(err):
		return "our user has readonly = 1, which forbids a listing",
			text.Plain("use a user with readonly = 2, and GRANT S3, CREATE TEMPORARY TABLE ON *.* (or AZURE)")
	case isServers && server.Grant != "":
		return "our user may not list the bucket", text.Plain("have an administrator run: " + server.Grant)
	case clickhouse.RejectedSecretsFile(err) != "":
		return server.Message, text.Plain("put the table's present secret into " + clickhouse.RejectedSecretsFile(err) +
			". The table itself has its own secret, which may well work")
	case clickhouse.FromStorage(err):
		return "the storage answers: " + server.Message,
			text.Plain("check the table's credentials, the bucket's policy and the network between the server and " +
				"the storage. To give the queue other credentials, use plan alter")
	case errors.Is(err, keeper.ErrTooLarge):
		return err.Error(), text.Plain("if Keeper has the memory for such a reply, raise --max-listing")
	case isRefusal:
		return refusal.Cause, refusal.Hint()
	}
	return err.Error(), text.Hintf("when the servers answer: %s", text.Keepermig("lag"))
}

// explained turns the lack of a right or a secret into a refusal that says what is needed.
func explained(err error) error {
	if _, isHidden := errors.AsType[*clickhouse.Unrevealed](err); isHidden || clickhouse.IsReadOnly(err) {
		why, remedy := Unlistable(err)
		return fault.Refuse(text.Hintf("To list the bucket, %s", remedy), "%s", why)
	}
	return err
}
