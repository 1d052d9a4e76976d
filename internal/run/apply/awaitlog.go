package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/run/protocol"
)

// A replica that keeps up runs a statement within milliseconds of the first.
const firstLogPoll, lastLogPoll = 2 * time.Millisecond, 250 * time.Millisecond

// hurriedLogWait is how long one replica may hold up the others while ingestion is being put back.
const hurriedLogWait = 5 * time.Second

var errLags = errors.New(
	"it is behind in the log of its Replicated database; see system.distributed_ddl_queue and that server's log")

func (p *performer) awaitLog(ctx context.Context, effect protocol.AwaitLog, hurry bool) protocol.Result {
	limit := p.e.Patience
	if hurry {
		limit = min(limit, hurriedLogWait)
	}
	seen := make([]LogPosition, len(effect.Witnesses))
	p.e.Host.Together(len(seen), func(i int) {
		ctx, cancel := p.e.Host.Limit(ctx, min(limit, hurriedLogWait), errLags)
		defer cancel()
		// One that does not answer says so below, or when its own shard's turn comes.
		seen[i], _ = p.replicas.LogPosition(ctx, effect.Witnesses[i])
	})
	var end int64
	for _, position := range seen {
		end = max(end, position.End)
	}
	results := make([]protocol.TableResult, len(effect.Tables))
	p.e.Host.Together(len(results), func(i int) {
		ctx, cancel := p.e.Host.Limit(ctx, limit, errLags)
		defer cancel()
		t := effect.Tables[i]
		results[i].Index = t.Index
		if err := p.awaitPosition(ctx, t, seen[slices.Index(effect.Witnesses, t)], end); err != nil {
			results[i].Err = fmt.Errorf("%s: %w", t.Host, err)
		}
	})
	return protocol.Result{Tables: results}
}

func (p *performer) awaitPosition(ctx context.Context, t protocol.Table, now LogPosition, end int64) (err error) {
	for pause := firstLogPoll; now.Reached < max(end, 1); pause = min(2*pause, lastLogPoll) {
		if err := p.e.Host.Sleep(ctx, pause); err != nil {
			return err
		}
		if now, err = p.replicas.LogPosition(ctx, t); err != nil {
			return err
		}
	}
	// A server notes its position in the middle of a statement.
	return p.replicas.Settle(ctx, t)
}
