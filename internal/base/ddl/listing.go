package ddl

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Listing returns a table function that lists what the table itself would,
// with its own address and credentials, and reads nothing. format is the table's.
func (c *Create) Listing(format string) string {
	at, address := c.address()
	if at < 0 {
		return c.function(format, nil)
	}
	return c.function(format, map[int]string{at: c.withValue(at, address.base+address.glob+address.query)})
}

// Lookup is Listing for one key alone. It is "" if that key cannot be asked for.
func (c *Create) Lookup(format, key string) string { return c.lookup(format, key, "") }

// LookupPrefix is Lookup for the keys that start with one. Unlike that, it fails if the bucket is missing.
func (c *Create) LookupPrefix(format, key string) string { return c.lookup(format, key, "*") }

func (c *Create) lookup(format, key, glob string) string {
	at, address := c.address()
	if at < 0 || address.partial || strings.ContainsAny(key, "*?{}") || strings.Contains(key, "::") {
		return ""
	}
	if !c.isAzure() {
		key = (&url.URL{Path: key}).EscapedPath()
	}
	return c.function(format, map[int]string{at: c.withValue(at, address.base+key+glob+address.query)})
}

// DirectoryListing is Listing for a named collection whose address, which we
// cannot read, turns out to be that of a directory. marker is the key of the empty
// object that stands for it, if there is one. It is "" if there is no such listing.
func (c *Create) DirectoryListing(format, marker string) string {
	switch at, _ := c.address(); {
	case at >= 0:
		return ""
	case !c.isAzure():
		return c.function(format, nil, "filename = '*'")
	case marker != "":
		return c.function(format, nil, "blob_path = "+String(marker+"*"))
	}
	return ""
}

// KeyGlob returns the pattern of the keys that the table reads.
func (c *Create) KeyGlob() (string, error) {
	at, address := c.address()
	switch {
	case at < 0 || address.partial:
		return "", errors.New("its address is in a named collection")
	case c.isAzure():
		return address.glob, nil
	case strings.Contains(address.glob, "#") || strings.Contains(address.glob, "::"):
		return "", errors.New("its URL has a fragment or names an archive")
	}
	return url.PathUnescape(address.glob)
}

// address is where a table's objects are. It may hold secrets.
type address struct {
	// base leads up to the keys, and query follows them.
	base, glob, query string
	// partial says that a named collection may put more before or after the glob.
	partial bool
}

// virtualHost matches the hosts in which ClickHouse finds the bucket's name.
var virtualHost = regexp.MustCompile(`^(.+)\.(?:s3express[-a-z0-9]+|s3|cos|obs|oss-data-acc|oss|eos)[.-][a-z0-9.:-]+$`)

// address returns the argument that holds the glob, or -1. The queue completes an
// address that names a directory, and the table functions do not.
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
	case !c.namedCollection() && len(c.args) < c.addressArgs():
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
	if strings.HasPrefix(strings.ToLower(scheme), "http") && !virtualHost.MatchString(host) {
		_, glob, _ = strings.Cut(glob, "/")
	}
	a.base, a.glob = strings.TrimSuffix(strings.TrimSuffix(whole, glob), "/")+"/", glob
	return a
}

// withValue is an argument with another string.
func (c *Create) withValue(at int, value string) string {
	arg := c.args[at]
	return c.sql[c.at(arg.from).start:c.at(arg.to-1).start] + String(value)
}

// reading holds the named arguments that say how to read an object, and not where it is.
var reading = []string{
	"format", "structure", "compression", "compression_method", "partition_strategy", "partition_columns_in_data_file",
}

// function keeps the address and the credentials. What follows the format means
// other things to a table function than to an engine, so it is left out.
func (c *Create) function(format string, replaced map[int]string, more ...string) string {
	var positional, others []string
	pastFormat := false
	for i, arg := range c.args {
		text, isReplaced := replaced[i]
		if !isReplaced {
			text = c.text(arg)
		}
		value := c.at(arg.from).value()
		switch {
		case slices.Contains(reading, c.argumentName(arg)):
		case arg.to-arg.from > 1 && i > 0:
			others = append(others, text)
		case i >= c.addressArgs() && (strings.EqualFold(value, format) || value == "auto"):
			pastFormat = true
		case !pastFormat:
			positional = append(positional, text)
		}
	}
	one := []string{"'One'"}
	if c.namedCollection() {
		one = []string{"format = 'One'", "structure = 'dummy UInt8'"}
	}
	name := "s3"
	if c.isAzure() {
		name = "azureBlobStorage"
	}
	return name + "(" + strings.Join(slices.Concat(positional, one, others, more), ", ") + ")"
}
