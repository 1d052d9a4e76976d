package s3queue

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
)

// A queue with no keeper_path has a path made of its database's UUID and its own. A table that is created again, as by
// RESTORE DATABASE, gets new UUIDs, and so a new tree.

var endsInUUID = regexp.MustCompile(`/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// EndsInUUID reports whether the path looks like one that a server has made up.
func (l Location) EndsInUUID() bool { return endsInUUID.MatchString(l.Path) }

// HasUnnamedPath reports whether the table's statement would lead to another tree if it were run again.
func (t Table) HasUnnamedPath() bool {
	return t.WrittenPath == "" || strings.Contains(t.WrittenPath, "{uuid}")
}

// UnnamedPathWarning is the warning for the backup or the restore of a tree whose path is made of UUIDs.
func UnnamedPathWarning(at Location) string {
	return fmt.Sprintf("The path %s is made of UUIDs, which a table that is created again does not keep, not even by "+
		"RESTORE DATABASE. Such a table starts on a new tree, and reads the whole bucket again. So leave the queue "+
		"and its views out of a RESTORE, with EXCEPT TABLES, and then create them by hand, with keeper_path = '%[1]s'.",
		at)
}

// leftProgress looks for a tree that no table uses, and that has the progress which this queue should have had.
func (e *examination) leftProgress() {
	q := e.q
	if len(q.Tables) == 0 || !q.Tables[0].HasUnnamedPath() {
		return
	}
	t := q.Tables[0]
	for _, other := range e.Queues {
		isAlike := other.Mode == q.Mode && slices.Equal(ColumnsIn(other.RawMetadata), ColumnsIn(q.RawMetadata))
		if len(other.Tables) > 0 || !other.Open || !other.EndsInUUID() || !isAlike || other.Newest == nil ||
			!t.wouldList(other.Newest.Key) || e.Owner(other, Criteria{NoOwner: true,
			Named: []string{other.String()}}).Presence != Absent {
			continue
		}
		e.add(LeftProgress, Error, Usage{},
			text.Hintf("if the unused tree was this queue's, drop the table, create it with keeper_path = '%s', "+
				"and look for doubled rows with %s; if not, remove the unused tree with a clean-up", other.Location,
				text.Keepermig("verify "+e.selector())),
			"%s has no keeper_path, and started on a new tree. The tree %s, which no table uses, records %s as read. "+
				"This queue lists that file too, so it reads such files a second time",
			t.FullName(), other.Location, other.Newest.Key)
		return
	}
}

// wouldList reports whether the table's glob matches a key. It is false if a named collection hides the glob.
func (t Table) wouldList(key string) bool {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return false
	}
	glob, err := create.KeyGlob()
	if err != nil {
		return false
	}
	pattern, err := ddl.CompileGlob(glob)
	return err == nil && pattern.MatchString(key)
}
