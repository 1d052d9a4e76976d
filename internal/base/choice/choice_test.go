package choice

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
)

type names = []string

var known = names{"logs.a", "logs.a*", "logs.ab", "logs.b/c", "web.q1", "web.q2", "web.q1"}

func TestAmong(t *testing.T) {
	for name, c := range map[string]struct{ given, want Choice }{
		"everything":                    {},
		"a star passes a slash":         {Choice{Tables: names{"logs.b*"}}, Choice{Tables: names{"logs.b/c"}}},
		"a name is not taken as a glob": {Choice{Tables: names{"logs.a*"}}, Choice{Tables: names{"logs.a*"}}},
		"a range": {
			Choice{Tables: names{"web.q{1..5}"}}, Choice{Tables: names{"web.q1", "web.q2"}},
		},
		"a class":         {Choice{Tables: names{"web.q[2-9]"}}, Choice{Tables: names{"web.q2"}}},
		"only exclusions": {Choice{Exclude: names{"*.q?"}}, Choice{Exclude: names{"web.q1", "web.q2"}}},
		"a name excluded from a glob": {
			Choice{names{"web.*"}, names{"web.q2"}}, Choice{names{"web.q1"}, names{"web.q2"}},
		},
		"a name kept from a glob": {Choice{names{"web.q2"}, names{"web.*"}}, Choice{names{"web.q2"}, names{"web.q1"}}},
		"a name excluded by name": {
			Choice{names{"web.q1", "web.q2"}, names{"web.q1"}}, Choice{names{"web.q2"}, names{"web.q1"}},
		},
	} {
		if got, err := c.given.Among(known, "queue"); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, c.want)
		}
	}
}

func TestChoiceThatMeansNothingIsBadInput(t *testing.T) {
	for want, c := range map[string]Choice{
		"no queue is named logs.x*": {Tables: names{"logs.a", "logs.x*"}},
		"no queue is named wbe.q1":  {Exclude: names{"wbe.q1"}},
		"braces must be closed":     {Tables: names{"logs.{a"}},
		"takes away every queue":    {names{"web.*"}, names{"*.q*"}},
	} {
		if _, err := c.Among(known, "queue"); !errors.Is(err, fault.ErrBadInput) ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", c, err, want)
		}
	}
}

func TestTablesOfOneTreeGoTogether(t *testing.T) {
	c := Choice{Exclude: names{"web.q1"}}
	if _, err := c.Takes(names{"web.q1", "web.q2"}); err == nil || !strings.Contains(err.Error(), "--exclude web.q2") {
		t.Errorf("got %v", err)
	}
	if takes, err := c.Takes(names{"web.q1", "web.q1"}); takes || err != nil {
		t.Errorf("the excluded tree: %t, %v", takes, err)
	}
	if takes, err := c.Takes(nil); !takes || err != nil {
		t.Errorf("a tree with no table: %t, %v", takes, err)
	}
}
