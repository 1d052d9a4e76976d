package ddl

import (
	"net/url"
	"slices"
	"strings"
)

// S3Access is all that it takes to list a table's bucket without its server. It holds secrets.
type S3Access struct {
	// Endpoint is a host, perhaps with a port, that does not have the bucket in it.
	Endpoint, Bucket        string
	IsSecure, IsVirtualHost bool
	// KeyID and Secret are empty for a table with NOSIGN.
	KeyID, Secret, SessionToken string
}

// S3Access returns false unless the statement itself has a plain address and the credentials.
func (c *Create) S3Access() (a S3Access, found bool) {
	isNotPlain := func(arg span) bool { return arg.to-arg.from > 1 }
	hasCredentials := (len(c.args) > 2 && c.isSecretKey(2)) || strings.EqualFold(c.word(1), "NOSIGN")
	if c.isAzure() || c.namedCollection() || c.HasHidden() || !hasCredentials ||
		slices.ContainsFunc(c.args, isNotPlain) {
		return a, false
	}
	_, own := c.address()
	base, err := url.Parse(own.base)
	if err != nil || own.query != "" || base.User != nil {
		return a, false
	}
	a = S3Access{Endpoint: base.Host, Bucket: c.Bucket(), IsSecure: base.Scheme != "http"}
	switch inHost := bucketInHost(base.Host); {
	case base.Scheme == "s3":
		a.Endpoint, a.IsVirtualHost = "s3.amazonaws.com", true
	case base.Scheme != "http" && base.Scheme != "https":
		return a, false
	case inHost != "":
		a.Endpoint, a.IsVirtualHost = strings.TrimPrefix(base.Host, inHost+"."), true
	}
	if c.isSecretKey(2) {
		a.KeyID, a.Secret = c.word(1), c.word(2)
		if len(c.args) > 3 && !isKeyword(c.word(3)) {
			a.SessionToken = c.word(3)
		}
	}
	return a, a.Bucket != ""
}
