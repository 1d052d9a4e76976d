package survey

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// AskReplicas starts a survey with the replicas that answer, each once however
// many DSNs reach it, and returns the errors of the others.
func (c *Cluster) AskReplicas(ctx context.Context) (s3queue.Survey, []error) {
	return c.AskReplicasAbout(ctx, nil, nil)
}

// AskReplicasAbout is AskReplicas for the tables in a focus. It describes a whole replica if focus is nil, or if the
// partial answer is unclear. It does not ask the replicas whose addresses are in skip.
func (c *Cluster) AskReplicasAbout(
	ctx context.Context, focus *clickhouse.Focus, skip []string,
) (s3queue.Survey, []error) {
	s := s3queue.Survey{Taken: time.Now().UTC(), Replicas: []s3queue.Replica{}, Queues: []s3queue.Queue{}}
	asked := slices.DeleteFunc(slices.Clone(c.Replicas), func(r *clickhouse.Replica) bool {
		return slices.Contains(skip, r.Address)
	})
	described, instances, errs := make([]s3queue.Replica, len(asked)), make([]string, len(asked)),
		make([]error, len(asked))
	var asking sync.WaitGroup
	for i, r := range asked {
		asking.Go(func() {
			instances[i], errs[i] = r.Instance(ctx)
			if errs[i] == nil {
				described[i], errs[i] = describe(ctx, r, focus)
			}
		})
	}
	asking.Wait()
	for i, r := range described {
		if errs[i] != nil || slices.Index(instances, instances[i]) < i {
			continue
		}
		s.Replicas = append(s.Replicas, r)
		if r.Blind != "" {
			s.Notes = append(s.Notes,
				text.Hintf("%s may be hiding tables, so nothing is called an orphan or a ghost (a tree or a "+
					"registry entry whose table is gone): %s.", r.Host, r.Blind))
		}
		for _, unseen := range r.Unseen {
			s.Notes = append(s.Notes, text.Plain(r.Host+" "+unseen+"."))
		}
		c.findLiteralTrees(ctx, r.Tables)
	}
	if len(c.Replicas) == 0 {
		s.Notes = append(s.Notes,
			text.Plain("No --clickhouse was given, so keepermig cannot tell the owners of these trees, and "+
				"reports none as an orphan."))
	}
	return s, slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func describe(ctx context.Context, r *clickhouse.Replica, focus *clickhouse.Focus) (s3queue.Replica, error) {
	if focus != nil {
		if part, err := r.DescribePart(ctx, *focus); !errors.Is(err, clickhouse.ErrUnclear) {
			return part, err
		}
	}
	return r.Describe(ctx)
}

// findLiteralTrees corrects a table's Location if an old server has used the keeper_path exactly as written, and a tree
// exists there. If Keeper does not answer, it does nothing, and the survey reports that later.
func (c *Cluster) findLiteralTrees(ctx context.Context, tables []s3queue.Table) {
	for i, t := range tables {
		if t.Inferred == nil || t.Inferred.Literal == t.Location || !c.Answers(ctx, s3queue.DefaultKeeper) {
			continue
		}
		if exists, _ := c.client(s3queue.DefaultKeeper).Tree(t.Inferred.Literal.Path).Exists(ctx,
			s3queue.MetadataNode); exists {
			tables[i].Location = t.Inferred.Literal
		}
	}
}

// NotePauses sets PausedBy on the tables of a survey's trees that do not poll, and that a server's log shows to be
// under a SYSTEM PAUSE or STOP. A log that cannot be read shows none.
func (c *Cluster) NotePauses(ctx context.Context, s *s3queue.Survey) {
	for _, r := range s.Replicas {
		pauseLog := sync.OnceValue(func() clickhouse.PauseLog {
			log, _ := c.Replica(r.Address).PauseLog(ctx, false)
			return log
		})
		// The query log is written some seconds late. We wait for it only if the log already shows a pause, or if a
		// running table would show in the registry that it polls.
		currentLog := sync.OnceValue(func() clickhouse.PauseLog {
			log, _ := c.Replica(r.Address).PauseLog(ctx, true)
			return log
		})
		for i, t := range r.Tables {
			q := s.Queue(t.Location)
			if !r.CanPause || !q.Reads() || !q.Hold.IsAtRest() || len(t.Views) == 0 || t.Halt().Cause != "" ||
				slices.ContainsFunc(q.Polling, t.Registered) {
				continue
			}
			_, _, paused := pauseLog().Paused(t)
			if !paused && !t.Polling.KeepsMarker() {
				continue
			}
			if user, _, paused := currentLog().Paused(t); paused {
				r.Tables[i].PausedBy = user
			}
		}
	}
	AssignTables(s)
}
