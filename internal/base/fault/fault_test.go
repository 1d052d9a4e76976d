package fault_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

func TestAnErrorKeepsItsKindAndItsWordsWhenWrapped(t *testing.T) {
	for _, c := range []struct {
		err               error
		text              string
		badInput, refusal bool
	}{
		{fault.BadInput("no table %s", "q"), "no table q", true, false},
		{fault.Refuse("Free 10% of it", "%s is full", "aux"), "aux is full. Free 10% of it.", false, true},
		{errors.New("bad input"), "bad input", false, false},
	} {
		err := fmt.Errorf("plan: %w", c.err)
		badInput, refusal := errors.Is(err, fault.ErrBadInput), fault.IsRefusal(err)
		if err.Error() != "plan: "+c.text || badInput != c.badInput || refusal != c.refusal {
			t.Errorf("got %q, bad input %t, refusal %t; want %+v", err, badInput, refusal, c)
		}
	}
}

func TestBadInputKeepsItsCause(t *testing.T) {
	if err := fault.BadInput("read: %w", io.EOF); !errors.Is(err, io.EOF) || errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("%v must match its own cause, and no other", err)
	}
}

func TestHaveGrantedNamesEachGrantOnceInOrder(t *testing.T) {
	const want = "Have an administrator run: GRANT B; GRANT A"
	if got := fault.HaveGranted([]string{"GRANT B", "GRANT A", "GRANT B"}); got != want {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestErrorWithACommandIsStillFoundAndKeepsItWhenWrapped(t *testing.T) {
	status := text.Keepermig("status PLAN")
	sentinel := fault.Errorf("see %s", status)
	err := errors.Join(io.EOF, fmt.Errorf("plan: %w", sentinel))
	if commands := text.CommandsIn(err); !errors.Is(err, sentinel) || !slices.Equal(commands, []text.Command{status}) {
		t.Errorf("%v has the commands %q", err, commands)
	}
}
