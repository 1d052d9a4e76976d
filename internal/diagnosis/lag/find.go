package lag

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/s3queue"
)

// Finder finds the chosen queues, attached or detached. It carries on if a replica or a Keeper does not answer.
type Finder struct {
	Cluster *survey.Cluster
	Choice  choice.Choice
	// Patience, if not zero, is how long each Keeper gets to show its trees.
	Patience time.Duration
	Depth    tree.Depth

	// away holds, by name, why a Keeper could not be read, so that the Finder does not wait for that Keeper twice.
	away map[string]string
}

// criteria are the thresholds for findings that inspect uses by default.
var criteria = s3queue.Criteria{OlderThan: s3queue.OrphanAge}

// Find returns the survey and the chosen queues. At the default Depth it does not list the znodes of single files, so
// its cost does not depend on the size of the trees.
func (f *Finder) Find(ctx context.Context) (s3queue.Survey, []Subject, error) {
	s, down := f.Cluster.AskReplicas(ctx)
	if len(s.Replicas) == 0 {
		return s, nil, down[0]
	}
	for _, err := range down {
		s.Notes = append(s.Notes,
			text.Hintf("%v, so the files that this replica reads are not counted in any rate.", err))
	}
	takes, err := f.choose(s)
	if err != nil && len(down) > 0 {
		return s, nil, down[0] // the table may be there
	} else if err != nil {
		return s, nil, err
	}
	detached, err := f.detached(ctx, s, takes)
	if err != nil {
		return s, nil, err
	}
	f.readTrees(ctx, &s, treesOf(s, detached, takes))
	f.searchFor(ctx, &s, detached)
	f.readTrees(ctx, &s, peersOf(s))
	if err := f.Cluster.Check(ctx, &s, survey.CheckViews, criteria); err != nil {
		return s, nil, err
	}
	subjects := f.subjects(s, detached, takes)
	if err := f.addErrors(ctx, subjects); err != nil {
		return s, nil, err
	}
	if hidden := s.Sighted(); len(subjects) == 0 && hidden != nil {
		return s, nil, hidden
	}
	if len(subjects) == 0 && len(f.Choice.Tables) > 0 {
		return s, nil, fault.BadInput("--table %s matches no S3Queue or AzureQueue table%s; see %s",
			f.Choice.Tables[0], text.DidYouMean(f.Choice.Tables[0], s.TableNames()), text.Keepermig("inspect"))
	}
	return s, subjects, nil
}

// isSpare reports whether a table is one that a plan keeps beside a queue under a spare name. Such a table is not meant
// to read.
func isSpare(name string, views []string) bool {
	return ddl.WithoutSpareSuffix(name) != name && len(views) == 0
}

func (f *Finder) choose(s s3queue.Survey) (takes func(name string) bool, err error) {
	var known []string
	for _, r := range s.Replicas {
		for _, t := range r.Tables {
			if !isSpare(t.Name, t.Views) {
				known = append(known, t.FullName())
			}
		}
		for _, t := range r.Dormant {
			if !t.Dropped && !isSpare(t.Name, nil) {
				known = append(known, t.FullName())
			}
		}
	}
	exact, err := f.Choice.Among(known, "S3Queue or AzureQueue table")
	if err != nil {
		return nil, cmp.Or(s.Sighted(), err)
	}
	chosen := map[string]bool{}
	for _, name := range known {
		chosen[name], _ = exact.Takes([]string{name})
	}
	return func(name string) bool { return chosen[name] }, nil
}

// detached returns every chosen table that is detached. If a table's Engine is empty, it may not be a queue at all.
func (f *Finder) detached(
	ctx context.Context, s s3queue.Survey, takes func(string) bool,
) (all []s3queue.Table, err error) {
	for _, r := range s.Replicas {
		for _, d := range r.Dormant {
			if d.Dropped || !takes(d.FullName()) {
				continue
			}
			t, mayBeQueue, err := f.Cluster.Replica(r.Address).DescribeDetached(ctx, r, d)
			if err != nil {
				return nil, err
			}
			if mayBeQueue {
				all = append(all, t)
			}
		}
	}
	return all, nil
}

// treesOf returns the trees of the chosen tables. It adds the trees of other tables that read the same objects, since
// those objects may be arriving twice.
func treesOf(s s3queue.Survey, detached []s3queue.Table, takes func(string) bool) (trees []s3queue.Location) {
	tables, sources := slices.Clone(detached), map[string]bool{}
	for _, r := range s.Replicas {
		tables = append(tables, r.Tables...)
	}
	for _, t := range tables {
		sources[t.Source] = sources[t.Source] || (takes(t.FullName()) && t.Source != "")
	}
	for _, t := range tables {
		if takes(t.FullName()) || sources[t.Source] {
			trees = append(trees, t.Location)
		}
	}
	return trees
}

func peersOf(s s3queue.Survey) (peers []s3queue.Location) {
	for _, q := range s.Queues {
		if q.Hold != nil && q.Hold.Peer != nil {
			peers = append(peers, *q.Hold.Peer)
		}
	}
	return peers
}

func (f *Finder) patient(ctx context.Context) (context.Context, context.CancelFunc) {
	if f.Patience == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, f.Patience, fmt.Errorf("no answer within %s", f.Patience))
}

// readTrees adds the trees to the survey. If a Keeper cannot be read, each of its trees gets the error in Unread.
func (f *Finder) readTrees(ctx context.Context, s *s3queue.Survey, trees []s3queue.Location) {
	if f.away == nil {
		f.away = map[string]string{}
	}
	byKeeper := map[string][]s3queue.Location{}
	for _, at := range trees {
		if at.Keeper != "" && !slices.Contains(byKeeper[at.Keeper], at) {
			byKeeper[at.Keeper] = append(byKeeper[at.Keeper], at)
		}
	}
	for name, own := range byKeeper {
		if f.away[name] == "" {
			limited, cancel := f.patient(ctx)
			if err := f.Cluster.ReadTrees(limited, s, own, survey.Scope{Depth: f.Depth}); err != nil {
				f.away[name] = err.Error()
			}
			cancel()
		}
		for _, at := range own {
			if !slices.ContainsFunc(s.Queues, func(q s3queue.Queue) bool { return q.Location == at }) {
				s.Queues = append(s.Queues, s3queue.Queue{Location: at, Unread: f.away[name]})
			}
		}
	}
}

// searchFor finds the tree of a detached table whose keeper_path is not known. It reads the trees under the usual
// roots, whose registries may name the table.
func (f *Finder) searchFor(ctx context.Context, s *s3queue.Survey, detached []s3queue.Table) {
	if len(f.away) > 0 || !slices.ContainsFunc(detached, func(t s3queue.Table) bool {
		return homeOf(*s, t).Location == s3queue.Location{}
	}) {
		return
	}
	limited, cancel := f.patient(ctx)
	defer cancel()
	if err := f.Cluster.ReadScope(limited, s, survey.Scope{DefaultRoots: true}); err != nil {
		s.Notes = append(s.Notes, text.Hintf("The trees of detached tables were not searched for: %v.", err))
	}
}

// homeOf returns the tree that holds a table's progress. That is the table's own tree, unless a cutover has handed the
// queue to another tree.
func homeOf(s s3queue.Survey, t s3queue.Table) s3queue.Queue {
	own := s.Queue(t.Location)
	if i := slices.IndexFunc(s.Queues, func(q s3queue.Queue) bool {
		return slices.ContainsFunc(q.Entries(), t.Registered)
	}); t.Engine == "" && i >= 0 {
		own = s.Queues[i]
	}
	if !own.Open && own.Hold != nil && own.Hold.Peer != nil && s.Queue(*own.Hold.Peer).Open {
		return s.Queue(*own.Hold.Peer)
	}
	return own
}

func (f *Finder) subjects(s s3queue.Survey, detached []s3queue.Table, takes func(string) bool) (all []Subject) {
	add := func(m Member, home s3queue.Queue) {
		i := slices.IndexFunc(all, func(other Subject) bool {
			return other.Name == m.FullName() &&
				(other.Tree.Location == home.Location || home.Location == s3queue.Location{})
		})
		if i < 0 {
			i, all = len(all), append(all, Subject{Name: m.FullName(), Tree: home, Unasked: unasked(s, home)})
		}
		all[i].Members = append(all[i].Members, m)
	}
	for _, r := range s.Replicas {
		for _, t := range r.Tables {
			if takes(t.FullName()) {
				add(Member{Table: t}, homeOf(s, t))
			}
		}
	}
	for _, t := range detached {
		if home := homeOf(s, t); home.Location != (s3queue.Location{}) ||
			slices.Contains(f.Choice.Tables, t.FullName()) {
			add(Member{Table: t, Detached: true, Unloaded: whyUnloaded(s, t)}, home)
		}
	}
	return all
}

func whyUnloaded(s s3queue.Survey, t s3queue.Table) string {
	for _, r := range s.Replicas {
		for _, d := range r.Dormant {
			if r.Address == t.Address && d.FullName() == t.FullName() {
				return d.Unloaded
			}
		}
	}
	return ""
}

func unasked(s s3queue.Survey, q s3queue.Queue) []s3queue.Registration {
	return slices.DeleteFunc(q.Entries(), func(entry s3queue.Registration) bool {
		return slices.ContainsFunc(s.Replicas, func(r s3queue.Replica) bool { return r.Wrote(entry) })
	})
}
