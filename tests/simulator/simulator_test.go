package simulator

import (
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	histories = flag.Uint64("histories", 20_000, "how many histories to play")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
	failures  = flag.Int("failures", 1, "how many histories may break before the test ends")
	job       = flag.String("job", "", "play only histories of this job")
)

type broken struct {
	seed    uint64
	history *History
}

// explore plays histories on every core, until so many have broken something.
func explore(first, count uint64, guards Guards, most int) (total *Tally, found []broken) {
	// The histories make much garbage and keep little.
	defer debug.SetGCPercent(debug.SetGCPercent(2000))
	var next atomic.Uint64
	var mu sync.Mutex
	var playing sync.WaitGroup
	total = NewTally()
	for range runtime.GOMAXPROCS(0) {
		playing.Go(func() {
			tally := NewTally()
			for n := next.Add(1) - 1; n < count; n = next.Add(1) - 1 {
				if h, err := Explore(first+n, guards, tally); err != nil {
					mu.Lock()
					if found = append(found, broken{first + n, h}); len(found) >= most {
						next.Store(count)
					}
					mu.Unlock()
				}
			}
			mu.Lock()
			defer mu.Unlock()
			total.Add(tally)
		})
	}
	playing.Wait()
	return total, found
}

func TestHistories(t *testing.T) {
	onlyJob = Job(*job)
	t.Logf("playing %d histories from seed %d", *histories, *firstSeed)
	tally, found := explore(*firstSeed, *histories, Guards{}, *failures)
	for _, broken := range found {
		broken.history.Shrink(Guards{})
		story, err := broken.history.Play(Guards{})
		t.Errorf("seed %d: %v\n\n%s----\n%s", broken.seed, err, broken.history, story)
	}
	if t.Failed() {
		return
	}
	t.Logf("%d histories kept the promise.\n%s", *histories, tally)
	tallyStories(t, tally)
	if unreached := tally.Unreached(); len(unreached) > 0 && *histories >= 20_000 && onlyJob == "" {
		t.Errorf("no history or story reached %v", unreached)
	}
}

// A story is a script, and under a line of dashes what happens. One that is named
// after a guard also tells what would happen without it.
const dashes = "----\n"

func stories(t *testing.T) (names []string) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		names = append(names, strings.TrimSuffix(filepath.Base(file), ".txt"))
	}
	return names
}

// tallyStories adds the transitions that are too rare for chance to find.
func tallyStories(t *testing.T, tally *Tally) {
	for _, name := range stories(t) {
		story, err := os.ReadFile("testdata/" + name + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		script, _, _ := strings.Cut(string(story), dashes)
		h, err := Parse(script)
		if err == nil {
			err = h.play(Guards{}, tally, nil, nil)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
