package ddl

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// KeyGlob returns the pattern of the keys that the table reads.
func (c *Create) KeyGlob() (string, error) {
	at, address := c.address()
	switch {
	case at < 0 || address.partial:
		return "", errors.New("its statement does not show its address")
	case c.isAzure():
		return address.glob, nil
	case strings.Contains(address.glob, "#") || strings.Contains(address.glob, "::"):
		return "", errors.New("its URL has a fragment or names an archive")
	}
	return url.PathUnescape(address.glob)
}

// address is where a table's objects are. It may hold secrets.
type address struct {
	// base is the part of the address before the keys' glob, and query is the part after it.
	base, glob, query string
	// partial says that a named collection may put more before or after the glob.
	partial bool
}

// virtualHost matches the hosts in which ClickHouse finds the bucket's name.
var virtualHost = regexp.MustCompile(`^(.+)\.(?:s3express[-a-z0-9]+|s3|cos|obs|oss-data-acc|oss|eos)[.-][a-z0-9.:-]+$`)

// privateLink matches the hosts of AWS PrivateLink, whose first label is the word bucket and not a bucket's name.
var privateLink = regexp.MustCompile(`^bucket\.vpce-[a-z0-9.-]+\.vpce\.amazonaws\.com(:\d+)?$`)

// bucketInHost is the bucket that a web address names in its host. It is "" if the path starts with the bucket.
func bucketInHost(host string) string {
	if match := virtualHost.FindStringSubmatch(host); match != nil && !privateLink.MatchString(host) {
		return match[1]
	}
	return ""
}

// address returns the index of the argument that holds the glob, or -1, and the address itself. If the address names a
// directory, it adds a *, as the queue does and the table functions do not.
func (c *Create) address() (at int, a address) {
	at, isURL := c.globArgument()
	if at < 0 {
		return at, a
	}
	a.glob = c.at(c.args[at].to - 1).value()
	if isURL {
		a = splitURL(a.glob)
	}
	a.partial = c.namedCollection() && !c.isAzure() && !isURL
	if a.glob == "" || strings.HasSuffix(a.glob, "/") {
		a.glob += "*"
	}
	return at, a
}

func (c *Create) globArgument() (at int, isURL bool) {
	switch {
	case c.HidesAddress(), !c.namedCollection() && len(c.args) < c.addressArgs():
		return -1, false
	case !c.namedCollection():
		return c.addressArgs() - 1, !c.isAzure()
	case c.isAzure():
		return c.override("blob_path"), false
	case c.override("filename") >= 0:
		return c.override("filename"), false
	}
	// The collection may add a filename to a URL that has no glob.
	at = c.override("url")
	if at >= 0 && !strings.ContainsAny(splitURL(c.at(c.args[at].to-1).value()).glob, "*?{") {
		return -1, false
	}
	return at, true
}

// override returns the argument name = 'text', or -1.
func (c *Create) override(name string) int {
	return slices.IndexFunc(c.args, func(arg span) bool {
		return c.argumentName(arg) == name && arg.to-arg.from == 3 && c.at(arg.from+2).kind == stringLiteral
	})
}

func (c *Create) argumentName(arg span) string {
	if !c.at(arg.from + 1).is("=") {
		return ""
	}
	return strings.ToLower(c.at(arg.from).value())
}

func splitURL(whole string) (a address) {
	a.query = signedQuery.FindString(whole)
	whole = strings.TrimSuffix(whole, a.query)
	scheme, rest, _ := strings.Cut(whole, "://")
	host, glob, _ := strings.Cut(rest, "/")
	if strings.HasPrefix(strings.ToLower(scheme), "http") && bucketInHost(host) == "" {
		_, glob, _ = strings.Cut(glob, "/")
	}
	a.base, a.glob = strings.TrimSuffix(strings.TrimSuffix(whole, glob), "/")+"/", glob
	return a
}
