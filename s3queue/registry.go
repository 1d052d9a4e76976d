package s3queue

import (
	"fmt"
	"slices"
	"strings"
)

const (
	pinHost  = "keepermig"
	zeroUUID = "00000000-0000-0000-0000-000000000000"
)

// Registration is one table's entry in a registry. When the last registered table is dropped, the server deletes the
// whole tree.
type Registration struct {
	Host  string `json:"host"`
	Table string `json:"table_uuid"`
	// Server is empty if the entry does not name one.
	Server string `json:"server_uuid,omitempty"`
}

// Pin is the entry by which a plan keeps any DROP from deleting a tree.
func Pin(planID string) Registration { return Registration{Host: pinHost, Table: planID} }

// IsPin reports whether keepermig wrote the entry.
func (r Registration) IsPin() bool { return r.Host == pinHost && r.Server == "" }

const forgottenPrefix = "forgotten-"

// Forgotten returns the pin that replaces an entry whose table is not proved gone. The pin keeps the tree, or later its
// fence, in place in case that table comes back.
func (r Registration) Forgotten() Registration {
	return Pin(forgottenPrefix + NodeName(r.Host+"\n"+r.Table+"\n"+r.Server))
}

// HasForgotten reports whether the registry has a pin that Forgotten made.
func (q Queue) HasForgotten() bool {
	return strings.Contains(string(q.Registry), "\n"+pinHost+"\n"+forgottenPrefix)
}

// byName reports whether the entry holds database.table, as for a table with no UUID.
func (r Registration) byName() bool { return strings.Contains(r.Table, ".") }

var quoting = strings.NewReplacer("`", "", `\`, "")

func unquoted(name string) string { return quoting.Replace(name) }

func (r Registration) hasName(database, table string) bool {
	return r.byName() && unquoted(r.Table) == unquoted(database+"."+table)
}

// ParseRegistration reads one entry, or the payload of a "polling now" marker.
func ParseRegistration(text string) (Registration, error) {
	var fields [5]string
	count := 0
	for field := range strings.SplitSeq(text, "\n") {
		fields[min(count, len(fields)-1)] = field
		count++
	}
	switch {
	case count == 4 && fields[0] == "0" && fields[3] == "":
		return Registration{Host: fields[1], Table: fields[2]}, nil
	case count == 5 && fields[0] == "1" && fields[4] == "":
		return Registration{Host: fields[1], Table: fields[2], Server: strings.TrimPrefix(fields[3], zeroUUID)}, nil
	}
	return Registration{}, fmt.Errorf("registry entry %.80q is in no known format", text)
}

// Registry is the payload of a registry node. Edits keep the bytes of the
// entries that they do not touch.
type Registry string

// Entries returns the entries that can be read, and an error if any cannot.
func (r Registry) Entries() (entries []Registration, err error) {
	for text := range strings.SplitSeq(string(r), ",") {
		if text == "" {
			continue
		}
		if entry, parseErr := ParseRegistration(text); parseErr == nil {
			entries = append(entries, entry)
		} else {
			err = parseErr
		}
	}
	return entries, err
}

// Has reports whether the entry is there.
func (r Registry) Has(entry Registration) bool {
	entries, _ := r.Entries()
	return slices.Contains(entries, entry)
}

// With returns the registry with the entry.
func (r Registry) With(entry Registration) Registry {
	if r.Has(entry) {
		return r
	}
	if entry.Server == "" {
		entry.Server = zeroUUID
	}
	if r != "" {
		r += ","
	}
	return r + Registry("1\n"+entry.Host+"\n"+entry.Table+"\n"+entry.Server+"\n")
}

// Without returns the registry without the entry.
func (r Registry) Without(entry Registration) Registry {
	return Registry(strings.Join(slices.DeleteFunc(strings.Split(string(r), ","), func(text string) bool {
		parsed, err := ParseRegistration(text)
		return err == nil && parsed == entry
	}), ","))
}
