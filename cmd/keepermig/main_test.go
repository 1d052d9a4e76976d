package main

import (
	"strings"
	"testing"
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
