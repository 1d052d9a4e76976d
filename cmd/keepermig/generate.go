package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/plan"
)

const bashCompletion = `_keepermig() {
	local word=${COMP_WORDS[COMP_CWORD]} asked=("${COMP_WORDS[@]:0:COMP_CWORD}")
	[[ " ${asked[*]} " == *" -- "* ]] && return
	[[ $word == -* ]] && asked+=(-)
	mapfile -t COMPREPLY < <(compgen -W "$("${asked[@]}" --generate-bash-completion 2>/dev/null)" -- "$word")
}
complete -o default -F _keepermig keepermig
`

const zshCompletion = `#compdef keepermig
local -a asked=(${words[1,CURRENT-1]})
(( ${asked[(I)--]} )) && { _files; return }
[[ ${words[CURRENT]} == -* ]] && asked+=(-)
compadd -- ${(f)"$(SHELL= $asked --generate-bash-completion 2>/dev/null)"} || _files
`

func newGenerate() *cli.Command {
	return &cli.Command{
		Name: "generate", Usage: "print the man page or a shell's completions", ArgsUsage: "man|bash|zsh|fish", HideHelpCommand: true, OnUsageError: usageError,
		Description: "Example:\n  source <(keepermig generate bash)\n\n" + exitHelp(exitDone, exitFailed, exitUsage),
		Action:      generate,
	}
}

func generate(c *cli.Context) (err error) {
	var out string
	switch c.Args().First() {
	case "bash":
		out = bashCompletion
	case "zsh":
		out = zshCompletion
	case "fish":
		out, err = c.App.ToFishCompletion()
	case "man":
		out = ".TH KEEPERMIG 1\n.SH NAME\nkeepermig \\- " + c.App.Usage + "\n"
		err = manSections(&out, []string{"keepermig"}, c.App.Commands)
	default:
		return plan.BadInput("generate takes man, bash, zsh or fish")
	}
	if err == nil {
		_, err = fmt.Print(out)
	}
	return err
}

// manSections sets each command's own help, so the two cannot drift apart.
func manSections(out *string, path []string, commands []*cli.Command) error {
	var help strings.Builder
	app := newApp(&terminal{})
	app.Writer = &help
	if err := app.Run(append(path, "--help")); err != nil {
		return err
	}
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'")
	*out += ".SH " + strings.ToUpper(strings.Join(path, " ")) + "\n.nf\n" + escape.Replace(help.String()) + ".fi\n"
	for _, c := range commands {
		if c.Name == "help" {
			continue
		}
		if err := manSections(out, append(path, c.Name), c.Subcommands); err != nil {
			return err
		}
	}
	return nil
}
