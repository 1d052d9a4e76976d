package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/survey"
)

// Files streams the files that list yields, as a table or as JSON. If list
// fails, the JSON is left unclosed, so that no reader takes it for the whole.
func Files(w io.Writer, asJSON bool, list func(visit func(survey.File) error) (notes []string, err error)) error {
	const row = "%-11s %-23s %s\n"
	out, count := bufio.NewWriter(w), 0
	head := func() {
		if asJSON {
			fmt.Fprint(out, `{"files": [`)
		} else {
			fmt.Fprintf(out, row, "STATE", "TIME", "KEY")
		}
	}
	notes, err := list(func(f survey.File) (err error) {
		if count++; count == 1 {
			head()
		} else if asJSON {
			fmt.Fprint(out, ",")
		}
		if asJSON {
			line, _ := json.Marshal(f)
			_, err = fmt.Fprintf(out, "\n%s", line)
			return err
		}
		_, err = fmt.Fprintf(out, row, f.State, text.Time(f.Time), text.Line(cmp.Or(f.Key, "(no name) "+f.Node)))
		if detail := detailOf(f); detail != "" {
			fmt.Fprint(out, text.Wrap("            ", detail))
		}
		return err
	})
	if err == nil && count == 0 {
		head()
	}
	if err == nil && asJSON && len(notes) > 0 {
		encoded, _ := json.Marshal(notes)
		fmt.Fprintf(out, "\n], \"notes\": %s}\n", encoded)
	} else if err == nil && asJSON {
		fmt.Fprint(out, "\n]}\n")
	}
	return cmp.Or(err, out.Flush())
}

func detailOf(f survey.File) string {
	if f.SkippedBy != "" {
		return "skipped by plan " + f.SkippedBy
	}
	return cmp.Or(f.Reason(), f.Host)
}
