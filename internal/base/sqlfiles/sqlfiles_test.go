package sqlfiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func create(limit string) string {
	return "CREATE TABLE d.q (a UInt8) ENGINE = S3Queue('s3://b/{a,b}/*', 'CSV') SETTINGS tracked_files_limit = " +
		limit
}

// limitIn gives the tracked_files_limit with which a directory of those files defines d.q, or "none", or the error.
func limitIn(t *testing.T, contents map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range contents {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files, err := Read([]string{dir})
	if err != nil {
		return err.Error()
	}
	switch d, err := DefinitionOf(files, "d", "q"); {
	case err != nil:
		return err.Error()
	case d.Create == nil:
		return "none"
	default:
		return "limit " + d.Create.Setting("tracked_files_limit")
	}
}

func TestDefinitionInADirectory(t *testing.T) {
	type files = map[string]string
	const modify = "ALTER TABLE d.q MODIFY SETTING tracked_files_limit = 3"
	for name, c := range map[string]struct {
		files files
		want  string
	}{
		"goose": {files{"1_q.sql": "-- +goose Up\n-- +goose StatementBegin\n" + create("1") +
			"\n-- +goose StatementEnd\n-- +goose Down\n" + create("2")}, "limit 1"},
		"dbmate, saved on Windows": {
			files{"1_q.SQL": "\uFEFF--  Migrate:Up \r\n" + create("1") + "\r\n-- migrate:down\r\nDROP TABLE d.q"},
			"limit 1",
		},
		"Down before Up": {
			files{"q.sql": "-- +goose Down\n" + create("2") + "\n-- +goose Up\n" + create("1")}, "limit 1",
		},
		"golang-migrate": {files{"1_q.up.sql": create("1"), "1_q.down.sql": create("2")}, "limit 1"},
		"10 follows 9":   {files{"9_q.sql": create("1"), "10_q.sql": create("2")}, "limit 2"},
		"a later setting": {
			files{"1_q.sql": create("1"), "2_q.sql": "alter table q on cluster c modify setting tracked_files_limit=3"},
			"limit 3",
		},
		"a setting in the same file": {files{"q.sql": "DROP TABLE d.q;" + create("1") + ";" + modify}, "limit 3"},
		"dates":                      {files{"2026-01-05_a.sql": create("1"), "2026-02-01_b.sql": modify}, "limit 3"},
		"times":                      {files{"20260105_1200.sql": create("1"), "20260105_1300.sql": modify}, "limit 3"},
		"Flyway":                     {files{"V1_9__a.sql": create("1"), "V1_10__b.sql": modify}, "limit 3"},
		"folders": {
			files{"9_a/up.sql": create("1"), "10_b/up.sql": modify, "10_b/down.sql": "DROP TABLE d.q"}, "limit 3",
		},
		"an earlier setting":    {files{"2025/2.sql": modify, "2026/1.sql": create("1")}, "limit 1"},
		"a setting in no order": {files{"q.sql": create("1"), "more.sql": modify}, "number them"},
		"another database":      {files{"q.sql": "USE e;" + strings.Replace(create("1"), "d.q", "q", 1)}, "none"},
		"a placeholder in an ALTER": {
			files{"1.sql": create("1"), "2.sql": "ALTER TABLE {{ db }}.q ADD x"}, "{{ db }}",
		},
		"a placeholder in a DROP": {files{"1.sql": create("1"), "2.sql": "DROP TABLE ${DB}.q"}, "${DB}"},
		"a placeholder for a cluster": {
			files{"1.sql": create("1"), "2.sql": "DROP TABLE t ON CLUSTER ${C}"}, "limit 1",
		},
		"a later drop": {files{"1_q.sql": create("1"), "2_q.sql": "DROP TABLE IF EXISTS d.other, d.q"}, "none"},
		"a later change of another kind": {
			files{"1_q.sql": create("1"), "2_q.sql": "RENAME TABLE d.q TO d.r"}, "add a later file",
		},
		"two files in no order": {files{"a.sql": create("1"), "b/b.sql": create("2")}, "keep one"},
		"files that are not ours": {
			files{"q.sql": create("1"), ".git/q.sql": create("2"), "q.sql.bak": create("3"), "x.sql": "'open"},
			"limit 1",
		},
		"a placeholder as a name": {files{"q.sql": strings.Replace(create("1"), "d.q", "${DB}.q", 1)}, "${DB}"},
		"a placeholder in a string": {
			files{"q.sql": create("1, after_processing_move_prefix = '${ARCHIVE}'")}, "${ARCHIVE}",
		},
		"a template":                 {files{"q.sql": create("{{ limit }}")}, "{{ limit }}"},
		"a placeholder in a comment": {files{"q.sql": "-- set ${DB} first\n" + create("1")}, "limit 1"},
		"too deep":                   {files{strings.Repeat("a/", deepest) + "q.sql": create("1")}, "folders deep"},
	} {
		if got := limitIn(t, c.files); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
