package ddl

import (
	"math/big"
	"slices"
	"strings"
)

// Columns is the statement's column list, as a table function takes it. It is empty if the server is left to infer one.
func (c *Create) Columns() string {
	var texts []string
	for _, column := range c.columns() {
		texts = append(texts, c.text(column))
	}
	return strings.Join(texts, ", ")
}

// ColumnNames lists the names of the statement's columns in order.
func (c *Create) ColumnNames() (names []string) {
	for _, column := range c.columns() {
		names = append(names, c.at(column.from).value())
	}
	return names
}

func (c *Create) columns() []span {
	if !c.at(c.body).is("(") {
		return nil
	}
	return slices.DeleteFunc(c.split(span{c.body + 1, c.find(c.body+1, ")")}), func(item span) bool {
		return !c.isColumn(item)
	})
}

// isColumn tells a column from the other things that a column list may hold.
func (c *Create) isColumn(item span) bool {
	first := c.at(item.from)
	isOther := first.is("INDEX") || first.is("CONSTRAINT") || first.is("PROJECTION")
	return !isOther || item.to-item.from < 4 || c.at(item.from+2).is("(")
}

// Place says which bucket of which store the table reads, as far as its text shows. It leaves the glob out.
func (c *Create) Place() string {
	var parts []string
	at, address := c.address()
	for i, arg := range c.args {
		value := maskAddress(c.at(arg.to - 1).value())
		switch name := c.argumentName(arg); {
		case i == at:
			parts = append(parts, maskAddress(address.base))
		case i == 0, i < c.addressArgs() && !c.namedCollection():
			parts = append(parts, value)
		case slices.Contains([]string{"url", "container", "connection_string", "storage_account_url"}, name):
			parts = append(parts, name+"="+value)
		}
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// Comment returns the table's COMMENT, or "".
func (c *Create) Comment() string {
	if !c.at(c.clause.to).is("COMMENT") {
		return ""
	}
	return c.at(c.clause.to + 1).value()
}

// SettingChange is a setting's value in two statements. A value is empty if its statement does not give the setting.
type SettingChange struct{ Name, Before, After string }

// SettingChanges lists the settings that another statement gives differently.
func (c *Create) SettingChanges(other *Create) (changes []SettingChange) {
	names := slices.Concat(c.SettingNames(), other.SettingNames())
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if before, after := c.Setting(name), other.Setting(name); AsNumber(before) != AsNumber(after) {
			changes = append(changes, SettingChange{name, before, after})
		}
	}
	return changes
}

// AsNumber spells true and false as 1 and 0, and a whole number such as 100_000 or 1e5 in plain digits.
// It leaves any other value as it is.
func AsNumber(value string) string {
	switch strings.ToLower(value) {
	case "true":
		return "1"
	case "false":
		return "0"
	}
	// The limit keeps a huge exponent from being written out.
	if number, _, err := big.ParseFloat(value, 0, 128, big.ToNearestEven); err == nil && number.IsInt() &&
		number.MantExp(nil) <= 64 {
		return number.Text('f', 0)
	}
	return value
}

// IsOn reads the value of a setting that is either on or off. An empty one is off.
func IsOn(value string) bool { return value != "" && AsNumber(value) != "0" }
