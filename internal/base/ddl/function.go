package ddl

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// This file builds the table functions that reach a queue's objects with the queue's own address and credentials.

// Layout says how the bytes of an object become rows.
type Layout struct {
	// Format is empty if it is left to a named collection, or to the object's name.
	Format, Compression string
	Structure           string
}

// Layout returns the table's own layout.
func (c *Create) Layout() Layout { return Layout{c.Format(), c.Compression(), c.Columns()} }

// unread is the layout that gives one row for each object, without reading the object's content.
var unread = Layout{Format: "One"}

// Listing returns a table function that lists what the table itself would, and reads nothing. format is the table's.
func (c *Create) Listing(format string) string { return c.function(format, unread, "") }

// Lookup is Listing for one key alone. It is "" if that key cannot be asked for.
func (c *Create) Lookup(format, key string) string { return c.LookupGlob(format, key, "") }

// LookupGlob is Lookup for the keys that begin with start and continue as glob says. Unlike that of Lookup, its table
// function fails if the bucket is missing.
func (c *Create) LookupGlob(format, start, glob string) string {
	if !c.canName(start) {
		return ""
	}
	return c.function(format, unread, c.escaped(start)+glob)
}

// Reading returns a table function that reads at least the given keys, in any table's layout.
// It names them where it can, and otherwise goes through the table's whole glob.
func (c *Create) Reading(format string, layout Layout, keys []string) string {
	var names []string
	for _, key := range keys {
		if !c.canName(key) || (len(keys) > 1 && strings.Contains(key, ",")) {
			return c.function(format, layout, "")
		}
		names = append(names, c.escaped(key))
	}
	if len(names) == 1 {
		return c.function(format, layout, names[0])
	}
	// An older server lists every key that shares the glob's fixed start, so the keys' common folder stays outside the
	// braces.
	folder := names[0]
	for !strings.HasSuffix("/"+folder, "/") ||
		slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, folder) }) {
		folder = folder[:len(folder)-1]
	}
	for i := range names {
		names[i] = strings.TrimPrefix(names[i], folder)
	}
	return c.function(format, layout, folder+"{"+strings.Join(names, ",")+"}")
}

// DirectoryListing is Listing for a named collection whose address keepermig cannot read, and which turns out to name a
// directory. marker is the key of the empty object that represents the directory, if there is one. The result is "" if
// no such listing can be built.
func (c *Create) DirectoryListing(format, marker string) string {
	switch at, _ := c.address(); {
	case at >= 0:
		return ""
	case !c.isAzure():
		return c.function(format, unread, "", "filename = '*'")
	case marker != "":
		return c.function(format, unread, "", "blob_path = "+String(marker+"*"))
	}
	return ""
}

// BlobListing is Listing for the blobs of a named collection whose names start with a text. It is "" for a text
// that cannot be asked for.
func (c *Create) BlobListing(format, start string) string {
	at, _ := c.address()
	switch {
	case strings.ContainsAny(start, "*?{}"):
		return ""
	case at >= 0:
		return c.function(format, unread, start+"*")
	}
	return c.function(format, unread, "", "blob_path = "+String(start+"*"))
}

func (c *Create) canName(key string) bool {
	at, address := c.address()
	return at >= 0 && !address.partial && !strings.ContainsAny(key, "*?{}") && !strings.Contains(key, "::")
}

func (c *Create) escaped(key string) string {
	if c.isAzure() {
		return key
	}
	return (&url.URL{Path: key}).EscapedPath()
}

// layoutArguments are the named arguments that say how to read an object, and not where it is.
var layoutArguments = []string{
	"format", "structure", "compression", "compression_method", "partition_strategy", "partition_columns_in_data_file",
}

// function builds a table function with the table's address and credentials. A glob that is not empty replaces the
// table's own. The arguments after the format are left out, because they mean other things to a table function than to
// an engine.
func (c *Create) function(ownFormat string, layout Layout, glob string, more ...string) string {
	var positional, others []string
	at, address := c.address()
	pastFormat := false
	for i, arg := range c.args {
		text := c.text(arg)
		if i == at {
			text = c.sql[c.at(arg.from).start:c.at(arg.to-1).start] +
				String(address.base+cmp.Or(glob, address.glob)+address.query)
		}
		switch {
		case slices.Contains(layoutArguments, c.argumentName(arg)):
		case arg.to-arg.from > 1 && i > 0:
			others = append(others, text)
		case i == c.formatArgument(),
			i >= c.addressArgs() && !c.isSecretKey(i) && strings.EqualFold(c.word(i), ownFormat):
			pastFormat = true
		case !pastFormat:
			positional = append(positional, text)
		}
	}
	name := "s3"
	if c.isAzure() {
		name = "azureBlobStorage"
	}
	return name + "(" + strings.Join(slices.Concat(positional, c.spell(layout), others, more), ", ") + ")"
}

// spell gives a layout's arguments in the order that the table function takes them.
func (c *Create) spell(layout Layout) (args []string) {
	format, structure := String(cmp.Or(layout.Format, "auto")), String(cmp.Or(layout.Structure, "dummy UInt8"))
	compression := String(cmp.Or(layout.Compression, "auto"))
	switch {
	case c.namedCollection():
		if layout.Format != "" {
			args = append(args, "format = "+format)
		}
		if layout.Compression != "" {
			args = append(args, "compression = "+compression)
		}
		return append(args, "structure = "+structure)
	case layout == unread:
		return []string{format}
	case c.isAzure():
		return []string{format, compression, structure}
	}
	return []string{format, structure, compression}
}

// formatSetting matches the settings of formats, of which a queue takes several hundred.
var formatSetting = regexp.MustCompile(`^((in|out)put_format_|format_|schema_inference_|type_json_|date_time_|` +
	`show_create_query_|bool_(true|false)_representation$)|^(column_names_for_schema_inference|` +
	`json_type_escape_dots_in_keys|max_dynamic_subcolumns_in_json_type_parsing|interval_output_format|` +
	`check_conversion_from_numbers_to_enum|allow_special_bool_values_inside_variant|errors_output_format|` +
	`insert_distributed_one_random_shard|precise_float_parsing|into_outfile_create_parent_directories|` +
	`validate_experimental_and_suspicious_types_inside_nested_types)$`)

// IsFormatSetting reports whether a queue's setting says how its objects are parsed.
func IsFormatSetting(name string) bool { return formatSetting.MatchString(name) }

// FormatSettings returns the table's settings that say how its objects are parsed.
func (c *Create) FormatSettings() (settings []Setting) {
	for _, name := range c.SettingNames() {
		if IsFormatSetting(name) {
			settings = append(settings, c.Literal(name))
		}
	}
	return settings
}
