package ddl

import (
	"strings"
	"testing"
)

const tricky = "CREATE TABLE d.`a, b` (`SETTINGS` String DEFAULT 'it\\'s ) ENGINE = x' COMMENT 'keeper_path', " +
	"e Enum8('(' = 1)) " +
	"ENGINE = S3Queue('http://h/b/{a,b}/*.csv', 'id', '[HIDDEN]', 'CSV') SETTINGS mode = 'unordered', " +
	"s3queue_keeper_path = '/old', x = -1 COMMENT ', keeper_path = 1'"

func parsed(t *testing.T, sql string) *Create {
	t.Helper()
	c, err := Parse(sql)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestRewriteChangesOnlyTheNameAndThePath(t *testing.T) {
	const engine = " (a String) ENGINE = S3Queue(c)"
	for before, after := range map[string]string{
		tricky: strings.NewReplacer("d.`a, b`", "`d`.`new`", "'/old'", "'aux:/it\\'s'").Replace(tricky),
		"ATTACH TABLE _ UUID 'u'" + engine + " SETTINGS mode = 'ordered' COMMENT 'c';\n": "CREATE TABLE `d`.`new`" +
			engine + " SETTINGS mode = 'ordered', keeper_path = 'aux:/it\\'s' COMMENT 'c'",
		"create table if not exists t" + engine: "CREATE TABLE `d`.`new`" + engine +
			" SETTINGS keeper_path = 'aux:/it\\'s'",
	} {
		if got := parsed(t, before).Rewrite(Name("d", "new"),
			[]Setting{{PathSetting, String("aux:/it's")}}); got != after {
			t.Errorf("got  %s\nwant %s", got, after)
		}
	}
}

func TestSecretsAreMaskedAndRevealed(t *testing.T) {
	for _, engine := range []string{
		"S3Queue('http://h/b/*', 'id', 'hunter2', 'CSV', 'gzip')",
		"S3Queue('http://h/b/*', 'id', 'k', 'hunter2', 'CSV')",
		"S3Queue('http://u:hunter2@h/b/*', 'CSV')",
		"S3Queue('http://h/b/*?X-Amz-Signature=hunter2', 'CSV')",
		"S3Queue('http://h/b/*', 'CSV', headers('Authorization' = 'hunter2'))",
		"S3Queue(collection, secret_access_key = 'hunter2', format = 'CSV')",
		"S3Queue('http://h/b/*') SETTINGS after_processing_move_secret_access_key = 'hunter2'",
		"AzureQueue('AccountName=a;AccountKey=hunter2;BlobEndpoint=http://h', 'c', '*', 'CSV')",
		"AzureQueue('http://h/a', 'c', '*', 'account', 'hunter2', 'CSV')",
	} {
		sql := "CREATE TABLE t (a String) ENGINE = " + engine
		whole := parsed(t, sql)
		masked := parsed(t, whole.Masked())
		if strings.Contains(masked.sql+masked.Source(), "hunter2") || !masked.HasHidden() ||
			masked.Masked() != masked.sql || !strings.Contains(strings.Join(whole.Secrets(), " "), "hunter2") {
			t.Errorf("%s is masked as %s", engine, masked.sql)
		}
		if revealed, err := masked.Reveal(whole); err != nil || revealed.sql != sql {
			t.Errorf("%s is not revealed: %v", engine, err)
		}
		if _, err := masked.Reveal(masked); err == nil {
			t.Errorf("%s is revealed by itself", masked.sql)
		}
	}
}

func TestGlob(t *testing.T) {
	for glob, keys := range map[string][2]string{
		"in/*.csv": {"in/a.csv", "in/a/b.csv"}, "in/**.csv": {"in/a/b.csv", "in/a.csvx"}, "{a,b.c}?": {"b.c1", "bxc1"},
		"f{08..11}": {"f09", "f9"}, "(+)": {"(+)", "+"},
	} {
		if pattern, err := CompileGlob(glob); err != nil || !pattern.MatchString(keys[0]) ||
			pattern.MatchString(keys[1]) {
			t.Errorf("%s: %v, %v", glob, pattern, err)
		}
	}
}

func FuzzLexer(f *testing.F) {
	f.Add(tricky, "aux:/p")
	f.Add("ATTACH TABLE _ UUID 'u' /* c */ (a String) -- d\n ENGINE S3Queue(c, x = 'y') COMMENT 'z';", "\x00'\\")
	f.Fuzz(func(t *testing.T, sql, path string) {
		c, err := Parse(sql)
		if err != nil {
			return
		}
		_, _, _ = c.Source(), c.Listing("CSV"), c.Secrets()
		_, _ = c.KeyGlob()
		_, _ = c.Lookup("CSV", path), c.DirectoryListing("CSV", path)
		rewritten, err := Parse(c.Rewrite(Name(path, path), []Setting{{PathSetting, String(path)}}))
		if err != nil || rewritten.Setting(PathSetting) != path || len(c.Differences(rewritten, PathSetting)) > 0 {
			t.Fatalf("rewriting %q changed more than the path: %v", sql, err)
		}
		if _, err := Parse(c.Masked()); err != nil {
			t.Fatalf("masking broke %q: %v", sql, err)
		}
	})
}
