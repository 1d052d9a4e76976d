package tree

import (
	"context"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Visit receives the nodes that a rule picks.
type Visit func(keeper.Node) error

// StaleFiles picks the per-file nodes under an ordered tree.
func (q Queue) StaleFiles(ctx context.Context, visit Visit) error {
	return q.Children(ctx, s3queue.ProcessedNode, func(n keeper.Node) error {
		if !q.IsStale(n) {
			return nil
		}
		return visit(n)
	})
}

// Failed picks the final failures whose keys match a glob and, unless upTo is zero, that were created no later than
// that zxid. It refuses if one of them is a file that an ordered queue would not read again.
func (q Queue) Failed(ctx context.Context, glob string, upTo int64, visit Visit) error {
	match, err := Matcher(glob)
	if err != nil {
		return err
	}
	watermarks, err := q.WatermarkIndex(ctx)
	if err != nil {
		return err
	}
	names, err := q.list(ctx, s3queue.FailedNode)
	if err != nil {
		return err
	}
	return q.fetch(ctx, s3queue.FailedNode, names.Numbers(), func(n keeper.Node) error {
		file, tracked := s3queue.FileOf(n.Name(), n.Data)
		if !tracked || !match(file.Key) || (upTo != 0 && n.Stat.CreateZxid > upTo) {
			return nil
		}
		remedy := text.Hintf("Leave it out with --match. To get its rows, see %s", text.Keepermig("plan repair --help"))
		switch watermarks.Over(file.Key) {
		case s3queue.Present:
			return fault.Refuse(remedy,
				"%s lies under the queue's watermark (the greatest key read), so it would not be read "+
					"even if its failure were cleared", file.Key)
		case s3queue.Unknown:
			return fault.Refuse(remedy,
				"%s may lie under the queue's watermark, below which no key is read, and keepermig cannot tell "+
					"which watermark applies to it: %v",
				file.Key, watermarks.doubt)
		}
		return visit(n)
	})
}

// ExactPrefix at the start of a --match makes the rest an exact key instead of a glob.
const ExactPrefix = "="

// MatchOnly is the --match that means one key and no other.
func MatchOnly(key string) string {
	if strings.ContainsAny(key, "*?{}") || !strings.Contains(key, "/") || strings.HasPrefix(key, ExactPrefix) ||
		strings.TrimSpace(key) != key {
		return ExactPrefix + key
	}
	return key
}

// Matcher compiles --match. A glob without a slash also matches a key's last element.
func Matcher(glob string) (func(key string) bool, error) {
	if glob == "" {
		return func(string) bool { return true }, nil
	}
	if only, isKey := strings.CutPrefix(glob, ExactPrefix); isKey {
		return func(key string) bool { return key == only }, nil
	}
	pattern, err := ddl.CompileGlob(glob)
	if err != nil {
		return nil, fault.BadInput("--match: %w", err)
	}
	return func(key string) bool {
		return key == glob || pattern.MatchString(key) ||
			(!strings.Contains(glob, "/") && pattern.MatchString(key[strings.LastIndexByte(key, '/')+1:]))
	}, nil
}

// Tally returns a Visit that adds to a usage.
func Tally(usage *s3queue.Usage) Visit {
	return func(n keeper.Node) error {
		usage.Nodes++
		usage.Bytes += int64(len(n.Data))
		return nil
	}
}
