package ddl

import (
	"net/url"
	"regexp"
	"strings"
)

// Bucket is the name of the table's bucket or container, or "" if the statement does not show it.
func (c *Create) Bucket() string {
	if c.isAzure() {
		name, _ := c.Container()
		return name
	}
	at, isURL := c.globArgument()
	if !isURL {
		at = c.override("url")
	}
	if at < 0 {
		return ""
	}
	return ParseObject(c.at(c.args[at].to-1).value(), "").Bucket
}

// Container returns the container of an Azure table, and whether the statement shows it. The name is empty if the
// container is given at the end of the address instead.
func (c *Create) Container() (name string, shown bool) {
	if c.namedCollection() || c.HidesAddress() {
		return strings.TrimSuffix(c.named("container"), "/"), c.override("container") >= 0
	}
	return strings.TrimSuffix(c.word(1), "/"), true
}

// IsNamedIn reports whether a server's error names the table's bucket, and its prefix if that is known.
func (c *Create) IsNamedIn(message string) bool {
	if c.Bucket() == "" ||
		!regexp.MustCompile(`bucket:? '?`+regexp.QuoteMeta(c.Bucket())+`[':,]`).MatchString(message) {
		return false
	}
	_, rest, hasPrefix := strings.Cut(message, "with prefix '")
	prefix, _, _ := strings.Cut(rest, "', ")
	glob, err := c.KeyGlob()
	return err != nil || !hasPrefix || strings.HasPrefix(glob, prefix)
}

// Object is where an object is. Bucket is empty if only a key was given.
type Object struct{ Bucket, Key string }

// signature is the query of a signed URL, which may come along with a key that was cut out of one.
var signature = regexp.MustCompile(`(?i)\?([^?]*&)?(x-amz-[\w-]+|x-goog-[\w-]+|signature|sig)=.*`)

// ParseObject reads a key or an object's URL as people paste it. It drops a URL's password
// and query, which may be secret. expected, if not empty, is the bucket that it is likely to be in.
func ParseObject(pasted, expected string) Object {
	pasted = unwrap(pasted)
	scheme, rest, isURL := strings.Cut(pasted, "://")
	if !isURL || strings.ContainsAny(scheme, "/=") {
		if arn, isARN := strings.CutPrefix(pasted, "arn:aws:s3:::"); isARN {
			return firstIsBucket(arn)
		}
		return Object{Key: strings.TrimLeft(signature.ReplaceAllString(pasted, ""), "/")}
	}
	query := signedQuery.FindString(rest)
	host, path, _ := strings.Cut(strings.TrimSuffix(rest, query), "/")
	user, host := host[:max(0, strings.LastIndex(host, "@"))], host[strings.LastIndex(host, "@")+1:]
	scheme = strings.ToLower(scheme)
	switch {
	case strings.HasPrefix(scheme, "http"):
		return webObject(strings.ToLower(host), path, strings.TrimPrefix(query, "?"), expected)
	case strings.HasPrefix(scheme, "abfs"), strings.HasPrefix(scheme, "wasb"):
		return Object{user, path}
	}
	return Object{host, path}
}

// unwrap takes off the spaces, the byte order mark and the quotes that come along from a ticket or a file.
func unwrap(pasted string) string {
	pasted = strings.TrimSpace(strings.TrimPrefix(pasted, "\uFEFF"))
	for _, pair := range []string{`""`, "''", "``", "<>"} {
		if len(pasted) >= 2 && pasted[0] == pair[0] && pasted[len(pasted)-1] == pair[1] {
			return pasted[1 : len(pasted)-1]
		}
	}
	return pasted
}

func firstIsBucket(path string) Object {
	bucket, key, _ := strings.Cut(path, "/")
	return Object{bucket, key}
}

func webObject(host, path, query, expected string) Object {
	if values, _ := url.ParseQuery(query); strings.HasSuffix(host, "console.aws.amazon.com") {
		return Object{path[strings.LastIndex(path, "/")+1:], values.Get("prefix")}
	}
	// AWS's own links spell a space as +, and a plus as %2B.
	if strings.HasSuffix(host, ".amazonaws.com") {
		path = strings.ReplaceAll(path, "+", " ")
	}
	if plain, err := url.PathUnescape(path); err == nil {
		path = plain
	}
	if bucket := bucketInHost(host); bucket != "" {
		return Object{bucket, path}
	}
	if o := firstIsBucket(path); o.Bucket == expected || expected == "" || !strings.HasPrefix(host, expected+".") {
		return o
	}
	return Object{expected, path}
}
