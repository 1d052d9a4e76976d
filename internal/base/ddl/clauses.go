package ddl

import "slices"

// This file finds the clauses and the aliases of a Query. A server shows keywords in capitals, which tells them from
// columns with names such as limit.

// clause is the part of a SELECT that a token stands in.
type clause struct {
	keyword string
	// at is the place of the keyword among the tokens, and depth its number of enclosing brackets.
	at, depth int
}

const arrayJoin = "ARRAY JOIN"

var clauseKeywords = []string{
	"SELECT", "WITH", "FROM", "JOIN", "ON", "USING", "PREWHERE", "WHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY",
	"ORDER", "LIMIT", "SETTINGS",
}

// token returns the i-th token, or an empty token if i is outside the query.
func (v View) token(i int) token {
	if i < 0 || i >= len(v.tokens) {
		return token{kind: symbol}
	}
	return v.tokens[i]
}

func (v View) isKeyword(i int, keywords ...string) bool {
	return v.token(i).kind == word && slices.Contains(keywords, v.token(i).text) && !v.token(i-1).is(".")
}

func (v View) isCall(i int) bool { return v.token(i).kind == word && v.token(i+1).is("(") }

// isName reports whether the token may name a column.
func (v View) isName(i int) bool {
	t := v.token(i)
	return t.kind == quotedName || (t.kind == word && !v.isCall(i) && (t.text[0] < '0' || t.text[0] > '9'))
}

// clauses returns the clause of each token.
func (q Query) clauses() []clause {
	all := make([]clause, len(q.tokens))
	open := []clause{{}}
	for i, t := range q.tokens {
		for len(open) <= t.depth {
			open = append(open, open[len(open)-1])
		}
		open = open[:t.depth+1]
		switch {
		case q.isKeyword(i, "JOIN") && q.isKeyword(i-1, "ARRAY"):
			open[t.depth] = clause{arrayJoin, i, t.depth}
		case q.isKeyword(i, clauseKeywords...):
			open[t.depth] = clause{t.text, i, t.depth}
		}
		all[i] = open[t.depth]
	}
	return all
}

// alias is a name that the query gives to an expression.
type alias struct {
	name       string
	expression span
}

// aliases returns the names that the query gives to expressions. It leaves out the aliases of tables and subqueries.
func (q Query) aliases() (all []alias) {
	clauses := q.clauses()
	for i, t := range q.tokens {
		if keyword := clauses[i].keyword; !q.isKeyword(i, "AS") || !q.isName(i+1) || keyword == "FROM" ||
			keyword == "JOIN" {
			continue
		}
		from := i
		for from-1 > clauses[i].at && q.tokens[from-1].depth >= t.depth &&
			(q.tokens[from-1].depth > t.depth || !q.tokens[from-1].is(",")) {
			from--
		}
		all = append(all, alias{q.tokens[i+1].value(), span{from, i}})
	}
	return all
}

// references finds where the query names a table, other than before one of its columns.
func (q Query) references(database, table string) (places []int) {
	for i := range q.tokens {
		if d, t, found := q.nameAt(i); found && d == database && t == table && !q.token(i+3).is(".") {
			places = append(places, i)
		}
	}
	return places
}
