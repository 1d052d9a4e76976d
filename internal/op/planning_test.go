package op

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

func TestDefinitionMustBeInAFileThatCanBeReadAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	validate := func(file string) error {
		_, err := Alter{Paths: []string{file}}.validate()
		return err
	}
	if err := errors.Join(os.WriteFile("new.sql", nil, 0o600), validate("new.sql")); err != nil {
		t.Fatal(err)
	}
	for file, want := range map[string]string{
		"":     "give --ddl FILE, with the table's new CREATE statement, or a directory of them",
		"gone": "--ddl: stat gone: no such file or directory",
		os.DevNull: "--ddl: /dev/null is not a regular file, and must be read more than once; " +
			"save the statement in one",
	} {
		if err := validate(file); !errors.Is(err, fault.ErrBadInput) || err.Error() != want {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestEarlierRefusalsJoinThoseOfPlanningButHideNoFailure(t *testing.T) {
	earlier := []plan.Refused{{Queues: []string{"logs.b"}, Err: fault.Refuse("Mend b", "b is refused")}}
	later := fault.Refuse("Mend a", "a is refused")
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
		if got := fmt.Sprint(withEarlierRefusals(plan.Plan{}, c.err, c.earlier)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestJobsThatPassedAreKeptBesideEarlierRefusals(t *testing.T) {
	err := withEarlierRefusals(plan.Plan{Jobs: []plan.Job{{PlanID: "passed"}}}, nil,
		[]plan.Refused{{Err: fault.Refuse("Mend b", "b is refused")}})
	refusals, is := errors.AsType[*plan.Refusals](err)
	if !is || len(refusals.Others) != 1 || refusals.Others[0].PlanID != "passed" {
		t.Errorf("%#v", err)
	}
}

func TestDestinationMayBeWrittenAsInAKeeperPath(t *testing.T) {
	for _, c := range []struct{ to, toPath, keeper, path string }{
		{"aux", "", "aux", ""},
		{" aux: ", "", "aux", ""},
		{"aux:/p", "", "aux", "/p"},
		{"aux:/p", "/p", "aux", "/p"},
		{"aux", "aux:/p", "aux", "/p"},
		{"", "/p", "", "/p"},
	} {
		got, err := destination(c.to, c.toPath)
		if err != nil || got != (s3queue.Location{Keeper: c.keeper, Path: c.path}) {
			t.Errorf("%+v: %#v, %v", c, got, err)
		}
	}
}

func TestDestinationThatIsNoKeepersNameOrHasTwoPathsIsBadInput(t *testing.T) {
	for _, c := range []struct{ to, toPath, want string }{
		{"/p", "", "--to takes a Keeper's name, such as default; give /p as --to-path"},
		{"keeper-1:2181", "", "--to takes ClickHouse's name for a Keeper, such as aux, and not keeper-1:2181"},
		{"aux:/p", "/q", "--to and --to-path name different paths; give only one"},
	} {
		_, err := destination(c.to, c.toPath)
		if !errors.Is(err, fault.ErrBadInput) || err.Error() != c.want {
			t.Errorf("got %v, want bad input: %s", err, c.want)
		}
	}
}
