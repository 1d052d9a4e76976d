package overview_test

import (
	"slices"
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/base/layout"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/planning/overview"
	"github.com/keepermig/keepermig/s3queue"
)

func move(name, host, path string) plan.Job {
	return plan.Job{
		Kind: plan.KindMove, Source: s3queue.ParseLocation(path), Target: s3queue.ParseLocation("aux:" + path),
		Tables: []plan.Table{{Host: host, Database: "logs", Name: name}},
		Size:   s3queue.Usage{Nodes: 1007}, Steps: []plan.Step{{Stops: true}},
	}
}

func TestRowShowsTheWorkAndTheMeasuredOrExpectedPause(t *testing.T) {
	alter := move("b", "ch-1", "/b")
	alter.Kind, alter.Alteration = plan.KindAlter, &plan.Alteration{}
	orphan := plan.Job{
		Kind: plan.KindClean, Source: s3queue.ParseLocation("/old"), Rule: &plan.Rule{Code: s3queue.OrphanTree},
	}
	got := overview.Cells([]overview.Row{
		{Job: move("a", "ch-1", "/a"), Stage: "prepared", More: []string{"x"}},
		{Job: alter, Stage: "moved", Paused: 2340 * time.Millisecond, More: []string{"y"}},
		{Job: orphan, Stage: "finished", More: []string{"z"}},
	}, "OWN")
	want := [][]string{
		{"QUEUE", "WORK", "ZNODES", "STAGE", "PAUSE", "OWN"},
		{"logs.a", "move to aux", "1,007", "prepared", "about 1s", "x"},
		{"logs.b", "alter", "1,007", "moved", "2.3s", "y"},
		{"/old", "orphan-tree", "0", "finished", "none", "z"},
	}
	if !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}

func TestShardsAreLabelledByReplicaAndAreNoFleet(t *testing.T) {
	first := move("a", "ch-1", "/a")
	for name, c := range map[string]struct {
		second plan.Job
		labels []string
		fleet  bool
	}{
		"another queue": {move("b", "ch-1", "/b"), []string{"logs.a", "logs.b"}, true},
		"another shard": {move("a", "ch-2", "/a2"), []string{"logs.a on ch-1", "logs.a on ch-2"}, false},
		"the same tree": {
			plan.Job{Source: first.Source, UsedBy: []string{"logs.a"}}, []string{"logs.a", "logs.a"}, false,
		},
	} {
		jobs := []plan.Job{first, c.second}
		labels, fleet := overview.Labels(jobs), overview.IsFleet(jobs)
		if !slices.Equal(labels, c.labels) || fleet != c.fleet {
			t.Errorf("%s: labels %q, fleet %t", name, labels, fleet)
		}
	}
}

func TestRemarkOnManyQueuesStandsOnce(t *testing.T) {
	var remarks overview.Remarks
	for _, name := range []string{"a", "a", "b", "c", "d"} {
		remarks.Add(move(name, "ch-1", "/q"), "Warning", text.Plain("It is large."))
		remarks.Add(move(name, "ch-1", "/q"), "Evidence", text.Hint{})
	}
	remarks.Add(move("b", "ch-1", "/q"), "Note", text.Plain("It is large."))
	var page layout.Page
	remarks.Write(&page)
	want := "\nlogs.a, logs.b, logs.c and 1 more:\n  Warning: It is large.\n\nlogs.b:\n  Note: It is large.\n"
	if page.String() != want {
		t.Errorf("\n got %q\nwant %q", page.String(), want)
	}
}

func TestAfterwardsSaysWhereToRunItsStatements(t *testing.T) {
	for where, replication := range map[string]*plan.Replication{"each": nil, "one": {}} {
		var page layout.Page
		overview.Afterwards(&page,
			plan.Job{Replication: replication, Alteration: &plan.Alteration{Afterwards: []string{"ALTER TABLE v"}}})
		want := "  To pass the new columns on, run this on " + where + " replica after the cutover. " +
			"A rollback then needs the old query back.\n    ALTER TABLE v;\n"
		if page.String() != want {
			t.Errorf("\n got %q\nwant %q", page.String(), want)
		}
	}
}
