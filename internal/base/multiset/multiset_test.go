package multiset

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// settle compares owners and a table whose rows are letters.
func settle(t *testing.T, roles []Role, owners []string, table string) (*Comparison, Result) {
	t.Helper()
	c, err := New(3 * rowsPerPart)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	for owner, rows := range owners {
		for _, row := range rows {
			c.Expect(owner, uint64(row))
		}
	}
	for _, row := range table {
		c.Found(uint64(row))
	}
	result, err := c.Settle(roles)
	if err != nil {
		t.Fatal(err)
	}
	return c, result
}

func (b Balance) String() string {
	if b.MayLack || b.MayRepeat {
		return "?"
	}
	return fmt.Sprintf("-%d+%d", b.Missing, b.Extra)
}

func TestADifferenceIsPinnedOnlyWhereTheRowsShowWhoseItIs(t *testing.T) {
	for _, c := range []struct {
		name, owners, table, want string
		second                    Role
	}{
		{"sound, beside another source", "aab bc", "aabbcz", "[-0+0 -0+0]", Required},
		{"own rows", "aab cd", "abcdd", "[-1+0 -0+1]", Required},
		{"one of two twins lost", "ab ab", "ab", "[? ?]", Required},
		{"both twins lost", "ab ab", "", "[-2+0 -2+0]", Required},
		{"one of two twins repeated", "ab ab", "aaabbb", "[? ?]", Required},
		{"a whole file lost with its shared rows", "ass s", "s", "[-3+0 -0+0]", Required},
		{"a part lost, and the other has no rows to vouch for it", "abs s", "as", "[? ?]", Required},
		{"a part lost, and the other's own rows are there", "abs cs", "acs", "[-2+0 -0+0]", Required},
		{"only a shared row lost", "as bs", "abs", "[? ?]", Required},
		{"a whole file repeated with its shared rows", "as bs", "aabsss", "[-0+2 -0+0]", Required},
		{"a twin that is still being read", "ab ab", "aab", "[-0+0 -0+0]", Optional},
		{"a twin that is known to lack rows", "ab ab", "ab", "[-0+0 -2+0]", Lacking},
	} {
		if _, r := settle(t, []Role{Required, c.second}, strings.Fields(c.owners),
			c.table); fmt.Sprint(r.Owners) != c.want {
			t.Errorf("%s: got %v, want %s", c.name, r.Owners, c.want)
		}
	}
}

func TestWitnessExplainsExtraRows(t *testing.T) {
	c, r := settle(t, []Role{Required}, []string{"ab"}, "aabz")
	c.Witness(1, 'a')
	c.Witness(1, 'z')
	witnessed, err := c.Settle([]Role{Required, Required})
	if err != nil || r.Owners[0].Extra != 1 || fmt.Sprint(witnessed.Owners) != "[-0+0 -0+0]" {
		t.Errorf("got %v and then %v, %v", r.Owners, witnessed.Owners, err)
	}
}

func TestShortfallsNeverExceedWhatIsLost(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		owners, roles, lost := make([]string, 4), make([]Role, 4), map[uint64]int64{}
		var table string
		for i := range owners {
			roles[i] = []Role{Required, Lacking}[random.IntN(2)]
			for range random.IntN(6) {
				row := rune('a' + random.IntN(9))
				if owners[i] += string(row); random.IntN(3) == 0 {
					lost[uint64(row)]++
				} else {
					table += string(row)
				}
			}
		}
		c, r := settle(t, roles, owners, table)
		missing := make([]int64, len(owners))
		if err := c.Shortfalls(roles, r, func(s Shortfall) {
			has := int64(strings.Count(owners[s.Owner], string(rune(s.Hash))))
			if lost[s.Hash] -= s.Rows; lost[s.Hash] < 0 || s.Rows > has || s.IsAll != (s.Rows == has) {
				t.Fatalf("%v against %q: %+v is too much", owners, table, s)
			}
			missing[s.Owner] += s.Rows
		}); err != nil {
			t.Fatal(err)
		}
		isInDoubt := slices.ContainsFunc(r.Owners, func(b Balance) bool { return b.MayLack })
		for i, b := range r.Owners {
			if b.Missing != missing[i] || (!isInDoubt && slices.Max(append(slices.Collect(maps.Values(lost)), 0)) > 0) {
				t.Fatalf("%v against %q: %v leaves %v", owners, table, r.Owners, lost)
			}
		}
		c.Close()
	}
}
