package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func TestEmptyMultiIsRefused(t *testing.T) {
	// There is no server, so any other outcome would be an error of another kind.
	guarded := New(Config{}).Tree("/").Guarded(Check("lock", 0))
	if err := guarded.send(t.Context(), nil); !errors.Is(err, errEmptyMulti) {
		t.Fatal(err)
	}
	if err := guarded.send(t.Context(), []Op{Create("big", make([]byte, 1<<20))}); err == nil ||
		!strings.Contains(err.Error(), "servers accept") {
		t.Fatal(err)
	}
}

func TestNamesKeepTheirSpelling(t *testing.T) {
	want := []string{"0", "7", "18446744073709551615", "", "+1", "007", "1.retriable", "18446744073709551616"}
	var names Names
	for _, name := range slices.Backward(want) {
		addName(&names, name)
	}
	names.sort()
	for i, name := range want {
		if names.At(i) != name || names.Index(name) != i {
			t.Errorf("position %d holds %q, want %q", i, names.At(i), name)
		}
	}
	if names.Numbers().Len() != 3 || names.Index("8") != -1 {
		t.Error(names)
	}
}

func TestParseConfig(t *testing.T) {
	for text, want := range map[string]string{
		"zk:2181":                     "Keeper default (zk:2181)",
		" aux=a:1, [::1]:2/x/y=z/ ":   "Keeper aux (a:1,[::1]:2/x/y=z)",
		"zk:2181/":                    "Keeper default (zk:2181)",
		"zk":                          "",
		"::1:2181":                    "",
		"=zk:1":                       "",
		"zk:99999":                    "",
		"user:hunter2@zk:2181":        "",
		"zookeeper://hunter2:2181/ch": "",
	} {
		config, err := ParseConfig(text)
		if (err != nil) != (want == "") || (err == nil && config.String() != want) ||
			strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%q: %v, %v", text, config, err)
		}
	}
	secret := Config{Identity: "u:hunter2"}.Identity
	if encoded, _ := json.Marshal(secret); strings.Contains(fmt.Sprintf("%v %#v %s", secret, secret, encoded),
		"hunter2") {
		t.Error("the identity shows")
	}
}

func sampleBackup(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/v1.backup")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestBackupOfVersion1Opens(t *testing.T) {
	backup, err := OpenBackup("testdata/v1.backup")
	if err != nil {
		t.Fatal(err)
	}
	files := 0
	if err := backup.Each(func(n Node) error {
		if strings.HasPrefix(n.Path, "processed/") && bytes.Contains(n.Data, []byte(`"file_path"`)) {
			files++
		}
		return nil
	}); err != nil || files < 200 || backup.Stamps["processed"].Children != files || backup.Purpose != "prepare" ||
		backup.Keeper != "default" {
		t.Fatalf("%d files, %+v, %v", files, backup, err)
	}
}

func packed(t testing.TB, stream []byte) []byte {
	packer, err := zstd.NewWriter(nil, zstd.WithWindowSize(backupWindow))
	if err != nil {
		t.Fatal(err)
	}
	return packer.EncodeAll(stream, []byte("keepermig-backup 1\n"))
}

func TestDamagedBackupsAreRefused(t *testing.T) {
	whole := sampleBackup(t)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	header := appendField(nil, "{}")
	for word, data := range map[string][]byte{
		"did not write":    []byte("{}"),
		"format version 2": bytes.Replace(whole, []byte(" 1\n"), []byte(" 2\n"), 1),
		"cut short":        whole[:len(whole)-9],
		"not a usable":     flipped,
		"checksum":         append(bytes.Clone(whole), packed(t, []byte("more"))[19:]...),
		"above the limit":  packed(t, append(appendField(bytes.Clone(header), "a"), 0xff, 0xff, 0xff, 0xff, 0x7f)),
		"levels deep": packed(t,
			append(appendField(bytes.Clone(header), strings.Repeat("a/", 100)+"a"), 0, 0, 0, 0)),
		"not valid": packed(t, append(appendField(bytes.Clone(header), "../x"), 0, 0, 0, 0)),
	} {
		file := filepath.Join(t.TempDir(), "b")
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := OpenBackup(file); !errors.Is(err, ErrBadBackup) || !strings.Contains(err.Error(), word) {
			t.Errorf("want %q, got %v", word, err)
		}
	}
}

// The fuzzer edits the stream inside the compression, where it can get somewhere.
func FuzzBackupReader(f *testing.F) {
	var small bytes.Buffer
	if err := encodeBackup(&small, BackupHeader{}, func(add func(Node) error) (Stamps, error) {
		return nil, add(Node{Path: "a/b", Data: []byte("x")})
	}); err != nil {
		f.Fatal(err)
	}
	unpacker, _ := zstd.NewReader(nil)
	stream, err := unpacker.DecodeAll(small.Bytes()[19:], nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stream)
	packer, _ := zstd.NewWriter(nil, zstd.WithWindowSize(backupWindow))
	f.Fuzz(func(t *testing.T, edited []byte) {
		backup, err := decodeBackup(bytes.NewReader(packer.EncodeAll(edited, []byte("keepermig-backup 1\n"))),
			func(n Node) error {
				if !validPath(n.Path) {
					t.Fatalf("the path %q got through", n.Path)
				}
				return nil
			})
		if err == nil && backup.Digest.Nodes != 1 {
			t.Fatalf("an edit got past the checksum: %+v", backup)
		}
	})
}
