package keepermig

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/live"
)

// undialled is for errors that come before any server is reached.
func undialled(t *testing.T) *Cluster {
	t.Helper()
	c, err := Connect(t.Context(), Config{Keepers: []string{"127.0.0.1:1"}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func wantBadInput(t *testing.T, err error, start string) {
	t.Helper()
	if !errors.Is(err, fault.ErrBadInput) || !strings.HasPrefix(err.Error(), start) {
		t.Errorf("got %v, want bad input: %s", err, start)
	}
}

func TestRunOptionsAreCheckedBeforeAnyoneIsAsked(t *testing.T) {
	c := undialled(t)
	for _, bad := range []struct {
		options RunOptions
		want    string
	}{
		{RunOptions{Through: "swap"}, `--through takes prepare, cutover or prune, not "swap"`},
		{RunOptions{MaxPause: -time.Second}, "--max-pause and --max-rate cannot be negative"},
		{RunOptions{MaxRate: -1}, "--max-pause and --max-rate cannot be negative"},
		{RunOptions{Parallel: -1}, "--parallel must be from 1 to 64"},
		{RunOptions{Parallel: 65}, "--parallel must be from 1 to 64"},
		{RunOptions{Window: "tonight"}, `--window "tonight" is not HH:MM-HH:MM`},
		{RunOptions{Queues: Queues{Tables: []string{"logs.a"}}}, "no queue of this plan is named logs.a"},
	} {
		bad.options.Confirm = func([]plan.Job, plan.Phase) error { return errors.New("the options have passed") }
		_, err := c.Apply(t.Context(), SavedPlan{}, bad.options)
		wantBadInput(t, err, bad.want)
	}
}

func TestByDefaultOnlyAMigrationStopsBeforePrune(t *testing.T) {
	for step, through := range map[plan.StepName]plan.Phase{plan.StepSwap: plan.Cutover, plan.StepRemove: plan.Prune} {
		p := plan.Plan{Jobs: []plan.Job{{Steps: through.Running(step)}}}
		got, _, err := undialled(t).prepare(p, live.NewFiles(t.TempDir(), p), RunOptions{}, false)
		if err != nil || got.Through != through || got.MaxPause != 5*time.Minute || got.Parallel != 1 {
			t.Errorf("%s: %+v, %v", step, got, err)
		}
	}
}

func TestSkipAndReplayNeedATableAndOneWayToChooseFiles(t *testing.T) {
	const either, noTable = "give either --match GLOB or --before TIME", "a plan for files needs a --table"
	c, table, never, noon := undialled(t), Queues{Tables: []string{"logs.a"}}, time.Time{}, time.Unix(43200, 0)
	failure := func(_ plan.Plan, err error) error { return err }
	for _, bad := range []struct {
		err  error
		want string
	}{
		{failure(c.PlanSkip(t.Context(), table, "", never)), either},
		{failure(c.PlanSkip(t.Context(), table, "*", noon)), either},
		{failure(c.PlanSkip(t.Context(), Queues{}, "", noon)), noTable},
		{failure(c.PlanReplay(t.Context(), table, "")), "give --match GLOB; '**' means every file"},
		{failure(c.PlanReplay(t.Context(), Queues{}, "*")), noTable},
		{failure(c.PlanReplay(t.Context(), table, "{a")), "--match: "},
		{failure(c.PlanReplay(t.Context(), table, "*")), "no replica was given"},
	} {
		wantBadInput(t, bad.err, bad.want)
	}
}
