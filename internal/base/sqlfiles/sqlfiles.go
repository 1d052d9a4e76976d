// Package sqlfiles finds the queues' CREATE statements in files and directories, as people and migration tools
// keep them.
//
// It may import only base packages.
package sqlfiles

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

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

// names are those of its folders, and its own.
func (f File) names() []string { return strings.Split(f.Path, string(filepath.Separator)) }

// version matches the number, date or time that the name of a migration or of its folder starts with.
var version = regexp.MustCompile(`^[Vv]?\d+(?:[._T:-]+\d+)*`)

// versionOf has the numbers of a name's version, each padded so that they sort as text. It is nil for another name.
func versionOf(name string) (numbers []string) {
	isSeparator := func(r rune) bool { return !unicode.IsDigit(r) }
	for _, number := range strings.FieldsFunc(version.FindString(name), isSeparator) {
		numbers = append(numbers, fmt.Sprintf("%030s", number))
	}
	return numbers
}

// runOrder is negative if a migration tool runs one file before the other, and positive if after. It goes by the first
// folder or file name in which their paths differ, and is zero unless those names have different versions.
func runOrder(a, b File) int {
	namesA, namesB := a.names(), b.names()
	for i := range min(len(namesA), len(namesB)) {
		if namesA[i] == namesB[i] {
			continue
		}
		if versionA, versionB := versionOf(namesA[i]), versionOf(namesB[i]); versionA != nil && versionB != nil {
			return slices.Compare(versionA, versionB)
		}
		break
	}
	return 0
}

// comparePaths sorts each folder's migrations in the order in which they run.
func comparePaths(a, b File) int {
	return slices.CompareFunc(a.names(), b.names(), func(nameA, nameB string) int {
		return cmp.Or(slices.Compare(versionOf(nameA), versionOf(nameB)), cmp.Compare(nameA, nameB))
	})
}

// Read reads files, and the .sql files in and below directories. Migrations come in the order in which they run.
// It leaves out a down.sql or .down.sql file, unless that is all that was given.
func Read(paths []string) (files []File, err error) {
	for _, given := range paths {
		found, err := expand(strings.TrimSpace(given))
		if err != nil {
			return nil, err
		}
		for _, path := range found {
			isAlone := len(paths) == 1 && path == filepath.Clean(strings.TrimSpace(given))
			if isAlone || !strings.HasSuffix("."+strings.ToLower(filepath.Base(path)), ".down.sql") {
				files = append(files, File{Path: path})
			}
		}
	}
	slices.SortFunc(files, comparePaths)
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
	if err != nil && (!isOneOfSeveral || errors.Is(err, ddl.ErrUnfilled) ||
		strings.Contains(strings.ToLower(string(data)), "queue")) {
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
