package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// urfave/cli completes commands and flags. This file adds the values of the flags that take fixed ones.

// askedToComplete is the last argument when a shell asks what may follow the others.
const askedToComplete = "--generate-bash-completion"

func fixedValues(flag cli.Flag) []string {
	switch flag := flag.(type) {
	case wordFlag:
		return flag.words
	case wordsFlag:
		return flag.words
	}
	return nil
}

// valuesToOffer returns nothing unless a shell asks what may follow a flag that has fixed values.
func valuesToOffer(app *cli.App, args []string) []string {
	if len(args) < 3 || args[len(args)-1] != askedToComplete {
		return nil
	}
	command := &cli.Command{Subcommands: app.Commands}
	for _, word := range args[1:] {
		if sub := command.Command(word); sub != nil {
			command = sub
		}
	}
	for _, flag := range command.Flags {
		if args[len(args)-2] == "--"+flag.Names()[0] {
			return fixedValues(flag)
		}
	}
	return nil
}

// fishValues has a line for each such flag, since fish does not ask the program.
func fishValues(commands []*cli.Command) (lines string) {
	for _, command := range commands {
		for _, flag := range command.Flags {
			if values := fixedValues(flag); values != nil {
				lines += fmt.Sprintf("complete -c %s -n '__fish_seen_subcommand_from %s' -l %s -x -a '%s'\n",
					program, command.Name, flag.Names()[0], strings.Join(values, " "))
			}
		}
		lines += fishValues(command.Subcommands)
	}
	return lines
}
