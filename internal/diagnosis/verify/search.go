package verify

import (
	"context"
	"hash/maphash"
	"path"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

// Search works the other way round from verify: it looks for an object's rows to tell whether the queue has read it.
type Search struct {
	check *check
	seed  maphash.Seed
}

// Searched is the queue whose rows a Search looks for.
type Searched struct {
	Survey  s3queue.Survey
	Subject lag.Subject
	Objects survey.Objects
	Tree    tree.Queue
	Ledger  *tree.Ledger
	// IsKnownRead reports reads that the Ledger lacks. A row that such an object also has does not prove that another
	// object was read.
	IsKnownRead func(bucket.Object) bool
}

// Sighting is what the targets show of an object.
type Sighting int

// The sightings.
const (
	// Inconclusive is for rows that may have been merged, changed or brought by another object, and for an object that
	// has gone.
	Inconclusive Sighting = iota
	// Unreadable is for an object on which a view's query fails.
	Unreadable
	// GivesNoRow is for an object that no view takes a row from, so that it does not matter whether it is read.
	GivesNoRow
	// AllRows is for an object whose rows are all there and name it as their source. EqualRows is for an object whose
	// rows are all there, but may have come from another object that is gone.
	AllRows
	EqualRows
	NoRows
	// SomeRows is for an object whose read was cut short.
	SomeRows
)

// NewSearch returns a Search that knows no object yet.
func NewSearch(cluster *survey.Cluster, q Searched) *Search {
	c := &check{
		Request: Request{Limits: clickhouse.Limits{Threads: DefaultThreads, Memory: DefaultMemory}},
		Subject: q.Subject, cluster: cluster, survey: q.Survey, isKnownRead: q.IsKnownRead,
		catalog: catalog{objects: q.Objects, tree: q.Tree, ledger: q.Ledger},
	}
	return &Search{check: c, seed: maphash.MakeSeed()}
}

func (c *check) isSearch() bool { return c.isKnownRead != nil }

// PassOver notes a listed object that is not looked for.
func (s *Search) PassOver(o bucket.Object) { s.check.others.add(s.fileOf(o)) }

func (s *Search) fileOf(o bucket.Object) *file {
	f := newFile(o.Key)
	s.check.describe(f, o, false)
	s.check.names = append(s.check.names, maphash.String(s.seed, path.Base(o.Key)))
	return f
}

// LookFor returns a sighting for each of some objects, which must be in key order. It can be called once.
func (s *Search) LookFor(ctx context.Context, objects []bucket.Object) ([]Sighting, error) {
	c := s.check
	for _, o := range objects {
		f := s.fileOf(o)
		f.standing, f.isSkipped, f.read = tree.Done, false, readTime{from: o.Modified.Unix(), to: time.Now().Unix()}
		c.files = append(c.files, f)
	}
	c.endCatalog()
	s.findServers()
	if err := c.trace(ctx); err != nil {
		return nil, explained(err)
	}
	c.scanner.Bucket = objects[0].Bucket
	c.announce(c.cluster.Log)
	if err := c.run(ctx); err != nil {
		return nil, explained(err)
	}
	sightings, columns := make([]Sighting, len(objects)), c.columns()
	for i, f := range c.files {
		sightings[i] = sight(f, columns)
	}
	return sightings, context.Cause(ctx)
}

// findServers chooses the servers to search. It leaves out those that have another shard of the queue.
func (s *Search) findServers() {
	subjects := []lag.Subject{s.check.Subject}
	for _, r := range s.check.survey.Replicas {
		other := lag.Subject{Name: s.check.Name, Members: []lag.Member{{Table: s3queue.Table{Address: r.Address}}}}
		if slices.ContainsFunc(r.Tables, func(t s3queue.Table) bool { return t.FullName() == other.Name }) ||
			slices.ContainsFunc(r.Dormant, func(t s3queue.DormantTable) bool {
				return t.FullName() == other.Name && !t.Dropped
			}) {
			subjects = append(subjects, other)
		}
	}
	s.check.chooseServers(subjects)
}

// sight combines what all of a file's routes show. A view that was created after the object may rightly lack its rows.
func sight(f *file, columns []*column) Sighting {
	found := map[Sighting]bool{}
	olderViewLacksRows := false
	for _, column := range columns {
		j := column.nextJudgement(f)
		sighting := j.sighting()
		found[sighting] = true
		olderViewLacksRows = olderViewLacksRows || (sighting == NoRows && j.last.Unix() <= f.read.from)
	}
	switch {
	case found[Unreadable]:
		return Unreadable
	case found[SomeRows], (found[AllRows] || found[EqualRows]) && olderViewLacksRows:
		return SomeRows
	case found[AllRows]:
		return AllRows
	case found[EqualRows]:
		return EqualRows
	case found[NoRows] && (olderViewLacksRows || !found[Inconclusive]):
		return NoRows
	case found[Inconclusive], len(columns) == 0:
		return Inconclusive
	}
	return GivesNoRow
}

func (j *judgement) sighting() Sighting {
	switch {
	case j.unreadable != "":
		return Unreadable
	// The rows of a GROUP BY or the like depend on the batch, and may equal another file's by chance.
	case j.file.isGone, !j.CanBeRead(), j.route.PerBlock != "", j.isUnsteady, j.MayLack:
		return Inconclusive
	case j.expected == 0 && j.route.Lookup == "" && j.route.UnsteadyRows == "":
		return GivesNoRow
	case j.expected > 0 && j.Missing == 0 && j.PathColumn != "":
		return AllRows
	case j.expected > 0 && j.Missing == 0:
		return EqualRows
	case j.expected == 0, j.hasForeignRows(), len(j.check.unseenViews) > 0, j.explanation() != "":
		return Inconclusive
	case j.Missing == j.expected:
		return NoRows
	}
	return SomeRows
}
