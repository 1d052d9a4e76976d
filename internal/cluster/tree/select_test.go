package tree_test

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/cluster/tree"
)

func matching(t *testing.T, glob string, keys []string) []string {
	t.Helper()
	match, err := tree.Matcher(glob)
	if err != nil {
		t.Fatalf("%q: %v", glob, err)
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !match(key) })
}

func TestMatcherTakesWholeKeysAndWithoutASlashLastElements(t *testing.T) {
	keys := []string{"a.csv", "in/a.csv", "in/b.tsv", "in/deep/a.csv", "in/{x,y}"}
	for glob, want := range map[string][]string{
		"":             keys,
		"a.csv":        {"a.csv", "in/a.csv", "in/deep/a.csv"},
		"?.tsv":        {"in/b.tsv"},
		"in/*.csv":     {"in/a.csv"},
		"in/**.csv":    {"in/a.csv", "in/deep/a.csv"},
		"in/{a,b}.?sv": {"in/a.csv", "in/b.tsv"},
		"in/{x,y}":     {"in/{x,y}"},
		"deep/a.csv":   nil,
		"=a.csv":       {"a.csv"},
		"=*.csv":       nil,
	} {
		if got := matching(t, glob, keys); !slices.Equal(got, want) {
			t.Errorf("%q: got %q; want %q", glob, got, want)
		}
	}
}

func TestMatcherCallsABrokenGlobBadInput(t *testing.T) {
	_, err := tree.Matcher("in/{a,b")
	if !errors.Is(err, fault.ErrBadInput) || !strings.HasPrefix(err.Error(), "--match: ") {
		t.Errorf("got %v; want bad input that names --match", err)
	}
}

func TestMatchOnlyMeansOneKeyAndNoOther(t *testing.T) {
	spelled := map[string]string{
		"in/a.csv": "in/a.csv", "in/a-csv": "in/a-csv", "in/[a].csv": "in/[a].csv",
		"a.csv": "=a.csv", "in/*.csv": "=in/*.csv", "in/?.csv": "=in/?.csv", "in/{a,b}.csv": "=in/{a,b}.csv",
		"=in/a.csv": "==in/a.csv", "in/a.csv ": "=in/a.csv ",
	}
	keys := slices.Collect(maps.Keys(spelled))
	for key, want := range spelled {
		glob := tree.MatchOnly(key)
		if got := matching(t, glob, keys); glob != want || !slices.Equal(got, []string{key}) {
			t.Errorf("%q: got %q, which matches %q; want %q", key, glob, got, want)
		}
	}
}
