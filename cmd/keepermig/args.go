package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// arrange puts the command first, then the flags, then the arguments, which is
// the only order that urfave/cli reads. People write them in any.
func arrange(app *cli.App, args []string) []string {
	if args[len(args)-1] == askedToComplete {
		return args
	}
	takesValue := map[string]bool{}
	valueFlags(app.Commands, takesValue)
	path, commands := args[:1:1], app.Commands
	var flags, positional []string
	for i := 1; i < len(args); i++ {
		arg := args[i]
		at := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(arg) })
		switch {
		case arg == "--":
			positional, i = append(positional, args[i+1:]...), len(args)
		case len(arg) > 1 && arg[0] == '-':
			flags = append(flags, arg)
			if takesValue[strings.TrimLeft(arg, "-")] && i+1 < len(args) {
				i++
				flags = append(flags, args[i])
			}
		case arg == "help" && len(commands) > 0 && len(positional) == 0:
			flags = append(flags, "--help")
		case at >= 0 && len(positional) == 0:
			path, commands = append(path, arg), commands[at].Subcommands
		default:
			positional = append(positional, arg)
		}
	}
	if len(positional) > 0 && len(commands) > 0 {
		return append(path, positional[0]) // not a command, and its flags would only confuse the error
	}
	if len(positional) == 0 || slices.Contains(flags, "--help") || slices.Contains(flags, "-h") {
		return append(path, flags...)
	}
	return slices.Concat(path, flags, []string{"--"}, positional)
}

func valueFlags(commands []*cli.Command, into map[string]bool) {
	for _, c := range commands {
		for _, flag := range c.Flags {
			_, isSwitch := flag.(*cli.BoolFlag)
			for _, name := range flag.Names() {
				into[name] = !isSwitch
			}
		}
		valueFlags(c.Subcommands, into)
	}
}
