package ddl

import (
	"path"
	"strings"
)

// MovePrefix is the directory of the table's own bucket to which it moves what it has read.
// It is empty if the table moves nothing, or moves it to a bucket that is not known to be its own.
func (c *Create) MovePrefix() string {
	elsewhere := c.Setting("after_processing_move_container")
	if uri := c.Setting("after_processing_move_uri"); uri != "" {
		elsewhere = ParseObject(uri, c.Bucket()).Bucket
	}
	if !strings.EqualFold(c.Setting("after_processing"), "move") || (elsewhere != "" && elsewhere != c.Bucket()) {
		return ""
	}
	return strings.TrimSuffix(c.Setting("after_processing_move_prefix"), "/")
}

// MovesIntoGlob reports whether the table's glob is seen to match a key of its own once that is moved.
func (c *Create) MovesIntoGlob() bool {
	glob, err := c.KeyGlob()
	if err != nil || c.MovePrefix() == "" {
		return false
	}
	pattern, err := CompileGlob(glob)
	if err != nil {
		return false
	}
	key := exampleOf(glob)
	if keep := c.Setting("after_processing_move_preserve_path"); keep != "1" && !strings.EqualFold(keep, "true") {
		key = path.Base(key)
	}
	return pattern.MatchString(c.MovePrefix() + "/" + key)
}

// exampleOf makes up a key that a valid glob matches.
func exampleOf(glob string) string {
	return globPart.ReplaceAllStringFunc(glob, func(part string) string {
		switch part[0] {
		case '*', '?':
			return "x" + strings.TrimLeft(part, "*?")
		case '{':
			first, _, _ := strings.Cut(strings.Trim(part, "{}"), ",")
			first, _, _ = strings.Cut(first, "..")
			return first
		}
		return part
	})
}
