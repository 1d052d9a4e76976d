package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keepermig/keepermig/internal/base/layout"
)

// helpPage is what --help, the man page and the command reference say of one command.
type helpPage struct {
	name, synopsis, about, example string
	sections                       []helpSection
}

type helpSection struct {
	title   string
	entries []helpEntry
	// shared says that every command which uses a cluster has it.
	shared bool
}

const exitsTitle = "Exit codes"

type helpEntry struct{ term, meaning string }

// pageOf describes a command. path is what is typed before its name.
func pageOf(path string, s spec) helpPage {
	page := helpPage{
		name: path + s.name, about: strings.TrimSpace(strings.ToUpper(s.usage[:1]) + s.usage[1:] + ". " + s.about),
		example: s.example,
	}
	page.synopsis = strings.TrimSpace(page.name + " [FLAGS] " + s.argument)
	if len(s.subcommands) > 0 {
		commands := helpSection{title: "Commands"}
		for _, sub := range s.subcommands {
			commands.entries = append(commands.entries, helpEntry{sub.name, sub.usage})
		}
		page.synopsis, page.sections = page.name+" COMMAND [FLAGS]", []helpSection{commands}
	}
	page.sections = append(page.sections, flagSections(s.flags)...)
	if s.takesConnection() {
		page.sections = append(page.sections, flagSections(connectionFlags())...)
	}
	exits := helpSection{title: exitsTitle}
	for _, code := range s.exits {
		exits.entries = append(exits.entries, helpEntry{strconv.Itoa(code), exitMeanings[code]})
	}
	page.sections = append(page.sections, exits)
	return page
}

// allPages lists the page of a command, and of all those below it.
func allPages(path string, s spec) []helpPage {
	pages := []helpPage{pageOf(path, s)}
	for _, sub := range s.subcommands {
		pages = append(pages, allPages(path+s.name+" ", sub)...)
	}
	return pages
}

// printHelp lays out the page of that name, to the terminal's width.
func printHelp(w io.Writer, root spec, name string) {
	for _, page := range allPages("", root) {
		if page.name == name {
			fmt.Fprint(w, page.text(cmp.Or(widthOf(os.Stdout), standardWidth)))
		}
	}
}

func flagSections(flags []cli.Flag) (sections []helpSection) {
	for _, flag := range flags {
		category := flag.(cli.CategorizableFlag).GetCategory()
		if title := cmp.Or(category, "Flags"); len(sections) == 0 || sections[len(sections)-1].title != title {
			sections = append(sections, helpSection{title: title, shared: category != ""})
		}
		last := &sections[len(sections)-1]
		last.entries = append(last.entries, entryOf(flag.(cli.DocGenerationFlag)))
	}
	return sections
}

// placeholder is the name of a flag's value, within its usage.
var placeholder = regexp.MustCompile("`(.*)`")

func entryOf(flag cli.DocGenerationFlag) helpEntry {
	entry := helpEntry{term: "--" + flag.Names()[0], meaning: strings.ReplaceAll(flag.GetUsage(), "`", "")}
	for _, alias := range flag.Names()[1:] {
		entry.term = "-" + alias + ", " + entry.term
	}
	if name := placeholder.FindStringSubmatch(flag.GetUsage()); name != nil {
		entry.term += " " + name[1]
	}
	if list, isList := flag.(cli.DocGenerationSliceFlag); isList && list.IsSliceFlag() {
		entry.term += "..."
	}
	if value := strings.Trim(flag.GetDefaultText(), `"`); flag.TakesValue() && value != "" && value != "0s" {
		entry.meaning += " (default: " + value + ")"
	}
	return entry
}

func (h helpPage) text(width int) string {
	page := layout.Page{Width: width}
	page.Paragraph("Usage: ", h.synopsis)
	page.Blank()
	page.Paragraph("", h.about)
	page.WriteString("\nExample:\n")
	page.Command("  ", h.example)
	for _, section := range h.sections {
		page.Blank()
		page.Paragraph("", section.title+":")
		termWidth := 0
		for _, entry := range section.entries {
			termWidth = max(termWidth, len(entry.term))
		}
		for _, entry := range section.entries {
			page.Paragraph(fmt.Sprintf("  %-*s  ", termWidth, entry.term), entry.meaning)
		}
	}
	return page.String()
}
