// Package verify tells whether the rows of a queue's files are in its targets exactly once. It runs each view's query
// over the objects, and compares the result with what the view's target holds. It only reads.
//
// choose.go finds the files, compare.go counts their rows, and judge.go gives each file its state without any I/O.
//
// It may import s3queue, keeper and the base, cluster and diagnosis packages.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/keyset"
	"github.com/keepermig/keepermig/internal/base/progress"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

// The defaults of a Request, and the most that it reads unless it is Unlimited.
const (
	DefaultWindow  = 24 * time.Hour
	DefaultThreads = 2
	DefaultMemory  = 1_000_000_000
	MostBytes      = 10_000_000_000
	MostObjects    = 100_000
)

// Window is a span of time. A zero end is open.
type Window struct{ Since, Until time.Time }

func (w Window) has(t time.Time) bool {
	return !t.IsZero() && !t.Before(w.Since.Truncate(time.Second)) && (w.Until.IsZero() || !t.After(w.Until))
}

// Files chooses some of a queue's files. A file must pass every part that is set.
type Files struct {
	// Windows choose the files that were written or read within any one of these spans of time.
	Windows []Window
	Match   string
	// Keys are keys or URLs, as people paste them.
	Keys []string
	// Versions holds what Version gives for each object.
	Versions *keyset.Set
}

// Version tells an object from a later one with the same key.
func Version(o bucket.Object) string {
	return fmt.Sprint(o.Key, "\x00", o.Size, "\x00", o.Modified.Unix())
}

// Request says what to check.
type Request struct {
	Queues choice.Choice
	// Tree, if set, chooses only the queue on that tree, where several queues have the same name.
	Tree  s3queue.Location
	Files Files
	// View, if set, checks only the rows that pass through that view.
	View      string
	Limits    clickhouse.Limits
	Unlimited bool
	// Backfills counts the rows of files that were read before the View existed as missing. Otherwise their absence is
	// no fault.
	Backfills bool
	// Repairing is set by a repair that is under way.
	Repairing *Repairing
}

// Repairing is what a repair found out when it was planned.
type Repairing struct {
	// Holes holds what HoleID gives for each file and view that lacked rows.
	Holes *keyset.Set
	// ViewIsNew says that the View had no rows of the files that were read before it.
	ViewIsNew bool
}

// HoleID names the rows that one route gives for one file.
func HoleID(route *rows.Route, key string) string { return route.ID() + "\x00" + key }

// Run checks each chosen queue.
func Run(ctx context.Context, cluster *survey.Cluster, r Request) (Report, error) {
	s, subjects, err := (&lag.Finder{Cluster: cluster, Choice: r.Queues}).Find(ctx)
	if err != nil {
		return Report{}, err
	}
	var checks []*check
	for _, subject := range subjects {
		if r.Tree != (s3queue.Location{}) && r.Tree != subject.Tree.Location {
			continue
		}
		c := &check{Request: r, Subject: subject, cluster: cluster, survey: s, isOneOfSeveral: len(subjects) > 1}
		c.chooseServers(subjects)
		if err := c.prepare(ctx); err != nil {
			return Report{}, explained(err)
		}
		checks = append(checks, c)
	}
	if err := cmp.Or(r.knowsView(checks), r.announce(cluster.Log, checks)); err != nil {
		return Report{}, err
	}
	report := Report{Files: []File{}, Queues: []Queue{}, Survey: s}
	for _, c := range checks {
		if err := c.run(ctx); err != nil {
			return Report{}, explained(err)
		}
		report.add(c)
	}
	return report, context.Cause(ctx)
}

// explained turns an error about a missing grant or a hidden secret into a refusal that says what is needed.
func explained(err error) error {
	if _, isHidden := errors.AsType[*clickhouse.Unrevealed](err); isHidden || clickhouse.IsReadOnly(err) {
		why, remedy := survey.Unlistable(err)
		return fault.Refuse(text.Hintf("To read the objects, %s", remedy), "%s", why)
	}
	return err
}

func (r Request) knowsView(checks []*check) error {
	var known []string
	for _, c := range checks {
		known = append(known, c.views...)
	}
	if r.View == "" || slices.Contains(known, r.View) {
		return nil
	}
	return fault.BadInput("--view %s is not a view that brings the queue's rows to a table%s; those are: %s", r.View,
		text.DidYouMean(r.View, known),
		cmp.Or(text.Some(slices.Compact(slices.Sorted(slices.Values(known))), 10), "none"))
}

func (r Request) announce(log progress.Reporter, checks []*check) error {
	var objects, bytes int64
	for _, c := range checks {
		own, size := c.announce(log)
		objects, bytes = objects+own, bytes+size
	}
	if r.Unlimited || (objects <= MostObjects && bytes <= MostBytes) {
		return nil
	}
	return fault.Refuse("Add --yes to read them, or choose fewer with --since or --match",
		"this would read %s (%s), and without --yes it reads at most %s and %s", text.Count(objects, "object"),
		text.Bytes(bytes), text.Count(MostObjects, "object"), text.Bytes(MostBytes))
}

// announce says how much is about to be read, and returns that.
func (c *check) announce(log progress.Reporter) (objects, bytes int64) {
	objects, bytes = c.toRead()
	log.Infof("%s: reading %s (%s) through %s", c.Name, text.Count(objects, "object"), text.Bytes(bytes),
		text.Count(c.routeCount(), "view"))
	return objects, bytes
}

// check is the work on one queue.
type check struct {
	Request
	lag.Subject
	cluster        *survey.Cluster
	survey         s3queue.Survey
	servers        []rows.Server
	isOneOfSeveral bool

	scanner *rows.Scanner
	catalog
	// targets are the targets that the request asks about. views are the names of all the queue's views.
	targets []*rows.Target
	views   []string
	// viewTimes holds, for each of the queue's routes, the earliest time at which a server had it in its present form.
	viewTimes []time.Time
	// unseenViews say why some view's rows cannot be looked for at all.
	unseenViews []string
	comparisons []*comparison
	memory      memory
	// isControl is set for a few other files that are compared only to see whether their rows are whole.
	isControl bool
	// isKnownRead is set by a Search. It knows of reads that the tree does not show.
	isKnownRead func(bucket.Object) bool
}

// chooseServers chooses the servers to ask. It leaves out a server whose queue of this name belongs to another shard.
func (c *check) chooseServers(subjects []lag.Subject) {
	for _, r := range c.survey.Replicas {
		isOn := func(s lag.Subject) bool {
			return s.Name == c.Name && slices.ContainsFunc(s.Members, func(m lag.Member) bool {
				return m.Address == r.Address
			})
		}
		if isOn(c.Subject) || !slices.ContainsFunc(subjects, isOn) {
			c.servers = append(c.servers,
				rows.Server{Replica: c.cluster.Replica(r.Address), Host: r.Host, HasQueue: isOn(c.Subject)})
		}
	}
}

func (c *check) prepare(ctx context.Context) (err error) {
	if err := c.refuseWhatCannotBeRead(); err != nil {
		return err
	}
	table, format := c.Listers()[0], c.Subject.Tree.Metadata.Format
	if c.objects, err = c.cluster.Objects(ctx, table, format); err != nil {
		return err
	}
	if err := c.trace(ctx); err != nil {
		return err
	}
	return c.chooseFiles(ctx)
}

// trace prepares the scanner that reads the objects, and finds the targets.
func (c *check) trace(ctx context.Context) error {
	table, format, statement := c.Listers()[0], c.Subject.Tree.Metadata.Format, c.objects.Statement()
	c.scanner = &rows.Scanner{
		Reader: rows.Reader{
			Replica: c.cluster.Replica(table.Address), Access: statement, Format: format,
			Database: table.Database, Table: table.Name,
		},
		Definition: rows.DefinitionOf(statement, format), Limits: c.Limits,
	}
	c.scanner.Archive, _ = statement.Archive()
	return c.findTargets(ctx, table)
}

func (c *check) refuseWhatCannotBeRead() error {
	switch q := c.Subject.Tree; {
	case len(c.Listers()) == 0:
		return fault.Refuse("Attach it, then run this again",
			"%s is detached, and its CREATE statement cannot be read", c.Name)
	case q.Unread != "":
		return fault.Refuse("Give that Keeper with --keeper NAME=HOST:PORT", "the tree of %s cannot be read: %s",
			c.Name,
			q.Unread)
	case q.Mode == "":
		return fault.Refuse(text.Hintf("See %s", text.Keepermig("inspect "+c.Flag())),
			"the tree of %s was not found, so keepermig cannot tell which files it has read", c.Name)
	case q.Mode == s3queue.Exclusive:
		return fault.Refuse("Leave this queue out",
			"%s is in exclusive mode, which keeps its progress in the server's memory", c.Name)
	}
	return nil
}

func (c *check) findTargets(ctx context.Context, table s3queue.Table) error {
	targets, err := rows.Trace(ctx, c.servers, table.Database, table.Name, c.scanner.Access)
	if err != nil {
		return err
	}
	for _, t := range targets {
		for _, route := range t.Routes {
			first, _ := changeTimes(route)
			c.views, c.viewTimes = append(c.views, route.ViewNames()...), append(c.viewTimes, first)
		}
		if slices.ContainsFunc(t.Routes, c.means) {
			c.targets = append(c.targets, t)
			c.doubtUnaskedServers(t)
		}
	}
	if c.View != "" {
		return nil
	}
	if len(targets) == 0 {
		c.unseenViews = append(c.unseenViews, "no attached view brings the queue's rows to a table")
	}
	return c.findDetachedViews(ctx, table)
}

func (c *check) means(route *rows.Route) bool {
	return c.View == "" || slices.Contains(route.ViewNames(), c.View)
}

func (c *check) routeCount() (routes int) {
	for _, t := range c.targets {
		routes += len(t.Routes)
	}
	return routes
}

// findDetachedViews notes each detached view of the queue. Such a view gets no rows, and its target cannot be found.
func (c *check) findDetachedViews(ctx context.Context, table s3queue.Table) error {
	for _, r := range c.survey.Replicas {
		views, err := c.cluster.Replica(r.Address).DetachedViews(ctx, r.Dormant)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(views)) {
			if views[name].Selects(table.Database, table.Name) && !slices.Contains(c.views, name) {
				c.unseenViews = append(c.unseenViews,
					fmt.Sprintf("the view %s is detached on %s, so its rows cannot be looked for", name, r.Host))
			}
		}
	}
	return nil
}

// doubtUnaskedServers notes that some of a target's rows may be on a server which is down, or was not given.
func (c *check) doubtUnaskedServers(t *rows.Target) {
	isShared := t.Table().IsReplicated() || t.IsDistributed()
	for _, r := range c.cluster.Replicas {
		if !slices.ContainsFunc(c.survey.Replicas, func(s s3queue.Replica) bool { return s.Address == r.Address }) {
			t.Doubts = append(t.Doubts, rows.Doubt{
				Why: fmt.Sprintf("the server at %s did not answer, and may hold rows of %s", r.Address, t.Name),
				// A Distributed table may be unable to answer without it.
				IsBlind: !t.Table().IsReplicated(),
			})
		}
	}
	for _, entry := range c.Unasked {
		if !t.IsReplicatedTo(entry.Host) {
			t.Doubts = append(t.Doubts, rows.Doubt{
				Why: fmt.Sprintf("%s also has the queue and may hold rows of %s, but was not asked; "+
					"add it with --clickhouse or --cluster", entry.Host, t.Name),
				IsBlind: !isShared,
			})
		}
	}
}

func (c *check) run(ctx context.Context) error {
	for _, t := range c.targets {
		comparison, err := c.compare(ctx, t, c.files)
		if err != nil {
			return err
		}
		c.comparisons = append(c.comparisons, comparison)
	}
	return c.recall(ctx)
}
