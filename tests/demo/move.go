package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/tests/lab"
)

// demonstrate moves the queue under a live writer, and has the oracle count its rows.
func demonstrate(ctx context.Context, c *lab.Cluster, q *lab.Queue, binary string) error {
	stopWriter := q.StartWriter(writeInterval)
	if err := errors.Join(migrate(ctx, c, q, binary), stopWriter()); err != nil {
		return err
	}
	tally, err := q.Judge(ctx)
	fmt.Println("\nOracle:", tally)
	if err == nil && !tally.Exact() {
		return errors.New("rows did not arrive exactly once")
	}
	if err != nil {
		return err
	}
	fmt.Printf("\nkeepermig's own proof also needs this grant:\n  %s\n", lab.ListGrants[0])
	return show(ctx, c, binary, lab.Operator, "verify --plan move.json")
}

func migrate(ctx context.Context, c *lab.Cluster, q *lab.Queue, binary string) error {
	before, err := znodes(c, q)
	if err != nil {
		return err
	}
	fmt.Printf("keepermig connects over the native protocol as %s, who has only these grants:\n", lab.Mover)
	for _, grant := range slices.Concat(lab.ReadGrants, lab.MoveGrants) {
		fmt.Println("  " + grant)
	}
	for _, line := range []string{
		"inspect", "plan migrate --table logs.events --to aux -o move.json", "apply move.json --dry-run",
		"apply move.json --yes", "status move.json", "apply move.json --through prune --yes",
		"audit move.json --verify", "inspect",
	} {
		if err := show(ctx, c, binary, lab.Mover, line); err != nil {
			return err
		}
	}
	after, err := znodes(c, q)
	fmt.Printf("\nThe queue's znodes before: %s\nThe queue's znodes after:  %s\n", before, after)
	return err
}

func znodes(c *lab.Cluster, q *lab.Queue) (string, error) {
	var counts []string
	for _, e := range c.Ensembles {
		nodes, err := e.Dump(q.Path)
		if err != nil {
			return "", err
		}
		counts = append(counts, fmt.Sprintf("%d on %s", len(nodes), e.Name))
	}
	return strings.Join(counts, ", "), nil
}

// show prints a command, and runs it as a user.
func show(ctx context.Context, c *lab.Cluster, binary, user, line string) error {
	fmt.Printf("\n$ keepermig %s\n", line)
	cmd := exec.CommandContext(ctx, binary, strings.Fields(line)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, append(os.Environ(), c.EnvFor(user, lab.Native)...), os.Stdout,
		os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("keepermig %s: %w", line, err)
	}
	return nil
}
