package ddl

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	globPart    = regexp.MustCompile(`\*\*/|\*\*+|\*|\?|\{[^{}]*\}|[^*?{]+|\{`)
	numberRange = regexp.MustCompile(`^(\d+)\.\.(\d+)$`)
)

// CompileGlob turns a glob of ClickHouse's into an expression: * and ? stay
// within a directory, ** does not, {a,b} is a choice and {1..12} a range.
func CompileGlob(glob string) (*regexp.Regexp, error) { return compileGlob(glob, false) }

// CompileWideGlob is CompileGlob, but a/**/b also matches a/b, as it does on 26.7 and not on 26.5.
func CompileWideGlob(glob string) (*regexp.Regexp, error) { return compileGlob(glob, true) }

func compileGlob(glob string, wide bool) (*regexp.Regexp, error) {
	const maxGlob = 4096
	if len(glob) > maxGlob {
		return nil, fmt.Errorf("a glob may have at most %d bytes", maxGlob)
	}
	pattern := "^"
	for _, part := range globPart.FindAllString(glob, -1) {
		switch {
		case part == "**/" && wide && (pattern == "^" || strings.HasSuffix(pattern, "/")):
			pattern += "(?:.*/)?"
		case strings.HasPrefix(part, "**"):
			pattern += "[^/]*[^{}]*" + strings.TrimLeft(part, "*")
		case part == "*":
			pattern += "[^/]*"
		case part == "?":
			pattern += "[^/]"
		case part[0] == '{':
			choices, err := globChoices(part)
			if err != nil {
				return nil, fmt.Errorf("glob %q: %w", glob, err)
			}
			for i := range choices {
				choices[i] = regexp.QuoteMeta(choices[i])
			}
			pattern += "(?:" + strings.Join(choices, "|") + ")"
		default:
			pattern += regexp.QuoteMeta(part)
		}
	}
	return regexp.Compile(pattern + "$")
}

func globChoices(braces string) ([]string, error) {
	const maxRange = 10_000
	inner, closed := strings.CutSuffix(braces[1:], "}")
	if !closed || strings.ContainsAny(inner, "*?") {
		return nil, fmt.Errorf("braces must be closed and hold no other pattern")
	}
	ends := numberRange.FindStringSubmatch(inner)
	if ends == nil {
		return strings.Split(inner, ","), nil
	}
	from, errFrom := strconv.Atoi(ends[1])
	to, errTo := strconv.Atoi(ends[2])
	if errFrom != nil || errTo != nil || to < from || to-from > maxRange {
		return nil, fmt.Errorf("a range must go from low to high, and span at most %d", maxRange)
	}
	width := 0
	if len(ends[1]) > 1 && ends[1][0] == '0' {
		width = max(len(ends[1]), len(ends[2]))
	}
	var choices []string
	for n := range to - from + 1 {
		choices = append(choices, fmt.Sprintf("%0*d", width, from+n))
	}
	return choices, nil
}

// anyText stands for what a wildcard matches. No glob holds it, so only a wildcard of another glob matches it too.
const anyText = "\x01"

// examplesOf makes up keys that a valid glob matches. The keys cover each choice in braces, up to a limit, and more
// than one depth of directories for **.
func examplesOf(glob string) []string {
	const mostExamples = 20_000
	examples := []string{""}
	for _, part := range globPart.FindAllString(glob, -1) {
		rest := strings.TrimLeft(part, "*")
		choices := []string{part}
		switch {
		case strings.HasPrefix(part, "**"):
			choices = []string{anyText + rest, anyText + "/" + anyText + rest}
		case part == "*":
			choices = []string{anyText, anyText + anyText}
		case part == "?":
			choices = []string{anyText}
		case part[0] == '{':
			if listed, err := globChoices(part); err == nil {
				choices = listed
			}
		}
		var longer []string
		for _, example := range examples {
			for _, choice := range choices[:min(len(choices), mostExamples/len(examples))] {
				longer = append(longer, example+choice)
			}
		}
		examples = longer
	}
	return examples
}

// CutAtPattern splits a glob into the plain text that it starts with, and the rest.
func CutAtPattern(glob string) (start, rest string) {
	at := strings.IndexAny(glob+"*", "*?{")
	return glob[:at], glob[at:]
}

// GlobWithin reports whether every key of one glob is seen to match another.
func GlobWithin(inner, outer string) bool {
	pattern, err := CompileGlob(outer)
	return err == nil && !slices.ContainsFunc(examplesOf(inner), func(key string) bool {
		return !pattern.MatchString(key)
	})
}
