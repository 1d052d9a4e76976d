package serverconfig

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// element is a node of the config, whether it came from XML or from YAML.
type element struct {
	name     string
	attrs    map[string]string
	text     string
	children []*element
	// unknown says why its value could not be resolved.
	unknown error
}

// child returns the first child of that name. A nil element has none.
func (e *element) child(name string) *element {
	if e == nil {
		return nil
	}
	for _, c := range e.children {
		if c.name == name {
			return c
		}
	}
	return nil
}

func (e *element) has(attr string) bool {
	_, found := e.attrs[attr]
	return found
}

var substitutions = []string{"incl", "from_env", "from_zk"}

// identity is what two elements must share to be merged: the name, and the
// attributes that are not instructions.
func (e *element) identity() string {
	parts := []string{e.name}
	for _, attr := range slices.Sorted(maps.Keys(e.attrs)) {
		if attr != "replace" && attr != "remove" && !slices.Contains(substitutions, attr) {
			parts = append(parts, attr, e.attrs[attr])
		}
	}
	return strings.Join(parts, "\x00")
}

// merge applies an override to e. Repeated elements pair up by position.
func (e *element) merge(with *element) error {
	e.text = with.text
	unpaired := map[string][]*element{}
	for _, c := range e.children {
		unpaired[c.identity()] = append(unpaired[c.identity()], c)
	}
	removed := map[*element]bool{}
	for _, theirs := range with.children {
		id := theirs.identity()
		if theirs.has("remove") && theirs.has("replace") {
			return errors.New("<" + theirs.name + "> has both remove and replace")
		}
		if len(unpaired[id]) == 0 {
			if !theirs.has("remove") {
				e.children = append(e.children, theirs.withoutRemoved())
			}
			continue
		}
		ours := unpaired[id][0]
		unpaired[id] = unpaired[id][1:]
		switch {
		case theirs.has("remove"):
			removed[ours] = true
		case theirs.has("replace"):
			*ours = *theirs
			delete(ours.attrs, "replace")
		default:
			// A value in an override beats a substitution in what it overrides.
			if len(theirs.children) > 0 || strings.TrimSpace(theirs.text) != "" {
				maps.DeleteFunc(ours.attrs, func(attr, _ string) bool { return slices.Contains(substitutions, attr) })
			}
			maps.Copy(ours.attrs, theirs.attrs)
			if err := ours.merge(theirs); err != nil {
				return err
			}
		}
	}
	e.children = slices.DeleteFunc(e.children, func(c *element) bool { return removed[c] })
	return nil
}

func (e *element) withoutRemoved() *element {
	e.children = slices.DeleteFunc(e.children, func(c *element) bool { return c.withoutRemoved().has("remove") })
	return e
}
