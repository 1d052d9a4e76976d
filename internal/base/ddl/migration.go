package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file reads SQL as goose, dbmate, sql-migrate and golang-migrate keep it.

var (
	sectionMark = regexp.MustCompile(`(?i)^\s*--\s*(?:\+goose\s+|\+migrate\s+|migrate:\s*)(up|down|statementend)\b`)
	// placeholder matches ${NAME}, ${NAME:-default}, {{ name }} and {{ .Name | filter }}, up to the end of the name.
	placeholder = regexp.MustCompile(`\$\{[A-Za-z_]\w*[}:-]|\{\{-?\s*\.?[A-Za-z_][\w.]*\s*(?:-?\}\}|[|( ])`)
)

// upPart blanks the lines of every Down section, so that the other lines keep their numbers.
func upPart(sql string) string {
	var up strings.Builder
	isDown := false
	for line := range strings.Lines(sql) {
		mark := sectionMark.FindStringSubmatch(line)
		switch {
		case mark != nil: // it ends a statement too
			if !strings.EqualFold(mark[1], "statementend") {
				isDown = strings.EqualFold(mark[1], "down")
			}
			up.WriteString(";\n")
		case isDown:
			up.WriteString("\n")
		default:
			up.WriteString(line)
		}
	}
	return up.String()
}

// ErrUnfilled ends the error for a placeholder.
var ErrUnfilled = errors.New("which is not filled in; fill it in first, as your deployment does")

// unfilledIn returns an error that names the first placeholder among some tokens, if there is one.
func unfilledIn(tokens []token) error {
	blank := placeholder.FindString(oneLine(tokens))
	if blank == "" {
		return nil
	}
	name := strings.Trim(blank, "${}:-|( ")
	if strings.HasPrefix(blank, "$") {
		name = "${" + name + "}"
	} else {
		name = "{{ " + name + " }}"
	}
	return fmt.Errorf("it has the placeholder %s, %w", name, ErrUnfilled)
}

// TableChange is a statement that changes a table after its CREATE. Database is empty if the statement names none.
type TableChange struct {
	Database, Name string
	// Drops is set for a DROP, and Settings for an ALTER that only modifies settings whose values are no secrets.
	// With neither, the statement does something else to the table.
	Drops    bool
	Settings []Setting
	// QueuesBefore is how many of its file's Queues are created before it.
	QueuesBefore int
}

// afterName are the words that can end the name of the table in an ALTER or a DROP.
var afterName = []string{"ON", "ADD", "DROP", "MODIFY", "RESET", "RENAME", "UPDATE", "DELETE"}

// addChanges fails on a placeholder in a table's name, since the statement could then be about any queue.
func (f *File) addChanges(statement []token) error {
	for _, change := range changesIn(statement) {
		nameEnd := slices.IndexFunc(statement[1:], func(t token) bool { return slices.ContainsFunc(afterName, t.is) })
		if nameEnd < 0 {
			nameEnd = len(statement) - 1
		}
		if err := unfilledIn(statement[:nameEnd+1]); err != nil {
			return err
		}
		change.Database, change.QueuesBefore = cmp.Or(change.Database, f.used), len(f.Queues)
		f.Changes = append(f.Changes, change)
	}
	return nil
}

// changesIn returns a TableChange for each table that an ALTER, DROP, RENAME or EXCHANGE names.
func changesIn(statement []token) (changes []TableChange) {
	verb := statement[0]
	if len(statement) < 3 || !slices.ContainsFunc([]string{"ALTER", "DROP", "RENAME", "EXCHANGE"}, verb.is) ||
		(!statement[1].is("TABLE") && !statement[1].is("TABLES")) {
		return nil
	}
	for rest := statement[2:]; len(rest) > 0; rest = rest[1:] {
		if len(rest) > 2 && rest[0].is("IF") {
			rest = rest[2:]
		}
		change := TableChange{Name: rest[0].value(), Drops: verb.is("DROP")}
		if rest = rest[1:]; len(rest) > 1 && rest[0].is(".") {
			change.Database, change.Name, rest = change.Name, rest[1].value(), rest[2:]
		}
		if verb.is("ALTER") {
			change.Settings = modifiedSettings(rest)
			return []TableChange{change}
		}
		if changes = append(changes, change); len(rest) == 0 ||
			!slices.ContainsFunc([]string{",", "TO", "AND"}, rest[0].is) {
			break
		}
	}
	return changes
}

// modifiedSettings returns the settings of an ALTER ... MODIFY SETTING, given the tokens after the table's name. It
// returns nil for any other ALTER, and if a value is a secret or has a placeholder.
func modifiedSettings(rest []token) (settings []Setting) {
	if len(rest) > 3 && rest[0].is("ON") {
		rest = rest[3:]
	}
	if len(rest) < 2 || !rest[0].is("MODIFY") || !rest[1].is("SETTING") {
		return nil
	}
	for one := range slices.Chunk(rest[2:], len("a=1,")) {
		if len(one) < 3 || !one[1].is("=") || (len(one) > 3 && !one[3].is(",")) ||
			secretName.MatchString(one[0].value()) || maskAddress(one[2].text) != one[2].text ||
			placeholder.MatchString(one[2].text) {
			return nil
		}
		settings = append(settings, Setting{canonical(strings.ToLower(one[0].value())), one[2].text})
	}
	return settings
}

// With returns the statement with some settings added or replaced.
func (c *Create) With(settings []Setting) (*Create, error) {
	if len(settings) == 0 {
		return c, nil
	}
	name := Identifier(c.Name)
	if c.Database != "" {
		name = Name(c.Database, c.Name)
	}
	return Parse(c.Rewrite(name, settings))
}
