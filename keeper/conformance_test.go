package keeper_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/tests/lab"
)

func TestGetManyLeavesOutWhatIsMissing(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		b.put("from/a", "\x00\xff")
		b.put("from/ü/deep", "")
		nodes, err := b.from().GetMany(b.Context(), []string{"no", "a", "no/no", "ü", "no"})
		noError(b.T, err)
		one, err := b.from().Get(b.Context(), "ü")
		noError(b.T, err)
		if len(nodes) != 2 || string(nodes[0].Data) != "\x00\xff" || nodes[1].Stat != one.Stat ||
			one.Stat.Children != 1 {
			b.Fatalf("%+v, and alone %+v", nodes, one)
		}
		if _, err := b.from().Get(b.Context(), "no"); !errors.Is(err, keeper.ErrNoNode) {
			b.Fatal(err)
		}
	})
}

func TestCopyOfLargePayloads(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		b.fill(300, 10_000)
		for i := range 20 {
			b.put(fmt.Sprint("from/large/", i), strings.Repeat("y", 1_040_000))
		}
		b.copy()
		b.equal(b.dump("from"), b.dump("to"))
	})
}

// mutate changes a tree at random. Numbered files are deleted and created again, never rewritten.
func (b *bench) mutate(random *rand.Rand, side string, changes int) {
	for range changes {
		file, other := fmt.Sprint(side, "/files/", random.IntN(40)),
			side+"/"+[]string{"a", "a/b", "a/b/7", "c", "c/007", "files/x.retriable"}[random.IntN(6)]
		switch data := fmt.Sprint(random.Int()); random.IntN(6) {
		case 0:
			noError(b.T, b.zk.Remove(b.root+"/"+other))
		case 1:
			b.put(other, data)
		case 2:
			noError(b.T, b.zk.Remove(b.root+"/"+file))
		default:
			noError(b.T, b.zk.Remove(b.root+"/"+file))
			_, err := b.zk.Conn.Create(b.root+"/"+file, []byte(data), 0, lab.OpenACL)
			noError(b.T, err)
		}
	}
}

func TestCopyAndCatchUpOnRandomChangingTrees(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		random := rand.New(rand.NewPCG(2026, 1))
		b.put("from/files", "")
		b.mutate(random, "from", 60)
		// The copy is taken while the tree changes under it.
		var changing atomic.Bool
		b.proxy.SetRule(func(lab.Request) lab.Verdict {
			if changing.CompareAndSwap(true, false) {
				b.mutate(random, "from", 1)
				changing.Store(true)
			}
			return lab.Verdict{}
		})
		changing.Store(true)
		backup := b.backUp(nil)
		b.proxy.SetRule(nil)
		_, err := b.to().Load(b.Context(), backup, rules)
		noError(b.T, err)
		stamps := backup.Stamps
		for range 25 {
			b.mutate(random, "from", random.IntN(6))
			// A server evicts from the copy.
			noError(b.T, b.zk.Remove(fmt.Sprint(b.root, "/to/files/", random.IntN(40))))
			changes, err := b.to().CatchUp(b.Context(), b.from(), rules, stamps)
			noError(b.T, err)
			b.equal(b.dump("from"), b.dump("to"))
			stamps = changes.Stamps
		}
	})
}

func TestCatchUpReadsOnlyWhatChanged(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		b.fill(10_100, 10)
		backup := b.copy()
		noError(b.T, b.zk.Fill(b.root+"/from/files", 5, func(i int) (string, string) {
			return fmt.Sprint(90_000 + i), "new"
		}))
		noError(b.T, b.zk.Remove(b.root+"/from/files/7"))
		b.put("from/files/123456", "") // as ClickHouse tests that a node is absent
		noError(b.T, b.zk.Remove(b.root+"/from/files/123456"))
		changes, err := b.to().CatchUp(b.Context(), b.from(), rules, backup.Stamps)
		noError(b.T, err)
		if changes.Read != 6 || changes.Written.Nodes != 5 || changes.Deleted != 1 {
			b.Fatalf("want the directory and five files read, got %+v", changes)
		}
		full, before := b.backUp(nil), b.proxy.Requests.Load()
		if built := b.backUp(backup); built.Digest != full.Digest || b.proxy.Requests.Load()-before > 14 {
			b.Fatalf("the backup built on an earlier one took %d requests, and has %s, want %s",
				b.proxy.Requests.Load()-before, built.Digest, full.Digest)
		}
	})
}

func TestEraseDeletesOnlyWhatTheBackupHolds(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		b.fill(1500, 10)
		b.put("from/rewritten", "1")
		backup := b.backUp(nil)
		b.put("from/rewritten", "2")
		b.put("from/files/late", "")
		if _, err := b.from().Erase(b.Context(), backup, rules, false); !errors.Is(err, keeper.ErrNotEmpty) {
			b.Fatal(err)
		}
		b.equal(map[string]string{"": "", "/files": "", "/files/late": "", "/rewritten": "2"}, b.dump("from"))
		count, err := b.from().Clear(b.Context(), keeper.Rules{})
		noError(b.T, err)
		if count != 3 || len(b.dump("from")) != 1 {
			b.Fatal(count, b.dump("from"))
		}
	})
}

func TestUnknownOutcomesAreSettledByReadingBack(t *testing.T) {
	onEveryReadPath(t, func(b *bench) {
		b.fill(2500, 10)
		var requests atomic.Int64
		faults := []lab.Verdict{{LoseReply: true}, {HangUp: true}, {Code: -7, Apply: true}, {Code: -4}}
		b.proxy.SetRule(func(r lab.Request) lab.Verdict {
			if !r.Writes() {
				return lab.Verdict{}
			}
			if n := requests.Add(1); n%2 == 1 && n < 16 {
				return faults[n/2%4]
			}
			return lab.Verdict{}
		})
		backup := b.copy()
		b.equal(b.dump("from"), b.dump("to"))
		requests.Store(0)
		_, err := b.from().Erase(b.Context(), backup, rules, false)
		noError(b.T, err)
		if len(b.dump("from")) != 1 {
			b.Fatal("nodes are left")
		}
	})
}

func TestGuardStopsEveryWrite(t *testing.T) {
	b := newBench(t, keeper.Config{})
	b.fill(10, 1)
	b.put("to/lock", "")
	guarded := b.to().Guarded(keeper.Check("lock", 0))
	if _, err := guarded.Load(t.Context(), b.backUp(nil), rules); !errors.Is(err, keeper.ErrGuard) ||
		len(b.dump("to")) != 2 {
		t.Fatal(err, b.dump("to"))
	}
	noError(t, guarded.Update(t.Context(), func() ([]keeper.Op, error) { return nil, nil }))
}

func TestListingAboveTheLimitIsNotAskedFor(t *testing.T) {
	b := newBench(t, keeper.Config{MaxListing: 99})
	b.fill(100, 1)
	b.proxy.SetRule(func(r lab.Request) lab.Verdict {
		if r.Op == 12 || r.Op == 8 {
			t.Error("the directory was listed")
		}
		return lab.Verdict{}
	})
	if _, _, err := b.from().List(t.Context(), "files"); !errors.Is(err, keeper.ErrTooLarge) {
		t.Fatal(err)
	}
}

func TestBatchedReadsAreGivenUpOnAnyDoubt(t *testing.T) {
	for name, verdict := range map[string]lab.Verdict{"unimplemented": {Code: -6}, "hangs-up": {HangUp: true}} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, keeper.Config{})
			var said []string
			b.client.SetPace(keeper.Pace{Explain: func(why string) { said = append(said, why) }})
			b.fill(50, 1)
			if name == "unimplemented" && !b.client.BatchedReads(t.Context()) {
				t.Fatal("they must work before the fault")
			}
			b.proxy.SetRule(func(r lab.Request) lab.Verdict {
				return map[int32]lab.Verdict{lab.OpMultiRead: verdict}[r.Op]
			})
			b.copy()
			b.equal(b.dump("from"), b.dump("to"))
			if b.client.BatchedReads(t.Context()) {
				t.Fatal("they are still in use")
			}
			if len(said) != 1 || !strings.Contains(said[0], "one znode at a time") {
				t.Fatalf("the operator must be told once, and was told %q", said)
			}
		})
	}
}

func TestKeeperIsAskedBeforeABatchedRead(t *testing.T) {
	noError(t, startCluster())
	zk := cluster.Ensemble("default")
	noError(t, zk.Put("/keeper/api_version", "2"))
	defer func() { noError(t, zk.Remove("/keeper")) }()
	for flags, want := range map[string]bool{"\xbf": false, "\x40": true, "": false} {
		noError(t, zk.Put("/keeper/feature_flags", flags))
		b := newBench(t, keeper.Config{})
		var sent atomic.Bool
		b.proxy.SetRule(func(r lab.Request) lab.Verdict {
			sent.CompareAndSwap(false, r.Op == lab.OpMultiRead)
			return lab.Verdict{}
		})
		if got := b.client.BatchedReads(t.Context()); got != want || sent.Load() != want {
			t.Errorf("flags %q: used %t, sent %t", flags, got, sent.Load())
		}
	}
}
