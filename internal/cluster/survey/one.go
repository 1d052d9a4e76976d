package survey

import (
	"context"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/s3queue"
)

// One returns the single tree that a path means or, with no path, a choice of tables.
func (c *Cluster) One(ctx context.Context, tables choice.Choice, path string) (s3queue.Queue, error) {
	var s s3queue.Survey
	var err error
	switch at := s3queue.ParseLocation(path); {
	case path == "":
		s, err = c.Survey(ctx, Scope{Choice: tables})
	case strings.HasPrefix(path, "/"):
		var trees []s3queue.Location
		for _, name := range c.KeeperNames() {
			trees = append(trees, s3queue.Location{Keeper: name, Path: at.Path})
		}
		err = c.ReadTrees(ctx, &s, trees, Scope{})
	default:
		if _, err = c.Keeper(ctx, at.Keeper); err == nil {
			err = c.ReadTrees(ctx, &s, []s3queue.Location{at}, Scope{})
		}
	}
	c.WarnOfNotes(s)
	queues := slices.DeleteFunc(s.Queues, func(q s3queue.Queue) bool { return path != "" && q.Mode == "" })
	switch {
	case err != nil:
		return s3queue.Queue{}, err
	case len(queues) == 0:
		return s3queue.Queue{},
			fault.BadInput("there is no queue's tree at %s; for the trees that exist, see %s", path,
				text.Keepermig("inspect"))
	case len(queues) > 1:
		return s3queue.Queue{}, fault.BadInput("that matches %d trees; choose one, as with --path %s:%s", len(queues),
			queues[0].Keeper, queues[0].Path)
	}
	return queues[0], nil
}
