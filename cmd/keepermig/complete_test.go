package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestBashCompletesAFlagsFixedValues(t *testing.T) {
	for typed, want := range map[string]string{
		`lag --format ""`:             "table json prometheus",
		`apply move.json --through p`: "prepare prune",
		`plan clean --only orph`:      "orphan-tree",
		`plan migrate --log-format j`: "json",
		`plan repair --downstream ""`: "feed skip",
		`plan mig`:                    "migrate",
	} {
		output, err := exec.Command("bash", "-c", `eval "$(keepermig generate bash)"; COMP_WORDS=(keepermig `+typed+
			`); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _keepermig; echo "${COMPREPLY[*]}"`).CombinedOutput()
		if got := strings.TrimSpace(string(output)); err != nil || got != want {
			t.Errorf("%s: got %q, want %q: %v", typed, got, want, err)
		}
	}
}
