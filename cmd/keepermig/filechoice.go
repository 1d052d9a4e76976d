package main

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/verify"
)

// This file has the flags that verify and plan repair share.

// The limits of a file of keys.
const mostKeyBytes, longestKeyLine = 64_000_000, 4096

func fileChoiceFlags(viewUsage string) []cli.Flag {
	const forms = "a UTC date, RFC 3339, or an age such as 7d"
	return []cli.Flag{
		&cli.StringFlag{Name: "since", Usage: "only files written or read since `TIME`: " + forms},
		&cli.StringFlag{Name: "until", Usage: "only files written or read until `TIME`"},
		matchFlag(),
		&cli.StringFlag{Name: "keys-from", Usage: "only the keys or URLs in `FILE`, one on each line"},
		&cli.StringFlag{Name: "view", Usage: viewUsage},
		&cli.IntFlag{Name: "max-threads", Value: verify.DefaultThreads, Usage: "let each query use `N` threads"},
		&cli.StringFlag{
			Name: "max-memory", Value: strings.ReplaceAll(humanize.SI(verify.DefaultMemory, "B"), " ", ""),
			Usage: "let each query use `SIZE` of a server's memory",
		},
		&cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: fmt.Sprintf("read more than %s or %s",
			text.Bytes(verify.MostBytes), text.Count(verify.MostObjects, "object"))},
	}
}

var fileChoiceNames = []string{"since", "until", "match", "keys-from"}

// choosesFiles reports whether any flag does. With none, the last day's files are meant.
func choosesFiles(c *cli.Context) bool { return slices.ContainsFunc(fileChoiceNames, c.IsSet) }

// saveMemory has the garbage collected early. It is for work that keeps a little of every file, and has time to spare
// while it waits for a server.
func saveMemory() { debug.SetGCPercent(25) }

// verifyRequest reads fileChoiceFlags.
func verifyRequest(c *cli.Context) (r verify.Request, err error) {
	r = verify.Request{
		Queues: chosenQueues(c), View: unquoted([]string{c.String("view")})[0], Unlimited: c.Bool("yes"),
		Files: verify.Files{Match: c.String("match")},
	}
	for _, name := range append([]string{"view"}, fileChoiceNames...) {
		if c.IsSet(name) && strings.TrimSpace(c.String(name)) == "" {
			return r, fault.BadInput("--%s is empty; give it a value, or leave it out", name)
		}
	}
	const leastMemory, mostMemory = 64_000_000, 1 << 50
	memory, err := humanize.ParseBytes(strings.TrimSpace(c.String("max-memory")))
	if err != nil || memory < leastMemory || memory > mostMemory {
		return r, fault.BadInput("--max-memory takes a size of at least %s, such as 2GB, not %q",
			text.Bytes(leastMemory),
			c.String("max-memory"))
	}
	r.Limits = clickhouse.Limits{Threads: c.Int("max-threads"), Memory: int64(memory)}
	if r.Files.Windows, err = windowsOf(c, time.Now()); err != nil {
		return r, err
	}
	if c.IsSet("keys-from") {
		r.Files.Keys, err = readKeys(strings.TrimSpace(c.String("keys-from")))
	}
	_, badGlob := tree.Matcher(r.Files.Match)
	return r, cmp.Or(err, badGlob, aboveZero("max-threads", r.Limits.Threads))
}

func windowsOf(c *cli.Context, now time.Time) (_ []verify.Window, err error) {
	var w verify.Window
	switch {
	case !choosesFiles(c):
		return []verify.Window{{Since: now.Add(-verify.DefaultWindow)}}, nil
	case !c.IsSet("since") && !c.IsSet("until"):
		return nil, nil
	}
	for name, end := range map[string]*time.Time{"since": &w.Since, "until": &w.Until} {
		if c.IsSet(name) && err == nil {
			*end, err = pastTime(name, c.String(name), now)
		}
	}
	if err == nil && !w.Until.IsZero() && w.Until.Before(w.Since) {
		err = fault.BadInput("--until %s lies before --since %s", c.String("until"), c.String("since"))
	}
	return []verify.Window{w}, err
}

// readKeys quotes no line, since a URL may be signed.
func readKeys(file string) (keys []string, err error) {
	data, err := text.ReadFile(file, mostKeyBytes)
	if err != nil {
		return nil, fault.BadInput("--keys-from: %w", err)
	}
	for i, line := range strings.Split(strings.ReplaceAll(string(data), "\r", "\n"), "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "":
		case len(line) > longestKeyLine || strings.ContainsRune(line, 0) || !utf8.ValidString(line) ||
			ddl.ParseObject(line, "").Key == "":
			return nil, fault.BadInput("--keys-from: line %d of %s names no object; give a key such as in/a.csv, "+
				"or an object's URL, of at most %d bytes", i+1, file, longestKeyLine)
		default:
			keys = append(keys, line)
		}
	}
	if len(keys) == 0 {
		return nil, fault.BadInput("--keys-from: %s has no key; put one on each line", file)
	}
	return keys, nil
}

// choiceFlags spells the flags that chose the files, for another command.
func choiceFlags(c *cli.Context) (flags string) {
	for _, name := range append([]string{"view"}, fileChoiceNames...) {
		if c.IsSet(name) {
			flags += " --" + name + " " + text.Shell(c.String(name))
		}
	}
	return flags
}
