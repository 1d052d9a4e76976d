package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	// objectsAtOnce keeps a query under 256 KiB, since each key has at most 1,024 bytes and stands in it twice.
	objectsAtOnce = 50
	// mostFailures is the number of failures after which a comparison stops. Finding each failure takes a read of its
	// object alone.
	mostFailures = 3
)

// Comparison runs two definitions of a queue, and its views, over the same objects.
type Comparison struct {
	Reader
	Before, After Definition
	Views         []clickhouse.ViewFit

	// Compared counts the objects that the first definition could read.
	Compared int64
	// Differences holds, by view, how its rows differ.
	Differences map[string]string
	// Unsteady names the columns that were left out, because they differ from one run to the next.
	Unsteady []string
	// gaveRows holds the views that have given at least one row.
	gaveRows map[string]bool
}

// Failure is an object that fails under the second definition.
type Failure struct {
	Key, Cause string
	// Before says that the object fails under the first definition too.
	Before bool
}

// reading is what one definition makes of some objects.
type reading struct {
	objects int64
	views   []Fingerprint
	// failure is the server's error for an object that it cannot read, or on whose rows a view fails.
	failure error
}

// Compare adds more objects to the comparison. It returns the first few failures for which counts is true.
func (c *Comparison) Compare(
	ctx context.Context, objects []bucket.Object, counts func(Failure) bool,
) (failures []Failure, err error) {
	if c.Differences == nil {
		c.Differences, c.gaveRows = map[string]string{}, map[string]bool{}
	}
	batches := slices.Collect(slices.Chunk(objects, objectsAtOnce))
	for len(batches) > 0 && len(failures) < mostFailures {
		batch := batches[0]
		batches = batches[1:]
		failure, settled, err := c.batch(ctx, batch)
		switch half := len(batch) / 2; {
		case err != nil:
			return nil, err
		case !settled && half > 0:
			batches = slices.Insert(batches, 0, batch[:half], batch[half:])
		case failure != nil && counts(*failure):
			failures = append(failures, *failure)
		}
	}
	return failures, nil
}

// IsSilent reports whether a view gave no row at all, and so was not really compared.
func (c *Comparison) IsSilent(view clickhouse.ViewFit) bool { return !c.gaveRows[view.FullName()] }

// IsUnsteady reports whether some column of a view was left out, because its values differ from one run to the next.
func (c *Comparison) IsUnsteady(view clickhouse.ViewFit) bool {
	return slices.ContainsFunc(view.Kept, func(column clickhouse.Column) bool {
		return slices.Contains(c.Unsteady, view.FullName()+"."+column.Name)
	})
}

// OfColumns returns a fresh comparison of some of the queue's own columns, in their present types, with no view
// between.
func (c *Comparison) OfColumns(columns []clickhouse.Column) (*Comparison, error) {
	query, err := ddl.ParseQuery("SELECT * FROM " + ddl.Name(c.Database, c.Table))
	itself := clickhouse.ViewFit{Database: c.Database, Name: c.Table, Query: query, Kept: columns}
	return &Comparison{Reader: c.Reader, Before: c.Before, After: c.After, Views: []clickhouse.ViewFit{itself}}, err
}

// batch compares some objects at once. settled is false if one of the objects has failed or gone away, and only smaller
// batches can tell which object it was.
func (c *Comparison) batch(ctx context.Context, objects []bucket.Object) (_ *Failure, settled bool, err error) {
	before, err := c.read(ctx, c.Before, objects, losses)
	if err != nil {
		return nil, false, err
	}
	after, err := c.read(ctx, c.After, objects, blanks)
	switch {
	case err != nil:
		return nil, false, err
	case after.failure != nil:
		if len(objects) == 1 && before.failure == nil {
			c.Compared++
		}
		return &Failure{Key: objects[0].Key, Cause: causeOf(after.failure), Before: before.failure != nil}, false, nil
	case before.failure != nil:
		return nil, false, nil //nolint:nilerr // what the live table cannot read, no change loses
	}
	for i, view := range c.Views {
		if c.Differences[view.FullName()] != "" {
			continue
		}
		if steady, err := c.judge(ctx, view, objects, before.views[i], after.views[i], before.objects); err != nil ||
			!steady {
			return nil, false, err
		}
		c.gaveRows[view.FullName()] = c.gaveRows[view.FullName()] || before.views[i].Rows > 0
	}
	c.Compared += before.objects
	return nil, true, nil
}

func (c *Comparison) read(
	ctx context.Context, d Definition, objects []bucket.Object, conditions func(clickhouse.ViewFit) []string,
) (r reading, err error) {
	r.objects, err = c.Parse(ctx, d, objects)
	for i := 0; err == nil && i < len(c.Views); i++ {
		var f Fingerprint
		view := c.Views[i]
		f, err = c.Fingerprint(ctx, d, Question{view.Query, view.Virtual, view.Kept, conditions(view)}, objects)
		r.views = append(r.views, f)
	}
	if clickhouse.Unreadable(err) {
		return reading{failure: err}, nil
	}
	return r, err
}

// losses returns an SQL condition for each column that the view would no longer fill. The condition matches the rows
// whose value in that column is not the default, and would be lost.
func losses(view clickhouse.ViewFit) (conditions []string) {
	for _, c := range view.Unfilled {
		conditions = append(conditions, Value(c)+" != "+defaultOf(c))
	}
	return conditions
}

// blanks returns an SQL condition for each column that the view would begin to fill. The condition matches the rows
// that would get a blank, such as 0 or an empty string, in place of the target's default.
func blanks(view clickhouse.ViewFit) (conditions []string) {
	for _, c := range view.Gained {
		blank := defaultOf(clickhouse.Column{Type: c.Type})
		conditions = append(conditions, fmt.Sprintf("(%s, %s != %s) = (%[3]s, 1)", Value(c), defaultOf(c), blank))
	}
	return conditions
}

func defaultOf(c clickhouse.Column) string {
	if c.Default == "" {
		return textOf("defaultValueOfTypeName("+ddl.String(c.Type)+")", c)
	}
	return textOf(c.Default, c)
}

// judge notes how a view's rows differ. Where they seem to, it runs the first definition once more.
// What differs between those two runs, such as now(), has nothing to do with the definitions.
// steady is false if an object has gone meanwhile.
func (c *Comparison) judge(
	ctx context.Context, view clickhouse.ViewFit, objects []bucket.Object, before, after Fingerprint, parsed int64,
) (steady bool, err error) {
	var difference string
	if before.Rows != after.Rows || before.Sum != after.Sum {
		if difference, err = c.differenceOf(ctx, view, objects, before, after); err != nil {
			return false, err
		}
		if still, err := c.Parse(ctx, c.Before, objects); err != nil || still != parsed {
			return false, err
		}
	}
	if difference = cmp.Or(difference, oneSided(view, before, after)); difference != "" {
		subject := "the view " + view.FullName()
		if view.Database == c.Database && view.Name == c.Table {
			subject = "the queue itself"
		}
		c.Differences[view.FullName()] = fmt.Sprintf("over a sample of %s, %s %s", describe(objects),
			subject, difference)
	}
	return true, nil
}

func (c *Comparison) differenceOf(
	ctx context.Context, view clickhouse.ViewFit, objects []bucket.Object, before, after Fingerprint,
) (string, error) {
	question := Question{Query: view.Query, Virtual: view.Virtual, Columns: view.Kept}
	again, err := c.Fingerprint(ctx, c.Before, question, objects)
	switch {
	case err != nil:
		return "", err
	case again.Rows != before.Rows:
		return "gives another number of rows at each run, so the two definitions cannot be compared", nil
	case before.Rows != after.Rows:
		return fmt.Sprintf("gives %s, and would give %s", text.Count(int64(before.Rows), "row"),
			text.Number(int64(after.Rows))), nil
	}
	var changed []string
	question.Columns = nil
	for i, column := range view.Kept {
		name := view.FullName() + "." + column.Name
		switch {
		case slices.Contains(c.Unsteady, name):
		case again.Columns[i] != before.Columns[i]:
			c.Unsteady = append(c.Unsteady, name)
		case after.Columns[i] != before.Columns[i]:
			changed = append(changed, column.Name)
		default:
			question.Columns = append(question.Columns, column)
		}
	}
	if len(changed) > 0 {
		return "would give other values in the column " + strings.Join(changed, " and the column "), nil
	}
	if len(question.Columns) == len(view.Kept) { // each column has the same values, but in other rows
		return "would give other rows", nil
	}
	// The other columns are compared anew. One more may prove unsteady, as now() does only when a second ends.
	view.Kept = question.Columns
	if before, err = c.Fingerprint(ctx, c.Before, question, objects); err == nil {
		after, err = c.Fingerprint(ctx, c.After, question, objects)
	}
	if err != nil || before.Sum == after.Sum {
		return "", err
	}
	return c.differenceOf(ctx, view, objects, before, after)
}

// oneSided describes what happens to the columns that the view fills under only one of the definitions.
func oneSided(view clickhouse.ViewFit, before, after Fingerprint) string {
	isSome := func(rows uint64) bool { return rows > 0 }
	if i := slices.IndexFunc(before.Matches, isSome); i >= 0 {
		return "would no longer fill the column " + view.Unfilled[i].Name + " of its target"
	}
	if i := slices.IndexFunc(after.Matches, isSome); i >= 0 {
		return "would leave the column " + view.Gained[i].Name + " of its target blank, although that column gets " +
			"its default now"
	}
	return ""
}

func describe(objects []bucket.Object) string {
	return s3queue.Keys{Count: int64(len(objects)), Examples: []string{objects[0].Key}}.String()
}

// causeOf cuts a server's message where it begins to quote, since that may be a user's data.
func causeOf(err error) string {
	message := err.Error()
	if own, is := errors.AsType[*clickhouse.Error](err); is {
		message = fmt.Sprintf("code %d: %s", own.Code, own.Message)
	}
	for _, quote := range []string{"'", `"`, ": (", ": while", ": While", ": expected"} {
		message, _, _ = strings.Cut(message, quote)
	}
	return strings.TrimRight(message, " :")
}
