//go:build failpoints

package simulator

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite what the stories in testdata tell")

func tell(t *testing.T, name, script string) string {
	h, err := Parse(script)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	told, err := h.Play(Guards{})
	if err != nil {
		t.Errorf("%s: %v\n%s", name, err, told)
	}
	if without, isGuard := guards[name]; isGuard {
		without.NoDryRuns = true
		if _, err = h.Play(without); err == nil {
			t.Errorf("%s breaks nothing without its guard", name)
		} else {
			told += dashes + "Without the guard: " + strings.SplitN(err.Error(), ":", 2)[0] + "\n"
		}
	}
	return script + dashes + told
}

// writeStory finds a guard's story another seed if it needs one, since a change to the protocol shifts what happens
// when.
func writeStory(t *testing.T, name, script string) {
	without, isGuard := guards[name]
	if h, err := Parse(script); err == nil && isGuard {
		before := fmt.Sprint(" seed ", h.Setup.Seed, " ")
		without.NoDryRuns = true
		h.Reseed(without, 2000)
		script = strings.Replace(script, before, fmt.Sprint(" seed ", h.Setup.Seed, " "), 1)
	}
	if err := os.WriteFile("testdata/"+name+".txt", []byte(tell(t, name, script)), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestStories(t *testing.T) {
	if len(stories(t)) == 0 {
		t.Fatal("there is no story")
	}
	for _, name := range stories(t) {
		want, err := os.ReadFile("testdata/" + name + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		script, _, _ := strings.Cut(string(want), dashes)
		if *update {
			writeStory(t, name, script)
		} else if got := tell(t, name, script); got != string(want) {
			t.Errorf("%s goes differently; if that is right, run this with -update:\n%s", name, got)
		}
	}
}
