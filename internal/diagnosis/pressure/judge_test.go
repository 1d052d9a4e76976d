package pressure

import (
	"testing"
	"time"

	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/keeper"
)

// minutes builds a series from one letter a minute.
func minutes(pattern string) []sample {
	kinds := map[rune]map[clickhouse.Metric]float64{
		'.': {listed: 5000, filtered: 600, processed: 600, transactions: 2000, waitTime: 2e6}, // steady
		'_': {listed: 5000, filtered: 0, processed: 0, transactions: 200, waitTime: 2e5},      // idle
		'z': {listed: 5000, filtered: 0, processed: 0, transactions: 200, waitTime: 4e7},      // idle on a slow Keeper
		'K': {listed: 900, filtered: 600, processed: 100, transactions: 300, waitTime: 6e7},   // slow Keeper
		'V': {listed: 900, filtered: 600, processed: 100, transactions: 300, waitTime: 3e5},   // slow view
		'S': {listed: 0, processed: 0, transactions: 0, waitTime: 0, inFlight: 3},             // Keeper does not answer
		'B': {
			listed: 60_000, filtered: 60, processed: 60, polls: 60, transactions: 120_000, waitTime: 6e9, inFlight: 0.2,
		}, // bursts of its own
		'W': {
			listed: 60_000, filtered: 600, processed: 60, polls: 120, transactions: 60_000, waitTime: 2.5e9,
			inFlight: 1,
		}, // a slow view, amid such bursts
		'D': {
			listed: 60_000, filtered: 60, processed: 60, polls: 60, transactions: 120_000, waitTime: 1.5e10,
			inFlight: 1,
		}, // the same bursts, delayed
		'C': {
			listed: 9, processed: 9, waitTime: 9, outstanding: 9, keeperCommits: 9, commitWaitTime: 9e6, processTime: 9,
			transactions: 9,
		},
	}
	var samples []sample
	for i, kind := range pattern {
		samples = append(samples, sample{start: time.Unix(int64(i)*60, 0), seconds: 60, replicas: 1, of: kinds[kind]})
	}
	return samples
}

func TestVerdicts(t *testing.T) {
	for pattern, want := range map[string]Verdict{
		"..": NotEnoughData, "..........": Healthy, "__________": Healthy, "zzzzzzzzzz": Healthy, ".....K....": Healthy,
		"BBBBBBBBBB": Healthy, "...KK..K..": Healthy,
		"...KKKK...": KeeperPressure, "KKKKKKKKKK": KeeperPressure, "..KSSSS...": KeeperPressure,
		"....SSSS..": KeeperPressure, "...CCCC...": KeeperPressure, "BBBBDDDDBB": KeeperPressure,
		"...VVVV...": NotKeeper, "VVVVVVVVVV": NotKeeper, "WWWWWWWWWW": NotKeeper, "VVVV..KKK.": KeeperPressure,
	} {
		if got := judge(minutes(pattern), time.Minute).verdict; got != want {
			t.Errorf("%s: got %s, want %s", pattern, got, want)
		}
	}
	j := judge(minutes("...KKKK..."), time.Minute)
	if w := j.windows[0]; len(j.windows) != 1 || w.From.Unix() != 180 || w.To.Unix() != 420 ||
		int(w.WaitMillis) != 200 || !j.signals()[0].Present {
		t.Errorf("%+v", j.windows)
	}
}

func TestOneMemberOrTheWholeEnsemble(t *testing.T) {
	member := func(busySeconds int) []keeper.Health {
		samples := make([]keeper.Health, 30)
		for i := range busySeconds {
			samples[i+2].Outstanding = 7
		}
		return samples
	}
	for want, members := range map[string][][]keeper.Health{
		"none": {member(0), member(10)}, "one member": {member(15), member(3), member(0)},
		"whole ensemble": {member(15), member(20)},
	} {
		seconds := 0
		if got := ensembleOf("k", members, func(int) { seconds++ }); got.Affected != want ||
			(seconds == 0) != (want == "none") {
			t.Errorf("want %s, got %+v with %d s", want, got, seconds)
		}
	}
}
