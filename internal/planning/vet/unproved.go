package vet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/plan"
)

// Equal rows prove nothing of a view that gave none for the sample, as one does that leaves out what its target has.
// Nor do they of a column that holds now(), or of a view that is detached. For those, the queue's own columns must
// have the same values.

// lookPastViews follows a comparison that has found no difference.
func (h *hearing) lookPastViews(ctx context.Context, c *rows.Comparison, r *plan.Rehearsal) error {
	before, err := h.replica().Columns(ctx, h.Outgoing)
	if err != nil {
		return err
	}
	if r.NoView = len(c.Views) == 0; r.NoView {
		return h.compareColumns(ctx, c, r, before, "no view reads from "+h.Table.FullName())
	}
	for _, view := range c.Views {
		why := "the view " + view.FullName() + " has a column that differs from run to run"
		if c.IsSilent(view) {
			why = "the view " + view.FullName() + " gives no row for the sample"
			if changed := h.changedFor(view); len(changed) > 0 {
				r.Differences = append(r.Differences,
					why+", so nothing shows what it makes of the changed column "+changed[0])
				return nil
			}
		} else if !c.IsUnsteady(view) {
			continue
		}
		read := slices.DeleteFunc(slices.Clone(before), func(column clickhouse.Column) bool {
			return !view.Query.Names(column.Name) && !strings.Contains(view.Query.String(), "*")
		})
		if err := h.compareColumns(ctx, c, r, read, why); err != nil {
			return err
		}
	}
	return nil
}

// changedFor lists the columns that would mean something else to a view: those with another type,
// and new ones whose names it has taken from another table so far.
func (h *hearing) changedFor(view clickhouse.ViewFit) []string {
	gained := slices.DeleteFunc(h.Incoming.ColumnNames(), func(name string) bool {
		return slices.Contains(h.Outgoing.ColumnNames(), name)
	})
	return slices.DeleteFunc(slices.Concat(view.Changed, gained),
		func(name string) bool { return !view.Query.Names(name) })
}

func (h *hearing) compareColumns(
	ctx context.Context, c *rows.Comparison, r *plan.Rehearsal, columns []clickhouse.Column, why string,
) error {
	isDropped := func(column clickhouse.Column) bool { return !slices.Contains(h.Incoming.ColumnNames(), column.Name) }
	// A rollback takes away what the alter has added, and the views that are there have been tried without that.
	if i := slices.IndexFunc(columns, isDropped); i >= 0 && r.NoView && !h.Undo {
		r.Differences = append(r.Differences, why+", so nothing shows that none needs the column "+columns[i].Name)
		return nil
	}
	own, err := c.OfColumns(slices.DeleteFunc(columns, isDropped))
	if err != nil {
		return err
	}
	sample := slices.Concat(first(h.sample.unread, oldestFirst, sampleUnread), h.sample.read)
	failures, err := own.Compare(ctx, sample, func(f rows.Failure) bool { return !f.Before })
	if len(failures) > 0 {
		r.Differences = append(r.Differences,
			fmt.Sprintf("%s, and the values of %s would not fit their present types", why, failures[0].Key))
	}
	for _, difference := range own.Differences {
		r.Differences = append(r.Differences, why+", and "+difference)
	}
	return err
}
