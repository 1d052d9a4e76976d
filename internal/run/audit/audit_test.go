package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func journalOf(t *testing.T, entries int) (dir string, lines []string) {
	t.Helper()
	dir = t.TempDir()
	for range entries {
		// A new Journal each time, as separate runs would have.
		if err := New(dir, "plan").Append(Entry{Event: Statement, Text: "SELECT '\n\xff'"}); err != nil {
			t.Fatal(err)
		}
	}
	data, err := os.ReadFile(filepath.Join(dir, journalFile))
	if err != nil {
		t.Fatal(err)
	}
	return dir, slices.Collect(strings.Lines(string(data)))
}

func verdictOf(t *testing.T, dir string, lines []string) Verdict {
	t.Helper()
	if lines != nil {
		if err := os.WriteFile(filepath.Join(dir, journalFile), []byte(strings.Join(lines, "")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	v, err := Read(dir, "plan", func(Entry) {})
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestVerifyFindsTampering(t *testing.T) {
	dir, l := journalOf(t, 4)
	for name, lines := range map[string][]string{
		"edited":              {l[0], strings.Replace(l[1], "SELECT", "DROP", 1), l[2], l[3]},
		"last one edited":     {l[0], l[1], l[2], strings.Replace(l[3], "SELECT", "DROP", 1)},
		"key added":           {l[0], strings.Replace(l[1], `"}`, `","x":1}`, 1), l[2], l[3]},
		"first removed":       l[1:],
		"middle removed":      {l[0], l[2], l[3]},
		"last removed":        l[:3],
		"all removed":         {},
		"reordered":           {l[0], l[2], l[1], l[3]},
		"repeated":            {l[0], l[1], l[1], l[2], l[3]},
		"junk inserted":       {l[0], "junk\n", l[1], l[2], l[3]},
		"torn in the middle":  {l[0], l[1][:40] + "\n", l[2], l[3]},
		"torn to hide a loss": {l[0], l[1], l[2][:40]},
	} {
		if verdictOf(t, dir, lines).Problem == "" {
			t.Errorf("%s: not found", name)
		}
	}
	saved := []string{"\uFEFF" + strings.ReplaceAll(strings.Join(l, ""), "\n", " \r\n") + "\r\n"}
	if v := verdictOf(t, dir, saved); v.Problem != "" || v.Entries != 4 {
		t.Errorf("as an editor saves it: %+v", v)
	}
	if v, _ := Read(dir, "another plan", func(Entry) {}); v.Problem == "" {
		t.Error("the journal passes for another plan's")
	}
}

func TestTornLineIsNotTampering(t *testing.T) {
	for _, cut := range []int{1, 2, 50} {
		dir, lines := journalOf(t, 3)
		lines[2] = lines[2][:len(lines[2])-cut]
		if v := verdictOf(t, dir, lines); v.Problem != "" {
			t.Fatal(cut, v.Problem)
		}
		if err := New(dir, "plan").Append(Entry{Event: RunStarted}); err != nil {
			t.Fatal(err)
		}
		if v := verdictOf(t, dir, nil); v.Problem != "" || v.Entries+v.Torn != 4 {
			t.Fatalf("cut by %d, then continued: %+v", cut, v)
		}
	}
}

func TestAppendingDoesNotHideARemovedEnd(t *testing.T) {
	dir, lines := journalOf(t, 4)
	verdictOf(t, dir, lines[:2])
	if err := New(dir, "plan").Append(Entry{Event: RunStarted}); err != nil {
		t.Fatal(err)
	}
	if verdictOf(t, dir, nil).Problem == "" {
		t.Fatal("the next run made the journal verify again")
	}
}

func TestJournalOfVersion1Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/v1/" + journalFile)
	if err != nil {
		t.Fatal(err)
	}
	first, _ := decode(bytes.SplitN(data, []byte("\n"), 2)[0])
	steps := 0
	v, err := Read("testdata/v1", first.Plan, func(e Entry) {
		if e.Event == StepEnded && e.Result == OK {
			steps++
		}
	})
	if err != nil || v.Problem != "" || steps != 14 {
		t.Fatalf("%d steps, %+v, %v", steps, v, err)
	}
}

func FuzzJournalReader(f *testing.F) {
	first, hash := Entry{Version: version, Seq: 1, Text: "a"}.encode()
	second, _ := Entry{Version: version, Seq: 2, Prev: hash, Text: "b"}.encode()
	f.Add(slices.Concat(first, []byte("\n"), second, []byte("\n{\"torn")))
	f.Fuzz(func(t *testing.T, data []byte) {
		var texts string
		v, err := scan(bytes.NewReader(data), func(e Entry) { texts += e.Text })
		if err == nil && v.Problem == "" && !strings.HasPrefix("ab", texts) {
			t.Fatalf("an edit verifies: %q", data)
		}
	})
}
