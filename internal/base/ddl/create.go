package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Create is a queue's CREATE TABLE statement, or the ATTACH of its .sql file.
type Create struct {
	sql    string
	tokens []token
	// body is the index of the first token after the name and the UUID.
	body int
	// Database and UUID are empty unless the statement gives them.
	Database, Name, UUID string
	Engine               string
	args                 []span
	// clause is the SETTINGS clause, keyword included; it is empty if there is none.
	clause   span
	settings []span
}

// span is a run of tokens.
type span struct{ from, to int }

// Parse reads a statement.
func Parse(sql string) (*Create, error) {
	tokens, err := lex(sql)
	if err != nil {
		return nil, err
	}
	for len(tokens) > 0 && tokens[len(tokens)-1].is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	c := &Create{sql: sql, tokens: tokens}
	if (!c.at(0).is("CREATE") && !c.at(0).is("ATTACH")) || !c.at(1).is("TABLE") {
		return nil, errors.New("it is not a CREATE TABLE statement")
	}
	c.body = 3
	if c.at(2).is("IF") && c.at(3).is("NOT") {
		c.body += 3
	}
	if c.at(c.body).is(".") {
		c.Database = c.at(c.body - 1).value()
		c.body += 2
	}
	c.Name = c.at(c.body - 1).value()
	if c.at(c.body).is("UUID") {
		c.UUID, c.body = c.at(c.body+1).value(), c.body+2
	}
	engine := c.find(c.body, "ENGINE") + 1
	if c.at(engine).is("=") {
		engine++
	}
	if !c.at(engine + 1).is("(") {
		return nil, errors.New("it has no ENGINE with arguments")
	}
	end := c.find(engine+2, ")")
	if end == len(tokens) {
		return nil, errors.New("its ENGINE's brackets do not match")
	}
	c.Engine, c.args = c.at(engine).text, c.split(span{engine + 2, end})
	return c, c.readSettings(end + 1)
}

func (c *Create) readSettings(from int) error {
	c.clause.from = min(c.find(from, "SETTINGS"), c.find(from, "COMMENT"))
	c.clause.to = c.clause.from
	if !c.at(c.clause.from).is("SETTINGS") {
		return nil
	}
	c.clause.to = c.find(c.clause.from, "COMMENT")
	c.settings = c.split(span{c.clause.from + 1, c.clause.to})
	if len(c.settings) == 0 || slices.ContainsFunc(c.settings, func(s span) bool {
		return s.to-s.from < 3 || !c.at(s.from+1).is("=")
	}) {
		return errors.New("its SETTINGS are not a list of name = value")
	}
	return nil
}

func (c *Create) at(i int) token {
	if i < len(c.tokens) {
		return c.tokens[i]
	}
	return token{kind: symbol}
}

// find returns the index of the first such token outside all brackets.
func (c *Create) find(from int, text string) int {
	for i := from; i < len(c.tokens); i++ {
		if c.tokens[i].depth == 0 && c.tokens[i].is(text) {
			return i
		}
	}
	return len(c.tokens)
}

func (c *Create) split(list span) []span {
	var items []span
	for i, from := list.from, list.from; i <= list.to; i++ {
		if i == list.to || (c.at(i).is(",") && c.at(i).depth == c.at(list.from).depth) {
			if i > from {
				items = append(items, span{from, i})
			}
			from = i + 1
		}
	}
	return items
}

func (c *Create) text(s span) string {
	if s.to <= s.from {
		return ""
	}
	return c.sql[c.tokens[s.from].start:c.tokens[s.to-1].end]
}

// canonical drops the prefix that every queue setting may be spelled with.
func canonical(name string) string { return strings.TrimPrefix(strings.ToLower(name), "s3queue_") }

func (c *Create) setting(name string) (span, bool) {
	for _, s := range c.settings {
		if canonical(c.at(s.from).value()) == name {
			return s, true
		}
	}
	return span{}, false
}

// Setting returns a setting's value without quotes, or "" if it is not given.
func (c *Create) Setting(name string) string {
	if s, found := c.setting(name); found {
		if s.to-s.from > 3 { // a sign or a fraction
			return c.spelled(span{s.from + 2, s.to})
		}
		return c.at(s.from + 2).value()
	}
	return ""
}

// SettingNames lists the settings that are given, without their prefix.
func (c *Create) SettingNames() (names []string) {
	for _, s := range c.settings {
		names = append(names, canonical(c.at(s.from).value()))
	}
	return names
}

// Literal returns a setting that is given, with its value as the statement spells it.
func (c *Create) Literal(name string) Setting {
	s, _ := c.setting(name)
	return Setting{name, c.text(span{s.from + 2, s.to})}
}

// Spelling is the name under which the statement gives a setting. A server
// rejects a table that has both spellings.
func (c *Create) Spelling(name string) string {
	if s, found := c.setting(name); found && strings.HasPrefix(strings.ToLower(c.at(s.from).value()), "s3queue_") {
		return "s3queue_" + name
	}
	return name
}

// Setting is a name without prefix and a value in SQL.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (c *Create) list(settings []Setting) string {
	items := make([]string, len(settings))
	for i, s := range settings {
		items[i] = c.Spelling(s.Name) + " = " + s.Value
	}
	return strings.Join(items, ", ")
}

// edit replaces the bytes from start to end.
type edit struct {
	start, end int
	text       string
}

func (c *Create) replace(s span, text string) edit {
	return edit{c.tokens[s.from].start, c.tokens[s.to-1].end, text}
}

func (c *Create) apply(edits []edit) string {
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var b strings.Builder
	at := 0
	for _, e := range edits {
		b.WriteString(c.sql[at:e.start] + e.text)
		at = e.end
	}
	return b.String() + c.sql[at:c.tokens[len(c.tokens)-1].end]
}

// Rewrite returns the statement under another name and with the given settings.
// Every other byte stays as it is.
func (c *Create) Rewrite(name string, settings []Setting) string {
	edits := []edit{{0, c.tokens[c.body-1].end, "CREATE TABLE " + name}}
	var added []Setting
	for _, s := range settings {
		if old, found := c.setting(s.Name); found {
			edits = append(edits, c.replace(span{old.from + 2, old.to}, s.Value))
		} else {
			added = append(added, s)
		}
	}
	if end := c.tokens[c.clause.to-1].end; len(added) > 0 && len(c.settings) > 0 {
		edits = append(edits, edit{end, end, ", " + c.list(added)})
	} else if len(added) > 0 {
		edits = append(edits, edit{end, end, " SETTINGS " + c.list(added)})
	}
	return c.apply(edits)
}

// Clone returns the statement by which a server copies the table itself,
// hidden secrets included.
func (c *Create) Clone(name, original string, settings []Setting) string {
	return "CREATE TABLE " + name + " AS " + original + " SETTINGS " + c.list(settings)
}

// Differences says how another table differs, apart from its name, its UUID
// and the settings to ignore.
func (c *Create) Differences(other *Create, ignore ...string) []string {
	before, after := c.parts(), other.parts()
	all := maps.Clone(before)
	maps.Copy(all, after)
	var out []string
	for _, part := range slices.Sorted(maps.Keys(all)) {
		if before[part] != after[part] && !slices.Contains(ignore, part) {
			out = append(out, fmt.Sprintf("%s was %.200s and is %.200s", part, cmp.Or(before[part], "not set"),
				cmp.Or(after[part], "not set")))
		}
	}
	return out
}

// EnginePart is the name that Differences gives to the engine with its arguments.
const EnginePart = "the engine"

func (c *Create) parts() map[string]string {
	engine := c.find(c.body, "ENGINE")
	parts := map[string]string{
		"the column list": c.text(span{c.body, engine}),
		EnginePart:        c.text(span{engine, c.clause.from}),
		"the comment":     c.text(span{c.clause.to, len(c.tokens)}),
	}
	for _, s := range c.settings {
		parts[canonical(c.at(s.from).value())] = c.text(span{s.from + 2, s.to})
	}
	return parts
}
