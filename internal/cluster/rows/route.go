package rows

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
)

// Route is one way from a queue to a table that stores rows: a view, or several with Null tables between them.
type Route struct {
	hops []hop
	// Shape describes all the route's queries together. Broken, if set, says why the queries cannot be run.
	ddl.Shape
	Broken string
	// ChangedOn holds, by host, when one of its views was last created or altered there.
	ChangedOn map[string]time.Time
	// AbsentOn names the hosts that have the queue and lack one of the views.
	AbsentOn []string

	// filled are the target's columns that the last view gives. If fillsAll is set, the route's SQL also gives the
	// target's other columns, with their defaults.
	filled   []clickhouse.Column
	fillsAll bool
	// virtual are the queue's virtual columns that the first view names.
	virtual []string
}

// hop is a view, and the tables that its rows pass through. All but the last of those pass rows on, as Distributed
// does.
type hop struct {
	view   clickhouse.Relation
	tables []clickhouse.Relation

	query ddl.Query
	// input is the table that the view reads.
	input clickhouse.Relation
	// gives are the view's columns, and columns those of each table.
	gives   []clickhouse.Column
	columns [][]clickhouse.Column
}

func (h hop) last() clickhouse.Relation { return h.tables[len(h.tables)-1] }

func (r *Route) end() hop { return r.hops[len(r.hops)-1] }

// Views returns the route's views in order, starting at the queue.
func (r *Route) Views() (views []clickhouse.Relation) {
	for _, h := range r.hops {
		views = append(views, h.view)
	}
	return views
}

// ViewNames are the full names of the Views.
func (r *Route) ViewNames() (names []string) {
	for _, h := range r.hops {
		names = append(names, h.view.FullName())
	}
	return names
}

// Name returns the name of the view that writes to the target.
func (r *Route) Name() string { return r.end().view.FullName() }

// ID tells apart the routes that end in the same view.
func (r *Route) ID() string { return strings.Join(r.ViewNames(), " > ") }

// Definition returns a text that is the same on two servers, or at two times, only if the route would give the same
// rows on both.
func (r *Route) Definition() string {
	var parts []string
	for _, h := range r.hops {
		parts = append(parts, h.view.FullName(), h.view.Query)
		for _, t := range h.tables {
			if !t.IsInner() {
				parts = append(parts, t.FullName())
			}
		}
	}
	return strings.Join(parts, "\n")
}

// virtualColumns are the queue's virtual columns that a view may name. Only _path and _file are sure to have the same
// values now as when the queue read the object.
var virtualColumns = []clickhouse.Column{
	{Name: "_path", Type: "LowCardinality(String)"}, {Name: "_file", Type: "LowCardinality(String)"},
	{Name: "_size", Type: "Nullable(UInt64)"}, {Name: "_time", Type: "Nullable(DateTime)"},
	{Name: "_etag", Type: "LowCardinality(String)"}, {Name: "_tags", Type: "Map(String, String)"},
	{Name: "_row_number", Type: "Nullable(Int64)"},
}

// describe asks the servers for the columns along the route, and works out its Shape.
func (r *Route) describe(ctx context.Context, queue []clickhouse.Column, functions clickhouse.Functions) (err error) {
	columns := slices.Clone(queue)
	r.absorb(defaultsOf(queue, nil), ddl.Input{}, functions)
	first, _ := ddl.ParseQuery(r.hops[0].view.Query)
	for i, c := range virtualColumns {
		if _, isOwn := clickhouse.FindColumn(queue, c.Name); isOwn || !first.Names(c.Name) {
			continue
		}
		if columns, r.virtual = append(columns, c), append(r.virtual, c.Name); i > 1 {
			r.UnsteadyColumns = append(r.UnsteadyColumns, c.Name)
		}
	}
	for i := 0; i < len(r.hops) && r.Broken == ""; i++ {
		h := &r.hops[i]
		if err := r.describeHop(ctx, h, columns); clickhouse.Faults(err) {
			r.Broken = fmt.Sprintf("the query of %s cannot be run by itself (%s)", h.view.FullName(), causeOf(err))
		} else if err != nil {
			return err
		}
		if r.Broken != "" {
			break
		}
		r.absorb(h.query, ddl.Input{Database: h.input.Database, Table: h.input.Name}, functions)
		r.filled = h.gives
		for _, columns = range h.columns {
			if i < len(r.hops)-1 {
				r.absorb(defaultsOf(columns, r.filled), ddl.Input{}, functions)
			}
			r.filled = filledOf(columns, r.filled)
		}
	}
	return nil
}

func (r *Route) describeHop(ctx context.Context, h *hop, input []clickhouse.Column) (err error) {
	var list []string
	for _, c := range input {
		list = append(list, ddl.Identifier(c.Name)+" "+c.Type)
	}
	h.query, _ = ddl.ParseQuery(h.view.Query)
	onNothing := h.query.On(h.input.Database, h.input.Name, ddl.Empty(strings.Join(list, ", ")))
	if onNothing == "" {
		r.Broken = fmt.Sprintf("the query of %s does not name %s, as after a RENAME", h.view.FullName(),
			h.input.FullName())
		return nil
	}
	if h.gives, err = h.view.Server.ColumnsOf(ctx, "("+onNothing+")"); err != nil {
		return err
	}
	for _, t := range h.tables {
		if t.Engine == "" {
			continue
		}
		columns, err := t.Server.ColumnsOf(ctx, t.SQLName())
		if err != nil {
			return err
		}
		h.columns = append(h.columns, columns)
	}
	if len(h.columns) == 0 {
		r.Broken = fmt.Sprintf("the target %s is not attached", h.tables[0].FullName())
	}
	return nil
}

// absorb adds one more query to the route's Shape.
func (r *Route) absorb(q ddl.Query, in ddl.Input, functions clickhouse.Functions) {
	in.Unsteady, in.IsAggregate = r.UnsteadyColumns, functions.IsAggregate
	s := q.Shape(in)
	if i := slices.IndexFunc(functions.External, q.Names); i >= 0 {
		s.Lookup = functions.External[i] + "()"
	}
	r.Shape = ddl.Shape{
		PerBlock: cmp.Or(r.PerBlock, s.PerBlock), Lookup: cmp.Or(r.Lookup, s.Lookup),
		UnsteadyRows: cmp.Or(r.UnsteadyRows, s.UnsteadyRows), UnsteadyColumns: s.UnsteadyColumns,
		Reshapes: r.Reshapes || s.Reshapes,
	}
}

// takes reports whether an INSERT fills a table's column from a column of the same name.
func takes(c clickhouse.Column, given []clickhouse.Column) bool {
	_, isGiven := clickhouse.FindColumn(given, c.Name)
	return isGiven && c.Kind != "MATERIALIZED" && c.Kind != "ALIAS"
}

func filledOf(columns, given []clickhouse.Column) []clickhouse.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c clickhouse.Column) bool { return !takes(c, given) })
}

// defaultsOf is a query with the expressions by which a table fills the columns that it is not given.
func defaultsOf(columns, given []clickhouse.Column) ddl.Query {
	list := []string{"1"}
	for _, c := range columns {
		if !takes(c, given) && c.Default != "" {
			list = append(list, c.Default+" AS "+ddl.Identifier(c.Name))
		}
	}
	query, _ := ddl.ParseQuery("SELECT " + strings.Join(list, ", "))
	return query
}

// stored returns a SELECT list that computes what a table would store if it were given those columns.
func stored(columns, given []clickhouse.Column) (list []string) {
	for _, c := range columns {
		name, to := ddl.Identifier(c.Name), ", "+ddl.String(c.Type)+")"
		fallback := "CAST(" + cmp.Or(c.Default, "defaultValueOfTypeName("+ddl.String(c.Type)+")") + to
		value := "CAST(" + name + to
		switch from, _ := clickhouse.FindColumn(given, c.Name); {
		case !takes(c, given):
			value = fallback
		case isNullable(from.Type) && !isNullable(c.Type):
			value = "if(isNull(" + name + "), " + fallback + ", CAST(assumeNotNull(" + name + ")" + to + ")"
		}
		list = append(list, value+" AS "+name)
	}
	return list
}

func isNullable(typeName string) bool {
	return strings.HasPrefix(strings.TrimPrefix(typeName, "LowCardinality("), "Nullable(")
}

// sql returns a subquery that gives what the target would store of a source's rows. Unless carried is "", the subquery
// also passes that column of the source on, and name is the column's name in the result. ok is false if the column
// cannot be passed on.
func (r *Route) sql(source, carried string) (sql, name string, ok bool) {
	for i, h := range r.hops {
		query := h.query
		if carried != "" {
			if query, carried, ok = query.Carrying(h.input.Database, h.input.Name, carried); !ok {
				return "", "", false
			}
		}
		source = "(" + query.On(h.input.Database, h.input.Name, source) + ")"
		given := h.gives
		for _, columns := range h.columns {
			if i == len(r.hops)-1 && !r.fillsAll {
				columns = filledOf(columns, given)
			}
			list := stored(columns, given)
			if carried != "" {
				list = append(list, ddl.Identifier(carried))
			}
			source, given = "(SELECT "+cmp.Or(strings.Join(list, ", "), "1")+" FROM "+source+")", columns
		}
	}
	return source, carried, true
}

// derivesFrom reports whether the route works a column of its target out from one of the queue's virtual columns.
func (r *Route) derivesFrom(virtual, column string) bool {
	derived := []string{virtual}
	for _, h := range r.hops {
		derived = h.query.Derived(derived)
	}
	_, isFilled := clickhouse.FindColumn(r.filled, column)
	return isFilled && slices.Contains(r.virtual, virtual) && slices.Contains(derived, column)
}
