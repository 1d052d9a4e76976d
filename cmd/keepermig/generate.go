package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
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

func newGenerate() spec {
	return spec{
		name: "generate", argument: "man|markdown|bash|zsh|fish",
		usage:      "print the man page, the command reference or a shell's completions",
		example:    "keepermig generate bash > keepermig.bash",
		exits:      []int{exitDone, exitFailed, exitUsage},
		standalone: true,
		run:        generate,
	}
}

func generate(c *cli.Context) (err error) {
	var out string
	switch pages := allPages("", newRoot(&terminal{})); c.Args().First() {
	case "bash":
		out = bashCompletion
	case "zsh":
		out = zshCompletion
	case "fish":
		out, err = c.App.ToFishCompletion()
		out += fishValues(c.App.Commands)
	case "man":
		out = manPage(pages)
	case "markdown":
		out = reference(pages)
	default:
		return fault.BadInput("generate takes man, markdown, bash, zsh or fish")
	}
	if err == nil {
		_, err = fmt.Print(out)
	}
	return err
}
