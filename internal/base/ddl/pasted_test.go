package ddl

import "testing"

func withEngine(t *testing.T, engine string) *Create {
	t.Helper()
	create, err := Parse("CREATE TABLE d.t (a String) ENGINE = " + engine)
	if err != nil {
		t.Fatal(err)
	}
	return create
}

func TestObjectsAsPeoplePasteThem(t *testing.T) {
	for pasted, want := range map[string]Object{
		"in/a.csv":                     {"", "in/a.csv"},
		"\uFEFF '/in/a b.csv'\r\n":     {"", "in/a b.csv"},
		"in/a?.csv?sv=1&sig=s":         {"", "in/a?.csv"},
		"in/url=http://x/a.csv":        {"", "in/url=http://x/a.csv"},
		"S3://logs/in/a%20b+c.csv":     {"logs", "in/a%20b+c.csv"},
		"arn:aws:s3:::logs/in/a.csv":   {"logs", "in/a.csv"},
		"<gs://other/in/a.csv>":        {"other", "in/a.csv"},
		"http://u:pw@h:9000/logs/a+b":  {"logs", "a+b"},
		"http://h:9000/other/100%.csv": {"other", "100%.csv"},
		"http://h:9000/other/logs/a":   {"other", "logs/a"},
		"https://logs.example.com/a/b": {"logs", "a/b"},

		"https://logs.s3.eu-west-1.amazonaws.com/in/a+b%2Bc.csv?X-Amz-Signature=s":  {"logs", "in/a b+c.csv"},
		"https://s3.amazonaws.com/logs/in/a.csv":                                    {"logs", "in/a.csv"},
		"https://s3.console.aws.amazon.com/s3/object/logs?region=r&prefix=in/a.csv": {"logs", "in/a.csv"},
		"https://account.blob.core.windows.net/logs/in/a.csv?sv=1&sig=s":            {"logs", "in/a.csv"},
		"abfss://logs@account.dfs.core.windows.net/in/a.csv":                        {"logs", "in/a.csv"},
	} {
		if got := ParseObject(pasted, "logs"); got != want {
			t.Errorf("%q is %q, want %q", pasted, got, want)
		}
	}
}

func TestBucketOfATable(t *testing.T) {
	for engine, want := range map[string]string{
		"S3Queue('https://logs.s3.amazonaws.com/in/*')": "logs", "S3Queue('s3://logs/*')": "logs",
		"S3Queue('http://h/logs/in/')":                       "logs",
		"S3Queue(c, url = 'http://h/logs/', filename = '*')": "logs", "AzureQueue(c, container = 'logs')": "logs",
		"S3Queue(c)": "",
	} {
		if got := withEngine(t, engine).Bucket(); got != want {
			t.Errorf("the bucket of %s is %q", engine, got)
		}
	}
}

func TestMovesIntoGlob(t *testing.T) {
	for _, c := range []struct {
		glob, settings string
		want           bool
	}{
		{"in/**.csv", "after_processing_move_prefix = 'in/done'", true},
		{"in/*/*.csv", "after_processing_move_prefix = 'in/done/'", true},
		{"{in,done}/e-{01..12}.csv", "after_processing_move_prefix = 'done'", true},
		{"**", "after_processing_move_prefix = 'done', after_processing_move_uri = 'http://h/logs'", true},
		{"in/*.csv", "after_processing_move_prefix = 'in/done'", false},
		{"in/**.csv", "after_processing_move_prefix = 'input'", false},
		{"in/*/*.csv", "after_processing_move_prefix = 'in/done', after_processing_move_preserve_path = 1", false},
		{"**", "after_processing_move_prefix = 'done', after_processing_move_uri = 'http://h/archive'", false},
	} {
		create := withEngine(t, "S3Queue('http://h/logs/"+c.glob+"') SETTINGS after_processing = 'move', "+c.settings)
		if create.MovesIntoGlob() != c.want {
			t.Errorf("%s with %s: want %t", c.glob, c.settings, c.want)
		}
	}
}

func TestViewsNames(t *testing.T) {
	view, err := ParseView("CREATE MATERIALIZED VIEW d.to TO `d 2`.`as` (`from` String) AS WITH x AS (SELECT " +
		"'d.other' FROM d.`e.v`) SELECT * FROM x")
	database, table, _ := view.Target()
	_, source, _ := view.FirstSource()
	if err != nil || database != "d 2" || table != "as" || source != "e.v" || !view.Selects("d", "e.v") ||
		view.Selects("d", "other") || view.Selects("d", "to") {
		t.Error(err, database, table, source)
	}
}

func TestServersMessageLosesItsSignatures(t *testing.T) {
	got := MaskText("Why? a=b. Cannot read 'https://u:pw@h/b/k?X-Amz-Signature=s3cr3t': AccountKey=k3y;")
	if want := "Why? a=b. Cannot read 'https://u:[HIDDEN]@h/b/k?[HIDDEN]': AccountKey=[HIDDEN];"; got != want {
		t.Error(got)
	}
}
