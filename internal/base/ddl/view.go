package ddl

// View is a materialized view's CREATE statement, as a server shows it: with every name in full.
type View struct{ tokens []token }

// ParseView reads a statement.
func ParseView(sql string) (View, error) {
	tokens, err := lex(sql)
	return View{tokens}, err
}

// nameAt reads database.table.
func (v View) nameAt(i int) (database, table string, found bool) {
	if i+2 >= len(v.tokens) || !v.tokens[i+1].is(".") || v.tokens[i].kind == stringLiteral {
		return "", "", false
	}
	return v.tokens[i].value(), v.tokens[i+2].value(), true
}

// head is the tokens before the columns or the query.
func (v View) head() []token {
	for i, t := range v.tokens {
		if t.is("(") || (t.is("AS") && i > 0 && !v.tokens[i-1].is(".")) {
			return v.tokens[:i]
		}
	}
	return v.tokens
}

// Target returns the table that the view writes TO, if it names one.
func (v View) Target() (database, table string, found bool) {
	for i, t := range v.head() {
		if t.is("TO") && i > 0 && !v.tokens[i-1].is(".") && !v.tokens[i-1].is("VIEW") {
			return v.nameAt(i + 1)
		}
	}
	return "", "", false
}

// Selects reports whether the view's query names a table.
func (v View) Selects(database, table string) bool {
	for i := len(v.head()); i < len(v.tokens); i++ {
		if d, t, found := v.nameAt(i); found && d == database && t == table {
			return true
		}
	}
	return false
}

// FirstSource returns the first table that the view's query reads FROM.
func (v View) FirstSource() (database, table string, found bool) {
	for i := len(v.head()); i < len(v.tokens) && !found; i++ {
		if v.tokens[i].is("FROM") {
			database, table, found = v.nameAt(i + 1)
		}
	}
	return database, table, found
}

// IsMaterialized reports whether the statement is that of a materialized view, and not of some other table.
func (v View) IsMaterialized() bool { return v.token(1).is("MATERIALIZED") }
