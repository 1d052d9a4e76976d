package survey

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// defaultPrefix is where servers put queues unless told otherwise.
const defaultPrefix = "/clickhouse/s3queue"

// Scope says which trees a survey reads, and how closely.
type Scope struct {
	// Choice selects the trees of its Tables, and AllTables selects the trees of every table. The choice's Exclude also
	// applies to the trees under Roots.
	choice.Choice
	AllTables bool
	// Roots are searched for trees: "/path" on every Keeper, "name:/path" on one.
	Roots []string
	// DefaultRoots searches the servers' queue prefix and the parents of known queues.
	DefaultRoots bool

	Depth tree.Depth
	// Proves gathers the evidence that a clean-up needs: every node of a tree that has no table, and proof from the
	// servers that no database is detached. That proof can take seconds.
	Proves   bool
	Criteria s3queue.Criteria
	Checkup  Checkup

	// GoesOnWithout is for a report. If some replicas or Keepers do not answer, it goes on with the others.
	GoesOnWithout bool
	// Habits, if set, is for trees that are read again and again. It lets each be read in a single round trip.
	Habits *Habits
	// RootsMustMatch makes it bad input if there is no tree under one of the Roots.
	RootsMustMatch bool

	excluded map[s3queue.Location]bool
	// silent holds, by name, why the Keepers that are left out do not answer.
	silent map[string]string
}

// Everything widens a scope that names nothing to all that can be found.
func (s Scope) Everything() Scope {
	if len(s.Tables) == 0 && len(s.Roots) == 0 {
		s.AllTables, s.DefaultRoots = true, true
	}
	return s
}

// Survey reads the replicas and the trees in scope.
func (c *Cluster) Survey(ctx context.Context, scope Scope) (s3queue.Survey, error) {
	s, down := c.AskReplicas(ctx)
	for _, err := range down {
		failure, is := errors.AsType[*clickhouse.Error](err)
		// A server that answers with an error, as for a wrong password, needs the operator and not patience.
		if !scope.GoesOnWithout || len(s.Replicas) == 0 || !is || failure.Code != 0 {
			return s, err
		}
		s.Unreachable = append(s.Unreachable, failure.Address)
		s.Notes = append(s.Notes, text.Hintf("A replica does not answer (%v). Its tables are not shown or checked, "+
			"and no tree is called an orphan.", err))
	}
	if _, err := Choose(s, scope.Choice); err != nil && len(down) > 0 {
		return s, down[0] // the table may be there
	}
	if scope.GoesOnWithout {
		scope.silent = c.silentKeepers(ctx, &s)
	}
	err := c.ReadScope(ctx, &s, scope)
	return s, err
}

// silentKeepers notes the ensembles that cannot be reached, and returns the reason for each. If no ensemble can be
// reached, it returns nil, so that the survey fails.
func (c *Cluster) silentKeepers(ctx context.Context, s *s3queue.Survey) map[string]string {
	silent := map[string]string{}
	for name, client := range c.Keepers {
		if len(c.Keepers) == 1 {
			break
		}
		if err := client.Connect(ctx); errors.Is(err, keeper.ErrUnreachable) {
			silent[name] = err.Error()
		}
	}
	if len(silent) == len(c.Keepers) {
		return nil
	}
	s.SilentKeepers = slices.Sorted(maps.Keys(silent))
	for _, name := range s.SilentKeepers {
		s.Notes = append(s.Notes, text.Hintf("A Keeper does not answer (%s). Its trees are not shown.", silent[name]))
	}
	return silent
}

// WarnOfNotes passes a survey's notes on, for a command whose output has no place for them.
func (c *Cluster) WarnOfNotes(s s3queue.Survey) {
	for _, note := range s.Notes {
		c.Log.Warnf("%s", note)
	}
}

// ReadScope adds the trees in scope to a survey.
func (c *Cluster) ReadScope(ctx context.Context, s *s3queue.Survey, scope Scope) (err error) {
	if scope.Choice, err = Choose(*s, scope.Choice); err != nil {
		return err
	}
	if scope.excluded, err = excludedTrees(*s, scope.Choice); err != nil {
		return err
	}
	err = c.readScope(ctx, s, scope)
	s.Queues = slices.DeleteFunc(s.Queues, func(q s3queue.Queue) bool { return hasExcludedOwner(*s, q, scope.Choice) })
	if err != nil {
		return err
	}
	return c.Check(ctx, s, scope.Checkup, scope.Criteria)
}

func (c *Cluster) readScope(ctx context.Context, s *s3queue.Survey, scope Scope) error {
	roots, err := c.roots(*s, scope)
	if err != nil {
		return err
	}
	wanted := map[s3queue.Location]bool{}
	for _, r := range s.Replicas {
		for _, t := range r.Tables {
			if scope.AllTables || slices.Contains(scope.Tables, t.FullName()) ||
				slices.ContainsFunc(roots, func(root s3queue.Location) bool {
					return root == t.Location || root.Contains(t.Location)
				}) {
				wanted[t.Location] = true
			}
		}
	}
	remnants := &tree.Remnants{Prefixes: []string{defaultPrefix}, Criteria: scope.Criteria}
	for _, r := range s.Replicas {
		remnants.Prefixes = append(remnants.Prefixes, r.QueuePrefix)
	}
	for _, root := range roots {
		if scope.silent[root.Keeper] != "" {
			continue
		}
		client, err := c.Keeper(ctx, root.Keeper)
		if err != nil {
			return err
		}
		found, notes, err := tree.Search{Client: client, Known: wanted, Remnants: remnants}.Under(ctx, root.Path)
		if err != nil {
			return err
		}
		for _, note := range notes {
			s.Notes = append(s.Notes, text.Plain(note))
		}
		for _, at := range found {
			wanted[at] = true
		}
	}
	if len(roots) == 0 {
		return c.ReadTrees(ctx, s, slices.Collect(maps.Keys(wanted)), scope)
	}
	if err := c.checkRootsMatch(*s, scope, slices.Collect(maps.Keys(wanted))); err != nil {
		return err
	}
	return c.readWithInnerTrees(ctx, s, wanted, scope)
}

// checkRootsMatch returns an error for a --path with no tree under it. A mistyped path would otherwise look like a
// healthy one.
func (c *Cluster) checkRootsMatch(s s3queue.Survey, scope Scope, found []s3queue.Location) error {
	for _, given := range scope.Roots {
		roots, _ := c.roots(s, Scope{Roots: []string{given}}) // they have been judged
		matches := slices.ContainsFunc(roots, func(root s3queue.Location) bool {
			return scope.silent[root.Keeper] != "" || slices.ContainsFunc(found, func(at s3queue.Location) bool {
				return root == at || root.Contains(at)
			})
		})
		if scope.RootsMustMatch && !matches {
			return fault.BadInput("--path %s matches nothing: there is no queue's tree at or under it. "+
				"For the trees that exist, see %s", given, text.Keepermig("inspect"))
		}
	}
	return nil
}

// readWithInnerTrees lets a search go on into the trees that lie inside those just read.
func (c *Cluster) readWithInnerTrees(
	ctx context.Context, s *s3queue.Survey, wanted map[s3queue.Location]bool, scope Scope,
) error {
	for trees := slices.Collect(maps.Keys(wanted)); len(trees) > 0; {
		if err := c.ReadTrees(ctx, s, trees, scope); err != nil {
			return err
		}
		trees = nil
		for _, q := range s.Queues {
			for _, below := range q.Below {
				if !wanted[below] {
					wanted[below], trees = true, append(trees, below)
				}
			}
		}
	}
	return nil
}

func (c *Cluster) roots(s s3queue.Survey, scope Scope) ([]s3queue.Location, error) {
	given := slices.Clone(scope.Roots)
	if scope.DefaultRoots {
		given = append(given, defaultPrefix)
		for _, r := range s.Replicas {
			given = append(given, r.QueuePrefix)
			for _, t := range r.Tables {
				given = append(given, path.Dir(t.Location.Path))
			}
		}
	}
	set := map[s3queue.Location]bool{}
	for _, root := range given {
		switch at := s3queue.ParseLocation(root); {
		case strings.HasPrefix(root, "/"):
			for _, name := range c.KeeperNames() {
				set[s3queue.Location{Keeper: name, Path: at.Path}] = true
			}
		case strings.Contains(root, ":/"):
			set[at] = true
		default:
			return nil, fault.BadInput("--path %s must be /PATH or KEEPER:/PATH", root)
		}
	}
	all := slices.SortedFunc(maps.Keys(set), compareLocations)
	// Roots that lie inside another root are dropped only with DefaultRoots. A root that the operator named may lie
	// where the search from the outer root does not go.
	return slices.DeleteFunc(slices.Clone(all), func(root s3queue.Location) bool {
		return scope.DefaultRoots && slices.ContainsFunc(all, func(outer s3queue.Location) bool {
			return outer.Contains(root)
		})
	}), nil
}
