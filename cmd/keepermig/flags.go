package main

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/plan"
)

// This file has the kinds of flag that urfave/cli lacks.

// format is a value of --format or --log-format.
type format string

const (
	asTable      format = "table"
	asText       format = "text"
	asJSON       format = "json"
	asPrometheus format = "prometheus"
	asHTML       format = "html"
	asMarkdown   format = "markdown"
)

// formatFlag is --format, which takes table and some others.
func formatFlag(others ...format) cli.Flag {
	flag := newWordFlag("format", "output `FORMAT`", append([]format{asTable}, others...)...)
	flag.Value = string(asTable)
	return flag
}

func formatOf(c *cli.Context) (format, error) { return wordOf[format](c, "format") }

// wordFlag takes one of a few words, which its help lists and a shell's completion offers.
type wordFlag struct {
	*cli.StringFlag
	words []string
}

func newWordFlag[T ~string](name, usage string, words ...T) wordFlag {
	all := asStrings(words)
	usage += ": " + strings.Join(all[:len(all)-1], ", ") + " or " + all[len(all)-1]
	return wordFlag{&cli.StringFlag{Name: name, Usage: usage}, all}
}

// wordsFlag is a wordFlag that may be given several times.
type wordsFlag struct {
	*cli.StringSliceFlag
	words []string
}

func asStrings[T ~string](words []T) (all []string) {
	for _, word := range words {
		all = append(all, string(word))
	}
	return all
}

// wordOf reads a wordFlag, in any letter case. It gives "" for one that has no default and is not given.
func wordOf[T ~string](c *cli.Context, name string) (T, error) {
	at := slices.IndexFunc(c.Command.Flags, func(f cli.Flag) bool { return f.Names()[0] == name })
	if at < 0 {
		return "", nil
	}
	flag := c.Command.Flags[at].(wordFlag)
	allowed := flag.words
	if flag.Value == "" {
		allowed = append([]string{""}, allowed...)
	}
	word, err := oneOf(name, c.String(name), allowed)
	return T(word), err
}

func oneOf[T ~string](flag, value string, allowed []T) (T, error) {
	word := T(strings.ToLower(strings.TrimSpace(value)))
	if slices.Contains(allowed, word) {
		return word, nil
	}
	var words []string
	for _, a := range allowed {
		if a != "" {
			words = append(words, string(a))
		}
	}
	return word, fault.BadInput("--%s takes %s, not %q%s",
		flag, strings.Join(words, ", "), value, text.DidYouMean(string(word), words))
}

// duration is a flag's value that also takes days and weeks. Context.Duration reads it.
type duration time.Duration

func (d *duration) Set(given string) error {
	parsed, err := text.ParseDuration(given)
	if parsed < 0 {
		return errors.New("it cannot be negative")
	}
	*d = duration(parsed)
	return err
}

func (d *duration) String() string { return time.Duration(*d).String() }

func durationFlag(name string, byDefault time.Duration, usage string) *cli.GenericFlag {
	flag := &cli.GenericFlag{Name: name, Value: new(duration(byDefault)), Usage: usage}
	if byDefault > 0 {
		flag.DefaultText = text.TypedDuration(byDefault)
	}
	return flag
}

// glob is the value of --match. A second one would otherwise replace the first, unnoticed.
type glob string

func (g *glob) Set(given string) error {
	if *g != "" {
		return errors.New("it takes one glob; join them, as in 'in/{a,b}.csv'")
	}
	if !strings.HasPrefix(given, tree.ExactPrefix) {
		given = strings.TrimSpace(given)
	}
	*g = glob(given)
	return nil
}

func (g *glob) String() string { return string(*g) }

// aboveZero is for the flags whose zero package keepermig would take for the default.
func aboveZero[T int | time.Duration](flag string, value T) error {
	if value <= 0 {
		return fault.BadInput("--%s must be above zero", flag)
	}
	return nil
}

// vouchUsage has the help of each flag by which an operator vouches for something.
var vouchUsage = map[plan.Vouch]string{
	plan.Removal:            "the objects will be gone from the bucket before the queue forgets them",
	plan.AcceptRowChanges:   "go on although rows would change or be left out, or cannot be compared",
	plan.KeysRise:           "you know that each new key sorts after all earlier ones, under the changed glob too",
	plan.NewContent:         "the objects have changed, so no target will drop their rows",
	plan.AcceptRepeatedRows: "go on although some rows of a failed file may have arrived",
	plan.NoOwner:            "you know that no server has a table on the --path, not even a stopped one",
	plan.FewerViews:         "go on although the queue has fewer views than at its pause",
	plan.BucketIsCopy:       "the queue's new bucket is a copy of the one that it had at its pause",
	plan.OldTreeIsGone:      "end a prune whose old tree was removed by other means",
}

func vouchFlags(vouches ...plan.Vouch) (flags []cli.Flag) {
	for _, vouch := range vouches {
		flags = append(flags, &cli.BoolFlag{Name: string(vouch), Usage: vouchUsage[vouch]})
	}
	return flags
}

// vouchesOf lists those that the command line gives.
func vouchesOf(c *cli.Context) []plan.Vouch {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(vouchUsage)), func(vouch plan.Vouch) bool {
		return !c.Bool(string(vouch))
	})
}
