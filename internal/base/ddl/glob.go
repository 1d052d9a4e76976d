package ddl

import (
	"fmt"
	"regexp"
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
		return strings.Split(regexp.QuoteMeta(inner), ","), nil
	}
	from, errFrom := strconv.Atoi(ends[1])
	to, errTo := strconv.Atoi(ends[2])
	if errFrom != nil || errTo != nil || to < from || to-from > maxRange {
		return nil, fmt.Errorf("a range must rise, by at most %d", maxRange)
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
