package ddl

import "testing"

func TestStatementsThatStopAndStartAQueue(t *testing.T) {
	for sql, want := range map[string]*Control{
		"SYSTEM PAUSE logs.events":                {true, "logs", "events"},
		"/* why */ system stop `my events`;":      {true, "here", "my events"},
		"SYSTEM STOP ON CLUSTER c logs.events":    {true, "logs", "events"},
		"SYSTEM PAUSE ALL BACKGROUND":             {Stops: true},
		"SYSTEM START events":                     {false, "here", "events"},
		"DETACH TABLE IF EXISTS logs.events SYNC": {false, "logs", "events"},
		"DROP DATABASE logs":                      {Database: "logs"},
		"SYSTEM STOP MERGES logs.events":          nil,
		"SELECT 'SYSTEM PAUSE logs.events'":       nil,
		"DROP VIEW logs.events":                   nil,
	} {
		if got, is := ParseControl(sql, "here"); is != (want != nil) || (is && got != *want) {
			t.Errorf("%s: %+v, %t", sql, got, is)
		}
	}
}
