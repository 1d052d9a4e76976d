package keeper_test

import (
	"errors"
	"testing"

	"github.com/keepermig/keepermig/keeper"
)

// A cutover decides by these reads, so each look must see what others have written before it began.
func TestEachReadAheadSeesEarlierWrites(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		habit := keeper.HabitOf("hold")
		look := func(rel string) string {
			tree, err := b.from().ReadAhead(b.Context(), habit)
			noError(b.T, err)
			node, err := tree.Get(b.Context(), rel)
			if errors.Is(err, keeper.ErrNoNode) {
				return "absent"
			}
			noError(b.T, err)
			return string(node.Data)
		}
		// The habit knows the first node from the start, and learns the second.
		for _, rel := range []string{"hold", "other"} {
			seen := look(rel)
			for _, data := range []string{"created", "changed"} {
				b.put("from/"+rel, data)
				seen += " " + look(rel)
			}
			noError(b.T, b.zk.Remove(b.root+"/from/"+rel))
			if seen += " " + look(rel); seen != "absent created changed absent" {
				b.Errorf("%s was seen as: %s", rel, seen)
			}
		}
	})
}
