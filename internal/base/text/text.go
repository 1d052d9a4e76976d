// Package text formats values for people and reads what they type. It keeps what comes from a
// cluster from acting on their terminal or shell. It imports nothing of keepermig.
package text

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Joined puts the parts of a joined error on one line.
func Joined(err error) Hint {
	return Hint{Text: strings.ReplaceAll(err.Error(), "\n", "; "), Commands: CommandsIn(err)}
}

// Line escapes control characters, line breaks too, and bytes that are not UTF-8.
func Line(s string) string {
	var b strings.Builder
	for i, r := range s {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(s[i:], "\uFFFD"):
			fmt.Fprintf(&b, `\x%02x`, s[i])
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// shellSafe matches the words that need no quotes. Such a word does not start with =, which zsh expands, and does not
// end in a character that could be mistaken for the punctuation of the sentence around it.
var shellSafe = regexp.MustCompile(`^[\w@%+:,./-]([\w@%+=:,./-]*[\w@%+=/-])?$`)

// Shell quotes a word of a command that the reader may paste.
func Shell(word string) string {
	switch {
	case shellSafe.MatchString(word) && word != "." && word != ",":
		return word
	case Line(word) != word:
		return "$'" + Line(strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(word)) + "'"
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

var sqlSafe = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// SQLName is a table's name in a statement that the reader may paste. It is quoted only where it must be.
func SQLName(database, table string) string {
	return SQLIdentifier(database) + "." + SQLIdentifier(table)
}

// SQLIdentifier is SQLName for a single name.
func SQLIdentifier(name string) string {
	if sqlSafe.MatchString(name) {
		return name
	}
	return "`" + strings.NewReplacer(`\`, `\\`, "`", "\\`").Replace(name) + "`"
}

// Number groups thousands.
func Number[T int | int64](n T) string { return humanize.Comma(int64(n)) }

// Count gives a number with its noun, which must form its plural with s.
func Count[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Some lists the first of several names, and counts the rest.
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + " and " + Number(len(names)-most) + " more"
}

// Bytes gives a size in decimal units.
func Bytes(n int64) string { return humanize.Bytes(uint64(max(0, n))) }

// Time gives an instant in UTC.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// Duration rounds to what a reader cares about.
func Duration(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%.0f days", d.Hours()/24)
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}

// Without takes names out of a message, so that messages about different things can be compared.
func Without(message string, names []string) string {
	// The longest goes first, since one name may be part of another.
	for _, name := range slices.SortedFunc(slices.Values(names), func(a, b string) int { return len(b) - len(a) }) {
		message = strings.ReplaceAll(message, name, "")
	}
	return message
}
