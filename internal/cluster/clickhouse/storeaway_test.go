package clickhouse

import "testing"

func TestOnlySlowFailuresWithNoAnswerEndAListing(t *testing.T) {
	for name, c := range map[string]struct {
		earlier, now storeRequests
		ends         bool
	}{
		"away from the start":      {storeRequests{}, storeRequests{sent: 9, failed: 9}, true},
		"a retry is on its way":    {storeRequests{}, storeRequests{sent: 10, failed: 9}, true},
		"away after many pages":    {storeRequests{sent: 500, failed: 2}, storeRequests{sent: 506, failed: 8}, true},
		"answers between failures": {storeRequests{}, storeRequests{sent: 30, failed: 9}, false},
		"sorting what was listed":  {storeRequests{sent: 500, failed: 9}, storeRequests{sent: 500, failed: 9}, false},
		"many keys are missing":    {storeRequests{}, storeRequests{sent: 400, failed: 400}, false},
		"one slow request":         {storeRequests{}, storeRequests{sent: 1}, false},
	} {
		if c.now.onlyRetriesSince(c.earlier) != c.ends {
			t.Errorf("%s: ends is not %t", name, c.ends)
		}
	}
}
