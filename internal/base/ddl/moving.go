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

// MovesIntoGlob reports whether the table's glob is known to match the keys to which the table moves its objects.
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

// likelyKeys makes up keys that glob matches. Some have file names that the other glob matches too, in case glob
// accepts any name.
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

// Archive returns a statement whose address and credentials reach all that the table has moved after reading it.
// ok is false if the table moves nothing, or does not show its own address.
func (c *Create) Archive() (archive *Create, ok bool) {
	setting := func(name string) string { return c.Setting("after_processing_move_" + name) }
	glob := path.Join(setting("prefix"), "**")
	var statement string
	elsewhere := func(arguments ...string) {
		statement = "CREATE TABLE archive (" + c.Columns() + ") ENGINE = " + c.Engine + Strings(append(arguments,
			"CSV"))
	}
	switch at, own := c.address(); {
	case !strings.EqualFold(c.Setting("after_processing"), "move"):
		return nil, false
	case setting("uri") != "":
		elsewhere(splitURL(setting("uri")).base+glob, setting("access_key_id"), setting("secret_access_key"))
	case setting("connection_string") != "":
		elsewhere(setting("connection_string"), setting("container"), glob)
	case at < 0 || own.partial:
		return nil, false
	default:
		end := c.args[at].to
		statement = c.apply([]edit{c.replace(span{end - 1, end}, String(own.base+glob+own.query))})
	}
	archive, err := Parse(statement)
	return archive, err == nil
}

// MovedKey is the key to which the table moves an object.
func (c *Create) MovedKey(key string) string {
	prefix := c.Setting("after_processing_move_prefix")
	if prefix != "" && !IsOn(c.Setting("after_processing_move_preserve_path")) {
		key = path.Base(key)
	}
	return path.Join(prefix, key)
}

// KeyBeforeMove is the key that a moved object had, or "" if the move has dropped its folders.
func (c *Create) KeyBeforeMove(moved string) string {
	key := strings.TrimPrefix(moved, path.Join(c.Setting("after_processing_move_prefix"))+"/")
	if c.DropsFolders() {
		return ""
	}
	return key
}

// DropsFolders reports whether the table's move would keep only the last part of an object's key.
func (c *Create) DropsFolders() bool { return c.MovedKey("folder/name") == c.MovedKey("name") }
