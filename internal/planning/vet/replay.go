package vet

import (
	"context"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// Replay names every table that a replay would give rows to. It refuses if one of them would drop those rows
// as duplicates. inserted is when the last of the files was inserted, or zero if none was.
func Replay(
	ctx context.Context, c *survey.Cluster, q s3queue.Queue, inserted time.Time, vouched []plan.Vouch,
) (tables []string, err error) {
	for _, t := range q.Tables {
		receivers, err := c.Replica(t.Address).Receivers(ctx, t)
		if err != nil {
			return nil, err
		}
		for _, r := range receivers {
			tables = append(tables, r.Name)
			if inserted.IsZero() || slices.Contains(vouched, plan.NewContent) {
				continue
			}
			if err := takesRowsAgain(ctx, c, r, inserted); err != nil {
				return nil, err
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(tables))), nil
}

func takesRowsAgain(ctx context.Context, c *survey.Cluster, r clickhouse.Receiver, inserted time.Time) error {
	const dropped = "so it would drop the rows of these files, even if you have deleted them"
	ifChanged := "If the objects have other content than when they were read, add " + plan.NewContent.Flag()
	instead := text.Hintf("%s. To insert just the missing rows instead, see %s", ifChanged,
		text.Keepermig("plan repair --help"))
	turnOff := func(setting string) text.Hint {
		return text.Hintf("set %s = 0 on %s, on every replica, until the files have been read. %s",
			setting, r.Name, instead)
	}
	switch {
	case r.Unseen:
		return fault.Refuse(instead,
			"the rows go on to %s on other servers, which may drop them as duplicates", r.Name)
	case r.Blocks == 0:
		return nil
	case r.Memory.Path == "":
		return fault.Refuse(text.Hintf("First %s", turnOff("non_replicated_deduplication_window")),
			"%s deduplicates, %s. It remembers the last %s, however old they are", r.Name, dropped,
			text.Count(r.Blocks, "inserted block"))
	}
	ends := inserted.Add(r.Window)
	remembers, err := remembersSince(ctx, c, r.Memory, inserted)
	if err != nil || (!remembers && (!r.Remote || time.Now().After(ends))) {
		return err
	}
	return fault.Refuse(text.Hintf("Wait until then, or %s", turnOff("replicated_deduplication_window")),
		"%s deduplicates, %s. Its window for them ends at %s, at its first insert and clean-up after that, "+
			"or once it has taken %s", r.Name, dropped, text.Time(ends), text.Count(r.Blocks, "newer block"))
}

// remembersSince looks in Keeper for the hash of a block that was inserted by some time. The clock cannot tell,
// since a table forgets a block only at a clean-up, and measures its age by the newest one.
func remembersSince(
	ctx context.Context, c *survey.Cluster, memory s3queue.Location, by time.Time,
) (found bool, err error) {
	const twoKeepersClocks = 2 * time.Second
	client, err := c.Keeper(ctx, memory.Keeper)
	if err != nil {
		return false, err
	}
	table := tree.Queue{Tree: client.Tree(memory.Path)}
	if exists, err := table.Exists(ctx, ""); !exists {
		return true, err // we are not looking where the server does
	}
	for _, dir := range []string{"blocks", "deduplication_hashes"} {
		if err := table.Children(ctx, dir, func(n keeper.Node) error {
			found = found || n.Stat.Created.Before(by.Add(twoKeepersClocks))
			return nil
		}); err != nil {
			return false, err
		}
	}
	return found, nil
}
