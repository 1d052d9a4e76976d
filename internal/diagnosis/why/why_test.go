package why

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
)

func TestPastedKeyOrURLMeansAKeyWithoutItsSignature(t *testing.T) {
	const key, signature = "in/a.csv", "?X-Amz-Credential=id&X-Amz-Signature=secret"
	s3, hidden := address{bucket: "data", glob: "in/*.csv"}, address{bucket: "data"}
	azure := address{bucket: "data", glob: "in/*.csv", isAzure: true}
	for _, c := range []struct {
		own                address
		pasted, key        string
		covered, elsewhere bool
	}{
		{s3, ` "/in/a.csv" `, key, true, false},
		{s3, key + signature, key, true, false},
		{s3, "s3://data/in/a.csv", key, true, false},
		{s3, "https://data.s3.eu-west-1.amazonaws.com/in/a.csv" + signature, key, true, false},
		{s3, "s3://other/in/a.csv", key, true, true},
		{s3, "in/deep/a.csv", "in/deep/a.csv", false, false},
		// A view's _path starts with the bucket's name, but so may a key.
		{s3, "data/in/a.csv", key, true, false},
		{hidden, "data/in/a.csv", key, true, false},
		{address{bucket: "data", glob: "data/*"}, "data/a.csv", "data/a.csv", true, false},
		{azure, "https://account.blob.core.windows.net/data/in/a.csv?sv=2024&sig=secret", key, true, false},
		{azure, "http://azurite:10000/account/data/in/a.csv", key, true, false},
	} {
		got := casesOf(lag.Subject{}, c.own, []string{c.pasted}, now)[0]
		if got.Key != c.key || got.covered != c.covered || got.isElsewhere() != c.elsewhere {
			t.Errorf("%s: key %q, covered %t, bucket %q", c.pasted, got.Key, got.covered, got.named)
		}
	}
}

func TestWhatCannotBeAKeyIsRefusedWithoutBeingQuoted(t *testing.T) {
	most := slices.Repeat([]string{"a"}, MostKeys)
	if err := CheckKeys(most); err != nil {
		t.Error(err)
	}
	for want, pasted := range map[string][]string{
		"why takes at most 1000 keys; for more, see keepermig files --help": append(most, "a"),
		"argument 1 is too long; a key has at most 1024 bytes":              {strings.Repeat("a", 2049)},
		"argument 2 names no object; give a key such as in/a.csv, or an object's URL": {
			"a", "https://data.s3.amazonaws.com/?X-Amz-Signature=secret",
		},
	} {
		if err := CheckKeys(pasted); !errors.Is(err, fault.ErrBadInput) || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
