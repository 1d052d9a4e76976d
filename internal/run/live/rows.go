package live

import (
	"context"
	"strconv"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/op"
	"github.com/keepermig/keepermig/internal/planning/repair"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

// mending is the state of a repair between its effects.
type mending struct {
	// round is the last look's. Its stages go as they are sent.
	round repair.Round
	// inVain counts the looks in a row that have found no fewer rows missing.
	inVain int
	// loaded are the files that the last look would have noted as loaded.
	loaded []rows.File
}

// findRows gives the next script of the present round. After the last, or afresh, it looks at the targets again.
func (b *bulk) findRows(ctx context.Context, e protocol.FindRows) error {
	m := &b.mending
	if e.Afresh {
		m.round.Stages, m.round.Rows = nil, 0
	}
	for hasLooked := false; ; {
		if len(m.round.Stages) == 0 {
			if hasLooked && m.round.Missing == 0 {
				return nil
			}
			if err := b.lookAtRows(ctx); err != nil {
				return err
			}
			hasLooked = true
			continue
		}
		script, err := m.round.Stages[0](ctx)
		if m.round.Stages = m.round.Stages[1:]; err != nil || len(script.Statements) > 0 {
			b.report.Script = b.replicas.prepare(script, b.observed.Survey)
			return err
		}
	}
}

func (b *bulk) lookAtRows(ctx context.Context) error {
	const mostInVain = 3
	m, before, planned := &b.mending, b.mending.round, b.job.Repair
	b.report.Nodes = before.Rows
	if err := b.awaitEarlierInserts(ctx); err != nil {
		return err
	}
	found, unmended, err := op.LookForRepair(ctx, b.cluster.servers, *b.job)
	if err != nil {
		return err
	}
	if m.round, err = repair.NewRound(ctx, found, b.job.PlanID, planned.Downstream); err != nil {
		return err
	}
	b.notef(nil, "compared the files with their targets: %s missing", text.Count(m.round.Missing, "row"))
	if m.inVain++; m.round.Missing < before.Missing {
		m.inVain = 0
	}
	switch {
	case before.Rows > 0 && m.round.Missing > before.Missing-before.Rows, m.inVain > mostInVain:
		return fault.Errorf("the targets still lack %s after an insert, so no more is inserted; see %s",
			text.Count(m.round.Missing, "row"), text.Keepermig("verify --table "+text.Shell(b.job.Name())))
	case m.round.Missing > 0:
		return nil
	}
	m.loaded = found.Loaded
	if m.round.Stages, err = repair.Leftovers(ctx, found.Targets, b.job.PlanID); err != nil || len(m.round.Stages) > 0 {
		return err
	}
	return unmended
}

// awaitEarlierInserts asks every server, since a target may be on one that lacks the queue.
func (b *bulk) awaitEarlierInserts(ctx context.Context) error {
	for _, r := range b.observed.Survey.Replicas {
		if err := b.replicas.Settle(ctx, protocol.Table{Host: r.Host, Address: r.Address}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bulk) noteLoaded(ctx context.Context) error {
	var keys []string
	for _, file := range b.mending.loaded {
		keys = append(keys, file.Key)
	}
	if len(keys) == 0 {
		return nil
	}
	q, err := b.queue(protocol.Source)
	if err != nil {
		return err
	}
	if q.Tree, err = b.writable(ctx, protocol.Source, nil); err != nil {
		return err
	}
	err = q.NoteLoaded(ctx, s3queue.Adjustment{Plan: b.job.PlanID, Code: b.job.Rule.Code, Time: time.Now().UTC()}, keys)
	if err == nil {
		b.notef(nil, "noted that %s under a watermark have their rows: %s", text.Count(len(keys), "file"),
			text.Some(keys, 20))
	}
	return err
}

// prepare keeps a script's statements, which hold secrets, and returns the script as the protocol may see it.
func (r *replicas) prepare(script repair.Script, s s3queue.Survey) *protocol.Script {
	if script.Server == nil {
		return nil
	}
	shown := &protocol.Script{Table: protocol.Table{Host: script.Server.Address, Address: script.Server.Address}}
	for _, replica := range s.Replicas {
		if replica.Address == script.Server.Address {
			shown.Table.Host = replica.Host
		}
	}
	r.prepared = map[string]clickhouse.Statement{}
	for i, statement := range script.Statements {
		name := strconv.Itoa(i)
		r.prepared[name] = statement.Statement
		shown.Statements = append(shown.Statements,
			protocol.Statement{Verb: protocol.Insert, Name: name, SQL: statement.Shown})
	}
	return shown
}
