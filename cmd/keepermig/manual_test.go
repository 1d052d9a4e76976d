package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, file string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// manual is each page's text, by its file.
func manual(t *testing.T) map[string]string {
	top, _ := filepath.Glob("../../*.md")
	docs, _ := filepath.Glob("../../docs/*.md")
	guides, _ := filepath.Glob("../../docs/guides/*.md")
	pages := map[string]string{}
	for _, file := range slices.Concat(top, docs, guides) {
		pages[file] = read(t, file)
	}
	return pages
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	if read(t, "../../docs/commands.md") != reference(allPages("", newRoot(&terminal{}))) {
		t.Error("docs/commands.md is not what the program prints; run make generate")
	}
}

func TestEveryHelpFits(t *testing.T) {
	for _, page := range allPages("", newRoot(&terminal{})) {
		for _, width := range []int{44, 60, 80, 120} {
			for line := range strings.SplitSeq(page.text(width), "\n") {
				if len(line) > width {
					t.Errorf("%s is wider than %d columns: %s", page.name, width, line)
				}
			}
		}
	}
}

var commandLine = regexp.MustCompile(`(?m)^ *(?:\$ )?(keepermig [a-z]+ ?(?:\\\n|.)*)$`)

// With --help in front the program still reads every flag, and then does nothing.
func TestEveryCommandInTheManualIsUnderstood(t *testing.T) {
	var commands []string
	for _, page := range manual(t) {
		for i, block := range strings.Split(page, "```") {
			for _, found := range commandLine.FindAllStringSubmatch(block, -1) {
				if isCode := i%2 == 1; isCode {
					commands = append(commands, found[1])
				}
			}
		}
	}
	if len(commands) < 50 {
		t.Fatalf("only %d commands were found", len(commands))
	}
	for _, command := range commands {
		shell := exec.Command("bash", "-c", `keepermig() { command keepermig --help "$@"; }; `+command)
		shell.Dir = t.TempDir()
		output, err := shell.CombinedOutput()
		isRedirected := strings.Contains(command, " > ")
		if err != nil || (!isRedirected && !strings.HasPrefix(string(output), "Usage: "+wordsOf(command)+" ")) {
			t.Errorf("%s: %v\n%s", command, err, output)
		}
	}
}

// wordsOf is a command line up to the name of its command.
func wordsOf(command string) string {
	words := strings.Fields(command)
	if words[1] == "plan" && !strings.HasPrefix(words[2], "-") {
		return strings.Join(words[:3], " ")
	}
	return strings.Join(words[:2], " ")
}

var (
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlugs = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	for file, page := range manual(t) {
		for _, found := range link.FindAllStringSubmatch(page, -1) {
			target := file
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(file), found[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if found[2] != "" && !hasHeading(read(t, target), found[2]) {
				t.Errorf("%s: %s has no heading %s", file, target, found[2])
			}
		}
	}
}

func hasHeading(page, slug string) bool {
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-") == slug {
			return true
		}
	}
	return false
}

// synonyms are what the glossary's words might otherwise be called.
var synonyms = regexp.MustCompile(
	`(?i)\b(gate|barrier|gravestone|stub tree|high-water|checkpoint|sentinel|(new|waiting|shadow) tables?)\b`)

func TestNoKnownSynonymOfAGlossaryWordIsUsed(t *testing.T) {
	texts := manual(t)
	for _, pattern := range []string{"*.go", "*/*.go", "cmd/*/*.go", "internal/*/*/*.go"} {
		files, _ := filepath.Glob("../../" + pattern)
		for _, file := range files {
			if !strings.HasSuffix(file, "_test.go") {
				texts[file] = read(t, file)
			}
		}
	}
	for file, text := range texts {
		if word := synonyms.FindString(text); word != "" {
			t.Errorf("%s says %q; use the word in docs/concepts.md", file, word)
		}
	}
}

// untypedCommand is one of our commands inside a string. Printed so, it may be broken where it cannot be pasted.
var untypedCommand = regexp.MustCompile(
	`(?m)^[^/\n]*"[^"\n]*\bkeepermig (?:--help|apply|audit|backup|` +
		`diagnose|files|inspect|lag|plan|rollback|status|why)\b.*`)

func TestEveryCommandInAMessageIsATextCommand(t *testing.T) {
	// These use the words in another sense, or give their commands a field of their own.
	exempt := []string{"adjustment.go", "advice.go", "audit.go", "prometheus.go"}
	for _, pattern := range []string{"s3queue/*.go", "dryrun/*.go", "internal/*/*.go", "internal/*/*/*.go"} {
		files, _ := filepath.Glob("../../" + pattern)
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") || slices.Contains(exempt, filepath.Base(file)) {
				continue
			}
			if line := untypedCommand.FindString(read(t, file)); line != "" {
				t.Errorf("%s: use text.Keepermig in %s", file, strings.TrimSpace(line))
			}
		}
	}
}

func TestGuidesStayShort(t *testing.T) {
	const mostLinesEach, mostWordsInAll = 80, 6000
	words := 0
	for file, page := range manual(t) {
		if filepath.Base(filepath.Dir(file)) != "guides" {
			continue
		}
		if words += len(strings.Fields(page)); strings.Count(page, "\n") > mostLinesEach {
			t.Errorf("%s has over %d lines; move details into a reference page", file, mostLinesEach)
		}
	}
	if words == 0 || words >= mostWordsInAll {
		t.Errorf("the guides have %d words", words)
	}
}
