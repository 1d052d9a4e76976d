package bucket

import (
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// Direct lists a queue's bucket from this machine, which takes a tenth of the time that a server needs for each object.
// Direct is only for reports. A listing that a plan depends on is made by the server that reads the bucket.
type Direct struct {
	client         *minio.Client
	bucket, prefix string
	// glob matches the table's keys. If wideGlob is set, some ClickHouse releases also read the keys that match only
	// wideGlob.
	glob, wideGlob *regexp.Regexp
}

var regionInHost = regexp.MustCompile(`^s3[.-](?:dualstack\.)?([a-z]{2}(?:-[a-z]+)+-\d)\.`)

// OpenDirect prepares a client, and sends no request. It fails unless the table's statement has a plain S3 address,
// credentials and a glob.
func OpenDirect(revealed *ddl.Create) (*Direct, error) {
	access, found := revealed.S3Access()
	glob, err := revealed.KeyGlob()
	if !found || err != nil {
		return nil, errors.New("the statement does not have a plain S3 address and credentials")
	}
	d := &Direct{bucket: access.Bucket}
	d.prefix, _ = ddl.CutAtPattern(glob)
	if d.glob, err = ddl.CompileGlob(glob); err == nil && strings.Contains(glob, "**/") {
		d.wideGlob, err = ddl.CompileWideGlob(glob)
	}
	if err != nil {
		return nil, err
	}
	d.client, err = minio.New(access.Endpoint, clientOptions(access))
	return d, err
}

func clientOptions(access ddl.S3Access) *minio.Options {
	const patience = 10 * time.Second
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DialContext, transport.ResponseHeaderTimeout = (&net.Dialer{Timeout: patience / 4}).DialContext, patience
	options := &minio.Options{
		Creds:  credentials.NewStaticV4(access.KeyID, access.Secret, access.SessionToken),
		Secure: access.IsSecure, Transport: transport, BucketLookup: minio.BucketLookupPath, MaxRetries: 2,
	}
	if access.IsVirtualHost {
		options.BucketLookup = minio.BucketLookupDNS
	}
	// Without a region, the client asks the store for the bucket's region. Only AWS needs that request.
	if match := regionInHost.FindStringSubmatch(access.Endpoint); match != nil {
		options.Region = match[1]
	} else if !strings.HasSuffix(access.Endpoint, ".amazonaws.com") {
		options.Region = "us-east-1"
	}
	return options
}

// List visits, in key order, the table's objects after a key, until visit returns false.
func (d *Direct) List(ctx context.Context, after string, visit func(Object) (goOn bool)) error {
	last := after
	for listed := range d.client.ListObjectsIter(ctx, d.bucket,
		minio.ListObjectsOptions{Prefix: d.prefix, StartAfter: after, Recursive: true}) {
		switch {
		case listed.Err != nil:
			return listed.Err
		case listed.Key <= last:
			return errors.New("the store does not list its keys in order")
		case d.glob.MatchString(listed.Key):
			o := Object{Bucket: d.bucket, Key: listed.Key, Size: listed.Size}
			if !listed.LastModified.IsZero() {
				o.Modified = time.Unix(listed.LastModified.Unix(), 0)
			}
			if !visit(o) {
				return nil
			}
		case d.wideGlob != nil && d.wideGlob.MatchString(listed.Key):
			return errors.New("whether the glob matches a key depends on the server's release")
		}
		last = listed.Key
	}
	return context.Cause(ctx)
}
