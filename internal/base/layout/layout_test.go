package layout

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/text"
)

func written(width int, write func(*Page)) string {
	p := &Page{Width: width}
	write(p)
	return p.String()
}

func TestHintEndsALineWithEachCommand(t *testing.T) {
	hint := text.Hintf("Undo it with %s, then see %s.", text.Keepermig("rollback 'a; b.json'"),
		text.Keepermig("inspect"))
	for width, want := range map[int]string{
		0:  "-> Undo it with keepermig rollback 'a; b.json'\n   then see keepermig inspect\n",
		40: "-> Undo it with\n   keepermig rollback 'a; b.json'\n   then see keepermig inspect\n",
		30: "-> Undo it with\n   keepermig rollback \\\n     'a; b.json'\n   then see keepermig inspect\n",
	} {
		if got := written(width, func(p *Page) { p.Hint("-> ", hint) }); got != want {
			t.Errorf("at %d columns:\n%s", width, got)
		}
	}
}

func TestOnlyAHintsOwnCommandsEndALine(t *testing.T) {
	hint := text.Hintf("%s has failed, so see %s, or %s.", "keepermig apply x", text.Keepermig("lag"),
		text.Keepermig("lag --table t"))
	const want = "keepermig apply x has failed, so see keepermig lag\nor keepermig lag --table t\n"
	if got := written(0, func(p *Page) { p.Hint("", hint) }); got != want {
		t.Error(got)
	}
}

func TestShellGetsTheSameWordsAtAnyWidth(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune(`abc/. ,;'"\$*=日`+"\n\x1b")
	script, want := "keepermig() { printf '%s\\0' \"$@\"; }\n", []string{}
	for range 300 {
		command := "keepermig why"
		want = append(want, "why")
		for range 1 + random.IntN(4) {
			word, kinds := "", 4+random.IntN(len(letters)-3)
			for range 1 + random.IntN(90) {
				word += string(letters[random.IntN(kinds)])
			}
			command, want = command+" "+text.Shell(word), append(want, word)
		}
		script += written(20+random.IntN(80), func(p *Page) { p.Hint("  ", text.Hintf("%s.", text.Command(command))) })
	}
	shell := exec.Command("bash")
	shell.Stdin = strings.NewReader(script)
	output, err := shell.CombinedOutput()
	got := strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("%v: the shell got other words from:\n%s", err, script)
	}
}

func TestLongWordsFit(t *testing.T) {
	long := strings.Repeat("日本/x y", 30)
	for width := 20; width < 100; width++ {
		for line := range strings.Lines(written(width, func(p *Page) {
			p.Paragraph("  a label that is rather long: ", strings.ReplaceAll(long, " ", ""))
			p.Hint("next: ", text.Keepermig("why "+text.Shell(long)).Hint())
			p.Table([][]string{{"QUEUE", "STATE"}, {long, long}})
		})) {
			if columns(strings.TrimSuffix(line, "\n")) > width {
				t.Fatalf("wider than %d: %s", width, line)
			}
		}
	}
}

func TestStatementIsBrokenOnlyOutsideItsQuotes(t *testing.T) {
	got := written(30, func(p *Page) { p.Statement("  ", "SELECT `a  b` FROM t WHERE x = 'it\\'s  long' AND y") })
	if want := "  SELECT `a  b` FROM t WHERE x\n    = 'it\\'s  long' AND y\n"; got != want {
		t.Error(got)
	}
}

func TestTableGivesWayByNamesAndThenByCells(t *testing.T) {
	rows := [][]string{{"QUEUE", "STATE", "UNREAD"}, {"d.q", "current", "0"}, {"logs.日本語のログ", "behind", "1,200"}}
	for width, want := range map[int]string{
		0:  "QUEUE              STATE    UNREAD\nd.q                current       0\nlogs.日本語のログ  behind    1,200\n",
		30: "QUEUE  STATE    UNREAD\nd.q    current       0\nlogs.日本語のログ\n       behind    1,200\n",
		16: "d.q\n  state: current\n  unread: 0\nlogs.日本語のロ\nグ\n  state: behind\n  unread: 1,200\n",
	} {
		if got := written(width, func(p *Page) { p.Table(rows) }); got != want {
			t.Errorf("at %d columns:\n%s", width, got)
		}
	}
}

func TestPipeGetsEveryByteAndNoEscape(t *testing.T) {
	words := strings.Repeat("two  spaces ", 40) + "\x1b[2J"
	got := written(0, func(p *Page) { p.Paragraph("> ", words) })
	if want := "> " + strings.ReplaceAll(words, "\x1b", `\x1b`) + "\n"; got != want {
		t.Error(got)
	}
}
