package keeper_test

import (
	"testing"

	"github.com/keepermig/keepermig/keeper"
)

func TestGrowthSparesTheListingOnlyIfItExplainsEverything(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		named    []string
		meddle   func(*bench)
		unlisted bool
	}{
		"every new file is named":       {named: []string{"90001", "90002"}, unlisted: true},
		"old and unknown ones are too":  {named: []string{"7", "90001", "90001", "90002", "99999"}, unlisted: true},
		"one is not named":              {named: []string{"90001"}},
		"another is named in its place": {named: []string{"90001", "99999"}},
		"the copy has gained one for that": {named: []string{"90001"}, meddle: func(b *bench) {
			b.put("to/files/88888", "stray")
		}},
		"the copy has swapped one": {named: []string{"90001", "90002"}, meddle: func(b *bench) {
			b.put("to/files/88888", "stray")
			noError(b.T, b.zk.Remove(b.root+"/to/files/7"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, keeper.Config{})
			b.fill(10_100, 1)
			last, err := b.to().CatchUp(b.Context(), b.from(), rules, nil)
			noError(t, err)
			b.put("from/files/90001", "new")
			b.put("from/files/90002", "new")
			if c.meddle != nil {
				c.meddle(b)
			}
			grown := rules
			grown.Growth = &keeper.Growth{Dir: "files", Names: c.named, Copy: last.CopyStamps["files"]}
			changes, err := b.to().CatchUp(b.Context(), b.from(), grown, last.Stamps)
			noError(t, err)
			if (changes.Unlisted == 10_102) != c.unlisted {
				t.Errorf("%d files were not listed", changes.Unlisted)
			}
			b.equal(b.dump("from"), b.dump("to"))
		})
	}
}
