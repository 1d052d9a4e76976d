package report

import (
	_ "embed"
	"html/template"
	"io"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/internal/diagnosis/pressure"
	"github.com/keepermig/keepermig/s3queue"
)

//go:embed page.html
var pageTemplate string

type htmlPage struct {
	Title     string
	Survey    s3queue.Survey
	Diagnosis *pressure.Diagnosis
	Chart     *chart
	Lag       lagSection
	Trees     folded[s3queue.Queue]
	Findings  folded[placedFinding]
}

// folded keeps the end of a long list out of the way.
type folded[T any] struct{ Shown, Folded []T }

func fold[T any](all []T) folded[T] {
	const mostShown = 12
	return folded[T]{all[:min(len(all), mostShown)], all[min(len(all), mostShown):]}
}

type placedFinding struct {
	s3queue.Finding
	Queue s3queue.Queue
}

func worstFirst(queues []s3queue.Queue) (all []placedFinding) {
	for _, severity := range []s3queue.Severity{s3queue.Error, s3queue.Warning, s3queue.Info} {
		for _, q := range queues {
			for _, f := range q.Findings {
				if f.Severity == severity {
					all = append(all, placedFinding{f, q})
				}
			}
		}
	}
	return all
}

// InspectHTML writes a survey as one page that needs no other file.
func InspectHTML(w io.Writer, s s3queue.Survey, lags []lag.Queue) error {
	return writeHTML(w, htmlPage{Title: "Queues in Keeper", Survey: s, Lag: lagSectionOf(lags, s.Taken, nil)})
}

// DiagnosisHTML writes a diagnosis as one page that needs no other file.
func DiagnosisHTML(w io.Writer, d pressure.Diagnosis) error {
	return writeHTML(w, htmlPage{
		Title: "Are the queues behind, and is Keeper the cause?", Survey: d.Survey, Diagnosis: &d, Chart: chartOf(d),
		Lag: lagSectionOf(d.Lag, time.Now(), d.Cutovers),
	})
}

func writeHTML(w io.Writer, p htmlPage) error {
	p.Trees, p.Findings = fold(p.Survey.Queues), fold(worstFirst(p.Survey.Queues))
	largest := int64(1)
	for _, q := range p.Survey.Queues {
		largest = max(largest, q.Znodes)
	}
	t, err := template.New("page").Funcs(template.FuncMap{
		"line": text.Line, "number": text.Number[int64], "bytes": text.Bytes, "time": text.Time,
		"name": queueName, "tracked": tracked, "about": about, "figures": figures, "member": memberLine,
		"window": windowLine,
		"top":    func(loads []pressure.Load) []pressure.Load { return loads[:min(len(loads), 2*topQueues)] },
		"share":  func(znodes int64) float64 { return max(0.5, 100*float64(znodes)/float64(largest)) },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return t.Execute(w, p)
}
