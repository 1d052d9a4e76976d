package ddl

import "slices"

// Control is a statement that stops queues from reading, or that ends such a stop.
type Control struct {
	// Stops is set for SYSTEM PAUSE and SYSTEM STOP. SYSTEM START ends that, and so does a DETACH or a DROP.
	Stops bool
	// Table is empty if the statement covers all the tables of a database. Database is empty too if it covers the whole
	// server.
	Database, Table string
}

// Covers reports whether the statement means a table.
func (c Control) Covers(database, table string) bool {
	return (c.Database == "" || c.Database == database) && (c.Table == "" || c.Table == table)
}

// ParseControl reads a statement from a server's log. It returns false for any other kind.
func ParseControl(sql, currentDatabase string) (c Control, is bool) {
	tokens, err := lex(sql)
	if err != nil {
		return c, false
	}
	skip := func(words ...string) bool {
		if len(tokens) < len(words) || !slices.EqualFunc(tokens[:len(words)], words, token.is) {
			return false
		}
		tokens = tokens[len(words):]
		return true
	}
	c.Stops = skip("SYSTEM", "PAUSE") || skip("SYSTEM", "STOP")
	isSystem := c.Stops || skip("SYSTEM", "START")
	if !isSystem && !skip("DETACH") && !skip("DROP") {
		return c, false
	}
	if skip("ON", "CLUSTER") && len(tokens) > 0 {
		tokens = tokens[1:]
	}
	if isSystem && skip("ALL", "BACKGROUND") {
		return c, true
	}
	ofDatabase := !isSystem && skip("DATABASE")
	if !isSystem && !ofDatabase && !skip("TABLE") {
		return c, false
	}
	skip("IF", "EXISTS")
	switch {
	case len(tokens) == 0:
		return c, false
	case ofDatabase:
		c.Database = tokens[0].value()
		return c, true
	case len(tokens) > 2 && tokens[1].is("."):
		c.Database, c.Table, tokens = tokens[0].value(), tokens[2].value(), tokens[3:]
	default:
		c.Database, c.Table, tokens = currentDatabase, tokens[0].value(), tokens[1:]
	}
	// If other words follow, the word that was read as a table's name is not one, like MERGES in SYSTEM STOP MERGES t.
	return c, !isSystem || len(tokens) == 0 ||
		slices.ContainsFunc([]string{";", "ON", "SETTINGS", "FORMAT"}, tokens[0].is)
}
