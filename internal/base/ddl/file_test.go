package ddl_test

import (
	"strings"
	"testing"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

const cleanFile = "CREATE TABLE logs.events (a String, b UInt8) ENGINE = S3Queue('https://h/b/in/*.csv', 'id', " +
	"'s3cret', 'CSV') " +
	"SETTINGS mode = 'unordered', keeper_path = '/q'"

func definition(t *testing.T, sql string) *ddl.Create {
	t.Helper()
	file, err := ddl.ParseFile(sql)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	create, err := file.Of("logs", "events")
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return create
}

func TestFileReadsAsPeopleKeepIt(t *testing.T) {
	want := definition(t, cleanFile).Rewrite("t", nil)
	for _, edits := range [][]string{
		{"CREATE TABLE logs.", "create table if not exists "},
		{"CREATE TABLE", "CREATE OR REPLACE TABLE"},
		{"logs.events", "`logs`.\"events\" ON CLUSTER '{cluster}'"},
		{"events", "events on cluster my-cluster"},
		{"CREATE TABLE logs.events", "ATTACH TABLE _ UUID '0-1'"},
		{"CREATE", "-- the old key was 'x'; don't use it\n/* a /* nested; */ one */ # hash\n// slashes\nCREATE"},
		{", ", " -- it's so\r\n\t, ", "(a", "(\n  a", "UInt8)", "UInt8\n)"},
		{"CREATE", "-- old line ends\rCREATE"},
		{"ENGINE = ", "ENGINE\u00a0=\u00a0"},
		{"S3Queue", "s3queue", "mode = 'unordered'", "MODE = 'UNORDERED'"},
		{"'s3cret', 'CSV'", `"s3cret", CSV`},
		{"'/q'", "'/q';\n;\n-- the end"},
		{"CREATE", "DROP TABLE IF EXISTS logs.events;CREATE TABLE t (a String) ENGINE = Log; CREATE"},
		{"'/q'", "'/q'; CREATE TABLE other (a String) ENGINE = S3Queue(c); " +
			"CREATE MATERIALIZED VIEW v TO t AS SELECT * FROM events"},
	} {
		sql := strings.NewReplacer(edits...).Replace(cleanFile)
		if got := definition(t, sql); got.Rewrite("t", nil) != want || strings.Contains(got.Masked(), "s3cret") {
			t.Errorf("%s\nreads as %s", sql, got.Rewrite("t", nil))
		}
	}
}

func TestFileThatCannotBeUsedIsRefusedUnquoted(t *testing.T) {
	for want, edits := range map[string][]string{
		"colour code":            {"CREATE", "\x1b[1mCREATE"},
		"not closed":             {"'s3cret'", "'s3cret"},
		"argument 3 is not":      {"'s3cret'", "$$s3cret$$"},
		"argument 2 is not":      {"'id',", "'id'"},
		"single quotes":          {"'s3cret'", "\u2018s3cret\u2019"},
		"a comma is missing":     {"'unordered',", "'unordered'"},
		"creates other.events":   {"logs.", "other."},
		"2 times":                {"'/q'", "'/q';" + cleanFile},
		"has no CREATE TABLE":    {"S3Queue", "S3"},
		"not in UTF-8":           {"a String", "a String COMMENT '\xe9'"},
		"has no arguments":       {"('https://h/b/in/*.csv', 'id', 's3cret', 'CSV')", "()"},
		"not a list of name = v": {"= '/q'", ""},
	} {
		file, err := ddl.ParseFile(strings.NewReplacer(edits...).Replace(cleanFile))
		if err == nil {
			_, err = file.Of("logs", "events")
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: want %q, got %v", edits, want, err)
		}
	}
}

func TestSameLooksPastSecretsAndLayoutAlone(t *testing.T) {
	for to, want := range map[[2]string]bool{
		{"s3cret", "other"}: true, {"s3cret", ddl.Hidden}: true, {"SETTINGS", "-- x\nsettings"}: true,
		{"b UInt8", "B UInt8"}: false, {"in/", "out/"}: false, {"'id'", "'other'"}: false, {"/q", "/r"}: false,
	} {
		if got := definition(t, cleanFile).Same(definition(t,
			strings.Replace(cleanFile, to[0], to[1], 1))); got != want {
			t.Errorf("with %q: %t", to, got)
		}
	}
}

func TestFillTakesOnlyTheSecrets(t *testing.T) {
	for _, c := range []struct{ present, next, want string }{
		{
			"S3Queue('u/a', 'id', 's', 'CSV')", "S3Queue('u/b', 'id', '[HIDDEN]', 'TSV', 'gz')",
			"S3Queue('u/b', 'id', 's', 'TSV', 'gz')",
		},
		{
			"S3Queue('http://u:p@h/a?sig=s')", "S3Queue('http://u:[HIDDEN]@h/b?[HIDDEN]')",
			"S3Queue('http://u:p@h/b?sig=s')",
		},
		{
			"S3Queue(c, secret_access_key = 's')", "S3Queue(c, format = 'TSV', secret_access_key = '[HIDDEN]')",
			"S3Queue(c, format = 'TSV', secret_access_key = 's')",
		},
		{
			"AzureQueue('AccountKey=s==;B=b', 'c', 'a')", "AzureQueue('AccountKey=[HIDDEN];B=b', 'c', 'z')",
			"AzureQueue('AccountKey=s==;B=b', 'c', 'z')",
		},
		{"S3Queue('u/a', NOSIGN, 'CSV')", "S3Queue('u/a', 'id', '[HIDDEN]', 'CSV')", ""},
	} {
		const head = "CREATE TABLE events (a String) ENGINE = "
		filled, err := definition(t, head+c.next).Fill(definition(t, head+c.present))
		if (err != nil) != (c.want == "") || (err == nil && filled.Arguments() != c.want) {
			t.Errorf("%s from %s: %v, %v", c.next, c.present, filled, err)
		}
	}
}

func TestQueryOnAStandIn(t *testing.T) {
	for sql, want := range map[string][2]string{
		"SELECT d.q.a FROM d.q":                {"SELECT `q`.a FROM null('a X') AS `q`", "SELECT d.q.a, b FROM d.q"},
		"SELECT a FROM d.q AS x GROUP BY a":    {"SELECT a FROM null('a X') AS x GROUP BY a", ""},
		"SELECT a FROM (SELECT a FROM d.q)":    {"SELECT a FROM (SELECT a FROM null('a X') AS `q`)", ""},
		"SELECT 'd.q' FROM d.other WHERE true": {"", ""},
	} {
		query, _ := ddl.ParseQuery(sql)
		if got := [2]string{query.On("d", "q", ddl.Empty("a X")),
			query.Selecting("d", "q", []string{"b"})}; got != want {
			t.Errorf("%s: %q", sql, got)
		}
	}
}

func TestFileOfSemicolonsIsRefusedByItsLimit(t *testing.T) {
	if _, err := ddl.ParseFile(strings.Repeat(";", 3_900_000)); err == nil ||
		!strings.Contains(err.Error(), "400000") {
		t.Error(err)
	}
}

func TestSecretThatBeginsLikeAFormatIsHidden(t *testing.T) {
	for _, arguments := range []string{"'id', 'TemplateHorseBattery'", "'id', 'CSVHorseBattery', 'CSV'",
		"'id', 'key', 'JSONHorseBattery'"} {
		create := definition(t, "CREATE TABLE events (a String) ENGINE = S3Queue('s3://b/*', "+arguments+")")
		if shown := create.Masked() + create.Format(); strings.Contains(shown, "Horse") {
			t.Error(shown)
		}
	}
}
