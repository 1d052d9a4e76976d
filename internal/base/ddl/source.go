package ddl

import (
	"cmp"
	"slices"
	"strings"
)

func (c *Create) namedCollection() bool {
	return len(c.args) > 0 && c.at(c.args[0].from).kind != stringLiteral
}

// Collection is the named collection that the table's arguments start with, or "".
func (c *Create) Collection() string {
	if c.namedCollection() && c.args[0].to-c.args[0].from == 1 {
		return c.at(c.args[0].from).value()
	}
	return ""
}

// BorrowsCredentials reports whether an S3 table's access may depend on more than its own statement: on a named
// collection, or on credentials that the server has.
func (c *Create) BorrowsCredentials() bool {
	if c.namedCollection() || c.HidesAddress() { // hidden arguments may name a collection too
		return true
	}
	return c.addressArgs() == 1 && !slices.ContainsFunc(c.args[min(1, len(c.args)):], func(arg span) bool {
		value := c.at(arg.from).value()
		return arg.to-arg.from == 1 && (value == Hidden || strings.EqualFold(value, "NOSIGN"))
	})
}

// IsHivePartitioned reports whether creating the table needs the experimental setting for Hive partitioning.
func (c *Create) IsHivePartitioned() bool {
	return c.Setting("use_hive_partitioning") != "" || c.ReadsHiveColumns()
}

// Source says where the table's objects are. Call it on a masked statement.
func (c *Create) Source() string {
	var parts []string
	for i, arg := range c.args {
		switch name := c.at(arg.from); {
		case c.namedCollection() &&
			(i == 0 || slices.Contains([]string{"url", "filename", "container", "blob_path"}, name.value())):
			parts = append(parts, c.text(arg))
		case !c.namedCollection() && i < c.addressArgs():
			parts = append(parts, name.value())
		}
	}
	return strings.Join(parts, " ")
}

// IsPartitioned reports whether the table tells its objects apart by partition.
func (c *Create) IsPartitioned() bool {
	return IsOn(c.Setting("use_hive_partitioning")) ||
		!strings.EqualFold(cmp.Or(c.Setting("partitioning_mode"), "none"), "none")
}

// ReadsHiveColumns reports whether the table takes some columns from the folders name=value of an object's key.
func (c *Create) ReadsHiveColumns() bool {
	return IsOn(c.Setting("use_hive_partitioning")) || strings.EqualFold(c.Setting("partitioning_mode"), "hive")
}
