package lag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// Subject is one queue as it was at one look: the tables of one name, on all replicas, that share one tree.
type Subject struct {
	Name string
	// Tree is the tree that the queue runs on, or last ran on. Its Location is empty if the tree is not known.
	Tree    s3queue.Queue
	Members []Member
	// Unasked are the tree's registered tables on servers that we did not ask.
	Unasked []s3queue.Registration
}

// Member is the queue's table on one replica. If the table is detached, only its name may be known.
type Member struct {
	s3queue.Table
	Detached bool
	// Unloaded says why the server has not loaded the table. It is empty if the table was simply detached.
	Unloaded string
	// Errors are the recent errors of the table's server, from any table.
	Errors []clickhouse.ServerError
}

// Obstacle is what keeps a queue from reading, and what to do about it. The zero value is none.
type Obstacle struct {
	Reason Reason
	Cause  string
	Remedy text.Hint
}

// Flag returns the --table flag that chooses this queue on a command line.
func (s Subject) Flag() string { return "--table " + text.Shell(s.Name) }

func (s Subject) sqlName() string { return text.SQLName(s.Members[0].Database, s.Members[0].Name) }

// Listers returns the tables whose CREATE statement is known, so that their objects can be listed.
func (s Subject) Listers() (tables []s3queue.Table) {
	for _, m := range s.Members {
		if m.DDL != "" {
			tables = append(tables, m.Table)
		}
	}
	return tables
}

func (s Subject) reasonOf(m Member) Reason {
	known := s.Tree.Unread == ""
	switch {
	case s.Tree.Paused && s.Tree.Hold.IsAtRest():
		return OnPause
	case m.Unloaded != "":
		return NotLoaded
	case m.Detached:
		return Detached
	case known && s.Tree.Mode == "":
		return MissingTree
	case known && s.Tree.Mode != s3queue.Exclusive && (!s.Tree.Open || m.Location != s.Tree.Location):
		return Fenced
	case len(m.Views) == 0:
		return NoView
	case m.StreamingOff != "":
		return StreamingOff
	case m.NotLoaded:
		return NotLoaded
	case len(m.MissingTargets) > 0:
		return MissingTarget
	case len(m.Severed) > 0:
		return Renamed
	}
	return ""
}

// readers are the members that nothing in their own set-up keeps from reading.
func (s Subject) readers() []Member {
	return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return s.reasonOf(m) != "" })
}

// obstacles groups the members that cannot read by their reason.
func (s Subject) obstacles() (all []Obstacle) {
	for _, reason := range []Reason{
		OnPause, Renamed, MissingTree, Fenced, NotLoaded, Detached, NoView, StreamingOff, MissingTarget,
	} {
		members := slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return s.reasonOf(m) != reason })
		if len(members) > 0 {
			all = append(all, s.obstacle(reason, members))
		}
	}
	return all
}

// Obstacle returns what in the queue's set-up keeps its rows from arriving. That is either a fault that stops every
// replica, or a fault that makes even one replica discard rows.
func (s Subject) Obstacle() Obstacle {
	all := s.obstacles()
	readElsewhere := slices.ContainsFunc(s.Unasked, func(entry s3queue.Registration) bool {
		return slices.Contains(s.Tree.Polling, entry)
	})
	if len(all) == 0 || (all[0].Reason != Renamed && (len(s.readers()) > 0 || (readElsewhere && s.Tree.Reads()))) {
		return Obstacle{}
	}
	first := all[0]
	for _, other := range all[1:] {
		first.Cause += "; " + other.Cause
	}
	return first
}

func (s Subject) obstacle(reason Reason, members []Member) Obstacle {
	first, on := members[0], hostsOf(members)
	o := Obstacle{Reason: reason, Remedy: text.Keepermig("inspect " + s.Flag()).Hint()}
	switch reason {
	case Renamed:
		o.Cause = fmt.Sprintf(
			"it was renamed under its view %s on %s, and the view no longer gets its rows, "+
				"so it marks files as read and discards their rows",
			first.Severed[0].Name, on)
	case OnPause:
		o.Cause, o.Remedy = "it is "+s.Tree.Pause.String(), s.Tree.ToResume()
	case MissingTree:
		o.Cause = fmt.Sprintf("Keeper %s has no tree at %s, or --keeper is wrong. Do not restart the server, "+
			"which would then read the whole bucket again", s.Tree.Keeper, s.Tree.Path)
	case Fenced:
		o.Cause = fmt.Sprintf("its tree %s is fenced on %s: it has no %s node, so the table cannot take files",
			first.Location, on, s3queue.ProcessingNode)
	case Detached:
		o.Cause, o.Remedy = "it is detached on "+on, text.Plain("ATTACH TABLE "+s.sqlName())
	case NotLoaded, StreamingOff:
		o.Cause, o.Remedy = "on "+on+" "+first.Unloaded,
			text.Plain("see system.asynchronous_loader and the server's log")
		if first.Unloaded == "" {
			first.Host = on
			o.Cause, o.Remedy = first.Halt().Cause, first.Halt().Remedy
		}
	case NoView:
		o.Cause, o.Remedy = "no view reads from it on "+on, text.Plain("create its materialized view, or attach it")
	case MissingTarget:
		o.Cause = fmt.Sprintf("the target %s of a view is not attached on %s", first.MissingTargets[0], on)
		o.Remedy = text.Plain("create or attach " + first.MissingTargets[0])
	}
	if s.Tree.InMaintenance() && (reason == Fenced || reason == Detached) {
		o.Cause += ", and plan " + s.Tree.Hold.Acting().Plan + " holds it for a change that has not finished"
		o.Remedy = text.Hintf("attach nothing by hand; %s", s.Tree.Hold.Acting().SeeStatus())
	}
	return o
}

// marksPolls reports whether each of the queue's tables keeps a marker in Keeper while it polls.
func (s Subject) marksPolls() bool {
	readers := s.readers()
	return s.Tree.Polls > 0 && len(readers) > 0 &&
		!slices.ContainsFunc(readers, func(m Member) bool { return !m.Polling.KeepsMarker() })
}

// SeemsPaused reports whether no table has a polling marker in Keeper, although each would have one if it polled.
func (s Subject) SeemsPaused() bool { return s.marksPolls() && len(s.Tree.Polling) == 0 }

func hostsOf(members []Member) string {
	const mostNamed = 4
	hosts := hostList(members)
	if last := len(hosts) - 1; last > 0 && last < mostNamed {
		return strings.Join(hosts[:last], ", ") + " and " + hosts[last]
	}
	return text.Some(hosts, mostNamed)
}

func hostList(members []Member) []string {
	hosts := []string{}
	for _, m := range members {
		hosts = append(hosts, m.Host)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}
