// Package repair turns what package verify has found missing into the statements that insert it. It sends none.
//
// It may import plan, s3queue, keeper and the base, cluster, diagnosis and planning packages, and runs no plan.
package repair

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
	"github.com/keepermig/keepermig/internal/plan"
)

// Script is statements for one server, of which each needs the one before.
type Script struct {
	Server     *clickhouse.Replica
	Statements []rows.Insert
}

// Stage is one part of a round. It is made only once the part before has been sent, since it may depend on its result.
type Stage func(context.Context) (Script, error)

// Round inserts the missing rows that one look at the targets has named.
type Round struct {
	Stages []Stage
	// Rows counts those that it inserts, and Missing all that were missing.
	Rows, Missing int64
}

// Tag is the log_comment of every repair of a queue. So a run also waits for the INSERT of another plan.
func Tag(queue string) string { return "keepermig repair " + queue }

// Definition sums up the views that give some targets' rows, and the columns that are compared.
func Definition(targets []*rows.Target) string {
	hash := sha256.New()
	for _, t := range targets {
		for _, route := range t.Routes {
			fmt.Fprintln(hash, route.Definition())
		}
		for _, c := range t.Columns {
			fmt.Fprintln(hash, c.Name, c.Type)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Vet refuses unless the rows can be inserted with the operator's choice for the views on each target.
func Vet(found verify.Repairs, downstream plan.Downstream) error {
	for _, holes := range found.Holes {
		t := holes.Method.Target
		switch views := text.Some(t.Downstream(), 5); {
		case views == "", downstream == plan.FeedDownstream:
		case downstream == "":
			return fault.Refuse("If the rows never arrived, add --downstream feed, so that those views get them too. "+
				"If they were deleted from the target afterwards, add --downstream skip, or a roll-up counts "+
				"them twice",
				"an INSERT into %s also feeds %s", t.Name, views)
		case !strings.HasSuffix(t.Table().Engine, "MergeTree"):
			return fault.Refuse("Use --downstream feed, or insert the rows by hand",
				"only a MergeTree can take rows without feeding its views, and %s is a %s", t.Name, t.Table().Engine)
		}
	}
	return nil
}

// NewRound returns the statements that fill the holes.
func NewRound(ctx context.Context, found verify.Repairs, planID string, downstream plan.Downstream) (Round, error) {
	var round Round
	for _, holes := range found.Holes {
		t, entrance := holes.Method.Target, holes.Route.Entrance()
		var staging *staging
		into := entrance.SQLName()
		if downstream == plan.SkipDownstream && len(t.Downstream()) > 0 {
			staging = newStaging(t, entrance, planID)
			into = staging.entrance()
		}
		inserts, err := found.Scanner.Inserts(ctx, holes.Method, holes.Route, into, holes.Gaps)
		if err != nil {
			return round, err
		}
		for _, insert := range inserts {
			round.Rows += insert.Rows
		}
		for _, gap := range holes.Gaps {
			round.Missing += gap.Rows
		}
		stages := []Stage{fixed(entrance.Server, inserts...)}
		if staging != nil {
			stages = staging.around(stages[0])
		}
		round.Stages = append(round.Stages, stages...)
	}
	return round, nil
}

func fixed(server *clickhouse.Replica, statements ...rows.Insert) Stage {
	return func(context.Context) (Script, error) { return Script{server, statements}, nil }
}
