package tests

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	pretty "github.com/jedib0t/go-pretty/v6/text"

	"github.com/keepermig/keepermig/tests/lab"
)

// fitsTerminal runs the program on a terminal, demands that no line is wider, and returns what is left on the screen.
func (o *operator) fitsTerminal(width int, args ...string) (screen string) {
	o.Helper()
	cmd := exec.CommandContext(o.Context(), binary, args...)
	cmd.Dir, cmd.Env = o.dir, o.env
	terminal := must(pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: uint16(width)}))(o.T)
	defer terminal.Close()
	// Reading ends with an error once the program has.
	output, _ := io.ReadAll(terminal)
	_ = cmd.Wait()
	o.search("the terminal", output)
	for line := range strings.Lines(strings.ReplaceAll(pretty.StripEscape(string(output)), "\r\n", "\n")) {
		redrawn := strings.Split(strings.TrimSuffix(line, "\n"), "\r")
		for _, drawn := range redrawn {
			// A name or a string in SQL cannot be broken.
			isOneToken := !strings.Contains(drawn, " ") && strings.ContainsAny(drawn, "'`")
			if pretty.StringWidth(drawn) > width && !isOneToken {
				o.Errorf("%v is wider than %d columns:\n%s", args, width, drawn)
			}
		}
		screen += redrawn[len(redrawn)-1] + "\n"
	}
	return screen
}

func TestEveryCommandFitsTheTerminalAndItsHintsCanBePasted(t *testing.T) {
	o := onShared(t)
	q := o.idle(lab.QueueSpec{Table: "page_views_of_the_customer_portal_in_europe"})
	const badKey = "in/日本語/year=2026/month=12/day=01/a file that the writer has cut short.csv"
	noError(t, q.Store.Put(q.Bucket, badKey, []byte("x,not a number\n")))
	table := []string{"--table", q.Name()}
	o.eventually(func() error {
		if o.inspect(table...).Queues[0].Failed == 0 {
			return io.ErrNoProgress
		}
		return nil
	})
	o.contains(o.ok("files", "--table", q.Name(), "--state", "failed"), badKey)

	for _, width := range []int{80, 50} {
		for _, command := range [][]string{{"inspect"}, {"lag"}, {"files"}, {"why", badKey}, {"plan", "retry"}} {
			screen := o.fitsTerminal(width, append(command, table...)...)
			for _, hint := range printedCommand.FindAllString(screen, -1) {
				if output, err := o.shell(o.dir, hint, o.env); err != nil {
					t.Errorf("%s\n%v: %s", hint, err, output)
				}
			}
		}
		for _, command := range []string{
			"diagnose --since 1w --no-listing", "plan migrate --to aux: -o move.json --table " + q.Name(),
			"apply move.json --dry-run", "apply move.json --yes", "status move.json", "rollback move.json --yes",
			"audit move.json", "plan migrate --to axu --all", "apply --help",
		} {
			o.fitsTerminal(width, strings.Fields(command)...)
		}
		o.contains(o.ok("audit", planFile), "swap ended: ok", "rollback")
	}
	o.contains(o.fitsTerminal(80, "why", "--table", q.Name(), badKey), "keepermig plan retry")
	o.fails(2, "(did you mean aux?)", "plan", "migrate", "--table", q.Name(), "--to", "axu")
	for _, command := range []string{"inspect", "lag", "files"} {
		o.fails(2, "(did you mean "+q.Name()+"?)", command, "--table", strings.Replace(q.Name(), "views", "veiws", 1))
	}
	o.contains(o.ok("plan", "migrate", "--table", q.Name(), "--to", "aux:/elsewhere"), "to aux:/elsewhere")
}
