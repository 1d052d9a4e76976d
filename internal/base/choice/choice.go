// Package choice works out which queues --table and --exclude mean.
//
// It may import only base packages.
package choice

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
)

// Choice holds names and globs. No Tables means every queue.
type Choice struct{ Tables, Exclude []string }

// IsAll reports whether the choice leaves nothing out.
func (c Choice) IsAll() bool { return len(c.Tables)+len(c.Exclude) == 0 }

// Flags spells the choice for a command that the reader may paste.
func (c Choice) Flags() (flags string) {
	for _, name := range c.Tables {
		flags += " --table " + text.Shell(name)
	}
	for _, name := range c.Exclude {
		flags += " --exclude " + text.Shell(name)
	}
	return flags
}

// match is how a list of patterns names a queue.
type match int

const (
	unmatched match = iota
	byGlob
	byName
)

// Among returns the choice in exact names, out of the known ones. An exact name wins over a glob, and otherwise
// --exclude wins. what says in errors what kind of thing the names are.
func (c Choice) Among(known []string, what string) (Choice, error) {
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	chosen, err := matches(c.Tables, known, what)
	if err != nil {
		return Choice{}, err
	}
	excluded, err := matches(c.Exclude, known, what)
	if err != nil {
		return Choice{}, err
	}
	var exact Choice
	for _, name := range known {
		switch {
		case chosen[name] > excluded[name]:
			exact.Tables = append(exact.Tables, name)
		case excluded[name] != unmatched:
			exact.Exclude = append(exact.Exclude, name)
		}
	}
	if len(c.Tables) > 0 && len(exact.Tables) == 0 {
		return Choice{}, fault.BadInput("--exclude takes away every queue that --table chooses; leave one of them out")
	}
	return exact, nil
}

// matches returns the known names that the patterns match, and how. It fails on a pattern that matches nothing, since a
// mistyped --exclude would let its queue in.
func matches(patterns, known []string, what string) (map[string]match, error) {
	found := map[string]match{}
	for _, pattern := range patterns {
		if slices.Contains(known, pattern) {
			found[pattern] = byName
			continue
		}
		glob, err := ddl.CompileGlob(withoutSlash(pattern))
		if err != nil {
			return nil, fault.BadInput("no %s is named %s, and as a glob it is not valid: %v", what, pattern, err)
		}
		names := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
			// A shell's [a-z] is taken too, which ClickHouse's globs lack.
			asInShell, _ := path.Match(withoutSlash(pattern), withoutSlash(name))
			return !asInShell && !glob.MatchString(withoutSlash(name))
		})
		if len(names) == 0 {
			return nil,
				fault.BadInput("no %s is named %s%s; write DATABASE.TABLE, or a glob such as 'logs.*' (found: %s)",
					what, pattern, text.DidYouMean(pattern, known), cmp.Or(text.Some(known, 5), "none"))
		}
		for _, name := range names {
			found[name] = max(found[name], byGlob)
		}
	}
	return found, nil
}

// withoutSlash replaces each slash, so that * matches it too. A slash has no special meaning in a table's name.
func withoutSlash(name string) string { return strings.ReplaceAll(name, "/", "\x00") }

// Takes reports whether a choice in exact names includes a tree that has tables of those names. The tables of one tree
// are handled together, so it is an error to include one and exclude another.
func (c Choice) Takes(names []string) (bool, error) {
	excluded := slices.IndexFunc(names, func(name string) bool { return slices.Contains(c.Exclude, name) })
	taken := slices.IndexFunc(names, func(name string) bool {
		return slices.Contains(c.Tables, name) || (len(c.Tables) == 0 && !slices.Contains(c.Exclude, name))
	})
	if excluded >= 0 && taken >= 0 {
		return false, fault.BadInput("%s shares its tree with %s, which is excluded; include both, or add --exclude %s",
			names[taken], names[excluded], text.Shell(names[taken]))
	}
	return taken >= 0 || (len(names) == 0 && len(c.Tables) == 0), nil
}
