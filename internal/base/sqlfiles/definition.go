package sqlfiles

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
)

// Definition is what some files say that a queue is like.
type Definition struct {
	// File has the last statement that creates the queue. Settings are those that later migrations modify.
	File     File
	Settings []ddl.Setting
	// Create is that statement with those settings, and with its secrets.
	Create *ddl.Create
}

// Names reports whether a name in a statement, whose database may be left out, can mean a table.
func Names(database, name, tableDatabase, table string) bool {
	return strings.EqualFold(name, table) && (database == "" || strings.EqualFold(database, tableDatabase))
}

// DefinitionOf works out a table's definition from the files, in order. The result has no Create if no file creates the
// table, or if a later file drops it.
func DefinitionOf(files []File, database, table string) (d Definition, err error) {
	isTable := func(c *ddl.Create) bool { return Names(c.Database, c.Name, database, table) }
	for _, f := range files {
		if !slices.ContainsFunc(f.Queues, isTable) {
			continue
		}
		if d.Create != nil && runOrder(f, d.File) <= 0 {
			return d, fmt.Errorf("both %s and %s create %s.%s; keep one, or number them as migrations are",
				d.File.Path, f.Path, database, table)
		}
		if d, err = DefinitionIn(f, database, table); err != nil {
			return d, err
		}
	}
	if d.Create == nil {
		return d, nil
	}
	return d.afterLaterChanges(files, database, table)
}

func (d Definition) afterLaterChanges(files []File, database, table string) (_ Definition, err error) {
	created := slices.Index(d.File.Queues, d.Create)
	var unfollowed error
	for _, f := range files {
		for _, change := range f.Changes {
			isSameFile, order := f.Path == d.File.Path, runOrder(f, d.File)
			isEarlier := order < 0 || (isSameFile && change.QueuesBefore <= created)
			switch {
			case isEarlier || !Names(change.Database, change.Name, database, table):
			case order == 0 && !isSameFile:
				return d, fmt.Errorf("%s changes %s.%s, and the names do not show whether it runs before or after %s; "+
					"number them as migrations are", f.Path, database, table, d.File.Path)
			case change.Drops:
				return Definition{}, nil
			case change.Settings == nil:
				unfollowed = fmt.Errorf("%s changes %s.%s after its CREATE in %s, in a way that keepermig does not "+
					"follow; add a later file with the whole CREATE statement", f.Path, database, table, d.File.Path)
			default:
				d.modify(change.Settings)
			}
		}
	}
	if unfollowed == nil {
		d.Create, err = d.Create.With(d.Settings)
	}
	return d, errors.Join(unfollowed, err)
}

// DefinitionIn takes a table's statement from one file.
func DefinitionIn(f File, database, table string) (Definition, error) {
	create, err := f.Of(database, table)
	if err == nil && create.Columns() == "" {
		err = errors.New("its statement lists no columns; write them out, as SHOW CREATE TABLE does")
	}
	if err != nil {
		return Definition{}, fmt.Errorf("%s: %w", f.Path, err)
	}
	return Definition{File: f, Create: create}, nil
}

func (d *Definition) modify(settings []ddl.Setting) {
	for _, s := range settings {
		d.Settings = append(slices.DeleteFunc(d.Settings, func(old ddl.Setting) bool { return old.Name == s.Name }), s)
	}
}
