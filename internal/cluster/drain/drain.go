// Package drain waits until a replica's queue can be detached without repeating rows.
//
// A batch takes its settings when it starts. One that began with deduplication_v2
// on abandons its file at a DETACH, half inserted; a later one finishes the file.
// So every batch that is running now must be seen to end. An empty registry or
// the absence of claims does not show that: a batch that is still listing has no file yet.
//
// It may import s3queue, keeper and the base and cluster packages, and knows nothing of plans.
package drain

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	pollEvery = 50 * time.Millisecond
)

// Server shows what a replica is reading.
type Server interface {
	AwaitTasks(ctx context.Context, tableUUIDs ...string) ([]clickhouse.Task, error)
	Reads(ctx context.Context, engine string, at s3queue.Location, since int64) (clickhouse.Reads, error)
}

// Tree reads the nodes of a queue's tree.
type Tree interface {
	GetMany(ctx context.Context, paths []string) ([]keeper.Node, error)
}

// Queue is the tables that one replica has on one tree.
type Queue struct {
	Server             Server
	Host, Name, Engine string
	// Tables holds their UUIDs.
	Tables []string
	At     s3queue.Location
	Tree   Tree
	// Paused says that the tasks have been told to end with their present batch.
	Paused bool
}

// Await returns once every batch that began before the call has ended. It calls report now and then.
func (q Queue) Await(ctx context.Context, report func(waited time.Duration)) error {
	w := &watch{Queue: q}
	var err error
	if w.noted, err = w.executing(ctx); err != nil {
		return err
	}
	return wait.Poll{Every: pollEvery, Report: report}.Until(ctx, func() (bool, error) { return w.look(ctx) })
}

// watch looks for either of two proofs that the batches have ended. The first proof is that the tasks' executions have
// ended. Without PAUSE, an execution lasts until the whole backlog is read. So the second proof is that each executing
// task was seen with an open file, and has committed that file since.
type watch struct {
	Queue
	// noted holds the executions that were running at the start.
	noted []string
	// tasks is the most tasks seen at once, executing or not.
	tasks int
	// held are the files that were open at one instant, and batches is the number of tasks that were executing then.
	held    []clickhouse.Read
	batches int
}

func (w *watch) executing(ctx context.Context) ([]string, error) {
	tasks, err := w.Server.AwaitTasks(ctx, w.Tables...)
	if err == nil && tasks == nil {
		unseen := clickhouse.UnseenTasks(w.Name, w.Host)
		err = fault.Refuse(unseen.Remedy, "%s", unseen.Cause)
	}
	w.tasks = max(w.tasks, len(tasks))
	var ids []string
	for _, task := range tasks {
		if task.Executing {
			ids = append(ids, task.ID)
		}
	}
	return ids, err
}

func (w *watch) look(ctx context.Context) (ended bool, err error) {
	if w.Paused {
		executing, err := w.executing(ctx)
		return len(executing) == 0, err
	}
	reads, err := w.reads(ctx)
	if err != nil {
		return false, err
	}
	executing, err := w.executing(ctx)
	if err != nil || !slices.ContainsFunc(executing, func(id string) bool { return slices.Contains(w.noted, id) }) {
		return true, err
	}
	if commits, err := w.commits(ctx, reads); err != nil || (commits > 0 && commits >= w.batches) {
		return true, err
	}
	if slices.ContainsFunc(w.held, func(r clickhouse.Read) bool { return reads.Open[r] }) {
		return false, nil
	}
	return false, w.hold(ctx, reads, len(executing))
}

func (w *watch) reads(ctx context.Context) (clickhouse.Reads, error) {
	since := int64(math.MaxInt64)
	for _, r := range w.held {
		since = min(since, r.Started)
	}
	return w.Server.Reads(ctx, w.Engine, w.At, since)
}

// hold starts the second proof anew. With several tasks, it keeps only the files that were open both before and after
// the tasks were counted. Then every task with a held file is among the counted tasks, and all of a task's held files
// are in one batch.
func (w *watch) hold(ctx context.Context, before clickhouse.Reads, executing int) error {
	w.held, w.batches = slices.Collect(maps.Keys(before.Open)), executing
	if w.tasks == 1 || len(w.held) == 0 {
		return nil
	}
	after, err := w.reads(ctx)
	w.held = slices.DeleteFunc(w.held, func(r clickhouse.Read) bool { return !after.Open[r] })
	if len(w.held) < executing {
		w.held = nil
	}
	return err
}

// commits counts the batches that have committed a held file. A batch commits in
// one transaction, so its files' nodes share the zxid of their creation. An
// ordered queue has no such nodes; with parallel_inserts, only the first proof holds for it.
func (w *watch) commits(ctx context.Context, now clickhouse.Reads) (int, error) {
	var nodes []string
	for _, r := range w.held {
		if now.Committed[r] {
			nodes = append(nodes, s3queue.ProcessedNode+"/"+s3queue.NodeName(r.Key))
		}
	}
	if w.batches == 1 || len(nodes) < w.batches {
		return min(1, len(nodes)), nil
	}
	found, err := w.Tree.GetMany(ctx, nodes)
	transactions := map[int64]bool{}
	for _, n := range found {
		transactions[n.Stat.CreateZxid] = true
	}
	return len(transactions), err
}
