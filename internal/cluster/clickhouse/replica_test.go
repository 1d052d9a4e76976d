package clickhouse

import (
	"errors"
	"fmt"
	"testing"
)

// unconnected is enough for all that sends no query.
func unconnected(t *testing.T, o Options) *Replica {
	t.Helper()
	r, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func TestOpenTakesAddressPasswordAndTLSFromTheDSN(t *testing.T) {
	type reached struct {
		address, password string
		secure            bool
	}
	for dsn, want := range map[string]reached{
		" clickhouse://u@ch.invalid:9000\n":        {"ch.invalid:9000", "fallback", false},
		"clickhouse://u:a%40b@ch.invalid:9000":     {"ch.invalid:9000", "a@b", false},
		"clickhouse://ch.invalid:9440?secure=true": {"ch.invalid:9440", "fallback", true},
		"http://ch.invalid:8123?password=a@b":      {"ch.invalid:8123", "a@b", false},
		"https://ch.invalid:8443":                  {"ch.invalid:8443", "fallback", true},
	} {
		r := unconnected(t, Options{DSN: dsn, Password: "fallback"})
		if got := (reached{r.Address, r.options.Auth.Password, r.options.TLS != nil}); got != want {
			t.Errorf("%q: got %+v; want %+v", dsn, got, want)
		}
	}
}

func TestOpenRejectsABadDSNWithoutRepeatingItsPassword(t *testing.T) {
	const (
		form = "write it as in clickhouse://default@localhost:9000 or http://default@localhost:8123, " +
			"with spaces between several, and put the password in KEEPERMIG_CLICKHOUSE_PASSWORD or percent-encode it"
		noDSN   = "a --clickhouse value is not a DSN: " + form
		invalid = "the DSN for ch.invalid:9000 has a scheme or an option that is not valid: " + form
	)
	for dsn, want := range map[string]string{
		"ch.invalid:9000":                        noDSN,
		"clickhouse://u:s3%cret@ch.invalid:9000": noDSN,
		// In these three, the user and the start of the password would pass for a host and a port.
		"clickhouse://u:12/s3cret@ch.invalid:9000": noDSN,
		"clickhouse://u:12#s3cret@ch.invalid:9000": noDSN,
		"clickhouse://u:12?s3cret@ch.invalid:9000": noDSN,

		"mysql://u:s3cret@ch.invalid:9000":                     invalid,
		"clickhouse://u:s3cret@ch.invalid:9000?dial_timeout=x": invalid,
		"clickhouse://u:s3cret@a.invalid:1,b.invalid:1": "the DSN for a.invalid:1,b.invalid:1 names several hosts: " +
			"give --clickhouse once for each replica",
	} {
		if _, err := Open(Options{DSN: dsn}); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v; want %s", dsn, err, want)
		}
	}
}

func TestExecRefusesTheMaskInPlaceOfASecret(t *testing.T) {
	const create = "CREATE TABLE d.q (a String) ENGINE = S3Queue('http://s3.invalid/b/*', 'id', '[HIDDEN]', 'CSV')"
	if err := new(Replica).Exec(t.Context(), "tag", Statement{SQL: create}, false); !errors.Is(err, ErrHidden) {
		t.Errorf("got %v; want %v", err, ErrHidden)
	}
}
