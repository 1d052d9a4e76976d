package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

// spec is one command. Its help, its section of the man page and its entry in the reference are all made from this.
type spec struct {
	name, usage, about, example string
	// argument names the argument that it takes, if any. One that ends in dots may be repeated.
	// One in square brackets may be left out too.
	argument string
	exits    []int
	flags    []cli.Flag
	// standalone says that it does not take the flags that name a cluster.
	standalone bool
	// A command has either subcommands or run.
	subcommands []spec
	run         func(*cli.Context) error
}

func (s spec) takesConnection() bool { return s.run != nil && !s.standalone }

// command returns the command as urfave/cli runs it. path is what is typed before its name.
func (t *terminal) command(path string, s spec) *cli.Command {
	command := &cli.Command{
		Name: s.name, Usage: s.usage, Flags: s.flags, Action: s.run, OnUsageError: usageError, HideHelpCommand: true,
		CustomHelpTemplate: path + s.name, // which printHelp is handed
	}
	for _, sub := range s.subcommands {
		command.Subcommands = append(command.Subcommands, t.command(path+s.name+" ", sub))
	}
	switch {
	case s.run == nil:
		command.Action = func(c *cli.Context) error { return needsCommand(c, path, s) }
	case s.takesConnection():
		command.Flags = slices.Concat(s.flags, connectionFlags())
		command.Action = func(c *cli.Context) error { return t.run(c, s) }
	}
	return command
}

func (t *terminal) run(c *cli.Context, s spec) error {
	logFormat, err := oneOf("log-format", setting(c, "log-format"), []format{"", asText, asJSON})
	if err != nil {
		return err
	}
	t.log = newLog(logFormat)
	if err := s.checkArguments(c); err != nil {
		return err
	}
	return s.run(c)
}

func (s spec) checkArguments(c *cli.Context) error {
	switch repeats := strings.HasSuffix(s.argument, "..."); {
	case strings.HasPrefix(s.argument, "["):
	case s.argument == "" && c.NArg() > 0:
		return badUsage(c, nameOf(c)+" takes no argument, but got "+c.Args().First())
	case repeats && c.NArg() == 0:
		return badUsage(c, nameOf(c)+" takes one or more arguments, "+s.argument)
	case s.argument != "" && !repeats && c.NArg() != 1:
		return badUsage(c, nameOf(c)+" takes one argument, "+s.argument)
	}
	return nil
}

// nameOf is the command's words after the program's name, as in "plan migrate".
func nameOf(c *cli.Context) string { return strings.TrimPrefix(c.Command.HelpName, program+" ") }

func badUsage(c *cli.Context, problem string) error {
	return fault.BadInput("%s; see %s --help", problem, c.Command.HelpName)
}

func usageError(c *cli.Context, err error, _ bool) error {
	// The library's errors are plain text, with one dash before a flag.
	typed, isUnknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !isUnknown {
		return badUsage(c, strings.Replace(err.Error(), " for flag -", " for --", 1))
	}
	return badUsage(c, nameOf(c)+" has no flag --"+typed+text.DidYouMean("--"+typed, longNames(c.Command.Flags)))
}

func longNames(flags []cli.Flag) (names []string) {
	for _, flag := range flags {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}

// needsCommand is the action of a command that only has others.
func needsCommand(c *cli.Context, path string, s spec) error {
	if c.NArg() == 0 {
		fmt.Fprint(os.Stderr, pageOf(path, s).text(cmp.Or(widthOf(os.Stderr), standardWidth)))
		return fault.BadInput("a command is needed")
	}
	known := longNames(s.flags)
	for _, command := range c.Command.Subcommands {
		known = append(known, command.Name)
		for _, sub := range command.Subcommands {
			known = append(known, command.Name+" "+sub.Name)
		}
	}
	return badUsage(c, c.Args().First()+" is not a command"+text.DidYouMean(c.Args().First(), known))
}
