package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig"
	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/internal/run/planfile"
	"github.com/keepermig/keepermig/internal/show/report"
)

// queueFlags choose queues, in every command that does.
func queueFlags(usage string) []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "table", Usage: usage + " `DB.TABLE`, which may be a glob"},
		&cli.StringSliceFlag{Name: "exclude", Usage: "but not `DB.TABLE`; an exact name wins over a glob"},
	}
}

func fullFlag() cli.Flag {
	return &cli.BoolFlag{Name: "full", Usage: "show all the details, also for several queues"}
}

// isBrief reports whether the jobs get only a row each.
func isBrief(c *cli.Context, jobs []plan.Job) bool { return overview.IsFleet(jobs) && !c.Bool("full") }

func chosenQueues(c *cli.Context) choice.Choice {
	return choice.Choice{Tables: unquoted(c.StringSlice("table")), Exclude: unquoted(c.StringSlice("exclude"))}
}

func queuesOf(c *cli.Context) keepermig.Queues { return keepermig.Queues(chosenQueues(c)) }

// namedQueues is chosenQueues for a command that needs a --table.
func namedQueues(c *cli.Context) (choice.Choice, error) {
	queues := chosenQueues(c)
	if len(queues.Tables) == 0 {
		return queues, fault.BadInput("%s needs a --table DATABASE.TABLE", nameOf(c))
	}
	return queues, nil
}

// unquoted takes off the quotes that SQL would need.
func unquoted(given []string) (names []string) {
	for _, name := range given {
		name = strings.TrimSpace(name)
		if database, table, found := strings.Cut(name, "`.`"); found || strings.HasSuffix(name, "`") ||
			strings.HasPrefix(name, "`") {
			if !found {
				database, table, _ = strings.Cut(name, ".")
			}
			name = strings.Trim(database, "`") + "." + strings.Trim(table, "`")
		}
		names = append(names, name)
	}
	return names
}

// loadPlan reads the plan that is the command's argument.
func (t *terminal) loadPlan(c *cli.Context) (keepermig.SavedPlan, error) {
	t.target = report.Target{File: c.Args().First(), Choice: chosenQueues(c)}
	saved, err := keepermig.Load(t.target.File)
	if err == nil && slices.ContainsFunc(saved.Plan.Jobs, func(job plan.Job) bool { return job.Recovery != nil }) {
		saveMemory()
	}
	return saved, err
}

// loadPart is loadPlan, and finds the chosen part too.
func (t *terminal) loadPart(c *cli.Context) (plan.Plan, planfile.Part, error) {
	saved, err := t.loadPlan(c)
	if err != nil {
		return plan.Plan{}, planfile.Part{}, err
	}
	part, err := planfile.PartOf(saved.Plan, chosenQueues(c))
	return saved.Plan, part, err
}
