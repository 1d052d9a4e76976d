package s3queue

import "testing"

func TestHashRingCrashesUntilItsFixOnEachLine(t *testing.T) {
	for version, crashes := range map[string]bool{
		"25.5.2.1": true, "25.8.28.1": true, "25.8.29.48": true, "25.8.29.49": false, "25.8.30.2": false,
		"26.3.9.1": true, "26.5.6.102": true, "26.5.6.103": false, "26.6.1.9": true, "26.6.2.144": false,
		"26.7.1.1315": true, "26.7.2.53": true, "26.7.2.54": false, "26.7.2.1": false, "26.8.1.5": false,
	} {
		if got := (Probes{Version: version, ParsesPause: true}).Traits().RingCrashes; got != crashes {
			t.Errorf("%s: crashes is %t", version, got)
		}
	}
}

func TestBackportedDeduplicationNeedsADrain(t *testing.T) {
	const vendors = "25.8.16.20001.altinityantalya"
	if !(Probes{Version: vendors}).Traits().FinishesFiles ||
		(Probes{Version: vendors, ShowsDeduplication: true}).Traits().FinishesFiles {
		t.Error("only the setting decides whether a DETACH abandons a file")
	}
}

func TestOnlyReleasesOutsideTheRangeAreUntested(t *testing.T) {
	for version, tested := range map[string]bool{
		"24.3.18.7": false, "24.8.4.1": true, "25.3.6.56": true, "26.8.3.1": true, "26.11.9.1": true,
		"26.12.1.1": false,
		"unknown":   false,
	} {
		if IsTested(version) != tested {
			t.Errorf("%s: tested is not %t", version, tested)
		}
	}
}
