package lag

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// When an INSERT fails before it has taken a row, the queue tries again for ever and records nothing about any file.
// The rules in this file therefore look for such a failure in the server's system.errors.

// targetFault is an error that comes from the state of a target or of its server, and not from a file or a view.
type targetFault struct {
	// names are the error's names in system.errors.
	names         []string
	cause, remedy string
}

var readOnlyTarget = targetFault{
	[]string{"TABLE_IS_READ_ONLY", "TABLE_IS_PERMANENTLY_READ_ONLY"}, "a target is read-only",
	"make the target writable: see system.replicas if it is replicated, and otherwise its setting table_readonly",
}

var targetFaults = []targetFault{
	readOnlyTarget,
	{
		[]string{"TOO_MANY_PARTS"}, "a target has too many parts",
		"let the target's merges catch up: see system.merges, and run SYSTEM START MERGES if they were stopped; " +
			"or raise its parts_to_throw_insert",
	},
	{
		[]string{"NOT_ENOUGH_SPACE", "DISTRIBUTED_TOO_MANY_PENDING_BYTES"}, "a target is full",
		"make room: see system.disks and the target's min_free_disk_* settings, or system.distribution_queue",
	},
	{
		[]string{"MEMORY_LIMIT_EXCEEDED"}, "the server has hit a memory limit",
		"free memory on the server or raise that limit; a lower processing_threads_num needs less memory",
	},
	{
		[]string{"TOO_FEW_LIVE_REPLICAS", "UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE"}, "a target lacks its insert quorum",
		"bring the target's other replicas back; see system.replicas",
	},
}

// targetFaultOf returns the fault for an error's name, or for an exception that has the name in parentheses. It returns
// the zero value for any other error.
func targetFaultOf(exception string) targetFault {
	for _, fault := range targetFaults {
		if slices.ContainsFunc(fault.names, func(name string) bool {
			return exception == name || strings.Contains(exception, "("+name+")")
		}) {
			return fault
		}
	}
	return targetFault{}
}

// addErrors gives each member the recent errors of its server. It asks each server only once.
func (f *Finder) addErrors(ctx context.Context, subjects []Subject) (err error) {
	byAddress := map[string][]clickhouse.ServerError{}
	for _, s := range subjects {
		for i, m := range s.Members {
			if _, asked := byAddress[m.Address]; !asked {
				if byAddress[m.Address], err = f.Cluster.Replica(m.Address).RecentErrors(ctx); err != nil {
					return err
				}
			}
			s.Members[i].Errors = byAddress[m.Address]
		}
	}
	return nil
}

// insertFailure looks among some of the server's errors for one that names a view of this table.
func (m Member) insertFailure(errors []clickhouse.ServerError) (o Obstacle, found bool) {
	for _, e := range errors {
		view := clickhouse.ViewIn(e.Message)
		if !slices.Contains(m.ViewChain, view) {
			continue
		}
		message, _, _ := strings.Cut(e.Message, ": while ")
		fault := targetFaultOf(e.Name)
		if fault.cause == "" {
			fault = targetFault{cause: "an INSERT fails", remedy: "fix the cause that the error names"}
		}
		return Obstacle{InsertFails, fmt.Sprintf("%s, so the view %s on %s cannot insert: %s (%s)",
			fault.cause, view, m.Host, message, e.Name), text.Plain(fault.remedy + goesOnByItself)}, true
	}
	// The error for a read-only table does not name the table, so the state of the targets is checked instead.
	if len(m.ReadOnlyTargets) > 0 {
		return Obstacle{InsertFails, fmt.Sprintf("the target %s is read-only on %s", m.ReadOnlyTargets[0], m.Host),
			text.Plain(readOnlyTarget.remedy + goesOnByItself)}, true
	}
	return Obstacle{}, false
}

const goesOnByItself = ". The queue keeps trying, and goes on by itself once the INSERT works"

// errorsBetween returns the server's errors that happened at or after since, and at most longest before now.
func (m Member) errorsBetween(since, now time.Time, longest time.Duration) []clickhouse.ServerError {
	return slices.DeleteFunc(slices.Clone(m.Errors), func(e clickhouse.ServerError) bool {
		return e.Time.Before(since) || now.Sub(e.Time) > longest
	})
}

// InsertFailure returns why the queue's latest polls could insert nothing. It ignores errors from before since, and
// returns the zero value if it finds no cause.
func (s Subject) InsertFailure(since, now time.Time) Obstacle {
	for _, m := range s.readers() {
		if o, found := m.insertFailure(m.errorsBetween(since, now, m.Polling.Max+pollSlack)); found {
			return o
		}
	}
	return Obstacle{}
}

// errorsSinceLastPoll returns a server's errors that are newer than both the queue's last read and its second-to-last
// poll. It takes the errors of both looks, because system.errors keeps only the latest error of each kind, and another
// table or keepermig's own query may have replaced the queue's error in between.
func (e *evidence) errorsSinceLastPoll(m Member) (all []clickhouse.ServerError) {
	for _, at := range []struct {
		Subject
		look
	}{{e.Subject, e.second}, {e.before, e.first}} {
		server := at.servers[m.Address]
		for _, same := range at.Members {
			if same.Address == m.Address {
				longest := m.Polling.Rest(e.idle()) + server.running[m.UUID] + pollSlack
				all = append(all, same.errorsBetween(e.lastRead(), server.at, longest)...)
			}
		}
	}
	return all
}

// insertFailures returns an obstacle for each replica that has files to read and cannot insert their rows.
func (e *evidence) insertFailures() (all []Obstacle) {
	if e.count != nil && e.count.unread == 0 {
		return nil
	}
	for _, m := range e.readers() {
		if o, found := m.insertFailure(e.errorsSinceLastPoll(m)); found {
			all = append(all, o)
		}
	}
	return all
}

// insertFails calls a queue stalled if its INSERTs fail, unless some other replica is still reading files.
func (e *evidence) insertFails() *verdict {
	failures := e.insertFailures()
	if len(failures) == 0 || (len(failures) < len(e.readers())+len(e.Unasked) && e.idle() <= pollSlack) {
		return nil
	}
	return &verdict{Stalled, failures[0], true}
}

// serverErrors words the servers' latest errors, for a stall whose cause is not known.
func (e *evidence) serverErrors() (lines []string) {
	const mostOfEach, longestMessage = 3, 300
	for _, m := range e.readers() {
		errors := m.errorsBetween(e.lastRead(), e.now, time.Hour)
		for _, one := range errors[:min(len(errors), mostOfEach)] {
			lines = append(lines, fmt.Sprintf("%s, %s ago: %s: %.*s", m.Host,
				text.Duration(max(0, e.now.Sub(one.Time)).Round(time.Second)), one.Name, longestMessage, one.Message))
		}
	}
	return lines
}
