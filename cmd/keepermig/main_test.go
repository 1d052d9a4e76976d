package main

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestFlagsWorkAnywhere(t *testing.T) {
	for given, want := range map[string]string{
		"apply p.json --yes --through prune":          "apply --yes --through prune -- p.json",
		"--keeper a:1,b:2 plan --to aux migrate -o x": "plan migrate --keeper a:1,b:2 --to aux -o x",
		"--table apply inspect":                       "inspect --table apply",
		"status --format=json plan":                   "status --format=json -- plan",
		"audit -- --odd":                              "audit -- --odd",
		"help plan clean":                             "plan clean --help",
	} {
		if got := strings.Join(arrange(newApp(&terminal{}), strings.Fields("k "+given))[1:], " "); got != want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}

func TestEveryHelpHasAnExampleAndFits(t *testing.T) {
	var walk func(path []string, commands []*cli.Command)
	walk = func(path []string, commands []*cli.Command) {
		for _, c := range commands {
			var out strings.Builder
			app := newApp(&terminal{})
			app.Writer = &out
			if err := app.Run(append(path, c.Name, "--help")); err != nil || !strings.Contains(out.String(), "Example:") || !strings.Contains(out.String(), "2  bad usage") {
				t.Errorf("%s: %v\n%s", c.Name, err, &out)
			}
			for line := range strings.Lines(out.String()) {
				if len(line) > 101 {
					t.Errorf("%s: wider than 100 columns: %s", c.Name, line)
				}
			}
			walk(append(path, c.Name), c.Subcommands)
		}
	}
	walk([]string{"keepermig"}, newApp(&terminal{}).Commands)
}
