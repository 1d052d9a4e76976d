package text

import (
	"fmt"
	"slices"
)

// Command is a command line of keepermig's own, complete enough to be pasted into a shell.
type Command string

// Keepermig returns the command with those arguments. Quote any that comes from a cluster or an operator with Shell.
// Where the plan's file is not known, write PLAN for it, as in Keepermig("rollback PLAN").
func Keepermig(arguments string) Command { return Command("keepermig " + arguments) }

// With adds arguments.
func (c Command) With(arguments string) Command { return Command(string(c) + " " + arguments) }

// Hint returns the hint that is just this command.
func (c Command) Hint() Hint { return Hint{Text: string(c), Commands: []Command{c}} }

// Hint is a remedy, a note or a message that may name commands. In JSON it is its Text.
type Hint struct {
	Text string
	// Commands are the commands that appear in the Text. A report gives each a line from which it can be pasted.
	Commands []Command
}

// Plain returns a hint that names no command.
func Plain(words string) Hint { return Hint{Text: words} }

// Hintf formats a hint. The hint's commands are gathered from the arguments: see CommandsIn.
func Hintf(format string, args ...any) Hint {
	return Hint{Text: fmt.Sprintf(format, args...), Commands: CommandsIn(args...)}
}

// Words is what a function takes for a hint, so that its callers need not wrap a plain string.
type Words interface{ string | Command | Hint }

// HintOf turns a string, a Command or a Hint into a Hint.
func HintOf[W Words](words W) Hint { return Hintf("%s", words) }

// CommandsIn gathers the commands in some format arguments. An argument may be a Command, a Hint, or an error. An error
// gives the result of its method Commands if it has one, and otherwise the commands of the errors that it wraps.
func CommandsIn(args ...any) (commands []Command) {
	for _, arg := range args {
		switch arg := arg.(type) {
		case Command:
			commands = append(commands, arg)
		case Hint:
			commands = append(commands, arg.Commands...)
		case interface{ Commands() []Command }:
			commands = append(commands, arg.Commands()...)
		case interface{ Unwrap() error }:
			commands = append(commands, CommandsIn(arg.Unwrap())...)
		case interface{ Unwrap() []error }:
			for _, wrapped := range arg.Unwrap() {
				commands = append(commands, CommandsIn(wrapped)...)
			}
		}
	}
	return commands
}

func (h Hint) String() string { return h.Text }

// IsZero reports whether the hint says nothing.
func (h Hint) IsZero() bool { return h.Text == "" }

// Or returns another hint if this one says nothing.
func (h Hint) Or(other Hint) Hint {
	if h.IsZero() {
		return other
	}
	return h
}

// Edited returns the hint with a change made to its text, and to each of its commands alike.
func (h Hint) Edited(edit func(string) string) Hint {
	h.Text, h.Commands = edit(h.Text), slices.Clone(h.Commands)
	for i, command := range h.Commands {
		h.Commands[i] = Command(edit(string(command)))
	}
	return h
}

// MarshalText implements encoding.TextMarshaler.
func (h Hint) MarshalText() ([]byte, error) { return []byte(h.Text), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hint) UnmarshalText(data []byte) error {
	*h = Plain(string(data))
	return nil
}
