package ddl

import (
	"slices"
	"strings"
)

// Storage is the CREATE statement of a table that is not a queue, as a server shows it.
type Storage struct {
	sql string
	View
}

// ParseStorage reads the CREATE statement of a table that is not a queue.
func ParseStorage(sql string) (Storage, error) {
	view, err := ParseView(sql)
	return Storage{sql, view}, err
}

// find returns the index of the first of the keywords that is outside all brackets, starting at from. It returns the
// number of tokens if there is none.
func (s Storage) find(from int, keywords ...string) int {
	for from < len(s.tokens) && (s.tokens[from].depth > 0 || !s.isKeyword(from, keywords...)) {
		from++
	}
	return min(from, len(s.tokens))
}

func (s Storage) text(from, to int) string {
	if from >= to {
		return ""
	}
	return s.sql[s.tokens[from].start:s.tokens[to-1].end]
}

// items splits some tokens at the commas of one depth.
func (s Storage) items(from, to, depth int) (all []span) {
	for i := from; i <= to && from < to; i++ {
		if i == to || (s.tokens[i].is(",") && s.tokens[i].depth == depth) {
			all, from = append(all, span{from, i}), i+1
		}
	}
	return all
}

// afterEngine is the place of the first clause after the engine and its arguments.
func (s Storage) afterEngine() int {
	return s.find(s.find(0, "ENGINE"), "PARTITION", "PRIMARY", "ORDER", "SAMPLE", "TTL", "SETTINGS", "COMMENT")
}

// EngineArguments returns the SQL of each argument of the table's engine.
func (s Storage) EngineArguments() (arguments []string) {
	const engineEqualsNameAndBracket = 4
	for _, item := range s.items(s.find(0, "ENGINE")+engineEqualsNameAndBracket, s.afterEngine()-1, 1) {
		arguments = append(arguments, s.text(item.from, item.to))
	}
	return arguments
}

// KeyNames returns the names in the table's partition key and sorting key.
func (s Storage) KeyNames() (names []string) {
	from := s.afterEngine()
	for i := from; i < s.find(from, "SAMPLE", "TTL", "SETTINGS", "COMMENT"); i++ {
		if s.isName(i) {
			names = append(names, s.tokens[i].value())
		}
	}
	return names
}

// Expiries returns the expressions for the times at which a TTL deletes a row. ok is false if a TTL changes rows in
// another way, or goes by a column that is not among those given.
func (s Storage) Expiries(columns []string) (expressions []string, ok bool) {
	for i := range s.find(0, "ENGINE") {
		if s.isKeyword(i, "TTL") {
			return nil, false
		}
	}
	from := s.find(s.afterEngine(), "TTL")
	for _, rule := range s.items(from+1, s.find(from, "SETTINGS", "COMMENT"), 0) {
		end := min(rule.to, s.find(rule.from, "DELETE", "WHERE", "TO", "RECOMPRESS", "GROUP"))
		if s.isKeyword(end, "GROUP") {
			return nil, false
		}
		if s.isKeyword(end, "TO", "RECOMPRESS") {
			continue
		}
		for i := rule.from; i < end; i++ {
			if s.isName(i) && !slices.Contains(columns, s.tokens[i].value()) {
				return nil, false
			}
		}
		expressions = append(expressions, s.text(rule.from, end))
	}
	return expressions, true
}

// PlainMergeTree returns the ENGINE clause of a MergeTree whose parts fit this table, with one more setting.
func (s Storage) PlainMergeTree(setting Setting) string {
	from := s.afterEngine()
	at, end := s.find(from, "SETTINGS", "COMMENT"), s.find(from, "COMMENT")
	settings := []string{setting.Name + " = " + setting.Value}
	for _, item := range s.items(at+1, end, 0) {
		if s.tokens[item.from].value() != setting.Name {
			settings = append(settings, s.text(item.from, item.to))
		}
	}
	return "ENGINE = MergeTree " + s.text(from, at) + " SETTINGS " + strings.Join(settings, ", ")
}
