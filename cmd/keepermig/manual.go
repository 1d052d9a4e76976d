package main

import (
	"fmt"
	"slices"
	"strings"
)

// This file sets the commands' help as documents, so that neither can drift from the program.

// withoutShared takes out of the pages the flags that most of them have, and returns those apart.
func withoutShared(pages []helpPage) (own []helpPage, shared []helpSection) {
	for _, page := range pages {
		page.sections = slices.DeleteFunc(slices.Clone(page.sections), func(s helpSection) bool { return s.shared })
		own = append(own, page)
	}
	return own, flagSections(connectionFlags())
}

func manPage(pages []helpPage) string {
	const width = 72
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'")
	man := ".TH KEEPERMIG 1\n.SH NAME\nkeepermig \\- " + newRoot(&terminal{}).usage + "\n"
	pages, shared := withoutShared(pages)
	pages[0].sections = append(pages[0].sections, shared...)
	for _, page := range pages {
		man += ".SH " + strings.ToUpper(page.name) + "\n.nf\n" + escape.Replace(page.text(width)) + ".fi\n"
	}
	return man
}

// reference is docs/commands.md.
func reference(pages []helpPage) string {
	var b strings.Builder
	b.WriteString("# Commands\n\nThis page is what `keepermig generate markdown` prints. " +
		"A flag that ends in dots may be repeated.\nA TIME takes the units `ms`, `s`, `m`, `h`, `d` and `w`.\n")
	pages, shared := withoutShared(pages)
	for _, page := range pages {
		fmt.Fprintf(&b, "\n## %s\n\n`%s`\n\n%s\n\n```sh\n%s\n```\n",
			page.name, page.synopsis, escapeMarkup(page.about), page.example)
		for _, section := range page.sections {
			// The first page has every exit code.
			if section.title != exitsTitle || page.name == program {
				writeSection(&b, section)
			}
		}
	}
	b.WriteString("\n## Flags that name the cluster\n\nEvery command but `generate` takes these; " +
		"see [Connecting](connecting.md).\n")
	for _, section := range shared {
		writeSection(&b, section)
	}
	return b.String()
}

var escapeMarkup = strings.NewReplacer("*", `\*`, "|", `\|`, "<", `\<`, "[", `\[`).Replace

func writeSection(b *strings.Builder, section helpSection) {
	fmt.Fprintf(b, "\n| %s | |\n|---|---|\n", section.title)
	for _, entry := range section.entries {
		fmt.Fprintf(b, "| `%s` | %s |\n", entry.term, escapeMarkup(entry.meaning))
	}
}
