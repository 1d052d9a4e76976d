package layout

import (
	"regexp"
	"strings"

	"github.com/keepermig/keepermig/internal/base/text"
)

// A word ends at a space outside its quotes.
const shellWord = `(?:\$'(?:\\.|[^'\\])*'|'[^']*'|"[^"]*"|\\.|\S)+`

var (
	shellWords = regexp.MustCompile(shellWord)
	sqlWords   = regexp.MustCompile(`(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|` + "`(?:\\\\.|[^`\\\\])*`" + `|\S)+`)
)

// cutCommand splits a text around the first of some commands, and drops the full stop, comma or semicolon after that
// command.
func cutCommand(words string, commands []text.Command) (before, command, after string) {
	before = words
	for _, candidate := range commands {
		// One command may begin with another.
		head, tail, found := strings.Cut(words, string(candidate))
		if found && (len(head) < len(before) || (head == before && len(candidate) > len(command))) {
			before, command, after = head, string(candidate), strings.TrimLeft(tail, ".,; ")
		}
	}
	return before, command, after
}

// Hint is Paragraph for words that may hold commands. Each command ends its line, so that it can be pasted.
func (p *Page) Hint(label string, hint text.Hint) {
	for hint = hint.Edited(text.Line); !hint.IsZero(); label = p.indentAfter(label) {
		var before, command string
		before, command, hint.Text = cutCommand(hint.Text, hint.Commands)
		switch {
		case command == "":
			p.Paragraph(label, before)
		case before == "" || p.fits(label+before+command):
			p.Command(label+before, command)
		default:
			p.Paragraph(label, before)
			p.Command(p.indentAfter(label), command)
		}
	}
}

// continued ends a line of a command that goes on.
const continued = ` \`

// Command writes a shell command, and breaks it with backslashes.
func (p *Page) Command(label, command string) {
	command = text.Line(command)
	if p.fits(label + command) {
		p.WriteString(label + command + "\n")
		return
	}
	line := p.beginCode(label)
	indent := strings.Repeat(" ", len(line)+2)
	for i, word := range withFlagsJoined(shellWords.FindAllString(command, -1), p.Width-len(indent+continued)) {
		switch {
		case i == 0:
		case p.fits(line + " " + word + continued):
			line += " "
		default:
			p.WriteString(line + continued + "\n")
			line = indent
		}
		line = p.breakWord(line, word)
	}
	p.WriteString(line + "\n")
}

// beginCode returns how the first line starts. A label that leaves too little room gets a line of its own.
func (p *Page) beginCode(label string) string {
	indent := p.indentAfter(label)
	if len(indent) == columns(label) {
		return label
	}
	if strings.TrimSpace(label) != "" {
		p.Paragraph("", label)
	}
	return indent
}

// withFlagsJoined keeps a flag on the line of its value, if there is room for both.
func withFlagsJoined(words []string, room int) (joined []string) {
	for i, word := range words {
		isValue := i > 0 && strings.HasPrefix(words[i-1], "-") && !strings.HasPrefix(word, "-")
		if isValue && columns(words[i-1]+" "+word) <= room {
			joined[len(joined)-1] += " " + word
		} else {
			joined = append(joined, word)
		}
	}
	return joined
}

// breakWord adds a word to a line, and returns the last line. A word that is too long continues in the first column of
// the next line, since the shell would take an indent for the end of the word.
func (p *Page) breakWord(line, word string) string {
	if p.fits(line+word+continued) || strings.ContainsAny(word, `"\`) {
		return line + word
	}
	quoted := false
	for _, r := range word {
		switch full := !p.fits(line + string(r) + `'` + continued); {
		case full && quoted:
			p.WriteString(line + "'\\\n")
			line = "'"
		case full:
			p.WriteString(line + "\\\n")
			line = ""
		}
		line += string(r)
		quoted = quoted != (r == '\'')
	}
	return line
}

// Statement writes SQL, and breaks it only outside its quotes. A longer string is left to the terminal.
func (p *Page) Statement(label, sql string) {
	sql = text.Line(sql)
	if p.fits(label + sql) {
		p.WriteString(label + sql + "\n")
		return
	}
	line := p.beginCode(label)
	indent := strings.Repeat(" ", len(line)+2)
	for i, word := range sqlWords.FindAllString(sql, -1) {
		switch {
		case i == 0:
			line += word
		case p.fits(line + " " + word):
			line += " " + word
		default:
			p.WriteString(line + "\n")
			line = indent[:max(0, min(len(indent), p.Width-columns(word)))] + word
		}
	}
	p.WriteString(line + "\n")
}
