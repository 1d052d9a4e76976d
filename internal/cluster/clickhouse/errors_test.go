package clickhouse

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
)

func exception(code int32, message string) error {
	return &clickhouse.Exception{Code: code, Message: message}
}

func TestAnErrorBecomesOneLineWithoutSecrets(t *testing.T) {
	r := unconnected(t, Options{DSN: "clickhouse://u:passw0rd@ch.invalid:9000"})
	padding := strings.Repeat("x", 497)
	for name, c := range map[string]struct {
		err     error
		secrets []string
		want    string
	}{
		"native": {exception(60, "No table.\nmore"), nil, "code 60: No table"},
		"HTTP": {errors.New(`[HTTP 404] response body: "Code: 60. DB::Exception: No table, Stack trace: 0."`), nil,
			"code 60: No table"},
		"a URL is left out": {&url.Error{Op: "Post", URL: "http://ch.invalid?key=k", Err: errors.New("EOF")}, nil,
			"EOF"},
		"secrets and password": {exception(36, "s3cret or passw0rd"), []string{"", "s3cret"},
			"code 36: [HIDDEN] or [HIDDEN]"},
		"one secret in another": {exception(36, "id-s3cret"), []string{"id", "id-s3cret"}, "code 36: [HIDDEN]"},
		"a secret of two lines": {exception(36, "key s3\ncret"), []string{"s3\ncret"}, "code 36: key [HIDDEN]"},
		"a secret across the cut": {exception(36, padding+"s3cret"), []string{"s3cret"},
			"code 36: " + padding + "[HI"},
		"syntax": {exception(62, "failed at 'cret'"), nil, "code 62: failed at 'cret'"},
		"syntax with secrets": {exception(62, "failed at 'cret'"), []string{"s3cret"},
			"code 62: syntax error (its text is withheld, since the statement holds secrets)"},
	} {
		if got, want := r.wrap(c.err, c.secrets), "ClickHouse at ch.invalid:9000: "+c.want; fmt.Sprint(got) != want {
			t.Errorf("%s: got %v; want %s", name, got, want)
		}
	}
}

func TestErrorsAreClassifiedByTheirCode(t *testing.T) {
	type class struct{ rejected, faults, storage, readOnly bool }
	for cause, want := range map[Error]class{
		{Code: 0}:                                 {},
		{Code: 159}:                               {},
		{Code: 241}:                               {},
		{Code: 999, Message: "Session expired"}:   {},
		{Code: 0, Message: "Not authenticated"}:   {},
		{Code: 999, Message: "Not authenticated"}: {rejected: true, faults: true},
		{Code: 62}:                                {rejected: true, faults: true},
		{Code: 164}:                               {rejected: true, readOnly: true},
		{Code: 452}:                               {rejected: true},
		{Code: 497}:                               {rejected: true},
		{Code: 499}:                               {rejected: true, faults: true, storage: true},
	} {
		err := fmt.Errorf("wrapped: %w", &cause)
		if got := (class{Rejected(err), Faults(err), FromStorage(err), IsReadOnly(err)}); got != want {
			t.Errorf("%v: got %+v; want %+v", err, got, want)
		}
	}
}

func TestADenialBecomesARefusalWithItsGrant(t *testing.T) {
	r := unconnected(t, Options{DSN: "clickhouse://mig@ch.invalid:9000"})
	for asked, want := range map[string]string{
		"the grant DROP TABLE ON logs.q.":                         "GRANT DROP TABLE ON logs.q TO `mig`",
		"grant DROP TABLE ON logs.q. (ACCESS_DENIED) (version 1)": "GRANT DROP TABLE ON logs.q TO `mig`",
		"the grant SELECT(name, value) ON system.macros":          "GRANT SELECT ON system.* TO `mig`",
		"the grant READ ON S3":                                    "GRANT S3 ON *.* TO `mig`",
		"the grant READ ON AZURE":                                 "GRANT AZURE ON *.* TO `mig`",
		"the grant SELECT ON logs.q (for at least one column)":    "",
		"something else":                                          "",
	} {
		err := r.wrap(exception(497, "mig: Not enough privileges. It's necessary to have "+asked), nil)
		if got := deniedGrant(err); got != want || fault.IsRefusal(err) != (want != "") {
			t.Errorf("%s: got %q, refusal %t; want %q", asked, got, fault.IsRefusal(err), want)
		}
	}
}
