package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
)

// Listing yields files, and in the end returns notes on what it has left out.
type Listing func(visit func(survey.File) error) (notes []string, err error)

// Files streams a listing as a table.
func Files(out Screen, list Listing) error {
	const row, indent = "%-11s %-23s  ", "            "
	buffered := bufio.NewWriter(out)
	// The head waits for the first file, so that an error before that stands alone.
	head := sync.OnceFunc(func() { fmt.Fprintf(buffered, row+"KEY\n", "STATE", "TIME") })
	_, err := list(func(f survey.File) error {
		head()
		p := layout.Page{Width: out.Width}
		p.Paragraph(fmt.Sprintf(row, f.State, text.Time(f.Time)), cmp.Or(f.Key, "(no name) "+f.Node))
		if detail := detailOf(f); detail != "" {
			p.Paragraph(indent, detail)
		}
		_, err := buffered.WriteString(p.String())
		return err
	})
	if err == nil {
		head()
	}
	return cmp.Or(err, buffered.Flush())
}

// FilesJSON streams a listing. If that fails, the JSON is left unclosed, so that no reader takes it for the whole.
func FilesJSON(w io.Writer, list Listing) error {
	buffered, separator := bufio.NewWriter(w), "\n"
	head := sync.OnceFunc(func() { fmt.Fprint(buffered, `{"files": [`) })
	notes, err := list(func(f survey.File) error {
		head()
		line, _ := json.Marshal(f)
		_, err := fmt.Fprintf(buffered, "%s%s", separator, line)
		separator = ",\n"
		return err
	})
	if err != nil {
		return cmp.Or(err, buffered.Flush())
	}
	head()
	fmt.Fprint(buffered, "\n]")
	if len(notes) > 0 {
		encoded, _ := json.Marshal(notes)
		fmt.Fprintf(buffered, `, "notes": %s`, encoded)
	}
	fmt.Fprint(buffered, "}\n")
	return buffered.Flush()
}

func detailOf(f survey.File) string {
	if f.SkippedBy != "" {
		return "skipped by plan " + f.SkippedBy
	}
	return cmp.Or(f.Reason(), f.Host)
}
