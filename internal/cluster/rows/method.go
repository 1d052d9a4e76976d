package rows

import (
	"cmp"
	"fmt"
	"math/big"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dchest/siphash"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// Method is how the rows of one Target are told apart, and tied to their files.
type Method struct {
	*Target
	// PathColumn, if set, holds each row's _path or, with HoldsFileName, its _file.
	// Without one, only a row's fingerprint ties it to a file.
	PathColumn    string
	HoldsFileName bool
}

// Methods lists the methods to try, the cheapest first. A column that is computed from _path need not equal _path, and
// only reading the rows shows whether it does. The last method always works.
func (t *Target) Methods(fileNamesAreUnique bool) (methods []Method) {
	for _, virtual := range []string{"_path", "_file"} {
		for _, c := range t.Columns {
			isDerived := !slices.ContainsFunc(t.Routes, func(r *Route) bool { return !r.derivesFrom(virtual, c.Name) })
			if isDerived && innerType(c.Type) == "String" && (virtual == "_path" || fileNamesAreUnique) {
				methods = append(methods, Method{t, c.Name, virtual == "_file"})
			}
		}
	}
	return append(methods, Method{Target: t})
}

// nameOf is what the PathColumn holds for a file.
func (m Method) nameOf(f File) string {
	if m.HoldsFileName {
		return path.Base(f.Key)
	}
	return f.Key
}

// Label stands for a file in a server's answer. It is sipHash64 of the file's name.
func (m Method) Label(f File) uint64 { return siphash.Hash(0, 0, []byte(m.nameOf(f))) }

func labelOf(column string) string {
	return "CAST(sipHash64(ifNull(" + ddl.Identifier(column) + ", '')), 'UInt64')"
}

var (
	wrapperType = regexp.MustCompile(`^(?:LowCardinality|Nullable)\((.*)\)$`)
	plainType   = regexp.MustCompile(
		`^(U?Int\d+|Float\d+|Bool|String|FixedString\(\d+\)|Date(32|Time.*)?|UUID|IPv[46])$`)
	boundable = regexp.MustCompile(`^(LowCardinality\()?(U?Int(8|16|32|64)|String|Date(32|Time.*)?)\)?$`)
)

func innerType(name string) string {
	for wrapperType.MatchString(name) {
		name = wrapperType.ReplaceAllString(name, "$1")
	}
	return name
}

// hash is the expression for a row's fingerprint. It leaves the PathColumn out, since the label stands for that.
func (m Method) hash() string {
	values := []string{"0"}
	for _, c := range m.Columns {
		value := "CAST(" + ddl.Identifier(c.Name) + ", " + ddl.String(c.Type) + ")"
		switch {
		case c.Name == m.PathColumn:
			continue
		case strings.HasPrefix(c.Type, "Map("): // a table may store the keys in another order
			value = textOf("mapSort("+value+")", c)
		case !plainType.MatchString(innerType(c.Type)):
			value = Value(c)
		case isNullable(c.Type):
			value = "isNull(" + value + "), ifNull(cityHash64(" + value + "), 0)"
		}
		values = append(values, value)
	}
	return "CAST(cityHash64(" + strings.Join(values, ", ") + "), 'UInt64')"
}

// expiryMargin covers the time between the look at the objects and the look at the table.
const expiryMargin = "INTERVAL 1 HOUR"

// sums returns the SELECT list whose columns fill a clickhouse.Sum.
func (m Method) sums(label string, ofObjects bool) string {
	expired, bounds := []string{"0"}, []string{}
	for i := 0; ofObjects && i < len(m.expiries); i++ {
		expired = append(expired, "("+m.expiries[i]+") <= now() + "+expiryMargin)
	}
	for i := 0; ofObjects && i < len(m.bounded); i++ {
		for _, end := range []string{"min", "max"} {
			value := end + "(" + ddl.Identifier(m.bounded[i].Name) + ")"
			if innerType(m.bounded[i].Type) == "String" {
				bounds = append(bounds, "hex("+value+")")
			} else {
				bounds = append(bounds, "toString(toInt128("+value+"))")
			}
		}
	}
	return fmt.Sprintf("%s, count(), sum(%s), countIf(%s), CAST([%s], 'Array(String)')", label, m.hash(),
		strings.Join(expired, " OR "), strings.Join(bounds, ", "))
}

// Range is the least and the greatest value that some rows have in the columns of a target's keys. It lets a scan
// skip the parts that cannot hold those rows. The values are never shown or stored. The zero value is all rows.
type Range struct{ bounds []string }

// Widen extends a Range so that it includes the Bounds of one more Sum.
func (m Method) Widen(r *Range, bounds []string) {
	if r.bounds == nil {
		r.bounds = slices.Clone(bounds)
	}
	for i, value := range bounds {
		order := strings.Compare(value, r.bounds[i])
		if innerType(m.bounded[i/2].Type) != "String" {
			order = wholeNumber(value).Cmp(wholeNumber(r.bounds[i]))
		}
		if isLeast := i%2 == 0; (order < 0) == isLeast {
			r.bounds[i] = value
		}
	}
}

func wholeNumber(digits string) *big.Int {
	n := new(big.Int)
	n.SetString(digits, 10)
	return n
}

// mostNamed bounds a list of names in a scan. With a thousand, a scan on 26.7 takes ten times the memory.
const mostNamed = 50

// nameList holds some values of a PathColumn. Above mostNamed values, only the least and the greatest are used.
type nameList struct {
	few             []string
	least, greatest string
}

func (n *nameList) add(name string) {
	n.least, n.greatest = min(cmp.Or(n.least, name), name), max(n.greatest, name)
	if len(n.few) <= mostNamed {
		n.few = append(n.few, name)
	}
}

// where returns a WHERE clause that limits a scan to a range and, with a PathColumn, to some lists of names. The clause
// may let other rows through too.
func (m Method) where(r Range, names ...nameList) string {
	const longestBound = 2000
	conditions := []string{"1"}
	for i, value := range r.bounds {
		c, relation, outwards := m.bounded[i/2], []string{" >= ", " <= "}[i%2], int64(2*(i%2)-1)
		switch inner := innerType(c.Type); {
		case len(value) > longestBound:
			continue
		case inner == "String":
			value = "unhex(" + ddl.String(value) + ")"
		case strings.HasPrefix(inner, "DateTime64"): // the bound has lost its fraction of a second
			value = fmt.Sprintf("toDateTime64(%d, 0)", wholeNumber(value).Int64()+outwards)
		case inner == "Date32":
			value = "toDate32('1970-01-01') + " + wholeNumber(value).String()
		default:
			value = wholeNumber(value).String()
		}
		conditions = append(conditions, ddl.Identifier(c.Name)+relation+value)
	}
	var among []string
	for _, n := range names {
		switch column := ddl.Identifier(m.PathColumn); {
		case len(n.few) > mostNamed:
			among = append(among, column+" BETWEEN "+ddl.String(n.least)+" AND "+ddl.String(n.greatest))
		case len(n.few) > 0:
			among = append(among, column+" IN "+ddl.Strings(n.few))
		}
	}
	if len(among) > 0 {
		conditions = append(conditions, "("+strings.Join(among, " OR ")+")")
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}
