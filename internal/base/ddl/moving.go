package ddl

import (
	"path"
	"slices"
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
func (c *Create) MovesIntoGlob() bool { return c.ReadsWhatIsMovedBy(c) }

// ReadsWhatIsMovedBy reports whether the table's glob is seen to reach where another table of its bucket moves objects.
func (c *Create) ReadsWhatIsMovedBy(mover *Create) bool {
	glob, err := c.KeyGlob()
	if err != nil || mover.MovePrefix() == "" {
		return false
	}
	pattern, err := CompileWideGlob(glob)
	if err != nil {
		return false
	}
	moversGlob, err := mover.KeyGlob()
	if err != nil {
		moversGlob = "**"
	}
	return slices.ContainsFunc(likelyKeys(moversGlob, glob), func(key string) bool {
		if !IsOn(mover.Setting("after_processing_move_preserve_path")) {
			key = path.Base(key)
		}
		return pattern.MatchString(mover.MovePrefix() + "/" + key)
	})
}

// likelyKeys makes up keys of one glob. Some are named as another glob's are, in case the first lets any name through.
func likelyKeys(glob, other string) []string {
	keys := examplesOf(glob)
	pattern, err := CompileWideGlob(glob)
	if err != nil {
		return keys
	}
	folder := path.Dir(keys[0])
	for _, example := range examplesOf(other) {
		for _, name := range []string{path.Base(example), path.Base(example) + path.Ext(keys[0])} {
			if key := path.Join(folder, name); pattern.MatchString(key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
