package planner

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/keepermig/keepermig/plan"
)

func TestDefinitionMustBeInAFileThatCanBeReadAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("new.sql", nil, 0o600), CheckDefinitionFile("new.sql")); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"":     "give --ddl FILE, with the table's new CREATE statement",
		"gone": "--ddl: stat gone: no such file or directory; give the file with the table's new CREATE statement",
		".":    ". is not a regular file, and apply must read it again; save the statement in one",
	} {
		if err := CheckDefinitionFile(file); !errors.Is(err, plan.ErrBadInput) || err.Error() != want {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestEarlierRefusalsJoinThoseOfPlanningButHideNoFailure(t *testing.T) {
	earlier := []plan.Refused{{Queues: []string{"logs.b"}, Err: plan.Refuse("Mend b", "b is refused")}}
	later := plan.Refuse("Mend a", "a is refused")
	const both = "a is refused. Mend a. b is refused. Mend b."
	for name, c := range map[string]struct {
		err     error
		earlier []plan.Refused
		want    string
	}{
		"none":          {nil, nil, "<nil>"},
		"only earlier":  {nil, earlier, "b is refused. Mend b."},
		"one later":     {later, earlier, both},
		"several trees": {&plan.Refusals{Refused: []plan.Refused{{Err: later}}}, earlier, both},
		"a failure":     {errors.New("no answer"), earlier, "no answer"},
	} {
		if got := fmt.Sprint(alsoRefused(plan.Plan{}, c.err, c.earlier)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestJobsThatPassedAreKeptBesideEarlierRefusals(t *testing.T) {
	err := alsoRefused(plan.Plan{Jobs: []plan.Job{{PlanID: "passed"}}}, nil,
		[]plan.Refused{{Err: plan.Refuse("Mend b", "b is refused")}})
	refusals, is := errors.AsType[*plan.Refusals](err)
	if !is || len(refusals.Others) != 1 || refusals.Others[0].PlanID != "passed" {
		t.Errorf("%#v", err)
	}
}
