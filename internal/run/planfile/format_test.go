package planfile_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/run/planfile"
)

func sample(t testing.TB) []byte {
	data, err := os.ReadFile("../../../plan/testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestPlanOfVersion1OpensHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	for name, data := range map[string][]byte{
		"clean":      clean,
		"BOM, CRLF":  append([]byte("\uFEFF \r\n"), bytes.ReplaceAll(clean, []byte("\n"), []byte(" \t\r\n"))...),
		"UTF-16":     wide,
		"other case": bytes.ReplaceAll(clean, []byte(`"jobs":`), []byte(`"JOBS" :`)),
	} {
		p, err := planfile.Read(bytes.NewReader(data))
		var again bytes.Buffer
		if err != nil || planfile.Write(&again, p) != nil || !bytes.Equal(again.Bytes(), clean) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPlanOfVersion2Opens(t *testing.T) {
	sample, err := os.ReadFile("../../../plan/testdata/v2.json")
	if err != nil {
		t.Fatal(err)
	}
	p, err := planfile.Read(bytes.NewReader(sample))
	var again bytes.Buffer
	if err != nil || planfile.Write(&again, p) != nil || !bytes.Equal(again.Bytes(), sample) {
		t.Fatal(err)
	}
	if _, err := planfile.Read(bytes.NewReader(bytes.Replace(sample, []byte(`"keep_fence": true`),
		[]byte(`"keep_fence": false`), 1))); err == nil {
		t.Error("an edit of a field that format 1 lacks goes unnoticed")
	}
}

func TestOversizedPlansAreRefused(t *testing.T) {
	for _, data := range []string{
		strings.Repeat("[", 1_000_000), strings.Repeat(" ", 17_000_000),
		`{"jobs":[` + strings.Repeat("null,", 1_000_000) + "null]}",
	} {
		if _, err := planfile.Read(strings.NewReader(data)); !errors.Is(err, fault.ErrBadInput) ||
			!strings.Contains(err.Error(), "at most") && !strings.Contains(err.Error(), "limit") {
			t.Errorf("%.20s: %v", data, err)
		}
	}
}

func FuzzPlanReader(f *testing.F) {
	original, err := planfile.Read(bytes.NewReader(sample(f)))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := planfile.Read(bytes.NewReader(data))
		if (err == nil && p.Hash != original.Hash) || (err != nil && !errors.Is(err, fault.ErrBadInput)) {
			t.Fatalf("%v for %q", err, data)
		}
	})
}
