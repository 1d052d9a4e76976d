// Package ddl reads a queue's CREATE statement just far enough to change single tokens in it, and builds every
// statement that keepermig runs. A full SQL parser would have to reproduce all the syntax that it does not understand,
// whereas editing tokens leaves the rest as it is.
//
// It imports nothing of keepermig.
package ddl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxSize bounds a statement's bytes, maxTokens its words and signs, and maxNesting its brackets.
const (
	MaxSize    = 4_000_000
	maxTokens  = 400_000
	maxNesting = 200
)

type tokenKind int

const (
	word tokenKind = iota
	quotedName
	stringLiteral
	symbol
)

type token struct {
	kind tokenKind
	// start and end are offsets in the statement; depth counts enclosing brackets.
	start, end, depth int
	text              string
}

func (t token) is(s string) bool {
	return (t.kind == word || t.kind == symbol) && strings.EqualFold(t.text, s)
}

func lex(sql string) ([]token, error) {
	if len(sql) > MaxSize {
		return nil, fmt.Errorf("the statement is longer than %d bytes", MaxSize)
	}
	tokens := make([]token, 0, min(len(sql)/4, 1024))
	depth := 0
	for at := 0; at < len(sql); {
		size, kind, skip := scan(sql[at:])
		if size == 0 {
			return nil, errors.New("a quote or comment is not closed")
		}
		t := token{kind: kind, start: at, end: at + size, text: sql[at : at+size]}
		at += size
		if skip {
			continue
		}
		if t.text[0] < ' ' {
			return nil, errors.New("it holds a control character, such as a terminal's colour code")
		}
		if t.is(")") || t.is("]") {
			depth--
		}
		t.depth = depth
		if t.is("(") || t.is("[") {
			depth++
		}
		if depth < 0 || depth > maxNesting {
			return nil, fmt.Errorf("brackets do not match or nest deeper than %d", maxNesting)
		}
		if len(tokens) == maxTokens {
			return nil, fmt.Errorf("it has more than %d words and signs", maxTokens)
		}
		tokens = append(tokens, t)
	}
	if depth != 0 {
		return nil, errors.New("a bracket is not closed")
	}
	return tokens, nil
}

// scan measures the token that s starts with; zero means that it never ends.
func scan(s string) (size int, kind tokenKind, skip bool) {
	switch c := s[0]; {
	case c == ' ' || (c >= '\t' && c <= '\r'):
		return 1, symbol, true
	case c >= utf8.RuneSelf && spaceLength(s) > 0:
		return spaceLength(s), symbol, true
	case strings.HasPrefix(s, "--"), strings.HasPrefix(s, "//"), c == '#':
		if end := strings.IndexAny(s, "\r\n"); end >= 0 {
			return end, symbol, true
		}
		return len(s), symbol, true
	case strings.HasPrefix(s, "/*"):
		return commentLength(s), symbol, true
	case c == '\'':
		return quotedLength(s), stringLiteral, false
	case c == '`' || c == '"':
		return quotedLength(s), quotedName, false
	case isWordByte(c):
		for size < len(s) && isWordByte(s[size]) && (s[size] < utf8.RuneSelf || spaceLength(s[size:]) == 0) {
			size++
		}
		return size, word, false
	}
	return 1, symbol, false
}

// spaceLength returns the length of the Unicode space that s starts with, or zero. Web pages and editors leave such
// spaces in SQL, and the server ignores them too.
func spaceLength(s string) int {
	const zeroWidth, byteOrderMark = '\u200B', '\uFEFF'
	if r, size := utf8.DecodeRuneInString(s); unicode.IsSpace(r) || r == zeroWidth || r == byteOrderMark {
		return size
	}
	return 0
}

// commentLength returns the length of the /* comment that s starts with, nested comments included, or zero if it never
// ends.
func commentLength(s string) int {
	depth := 0
	for i := 0; i+1 < len(s); i++ {
		switch s[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
		}
		if depth == 0 {
			return i + 1
		}
	}
	return 0
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || (c >= '0' && c <= '9') || (c|0x20 >= 'a' && c|0x20 <= 'z')
}

func quotedLength(s string) int {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\', s[i] == s[0] && i+1 < len(s) && s[i+1] == s[0]:
			i++
		case s[i] == s[0]:
			return i + 1
		}
	}
	return 0
}

// value is the token without quotes and escapes.
func (t token) value() string {
	if t.kind != stringLiteral && t.kind != quotedName {
		return t.text
	}
	var b strings.Builder
	s := t.text[1 : len(t.text)-1]
	for i := 0; i < len(s); i++ {
		c := s[i]
		switch c {
		case t.text[0]:
			i++
		case '\\':
			i++
			c = s[i]
			if at := strings.IndexByte("abfnrtv0e", c); at >= 0 {
				c = "\a\b\f\n\r\t\v\x00\x1b"[at]
			} else if n, err := strconv.ParseUint(s[i+1:min(i+3, len(s))], 16, 8); c == 'x' && err == nil {
				c, i = byte(n), i+2
			} else if !strings.ContainsRune("\\'\"`/=", rune(c)) {
				b.WriteByte('\\')
			}
		}
		b.WriteByte(c)
	}
	return b.String()
}

func quote(s string, mark byte) string {
	b := []byte{mark}
	for i := range len(s) {
		switch c := s[i]; {
		case c == mark || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c == 0x7f:
			b = fmt.Appendf(b, `\x%02X`, c)
		default:
			b = append(b, c)
		}
	}
	return string(append(b, mark))
}

// String is s as a string literal.
func String(s string) string { return quote(s, '\'') }

// Strings is a list of literals in brackets, for IN.
func Strings(list []string) string {
	literals := make([]string, len(list))
	for i, s := range list {
		literals[i] = String(s)
	}
	return "(" + strings.Join(literals, ", ") + ")"
}

// Identifier is a quoted name.
func Identifier(name string) string { return quote(name, '`') }

// Name is a table's quoted name.
func Name(database, table string) string { return Identifier(database) + "." + Identifier(table) }

// ListBytes bounds the texts in one list, so that a query with two such lists stays under a server's 256 KiB.
const ListBytes = 100_000

// Lists cuts texts into lists of at most ListBytes each, as Strings writes them.
func Lists(texts []string) (lists [][]string) {
	from, size := 0, 0
	for i, s := range texts {
		own := len(String(s) + ", ")
		if size += own; size > ListBytes && i > from {
			lists, from, size = append(lists, texts[from:i]), i, own
		}
	}
	if from < len(texts) {
		lists = append(lists, texts[from:])
	}
	return lists
}

// LongList returns a subquery for IN, given literals separated by commas. With a plain list, ClickHouse 26.7 takes six
// times the memory, about 5 kB an element.
func LongList(literals string) string { return "(SELECT arrayJoin([" + literals + "]))" }

// ManyStrings is Strings as a LongList.
func ManyStrings(list []string) string {
	literals := Strings(list)
	return LongList(literals[1 : len(literals)-1])
}
