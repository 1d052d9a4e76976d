package ddl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Fill replaces each hidden secret in a new statement with the value from the table's present statement. Unlike Reveal,
// it lets the other arguments differ.
func (c *Create) Fill(present *Create) (*Create, error) {
	var edits []edit
	secrets := present.masks()
	fill := func(mine, theirs span, what string) error {
		for i := mine.from; i < mine.to; i++ {
			value, at := c.at(i).value(), theirs.from+i-mine.from
			if !strings.Contains(value, Hidden) {
				continue
			}
			if _, isSecret := secrets[at]; isSecret && theirs.to-theirs.from == mine.to-mine.from {
				value = filled(value, present.at(at).value())
			}
			if strings.Contains(value, Hidden) {
				return fmt.Errorf("its %s is %s, and the existing table has no secret in that place to fill it from",
					what, Hidden)
			}
			edits = append(edits, c.replace(span{i, i + 1}, String(value)))
		}
		return nil
	}
	for i, arg := range c.args {
		if err := fill(arg, present.counterpart(c, i), fmt.Sprint("engine argument ", i+1)); err != nil {
			return nil, err
		}
	}
	for _, s := range c.settings {
		name := canonical(c.at(s.from).value())
		theirs, _ := present.setting(name)
		if err := fill(s, theirs, "setting "+name); err != nil {
			return nil, err
		}
	}
	return Parse(c.apply(edits))
}

// counterpart finds the argument of c that corresponds to the i-th argument of other: by name, or else by position.
func (c *Create) counterpart(other *Create, i int) span {
	if arg := other.args[i]; arg.to-arg.from > 1 {
		i = slices.IndexFunc(c.args, func(own span) bool {
			return own.to-own.from > 1 && c.at(own.from).is(other.at(arg.from).text)
		})
	}
	if i < 0 || i >= len(c.args) {
		return span{}
	}
	return c.args[i]
}

// filled returns a masked value with its secret put back. For an address, it takes only the credentials from secret.
func filled(masked, secret string) string {
	if masked == Hidden {
		return secret
	}
	if query := signedQuery.FindString(secret); query != "" {
		masked = strings.Replace(masked, "?"+Hidden, query, 1)
	}
	for _, pattern := range []*regexp.Regexp{userInfo, connectionKey} {
		masked = pattern.ReplaceAllStringFunc(masked, func(part string) string {
			lead := pattern.FindStringSubmatch(part)[1]
			for _, theirs := range pattern.FindAllStringSubmatch(secret, -1) {
				if strings.Contains(part, Hidden) && strings.EqualFold(theirs[1], lead) {
					return theirs[0]
				}
			}
			return part
		})
	}
	return masked
}
