package main

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){program: main}) }

// TestScripts runs the program on each file in testdata. No script reaches a server.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			sample, err := os.ReadFile("../../plan/testdata/v2.json")
			if err != nil {
				return err
			}
			// With no Keeper, the config of a server on this machine would be read.
			env.Setenv("KEEPERMIG_KEEPER", "127.0.0.1:1")
			return os.WriteFile(env.WorkDir+"/move.json", sample, 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}

// exits is the script's command "exits CODE ARGUMENT...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if exit, failed := errors.AsType[*exec.ExitError](ts.Exec(program, args[1:]...)); failed {
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit code is %d", got)
	}
}
