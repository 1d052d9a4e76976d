package ddl

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// This file tells an engine's arguments apart. After the address come the credentials, then the format, then
// the compression method, and each may be left out.

var (
	// formatName matches whole names only, since a secret may begin with one.
	formatName = regexp.MustCompile(
		`(?i)^(auto|one|values|native|orc|npy|form|regexp|tskv|rawblob|raw|lineasstring|msgpack|capnproto|buffers|` +
			`mysqldump|hivetext|dwarf|geojson|ndjson|bsoneachrow|parquet(metadata)?|avro(confluent)?|arrow(stream)?|` +
			`protobuf(single|list)?|template(ignorespaces)?|` +
			`json(l|lines|asstring|asobject|objecteachrow|(compact)?(strings)?(eachrow|columns(withmetadata)?)?)|` +
			`csv|(tsv|tabseparated)(raw)?|customseparated(ignorespaces)?|rowbinary)` +
			`(withnames(andtypes)?)?((with|and)defaults)?$`)
	compressionName = regexp.MustCompile(`(?i)^(auto|none|gz|gzip|deflate|br|brotli|xz|lzma|zstd?|lz4|bz2|snappy)$`)
)

// isKeyword reports whether an argument is NOSIGN, a format or a compression method, and so is surely not a secret.
func isKeyword(value string) bool {
	return strings.EqualFold(value, "NOSIGN") || formatName.MatchString(value) || compressionName.MatchString(value)
}

// word is the i-th argument if that is a single token, and otherwise "".
func (c *Create) word(i int) string {
	if i >= len(c.args) || c.args[i].to-c.args[i].from != 1 {
		return ""
	}
	return c.at(c.args[i].from).value()
}

// isSecretKey reports whether the i-th argument follows a key's id or an account's name. It is then a secret,
// whatever it looks like.
func (c *Create) isSecretKey(i int) bool {
	return i == c.addressArgs()+1 && c.word(i-1) != "" && !isKeyword(c.word(i-1))
}

// formatArgument returns the place of the format among the arguments that have no name, or -1.
func (c *Create) formatArgument() int {
	for i := c.addressArgs(); i < len(c.args); i++ {
		if formatName.MatchString(c.word(i)) && !c.isSecretKey(i) {
			return i
		}
	}
	return -1
}

// named returns the value of an argument name = 'text', for the first of the names that the statement gives, or "".
func (c *Create) named(names ...string) string {
	for _, name := range names {
		if at := c.override(name); at >= 0 {
			return c.at(c.args[at].to - 1).value()
		}
	}
	return ""
}

// Format returns the format that the engine's arguments name, or "".
func (c *Create) Format() string {
	if at := c.formatArgument(); at >= 0 && c.named("format") == "" {
		return c.word(at)
	}
	return c.named("format")
}

// Compression is the method that the engine's arguments name, or "".
func (c *Create) Compression() string {
	if at := c.formatArgument(); at >= 0 && compressionName.MatchString(c.word(at+1)) {
		return c.word(at + 1)
	}
	return c.named("compression", "compression_method")
}

// NamedArguments returns the arguments name = value and name(...), each in a normalised spelling. An argument with no
// name that follows the compression method is included too, under its position.
func (c *Create) NamedArguments() map[string]string {
	named := map[string]string{}
	for i, arg := range c.args {
		switch format := c.formatArgument(); {
		case arg.to-arg.from > 1:
			named[strings.ToLower(c.at(arg.from).value())] = c.spelled(arg)
		case format >= 0 && i > format && (i > format+1 || !compressionName.MatchString(c.word(i))):
			named["number "+strconv.Itoa(i-format)+" after the format"] = c.spelled(arg)
		}
	}
	return named
}

// spelled returns some tokens in a normalised spelling, which does not depend on their quotes and spaces.
func (c *Create) spelled(s span) (text string) {
	for _, t := range c.tokens[s.from:s.to] {
		switch {
		case t.kind == stringLiteral:
			text += String(t.value())
		case t.is("="):
			text += " = "
		default:
			text += t.value()
		}
	}
	return text
}

// Arguments returns the engine with its arguments, each in a normalised spelling.
func (c *Create) Arguments() string {
	args := make([]string, len(c.args))
	for i, arg := range c.args {
		args[i] = c.spelled(arg)
	}
	return c.Engine + "(" + strings.Join(args, ", ") + ")"
}

// Clauses returns the parts of the statement other than its name, columns, engine, settings and comment. Each is in a
// normalised spelling, and its key is its first words, such as PARTITION BY or INDEX.
func (c *Create) Clauses() map[string]string {
	clauses := map[string]string{}
	add := func(s span) {
		if s.to <= s.from {
			return
		}
		name := strings.ToUpper(c.at(s.from).text)
		if c.at(s.from+1).is("BY") || c.at(s.from+1).is("KEY") {
			name += " " + strings.ToUpper(c.at(s.from+1).text)
		}
		clauses[name] += strings.ToLower(c.spelled(s))
	}
	afterColumns := c.body
	if c.at(c.body).is("(") {
		afterColumns = c.find(c.body+1, ")") + 1
		for _, item := range c.split(span{c.body + 1, afterColumns - 1}) {
			if !c.isColumn(item) {
				add(item)
			}
		}
	}
	engine := c.find(c.body, "ENGINE")
	add(span{afterColumns, engine})
	add(span{c.find(engine, ")") + 1, c.clause.from})
	add(span{c.clause.to + 2, len(c.tokens)})
	return clauses
}

// Access is the table's store and credentials, as far as a masked statement shows them. It leaves out the glob and the
// layout.
func (c *Create) Access() string {
	parts := []string{c.Place()}
	at, _ := c.address()
	for i, arg := range c.args {
		isLayout := slices.Contains(layoutArguments, c.argumentName(arg)) ||
			(arg.to-arg.from == 1 && c.formatArgument() >= 0 && i >= c.formatArgument())
		if i != at && !isLayout {
			parts = append(parts, c.spelled(arg))
		}
	}
	return strings.Join(parts, " ")
}
