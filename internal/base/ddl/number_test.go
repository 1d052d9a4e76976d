package ddl

import "testing"

// Otherwise a file would differ from the server's statement after every alter.
func TestOneNumberHasOneSpelling(t *testing.T) {
	for spelled, want := range map[string]string{
		"100_000": "100000", "1e5": "100000", "0x10": "16", "010": "10", "TRUE": "1", "0": "0",
		"18446744073709551615": "18446744073709551615", "0.5": "0.5", "1e999999": "1e999999", "keep": "keep", "": "",
	} {
		if got := AsNumber(spelled); got != want {
			t.Errorf("%s gives %.30s, want %s", spelled, got, want)
		}
	}
}
