package vet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// This file judges what has become of a queue in its pause.

// Resumption refuses unless the tables that are on a job's tree now will bring every row once. It looks afresh, changes
// nothing, and returns the evidence.
func Resumption(ctx context.Context, c *survey.Cluster, job plan.Job) (evidence string, err error) {
	s, err := SurveyWithTwins(ctx, c, job.Source)
	if err != nil {
		return "", err
	}
	st := job.Locate(s)
	isAlone := func() error { return hasNoTwin(s, st.Source, *job.Pause) }
	if err := plan.First(job.At(st).ReplicasAnswer, isAlone); err != nil {
		return "", err
	}
	all, judged := []string{"each table has its views, and no other tree reads the same objects"}, map[string]bool{}
	for _, t := range st.Tables {
		if t.Old.Table == nil {
			return "", fault.Refuse("Attach it, then run this again", "%s is detached on %s", t.FullName(), t.Host)
		}
		paused, isKnown := job.Pause.Counterpart(*t.Old.Table)
		if err := hasItsViews(job, *t.Old.Table, paused); err != nil {
			return "", err
		}
		if err := isLikeItsPeers(job, *t.Old.Table, st.Source.Tables); err != nil {
			return "", err
		}
		// Replicas are as a rule alike, and then the first speaks for all.
		if likeness := fmt.Sprint(paused.DDL, t.Old.Table.DDL, t.Old.Table.Views); isKnown && !judged[likeness] {
			judged[likeness] = true
			own, err := judgeDefinition(ctx, c, job, t, st.Source, paused.DDL)
			if err != nil {
				return "", err
			}
			all = append(all, own...)
		}
	}
	return strings.Join(slices.Compact(all), "; "), nil
}

// SurveyWithTwins reads a tree, the views of all queues, and the other trees whose tables have the same objects.
func SurveyWithTwins(ctx context.Context, c *survey.Cluster, at s3queue.Location) (s3queue.Survey, error) {
	s, down := c.AskReplicas(ctx)
	if len(down) > 0 {
		return s, down[0]
	}
	if err := c.ReadTrees(ctx, &s, []s3queue.Location{at}, survey.Scope{}); err != nil {
		return s, err
	}
	return s, AddTwins(ctx, c, &s)
}

// AddTwins adds the views and those other trees to a survey.
func AddTwins(ctx context.Context, c *survey.Cluster, s *s3queue.Survey) error {
	var trees []s3queue.Location
	for _, q := range s.Queues {
		for _, twin := range s.Twins(q) {
			if c.Answers(ctx, twin.Location.Keeper) {
				trees = append(trees, twin.Location)
			}
		}
	}
	if err := c.ReadTrees(ctx, s, trees, survey.Scope{}); err != nil {
		return err
	}
	return c.Check(ctx, s, survey.CheckViews, s3queue.Criteria{})
}

func hasNoTwin(s s3queue.Survey, q s3queue.Queue, pause s3queue.Pause) error {
	for _, twin := range s.Twins(q) {
		other := s.Queue(twin.Location)
		isSeen := slices.ContainsFunc(s.Queues, func(seen s3queue.Queue) bool { return seen.Location == twin.Location })
		switch {
		case pause.KnewOf(twin):
		case !isSeen:
			return fault.Refuse("Give that Keeper with --keeper NAME=HOST:PORT; or, if it is lost, drop that table",
				"%s on %s has the same objects as %s, and its tree %s cannot be read. If that is open, every file "+
					"would arrive twice", twin.FullName(), twin.Host, q.Tables[0].FullName(), twin.Location)
		case other.Reads() || other.Mode == "": // a table builds a missing tree anew at its next start
			return fault.Refuse(fmt.Sprintf("If it is a replica of this queue, create it again with "+
				"keeper_path = '%s'. Otherwise drop it, or pause it", q.Location),
				"%s on %s reads the same objects as %s, through the tree %s. Two open trees on one bucket read every "+
					"file twice", twin.FullName(), twin.Host, q.Tables[0].FullName(), twin.Location)
		}
	}
	return nil
}

func hasItsViews(job plan.Job, t s3queue.Table, paused s3queue.PausedTable) error {
	switch least := max(1, len(paused.Views)); {
	case len(t.Severed) > 0:
		return fault.Refuse("Drop that view, and create it again under the same name, on the queue's present name",
			"on %s the view %s still selects from %s, and not from %s. The queue would mark files as read, and "+
				"discard their rows", t.Host, t.Severed[0].Name, t.Severed[0].Selects, t.FullName())
	case len(t.DroppedViews) > 0:
		return fault.Refuse("Create a view of that name on the queue, and drop it again if you do not want it; or "+
			"restart the server", "%s still counts the dropped view %s among those of %s, since the queue was renamed "+
			"under it. The queue would read nothing", t.Host, t.DroppedViews[0], t.FullName())
	case len(t.MissingTargets) > 0:
		return fault.Refuse("Create or attach that table", "on %s, a view of %s writes to %s, which is not there",
			t.Host, t.FullName(), t.MissingTargets[0])
	case len(t.ViewChain) >= least, job.Vouches(plan.FewerViews):
		return nil
	case len(paused.Views) == 0:
		return fault.Refuse("Create its views first. To resume it with none, add "+plan.FewerViews.Flag(),
			"no view reads from %s on %s", t.FullName(), t.Host)
	}
	return fault.Refuse("Create or attach the views that are lacking. If you mean that, add "+plan.FewerViews.Flag(),
		"on %s the rows of %s go to %s, and at the pause they went to %d: %s. A view that comes later never gets the "+
			"files that are read before it", t.Host, t.FullName(), text.Count(len(t.ViewChain), "view"),
		len(paused.Views), text.Some(paused.Views, 10))
}

// isLikeItsPeers refuses a table whose views differ from another replica's, unless they did at the pause.
func isLikeItsPeers(job plan.Job, t s3queue.Table, peers []s3queue.Table) error {
	paused, isKnown := job.Pause.Counterpart(t)
	for _, peer := range peers {
		other, _ := job.Pause.Counterpart(peer)
		if isKnown && peer.FullName() == t.FullName() && slices.Equal(paused.Views, other.Views) &&
			!slices.Equal(t.ViewChain, peer.ViewChain) && !job.Vouches(plan.FewerViews) {
			return fault.Refuse("Give every replica the same views. If you mean that, add "+plan.FewerViews.Flag(),
				"the rows of %s go to %s on %s, and to %s on %s. A file's rows would depend on which replica reads it",
				t.FullName(), text.Some(t.ViewChain, 10), t.Host, text.Some(peer.ViewChain, 10), peer.Host)
		}
	}
	return nil
}

// judgeDefinition puts a table through the checks of an alter from its statement at the pause.
func judgeDefinition(
	ctx context.Context, c *survey.Cluster, job plan.Job, t plan.TableState, q s3queue.Queue, pausedDDL string,
) (evidence []string, err error) {
	change, err := job.ChangeInPause(t, q, pausedDDL)
	if err != nil || len(change.Outgoing.Differences(change.Incoming, ddl.PathSetting)) == 0 {
		return nil, err
	}
	h := &hearing{Judge: Judge{Cluster: c}, Change: change}
	if h.ChangesBucket() && h.Outgoing.Engine == h.Incoming.Engine {
		proof, err := h.proveCopy(ctx)
		if err != nil {
			return nil, err
		}
		h.IsOnCopy, evidence = true, append(evidence, proof)
	}
	verdict, err := h.hold(ctx)
	if verdict.Evidence != "" {
		evidence = append(evidence, verdict.Evidence)
	}
	return evidence, err
}
