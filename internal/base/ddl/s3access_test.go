package ddl

import "testing"

func TestS3Access(t *testing.T) {
	for arguments, want := range map[string]S3Access{
		"'http://minio:9000/b/in/*', 'id', 'secret', 'CSV'": {
			Endpoint: "minio:9000", Bucket: "b", KeyID: "id", Secret: "secret",
		},
		"'https://b.s3.eu-west-1.amazonaws.com/in/*', 'id', 'secret', 'token', 'CSV'": {
			Endpoint: "s3.eu-west-1.amazonaws.com", Bucket: "b", IsSecure: true, IsVirtualHost: true,
			KeyID: "id", Secret: "secret", SessionToken: "token",
		},
		"'s3://b/in/*', NOSIGN, 'CSV'": {
			Endpoint: "s3.amazonaws.com", Bucket: "b", IsSecure: true, IsVirtualHost: true,
		},
		// Only the server can list these.
		"'s3://b/in/*', 'CSV'":                                     {},
		"'s3://b/in/*', 'id', '[HIDDEN]', 'CSV'":                   {},
		"'s3://b/in/*', 'CSV', extra_credentials(role_arn = 'a')":  {},
		"collection, url = 's3://b/in/*'":                          {},
		"'http://minio:9000/b/in/*?versionId=1', 'id', 's', 'CSV'": {},
	} {
		create, err := Parse("CREATE TABLE q (a UInt8) ENGINE = S3Queue(" + arguments + ")")
		if err != nil {
			t.Fatal(err)
		}
		if got, found := create.S3Access(); found != (want != S3Access{}) || (found && got != want) {
			t.Errorf("%s gives %+v, %t", arguments, got, found)
		}
	}
}
