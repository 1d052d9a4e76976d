package live

import (
	"os/exec"
	"testing"
)

func TestProcessIDCountsOnlyAmongTheSameProcesses(t *testing.T) {
	ended := exec.CommandContext(t.Context(), "true")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	ours := owner{Host: "pod", PIDSpace: "one"}
	for space, want := range map[string]bool{"one": true, "another container's": false, "": false} {
		if got := ours.hasSeenDie(owner{Host: "pod", PID: ended.Process.Pid, PIDSpace: space}); got != want {
			t.Errorf("in %q: %t", space, got)
		}
	}
}
