// Package sqlfiles finds the queues' CREATE statements in files and directories, as people and migration tools
// keep them.
//
// It may import only base packages.
package sqlfiles

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/text"
)

// The limits of a directory.
const (
	mostEntries = 20_000
	deepest     = 10
)

// File is an SQL file that has been read and parsed. It holds secrets.
type File struct {
	Path string
	ddl.File
}

// version matches the number that the name of a migration starts with.
var version = regexp.MustCompile(`^[Vv]?0*(\d+)[_.-]`)

// number is the file's place among the migrations of its directory, without leading zeros. It is "" for another file.
func (f File) number() string {
	if match := version.FindStringSubmatch(filepath.Base(f.Path)); match != nil {
		return match[1]
	}
	return ""
}

// Follows reports whether both files are migrations of one directory, and this one runs later.
func (f File) Follows(other File) bool {
	return filepath.Dir(f.Path) == filepath.Dir(other.Path) && f.number() != "" && other.number() != "" &&
		compareNumbers(f, other) > 0
}

func compareNumbers(a, b File) int {
	return cmp.Or(cmp.Compare(len(a.number()), len(b.number())), cmp.Compare(a.number(), b.number()))
}

// Read reads files, and the .sql files in and below directories. Migrations come in the order in which they run.
// It leaves out a .down.sql file, unless that is all that was given.
func Read(paths []string) (files []File, err error) {
	for _, given := range paths {
		found, err := expand(strings.TrimSpace(given))
		if err != nil {
			return nil, err
		}
		for _, path := range found {
			isAlone := len(paths) == 1 && path == filepath.Clean(strings.TrimSpace(given))
			if isAlone || !strings.HasSuffix(strings.ToLower(path), ".down.sql") {
				files = append(files, File{Path: path})
			}
		}
	}
	slices.SortFunc(files, func(a, b File) int {
		return cmp.Or(cmp.Compare(filepath.Dir(a.Path), filepath.Dir(b.Path)), compareNumbers(a, b),
			cmp.Compare(a.Path, b.Path))
	})
	files = slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
	for i := range files {
		if files[i].File, err = parse(files[i].Path, len(files) > 1); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// parse reads one file. If the file is one of several, is not valid SQL and does not contain the word "queue", it is
// ignored.
func parse(path string, isOneOfSeveral bool) (ddl.File, error) {
	data, err := text.ReadFile(path, ddl.MaxSize)
	if err != nil {
		return ddl.File{}, err
	}
	parsed, err := ddl.ParseFile(string(data))
	if err != nil && (!isOneOfSeveral || strings.Contains(strings.ToLower(string(data)), "queue")) {
		return parsed, fmt.Errorf("%s cannot be read as SQL: %w; correct the file", path, err)
	}
	return parsed, nil
}

func expand(root string) (found []string, err error) {
	switch info, err := os.Stat(root); {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		return []string{filepath.Clean(root)}, nil
	case !info.IsDir():
		return nil, fmt.Errorf("%s is not a regular file, and must be read more than once; save the statement in one",
			root)
	}
	entries := 0
	err = fs.WalkDir(os.DirFS(root), ".", func(below string, entry fs.DirEntry, err error) error {
		isHidden := below != "." && strings.HasPrefix(filepath.Base(below), ".")
		switch entries++; {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entries > mostEntries || strings.Count(below, "/") >= deepest:
			return fmt.Errorf("%s has over %s entries, or is over %d folders deep; name a directory below it", root,
				text.Number(mostEntries), deepest)
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case !isHidden && !entry.IsDir() && strings.EqualFold(filepath.Ext(below), ".sql"):
			found = append(found, filepath.Join(root, below))
		}
		return nil
	})
	return found, err
}
