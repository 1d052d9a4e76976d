package survey

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

func table(name, at string) s3queue.Table {
	return s3queue.Table{Database: "logs", Name: name, Location: s3queue.ParseLocation(at)}
}

func surveyOf(tables ...s3queue.Table) s3queue.Survey {
	return s3queue.Survey{Replicas: []s3queue.Replica{{Host: "ch1", Tables: tables}}}
}

func TestChooseGivesExactNames(t *testing.T) {
	s := surveyOf(table("a", "/a"), table("b", "/b"), table("b_keepermig_0123abcd", "/b2"))
	s.Replicas[0].Dormant = []s3queue.DormantTable{{Database: "logs", Name: "detached"}}
	for name, c := range map[string]struct {
		given choice.Choice
		want  string
	}{
		"a glob takes only attached queues": {choice.Choice{Tables: []string{"logs.*"}},
			" --table logs.a --table logs.b --table logs.b_keepermig_0123abcd"},
		"a spare is excluded with its queue": {choice.Choice{Tables: []string{"logs.*"}, Exclude: []string{"logs.b"}},
			" --table logs.a --exclude logs.b --exclude logs.b_keepermig_0123abcd"},
		"a detached queue can be excluded": {choice.Choice{Exclude: []string{"logs.detached"}},
			" --exclude logs.detached"},
	} {
		if got, err := Choose(s, c.given); err != nil || got.Flags() != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got.Flags(), err, c.want)
		}
	}
}

func TestChooseOffersTheNearestName(t *testing.T) {
	const want = "no attached S3Queue or AzureQueue table is named logs.evnts (did you mean logs.events?); " +
		"write DATABASE.TABLE, or a glob such as 'logs.*' (found: logs.events)"
	_, err := Choose(surveyOf(table("events", "/a")), choice.Choice{Tables: []string{"logs.evnts"}})
	if !errors.Is(err, fault.ErrBadInput) || err.Error() != want {
		t.Errorf("got %v; want the bad input %s", err, want)
	}
}

func TestChooseBlamesAMissingGrantForAnUnseenTable(t *testing.T) {
	s := surveyOf()
	s.Replicas[0].MissingGrants = []string{"GRANT SHOW TABLES ON *.* TO u"}
	const want = "ch1 hides tables from our user. Have an administrator run: GRANT SHOW TABLES ON *.* TO u."
	if _, err := Choose(s, choice.Choice{Tables: []string{"logs.a"}}); !fault.IsRefusal(err) || err.Error() != want {
		t.Errorf("got %v; want the refusal %s", err, want)
	}
}

func TestRootsAreSpreadOverTheKeepers(t *testing.T) {
	cluster := &Cluster{Keepers: map[string]*keeper.Client{"default": nil, "aux": nil}}
	s := surveyOf(table("a", "/own/a"), table("b", "/clickhouse/s3queue/db/b"))
	s.Replicas[0].QueuePrefix = "/prefix"
	for name, c := range map[string]struct {
		scope Scope
		want  string
	}{
		"a path is on all": {Scope{Roots: []string{"/q/"}}, "[aux:/q /q]"},
		"inner roots stay": {Scope{Roots: []string{"aux:/q/in", "aux:/q"}}, "[aux:/q aux:/q/in]"},
		"defaults, outermost only": {Scope{DefaultRoots: true},
			"[aux:/clickhouse/s3queue aux:/own aux:/prefix /clickhouse/s3queue /own /prefix]"},
	} {
		if got, err := cluster.roots(s, c.scope); err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestARelativeRootIsBadInput(t *testing.T) {
	const want = "--path queues must be /PATH or KEEPER:/PATH"
	_, err := new(Cluster).roots(s3queue.Survey{}, Scope{Roots: []string{"queues"}})
	if !errors.Is(err, fault.ErrBadInput) || err.Error() != want {
		t.Errorf("got %v; want the bad input %s", err, want)
	}
}

func TestAssignTablesFindsOwnersAndNestedTreesOnce(t *testing.T) {
	s := surveyOf(table("outer", "/q"), table("own", "/q/a"), table("twin", "/q/a"), table("inner", "/q/a/in"),
		table("sibling", "/q/ab"), table("elsewhere", "aux:/q/a"))
	s.Queues = []s3queue.Queue{{Location: s3queue.ParseLocation("/q/a")}}
	// A survey assigns again whenever it has read more trees.
	AssignTables(&s)
	AssignTables(&s)
	q := s.Queues[0]
	if len(q.Tables) != 2 || !slices.Equal(q.Names(), []string{"logs.own", "logs.twin"}) ||
		fmt.Sprint(q.Around) != "[/q]" || fmt.Sprint(q.Below) != "[/q/a/in]" {
		t.Errorf("got %d tables %v, around %v, below %v", len(q.Tables), q.Names(), q.Around, q.Below)
	}
}

func TestChooseTellsADetachedTableFromAMistypedOne(t *testing.T) {
	s := surveyOf(table("events", "/a"))
	s.Replicas[0].Dormant = []s3queue.DormantTable{{Database: "logs", Name: "stopped"}}
	const want = "logs.stopped is detached on ch1; before you attach it, see why: keepermig lag --table logs.stopped"
	_, err := Choose(s, choice.Choice{Tables: []string{"logs.stopped"}})
	if !errors.Is(err, fault.ErrBadInput) || err.Error() != want {
		t.Errorf("got %v; want the bad input %s", err, want)
	}
}
