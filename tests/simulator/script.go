package simulator

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// A history is written as lines. A fault stands under its command, and a second run under its fault:
//
//	move seed 7 replicas 2 no-pause
//	apply prepare
//	operator drops-waiting-table 0
//	apply cutover elsewhere
//	  before exchange 1: freeze 0
//	    rollback
//	end with rollback

type feature struct {
	word string
	on   *bool
}

func (s *Setup) features() []feature {
	return []feature{
		{"replicated", &s.Replicated}, {"two-shards", &s.TwoShards},
		{"no-pause", &s.NoPause}, {"old-server", &s.OldServer},
		{"deduplication-off", &s.DeduplicationOff}, {"ordered", &s.Ordered},
		{"hash-ring", &s.HashRing},
		{"large", &s.Large}, {"limit", &s.Limit}, {"retries", &s.Retries}, {"leave-behind", &s.LeaveBehind},
		{"wrong-root", &s.WrongRoot},
		{"no-seeding", &s.NoSeeding}, {"detached-database", &s.DetachedDatabase}, {"detached-table", &s.DetachedTable},
		{"no-log", &s.NoLog}, {"ordinary", &s.Ordinary}, {"keep-fence", &s.KeepFence}, {"keeper-full", &s.KeeperFull},
		{"no-look-up", &s.NoLookUp}, {"deletes", &s.Deletes}, {"empty-object", &s.EmptyObject},
		{"disorder", &s.Disorder}, {"lagging", &s.Lagging}, {"vouched", &s.Vouched}, {"other-path", &s.OtherPath},
		{"paused", &s.Paused},
	}
}

func (c *Command) features() []feature {
	return []feature{
		{"elsewhere", &c.Elsewhere}, {"after-dry-run", &c.DryRun}, {"outside-window", &c.OutsideWindow},
		{"parallel", &c.Parallel}, {"keep-going", &c.KeepGoing}, {"first-only", &c.FirstOnly},
	}
}

func line(features []feature, words ...string) string {
	for _, f := range features {
		if *f.on {
			words = append(words, f.word)
		}
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

func (c *Command) line() string {
	if c.Rollback {
		return line(c.features(), "rollback", string(c.Flags))
	}
	return line(c.features(), "apply", string(c.Through), string(c.Flags))
}

func (f *Fault) line() string {
	return fmt.Sprintf("%s %s %d: %s %d", f.When, f.Transition, f.Nth, f.Kind, f.Server)
}

func (e Event) line() string { return fmt.Sprintf("operator %s %d", e.Deed, e.Replica) }

func (h *History) String() string {
	var b strings.Builder
	s := &h.Setup
	fmt.Fprintln(&b, line(s.features(), fmt.Sprint(s.Job, " seed ", s.Seed, " replicas ", s.Replicas), string(s.Macro),
		string(s.Change)))
	for _, e := range h.Events {
		if e.Command == nil {
			fmt.Fprintln(&b, e.line())
		} else {
			e.Command.write(&b, "")
		}
	}
	if h.EndsBack {
		b.WriteString(endsBack + "\n")
	}
	return b.String()
}

const endsBack = "end with rollback"

func (c *Command) write(b *strings.Builder, indent string) {
	fmt.Fprintln(b, indent+c.line())
	for _, f := range c.Faults {
		fmt.Fprintln(b, indent+"  "+f.line())
		if f.Other != nil {
			f.Other.write(b, indent+"    ")
		}
	}
}

// Parse reads what String writes. It passes over comments.
func Parse(script string) (*History, error) {
	var h *History
	var written strings.Builder
	// commands holds the command and the second run that faults are being added to.
	var commands [2]*Command
	for text := range strings.Lines(script) {
		words := strings.Fields(strings.ReplaceAll(text, ":", ""))
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		written.WriteString(text)
		words = append(words, make([]string, 5)...)
		switch depth := (len(text) - len(strings.TrimLeft(text, " "))) / 2; {
		case h == nil:
			h = &History{Setup: parseSetup(words)}
		case words[0] == "end":
			h.EndsBack = true
		case words[0] == "operator":
			h.Events = append(h.Events, Event{Deed: Deed(words[1]), Replica: number(words[2])})
		case depth == 0:
			commands[0] = parseCommand(words)
			h.Events = append(h.Events, Event{Command: commands[0]})
		case depth == 2:
			commands[1] = parseCommand(words)
			commands[0].Faults[len(commands[0].Faults)-1].Other = commands[1]
		default:
			at := Point{When(words[0]), protocol.Transition(words[1])}
			c := commands[depth/2]
			c.Faults = append(c.Faults,
				&Fault{Point: at, Nth: number(words[2]), Kind: FaultKind(words[3]), Server: number(words[4])})
		}
	}
	if h == nil || h.String() != written.String() {
		return nil, fmt.Errorf("the script is not understood; it reads as:\n%s", h)
	}
	return h, nil
}

func number(word string) int {
	n, _ := strconv.Atoi(word)
	return n
}

func turnOn(features []feature, words []string) {
	for _, f := range features {
		*f.on = slices.Contains(words, f.word)
	}
}

func parseSetup(words []string) Setup {
	s := Setup{Job: Job(words[0]), Seed: uint64(number(words[2])), Replicas: number(words[4])}
	if macro := Macro(words[5]); macro == PlainMacro || macro == NameMacro {
		s.Macro = macro
	}
	for _, change := range changeNames {
		if slices.Contains(words, string(change)) {
			s.Change = change
		}
	}
	turnOn(s.features(), words)
	return s
}

func parseCommand(words []string) *Command {
	c := &Command{Rollback: words[0] == "rollback"}
	if !c.Rollback {
		c.Through = plan.Phase(words[1])
	}
	for _, flags := range wrongFlags {
		if slices.Contains(words, string(flags)) {
			c.Flags = flags
		}
	}
	turnOn(c.features(), words)
	return c
}
