package ddl

import "testing"

func TestListingOfEveryFormOfArguments(t *testing.T) {
	const one = "format = 'One', structure = 'dummy UInt8'"
	for engine, want := range map[string]struct{ listing, glob, lookup string }{
		"S3Queue('http://h:9000/b/in/*.csv', 'id', 'key', 'CSV', 'gzip')": {
			"s3('http://h:9000/b/in/*.csv', 'id', 'key', 'One')", "in/*.csv",
			"s3('http://h:9000/b/in/a%20b', 'id', 'key', 'One')",
		},
		"S3Queue('http://h/b/*', 'id', 'key', 'token', 'auto', 'none')": {
			"s3('http://h/b/*', 'id', 'key', 'token', 'One')", "*",
			"s3('http://h/b/in/a%20b', 'id', 'key', 'token', 'One')",
		},
		"S3Queue('https://b.s3.eu-west-1.amazonaws.com/in/', NOSIGN, csv)": {
			"s3('https://b.s3.eu-west-1.amazonaws.com/in/*', NOSIGN, 'One')", "in/*",
			"s3('https://b.s3.eu-west-1.amazonaws.com/in/a%20b', NOSIGN, 'One')",
		},
		"S3Queue('s3://b/in/?.csv', extra_credentials(role_arn = 'r'))": {
			"s3('s3://b/in/?.csv', 'One', extra_credentials(role_arn = 'r'))", "in/?.csv",
			"s3('s3://b/in/a%20b', 'One', extra_credentials(role_arn = 'r'))",
		},
		"S3Queue('https://bucket.vpce-1a.s3.eu-west-1.vpce.amazonaws.com/b/in/*')": {
			"s3('https://bucket.vpce-1a.s3.eu-west-1.vpce.amazonaws.com/b/in/*', 'One')", "in/*",
			"s3('https://bucket.vpce-1a.s3.eu-west-1.vpce.amazonaws.com/b/in/a%20b', 'One')",
		},
		"S3Queue('s3://b')": {"s3('s3://b/*', 'One')", "*", "s3('s3://b/in/a%20b', 'One')"},
		"S3Queue(c, format = 'CSV', compression_method = 'gzip')": {"s3(c, " + one + ")", "", ""},
		"S3Queue(c, filename = 'in/')":                            {"s3(c, " + one + ", filename = 'in/*')", "", ""},
		"AzureQueue('conn', 'CSV', 'in/', 'CSV', 'gzip')": {
			"azureBlobStorage('conn', 'CSV', 'in/*', 'One')", "in/*",
			"azureBlobStorage('conn', 'CSV', 'in/a b', 'One')",
		},
		"AzureQueue('http://h/a', 'c', '**', 'account', 'key', 'CSV', 'auto')": {
			"azureBlobStorage('http://h/a', 'c', '**', 'account', 'key', 'One')", "**",
			"azureBlobStorage('http://h/a', 'c', 'in/a b', 'account', 'key', 'One')",
		},
	} {
		c := parsed(t, "CREATE TABLE t (a String) ENGINE = "+engine)
		glob, _ := c.KeyGlob()
		if listing, lookup := c.Listing("CSV"), c.Lookup("CSV", "in/a b"); listing != want.listing ||
			glob != want.glob || lookup != want.lookup {
			t.Errorf("%s:\n%s\n%s\n%s", engine, listing, glob, lookup)
		}
		if lookup := c.Lookup("CSV", "in/{a}"); lookup != "" {
			t.Errorf("a key that reads as a glob is asked for with %s", lookup)
		}
	}
}
