package survey

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// defaultPrefix is where servers put queues unless told otherwise.
const defaultPrefix = "/clickhouse/s3queue"

// Scope says which trees a survey reads, and how closely.
type Scope struct {
	// Choice takes the trees of its Tables; AllTables, of every table. Its Exclude holds for Roots too.
	choice.Choice
	AllTables bool
	// Roots are searched for trees: "/path" on every Keeper, "name:/path" on one.
	Roots []string
	// DefaultRoots searches the servers' queue prefix and the parents of known queues.
	DefaultRoots bool

	Depth tree.Depth
	// Proves gathers what a clean-up rests on: all of a tree that has no table, and
	// the servers' word that no database is detached, which can take seconds.
	Proves   bool
	Criteria s3queue.Criteria
	Checkup  Checkup

	excluded map[s3queue.Location]bool
}

// Everything widens a scope that names nothing to all that can be found.
func (s Scope) Everything() Scope {
	if len(s.Tables) == 0 && len(s.Roots) == 0 {
		s.AllTables, s.DefaultRoots = true, true
	}
	return s
}

// Survey reads the replicas, all of which must answer, and the trees in scope.
func (c *Cluster) Survey(ctx context.Context, scope Scope) (s3queue.Survey, error) {
	s, down := c.AskReplicas(ctx)
	if len(down) > 0 {
		return s, down[0]
	}
	err := c.ReadScope(ctx, &s, scope)
	return s, err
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
	return c.readWithInnerTrees(ctx, s, wanted, scope)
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
	// The operator's own roots all stay: one may lie where a search does not go.
	return slices.DeleteFunc(slices.Clone(all), func(root s3queue.Location) bool {
		return scope.DefaultRoots && slices.ContainsFunc(all, func(outer s3queue.Location) bool {
			return outer.Contains(root)
		})
	}), nil
}

func compareLocations(a, b s3queue.Location) int {
	return cmp.Or(cmp.Compare(a.Keeper, b.Keeper), cmp.Compare(a.Path, b.Path))
}

// ReadTrees adds trees to a survey, whether or not they exist, and examines all.
func (c *Cluster) ReadTrees(ctx context.Context, s *s3queue.Survey, trees []s3queue.Location, scope Scope) error {
	trees = slices.DeleteFunc(slices.Compact(slices.SortedFunc(slices.Values(trees), compareLocations)),
		func(at s3queue.Location) bool {
			return at == s3queue.Location{} || scope.excluded[at] ||
				slices.ContainsFunc(s.Queues, func(q s3queue.Queue) bool { return q.Location == at })
		})
	owned := tablesByTree(*s)
	queues, synced := make([]s3queue.Queue, len(trees)), map[string]bool{}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, at := range trees {
		if c.client(at.Keeper) == nil {
			unread := "no Keeper named " + at.Keeper + " was given" + text.DidYouMean(at.Keeper, c.KeeperNames())
			queues[i] = s3queue.Queue{Location: at, Unread: unread}
			continue
		}
		client, err := c.Keeper(ctx, at.Keeper)
		if err == nil && !synced[at.Keeper] {
			err, synced[at.Keeper] = client.Sync(ctx), true
		}
		if err != nil {
			_ = group.Wait()
			return err
		}
		group.Go(func() (err error) {
			depth := scope.Depth
			if scope.Proves && len(owned[at]) == 0 {
				depth = tree.Exact
			}
			queues[i], err = tree.Read(groupCtx, client, at, depth, c.LastReads(owned[at]))
			if err == nil && len(queues[i].Entries()) == 0 {
				queues[i].Around, err = tree.Around(groupCtx, client, at)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.Queues = append(s.Queues, queues...)
	AssignTables(s)
	if err := c.askForDetachedDatabases(ctx, s, scope); err != nil {
		return err
	}
	for i, q := range s.Queues {
		s.Queues[i].Findings = s.Examine(q, scope.Criteria)
	}
	slices.SortFunc(s.Queues, func(a, b s3queue.Queue) int {
		return cmp.Or(cmp.Compare(b.Znodes, a.Znodes), compareLocations(a.Location, b.Location))
	})
	return nil
}

func tablesByTree(s s3queue.Survey) map[s3queue.Location][]s3queue.Table {
	tables := map[s3queue.Location][]s3queue.Table{}
	for _, r := range s.Replicas {
		for _, t := range r.Tables {
			tables[t.Location] = append(tables[t.Location], t)
		}
	}
	return tables
}

// AssignTables gives each tree its tables, and the other tables' trees around and below it.
func AssignTables(s *s3queue.Survey) {
	tables := tablesByTree(*s)
	others := slices.SortedFunc(maps.Keys(tables), compareLocations)
	for i := range s.Queues {
		q := &s.Queues[i]
		q.Tables = append([]s3queue.Table{}, tables[q.Location]...)
		for _, other := range others {
			if q.Contains(other) && !slices.Contains(q.Below, other) {
				q.Below = append(q.Below, other)
			}
			if other.Contains(q.Location) && !slices.Contains(q.Around, other) {
				q.Around = append(q.Around, other)
			}
		}
	}
}
