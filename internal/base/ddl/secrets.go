package ddl

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Hidden is what stands in a statement for a secret. A server would accept it
// as the secret itself, so it must never be sent.
const Hidden = "[HIDDEN]"

var (
	secretName = regexp.MustCompile(
		`(?i)secret|password|token|signature|connection_string|account_key|^key$|external_id`)
	// Credentials inside an address: a URL's password or signed query, a connection string's keys.
	userInfo      = regexp.MustCompile(`(://[^/:@]*:)[^/@]*@`)
	signedQuery   = regexp.MustCompile(`\?[\w.%-]+=.*`)
	connectionKey = regexp.MustCompile(`(?i)((?:AccountKey|SharedAccessSignature)=)[^;]*`)
)

func maskAddress(address string) string {
	address = userInfo.ReplaceAllString(address, "${1}"+Hidden+"@")
	return connectionKey.ReplaceAllString(signedQuery.ReplaceAllString(address, "?"+Hidden), "${1}"+Hidden)
}

var signedInText = regexp.MustCompile(`(://[^\s?]*)\?[\w.%-]+=[^\s'"]*`)

// MaskText hides the credentials of the addresses in a server's message.
func MaskText(message string) string {
	message = userInfo.ReplaceAllString(signedInText.ReplaceAllString(message, "${1}?"+Hidden), "${1}"+Hidden+"@")
	return connectionKey.ReplaceAllString(message, "${1}"+Hidden)
}

// addressArgs is the number of leading arguments that say where the objects are.
func (c *Create) addressArgs() int {
	if c.isAzure() {
		return 3
	}
	return 1
}

func (c *Create) isAzure() bool { return strings.EqualFold(c.Engine, "AzureQueue") }

// masks returns the masked value of each string token that may hold a secret.
func (c *Create) masks() map[int]string {
	masks := map[int]string{}
	mask := func(s span, with func(string) string) {
		for i := s.from; i < s.to; i++ {
			if t := c.tokens[i]; t.kind == stringLiteral && with(t.value()) != t.value() {
				masks[i] = with(t.value())
			}
		}
	}
	whole := func(string) string { return Hidden }
	named := func(s span) {
		if secretName.MatchString(c.at(s.from).value()) && c.at(s.from+2).value() != "" {
			mask(s, whole)
		} else {
			mask(s, maskAddress)
		}
	}
	for i, arg := range c.args {
		switch single := arg.to-arg.from == 1; {
		case c.at(arg.from + 1).is("="):
			named(arg)
		case !single:
			mask(arg, whole)
		// The argument after the address is a key's id or an account's name, which servers show too.
		case i <= c.addressArgs():
			mask(arg, maskAddress)
		case c.isSecretKey(i) || !isKeyword(c.at(arg.from).value()):
			mask(arg, whole)
		}
	}
	for _, s := range c.settings {
		if name := c.at(s.from).value(); secretName.MatchString(name) || strings.HasSuffix(name, "_uri") ||
			strings.HasSuffix(name, "_url") {
			named(s)
		}
	}
	return masks
}

// Masked returns the statement with everything hidden that may be a secret,
// whether or not the server hid it.
func (c *Create) Masked() string {
	var edits []edit
	for i, value := range c.masks() {
		edits = append(edits, c.replace(span{i, i + 1}, String(value)))
	}
	return c.apply(edits)
}

// Secrets lists the texts that Masked hides.
func (c *Create) Secrets() []string {
	var secrets []string
	for i := range c.masks() {
		t := c.tokens[i]
		secrets = append(secrets, t.text[1:len(t.text)-1], t.value())
		for _, pattern := range []*regexp.Regexp{userInfo, signedQuery, connectionKey} {
			for _, match := range pattern.FindAllStringSubmatch(t.value(), -1) {
				if len(match) > 1 {
					match[0] = strings.TrimSuffix(strings.TrimPrefix(match[0], match[1]), "@")
				}
				secrets = append(secrets, match[0])
			}
		}
	}
	return secrets
}

// HasHidden reports whether an argument or a setting is hidden.
func (c *Create) HasHidden() bool {
	for _, spans := range [][]span{c.args, c.settings} {
		for _, s := range spans {
			if strings.Contains(c.text(s), Hidden) {
				return true
			}
		}
	}
	return false
}

// HidesAddress reports whether every engine argument is hidden. From 26.11 on, a server hides all the arguments of an
// Azure table whose address has a signature.
func (c *Create) HidesAddress() bool { return c.word(0) == Hidden }

// Reveal fills what is hidden from another statement of the same table. It
// takes nothing else from the donor, and demands that the arguments that are
// not hidden agree.
func (c *Create) Reveal(donor *Create) (*Create, error) {
	if len(donor.args) != len(c.args) || !strings.EqualFold(donor.Engine, c.Engine) {
		return nil, errors.New("its engine arguments are not this table's")
	}
	var edits []edit
	for i, arg := range c.args {
		if !c.agrees(arg, donor, donor.args[i]) {
			return nil, fmt.Errorf("its engine argument %d is not this table's", i+1)
		}
		if strings.Contains(c.text(arg), Hidden) {
			edits = append(edits, c.replace(arg, donor.text(donor.args[i])))
		}
	}
	for _, s := range c.settings {
		if theirs, found := donor.setting(canonical(c.at(s.from).value())); found &&
			strings.Contains(c.text(s), Hidden) {
			edits = append(edits, c.replace(span{s.from + 2, s.to}, donor.text(span{theirs.from + 2, theirs.to})))
		}
	}
	revealed, err := Parse(c.apply(edits))
	if err == nil && revealed.HasHidden() {
		err = errors.New("it hides the secrets too")
	}
	return revealed, err
}

// agrees compares two arguments token by token, up to the first hidden part of each.
func (c *Create) agrees(mine span, donor *Create, theirs span) bool {
	if c.text(mine) == String(Hidden) {
		return true
	}
	if mine.to-mine.from != theirs.to-theirs.from {
		return false
	}
	for i := range mine.to - mine.from {
		shown, _, hidden := strings.Cut(c.at(mine.from+i).value(), Hidden)
		if value := donor.at(theirs.from + i).value(); value != shown && (!hidden || !strings.HasPrefix(value, shown)) {
			return false
		}
	}
	return true
}
