package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// File is SQL as people keep it in version control.
type File struct {
	// Queues are its statements that create a queue. Each is on one line, with no
	// comment and no ON CLUSTER, and has every secret in a string that Masked finds.
	Queues []*Create
	// Others counts its other statements.
	Others int
	// Changes are those of the others that alter, drop or rename some table.
	Changes []TableChange

	// used is the database of the last USE so far.
	used string
}

var queueEngines = []string{"S3Queue", "AzureQueue"}

// ParseFile reads a file's text, without the part that a migration tool runs to go back.
// Its errors quote none of the text but a placeholder's name.
func ParseFile(sql string) (File, error) {
	tokens, err := lex(upPart(sql))
	if err != nil {
		return File{}, err
	}
	var f File
	for len(tokens) > 0 {
		end := slices.IndexFunc(tokens, func(t token) bool { return t.is(";") })
		if end < 0 {
			end = len(tokens)
		}
		if err := f.add(tokens[:end]); err != nil {
			return File{}, err
		}
		tokens = tokens[min(end+1, len(tokens)):]
	}
	return f, nil
}

func (f *File) add(statement []token) error {
	if len(statement) == 0 {
		return nil
	}
	if len(statement) > 1 && statement[0].is("USE") {
		f.Others, f.used = f.Others+1, statement[1].value()
		return unfilledIn(statement)
	}
	sql := oneLine(plainHead(statement))
	create, err := Parse(sql)
	engine := slices.IndexFunc(queueEngines, func(name string) bool {
		return slices.ContainsFunc(statement, func(t token) bool { return t.depth == 0 && t.is(name) })
	})
	switch unfilled := unfilledIn(statement); {
	case engine < 0, err == nil && !strings.EqualFold(create.Engine, queueEngines[engine]), !createsTable(statement):
		f.Others++
		return f.addChanges(statement)
	case unfilled != nil:
		return unfilled
	case err != nil:
		return err
	case !utf8.ValidString(sql):
		return errors.New("its statement is not in UTF-8")
	}
	if create, err = create.respelled(queueEngines[engine]); err == nil {
		create.Database = cmp.Or(create.Database, f.used)
		f.Queues = append(f.Queues, create)
	}
	return err
}

func createsTable(statement []token) bool {
	head := plainHead(statement)
	return len(head) > 1 && (head[0].is("CREATE") || head[0].is("ATTACH")) && head[1].is("TABLE")
}

// plainHead removes OR REPLACE and ON CLUSTER, which say how to create the table and not what the table is.
func plainHead(tokens []token) []token {
	tokens = slices.Clone(tokens)
	switch {
	case len(tokens) > 3 && tokens[0].is("CREATE") && tokens[1].is("OR") && tokens[2].is("REPLACE"):
		tokens = slices.Delete(tokens, 1, 3)
	case tokens[0].is("REPLACE"):
		tokens[0].text = "CREATE"
	}
	for i := 0; i+2 < len(tokens) && !tokens[i].is("("); i++ {
		if !tokens[i].is("ON") || !tokens[i+1].is("CLUSTER") {
			continue
		}
		end := slices.IndexFunc(tokens[i+3:], func(t token) bool {
			return t.is("(") || t.is("UUID") || t.is("ENGINE") || t.is("AS")
		})
		if end >= 0 {
			return slices.Delete(tokens, i, i+3+end)
		}
	}
	return tokens
}

// oneLine puts a single space wherever there was a gap.
func oneLine(tokens []token) string {
	var b strings.Builder
	for i, t := range tokens {
		if i > 0 && tokens[i-1].end < t.start && !tokens[i-1].is("(") && !t.is(")") && !t.is(",") {
			b.WriteByte(' ')
		}
		b.WriteString(t.text)
	}
	return b.String()
}

// respelled gives the engine and the settings the letter case that a server demands, and makes a string of each
// argument.
func (c *Create) respelled(engine string) (*Create, error) {
	if len(c.args) == 0 {
		return nil, errors.New("its ENGINE has no arguments")
	}
	at := c.args[0].from - 2
	edits := []edit{c.replace(span{at, at + 1}, engine)}
	for i, arg := range c.args {
		value := arg
		if c.argumentName(arg) != "" {
			value.from += 2
		}
		switch t := c.at(value.from); {
		case !c.isPlain(value):
			return nil, fmt.Errorf("its engine argument %d is not a plain string in 'single quotes'", i+1)
		case i > 0 && value.to-value.from == 1 && t.kind != stringLiteral && !isNumber(t.text):
			edits = append(edits, c.replace(value, String(t.value())))
		}
	}
	for _, s := range c.settings {
		name := strings.ToLower(c.at(s.from).value())
		if t := c.at(s.from + 2); !c.isOneValue(span{s.from + 2, s.to}) ||
			(t.kind != stringLiteral && secretName.MatchString(name)) {
			return nil, errors.New(
				"a value in its SETTINGS is not a number or a string in 'single quotes', or a comma is missing")
		}
		edits = append(edits, c.replace(span{s.from, s.from + 1}, name))
		if slices.Contains([]string{"mode", "after_processing"}, canonical(name)) {
			edits = append(edits, c.replace(span{s.from + 2, s.to}, String(strings.ToLower(c.at(s.from+2).value()))))
		}
	}
	return Parse(c.apply(edits))
}

// isOneValue reports whether a span is one token, or a number with a sign or a fraction.
func (c *Create) isOneValue(s span) bool {
	_, err := strconv.ParseFloat(c.text(s), 64)
	return s.to-s.from == 1 || err == nil
}

func isNumber(word string) bool {
	return len(word) < 10 &&
		(strings.Trim(word, "0123456789") == "" || strings.EqualFold(word, "true") || strings.EqualFold(word, "false"))
}

// isPlain reports whether a value is one token, or a call such as headers('a' = 'b') whose values are all strings. Any
// other expression could hold a secret in a place where Masked would not find it.
func (c *Create) isPlain(value span) bool {
	first := c.at(value.from)
	if value.to-value.from == 1 {
		return first.kind != symbol && (first.kind != word || utf8.RuneCountInString(first.text) == len(first.text))
	}
	for i := value.from + 1; i < value.to; i++ {
		t := c.at(i)
		punctuation := t.is("(") || t.is(")") || t.is(",") || t.is("=")
		if !punctuation && t.kind != stringLiteral && (t.kind != word || !c.at(i+1).is("=")) {
			return false
		}
	}
	return first.kind == word && c.at(value.from+1).is("(")
}

// Of returns the file's statement that creates a table. A statement from a server's own .sql file has _ for a name, and
// matches any table.
func (f File) Of(database, table string) (*Create, error) {
	var found []*Create
	var others []string
	for _, c := range f.Queues {
		named := strings.EqualFold(c.Name, table) && (c.Database == "" || strings.EqualFold(c.Database, database))
		if named || c.Name == "_" {
			found = append(found, c)
		} else {
			others = append(others, strings.TrimPrefix(c.Database+"."+c.Name, "."))
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("it creates %s.%s %d times; keep only the new statement", database, table, len(found))
	case len(others) > 0:
		return nil, fmt.Errorf("it creates %.100s, and not %s.%s; check --table", others[0], database, table)
	}
	return nil,
		errors.New("it has no CREATE TABLE with ENGINE = S3Queue or AzureQueue; give the table's whole new statement")
}

// Same reports whether two statements define one table, apart from their names, their layout and their secrets.
func (c *Create) Same(other *Create) bool {
	mine, errMine := Parse(c.Masked())
	theirs, errTheirs := Parse(other.Masked())
	return errMine == nil && errTheirs == nil &&
		slices.EqualFunc(mine.tokens[mine.body:], theirs.tokens[theirs.body:], func(a, b token) bool {
			return a.value() == b.value() || (a.depth == 0 && a.kind == word && b.is(a.text))
		})
}
