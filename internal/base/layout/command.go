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
	ourCommand = regexp.MustCompile(
		`(?:^| )(keepermig (?:--help|apply|audit|backup|diagnose|files|inspect|lag|plan|rollback|status|watch|why))\b`)
)

// cutCommand finds the first of our commands in a hint. It ends with the hint, or at a stop, a comma or a semicolon.
func cutCommand(hint string) (before, command, after string) {
	found := ourCommand.FindStringSubmatchIndex(hint)
	if found == nil {
		return hint, "", ""
	}
	before, command = hint[:found[2]], hint[found[2]:]
	for _, word := range shellWords.FindAllStringIndex(command, -1) {
		if end := word[1]; strings.ContainsRune(".,;", rune(command[end-1])) {
			return before, command[:end-1], strings.TrimSpace(command[end:])
		}
	}
	return before, command, ""
}

// Hint is Paragraph for words that may hold commands. Each of those ends its line, so that it can be pasted.
func (p *Page) Hint(label, hint string) {
	for hint = text.Line(hint); hint != ""; label = p.indentAfter(label) {
		var before, command string
		before, command, hint = cutCommand(hint)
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

// breakWord adds a word to a line, and returns the last line. One that is too long
// goes on in the first column, since the shell would end it at an indent.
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
