package ddl

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Shape says how far a view's output can be reproduced from its input rows. Each string names the SQL construct that
// prevents this, and is empty if there is none. The analysis compares names without regard to their scope, so it may
// report a problem where there is none.
type Shape struct {
	// PerBlock makes the result depend on where the server ends a block of rows.
	PerBlock string
	// Lookup reads other data, which may have changed.
	Lookup string
	// UnsteadyRows may give other rows at another time or on another server.
	UnsteadyRows string
	// UnsteadyColumns may get other values at another time or on another server.
	UnsteadyColumns []string
	// Reshapes says that a row may give no row, or several.
	Reshapes bool
}

// Input is the table that a view reads from.
type Input struct {
	Database, Table string
	// Unsteady are the columns whose values cannot be worked out again.
	Unsteady []string
	// IsAggregate knows the server's aggregate functions, without their combinators.
	IsAggregate func(function string) bool
}

var (
	unsteadyFunction = regexp.MustCompile(`(?i)^(now.*|today|yesterday|utc_?timestamp|localtime.*|curdate|` +
		`current_?(timestamp|date|user|database|schema.*|profiles|roles|queryid|query_id)|(authenticated)?user|` +
		`database|rand.*|fuzz.*|generate(uuid|ulid|snowflake|serial|random).*|array(partial)?shuffle|` +
		`arrayrandomsample|datetimetouuidv7|hostname|fqdn|fullhostname|displayname|getmacro|getsetting.*|` +
		`getserver.*|serveruuid|shard(num|count)|uptime|zookeepersessionuptime|version|revision|buildid|tcpport|` +
		`connection_?id|(initial_?)?query_?(id|start_?time)|filesystem.*|blocknumber|blocksize|blockserializedsize|` +
		`rownumberin(block|allblocks))$`)
	lookupFunction   = regexp.MustCompile(`^(dict[A-Z].*|joinGet.*|region[A-Z].*|catboostEvaluate|file)$`)
	perBlockFunction = regexp.MustCompile(`^(running[A-Z].*|neighbor)$`)
	combinator       = regexp.MustCompile(
		`(If|Array|Map|SimpleState|State|Merge|ForEach|Distinct|OrDefault|OrNull|Resample|ArgMin|ArgMax)$`)
)

// Shape examines the query.
func (q Query) Shape(in Input) Shape {
	s := Shape{UnsteadyColumns: q.derived(in.Unsteady, q.isUnsteadyCall)}
	clauses := q.clauses()
	isUnion := slices.ContainsFunc(q.tokens, func(t token) bool { return t.is("UNION") })
	for i, t := range q.tokens {
		s.PerBlock = cmp.Or(s.PerBlock, q.perBlockAt(i, in))
		s.Lookup = cmp.Or(s.Lookup, q.lookupAt(i, clauses[i], in))
		s.Reshapes = s.Reshapes || q.isFilterAt(i) || q.isKeyword(i, "JOIN", "UNION", "SAMPLE") ||
			(q.isCall(i) && (t.is("arrayJoin") || t.is("unnest")))
		// The later parts of a UNION fill the columns by their places, so no name shows which.
		onlyGivesValues := slices.Contains([]string{"SELECT", "WITH", "ORDER"}, clauses[i].keyword) && !isUnion
		switch {
		case q.isWildcardAt(i, clauses[i]):
			s.UnsteadyRows = cmp.Or(s.UnsteadyRows, "a function of all columns")
		case onlyGivesValues:
		case q.isUnsteadyCall(i):
			s.UnsteadyRows = cmp.Or(s.UnsteadyRows, t.text+"()")
		case q.isName(i) && slices.Contains(s.UnsteadyColumns, t.value()):
			s.UnsteadyRows = cmp.Or(s.UnsteadyRows, "the column "+t.value())
		}
	}
	if len(q.references(in.Database, in.Table)) > 1 && !isUnion {
		s.PerBlock = cmp.Or(s.PerBlock, "a second look at its own source")
	}
	s.Reshapes = s.Reshapes || s.PerBlock != ""
	return s
}

// isFilterAt reports whether a token starts a WHERE or PREWHERE. A bare WHERE 1, as templates leave it, does not count.
func (q Query) isFilterAt(i int) bool {
	isLast := q.token(i+2).text == "" || q.token(i+2).is(")")
	return q.isKeyword(i, "WHERE", "PREWHERE") && (!q.token(i+1).is("1") || !isLast)
}

func (q Query) isUnsteadyCall(i int) bool {
	t := q.tokens[i]
	return (q.isCall(i) && unsteadyFunction.MatchString(t.text)) || t.is("CURRENT_TIMESTAMP") || t.is("CURRENT_DATE")
}

func (q Query) perBlockAt(i int, in Input) string {
	t := q.tokens[i]
	switch {
	case q.isKeyword(i, "GROUP"):
		return "GROUP BY"
	case q.isKeyword(i, "OVER"):
		return "a window function"
	case q.isKeyword(i, "DISTINCT", "LIMIT", "OFFSET", "FILL", "INTERSECT"),
		q.isKeyword(i, "EXCEPT") && (q.isKeyword(i+1, "SELECT", "ALL") || q.isKeyword(i+2, "SELECT")):
		return t.text
	case !q.isCall(i):
		return ""
	case perBlockFunction.MatchString(t.text):
		return t.text + "()"
	}
	for name := t.text; !q.isWindowCall(i); name = combinator.ReplaceAllString(name, "") {
		if in.IsAggregate(name) {
			return "the aggregate function " + t.text
		}
		if !combinator.MatchString(name) {
			break
		}
	}
	return ""
}

func (q Query) isWindowCall(i int) bool {
	end := i + 2
	for q.token(end).depth > q.tokens[i].depth {
		end++
	}
	return q.isKeyword(end+1, "OVER")
}

func (q Query) lookupAt(i int, c clause, in Input) string {
	t := q.tokens[i]
	switch {
	case q.isKeyword(i, "JOIN") && c.keyword != arrayJoin, t.is(",") && c.keyword == "FROM" && t.depth == c.depth:
		return "a JOIN"
	case q.isCall(i) && lookupFunction.MatchString(t.text):
		return t.text + "()"
	case q.isKeyword(i, "FROM") && q.isCall(i+1):
		return "the table function " + q.tokens[i+1].text
	case !q.isKeyword(i, "FROM", "IN"):
		return ""
	}
	if q.token(i + 1).is("(") {
		i++
	}
	database, table, found := q.nameAt(i + 1)
	if !found || !q.isName(i+1) || (database == in.Database && table == in.Table) {
		return ""
	}
	return "the table " + database + "." + table
}

// isWildcardAt reports whether a token is a * that is not an item of a SELECT, as in cityHash64(*), or is APPLY or
// COLUMNS. The value of such an expression changes when the query is run on a source with one more column.
func (q Query) isWildcardAt(i int, c clause) bool {
	t, before := q.tokens[i], q.token(i-1)
	isArgument := t.is("*") && t.depth > c.depth && (before.is("(") || before.is(",") || before.is("."))
	return (isArgument && !q.token(i-2).is("count")) || q.isKeyword(i, "APPLY", "COLUMNS")
}

// Derived returns the given columns of the query's source, and every alias whose value the query computes from them.
func (q Query) Derived(columns []string) []string {
	return q.derived(columns, func(int) bool { return false })
}

func (q Query) derived(columns []string, isOrigin func(token int) bool) []string {
	columns = slices.Clone(columns)
	uses := func(a alias) bool {
		for i := a.expression.from; i < a.expression.to; i++ {
			if isOrigin(i) || (q.isName(i) && slices.Contains(columns, q.tokens[i].value())) {
				return true
			}
		}
		return false
	}
	for aliases, known := q.aliases(), -1; known < len(columns); {
		known = len(columns)
		for _, a := range aliases {
			if !slices.Contains(columns, a.name) && uses(a) {
				columns = append(columns, a.name)
			}
		}
	}
	return columns
}

// Carrying returns the query with one more column of its source in the result, and the name that the column has there.
// It passes the column up through subqueries and CTEs. ok is false if that is not possible. Carrying must not be used
// if the query's Shape has PerBlock.
func (q Query) Carrying(database, table, column string) (carrying Query, name string, ok bool) {
	clauses := q.clauses()
	for i := range q.tokens {
		if q.isWildcardAt(i, clauses[i]) || q.isKeyword(i, "UNION") {
			return q, "", false
		}
	}
	added := map[int]string{}
	for places := q.references(database, table); ; {
		if len(places) != 1 || !q.isKeyword(places[0]-1, "FROM") || added[places[0]-2] != "" {
			return q, "", false
		}
		// The column gets another name at each level, since a * may also pass on its name from the level below.
		added[places[0]-2] = ", " + Identifier(column) + " AS " + Identifier(column+"_")
		column += "_"
		if q.tokens[places[0]].depth == 0 {
			break
		}
		places = q.usesOfSubqueryAround(places[0])
	}
	var b strings.Builder
	done := 0
	for i, t := range q.tokens {
		b.WriteString(q.sql[done:t.end] + added[i])
		done = t.end
	}
	carrying, err := ParseQuery(b.String())
	return carrying, column, err == nil
}

// usesOfSubqueryAround returns the position of the subquery that holds a token. For a CTE it returns the positions at
// which the query uses the CTE's name.
func (q Query) usesOfSubqueryAround(i int) (places []int) {
	for depth := q.tokens[i].depth; q.tokens[i].depth >= depth; {
		i--
	}
	if !q.isKeyword(i-1, "AS") {
		return []int{i}
	}
	for at, t := range q.tokens {
		if at != i-2 && q.isName(at) && t.value() == q.token(i-2).value() && !q.token(at+1).is(".") {
			places = append(places, at)
		}
	}
	return places
}
