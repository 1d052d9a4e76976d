// Package backupdir names the files of a directory that holds the backups of many queues, taken at many times.
//
// It may import s3queue and the base packages.
package backupdir

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/s3queue"
)

const longestLabel = 80

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_.]+`)
	// fileName finds the hash of the tree's location, and the time.
	fileName = regexp.MustCompile(`-(\d+)-(\d{8}T\d{6}\.\d{3}Z)\.backup$`)
)

// File returns the path for a tree's backup. The file's name holds the queue's name, for people to read, and a hash of
// the tree's location, which tells trees apart.
func File(dir string, q s3queue.Queue, taken time.Time) string {
	label := "tree"
	if len(q.Tables) > 0 {
		label = labelOf(q.Tables[0])
	}
	return filepath.Join(dir, label+"-"+s3queue.NodeName(q.String())+"-"+
		taken.UTC().Format("20060102T150405.000Z")+".backup")
}

func labelOf(t s3queue.Table) string {
	label := unsafeInName.ReplaceAllString(t.FullName(), "_")
	return label[:min(len(label), longestLabel)]
}

// IsNamedFor reports whether a file has the name that File gives to the backups of a table.
func IsNamedFor(file string, t s3queue.Table) bool {
	return fileName.ReplaceAllString(filepath.Base(file), "") == labelOf(t)
}

// Newest returns the newest backup of each tree.
func Newest(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fault.BadInput("%w", err)
	}
	files, times := map[string]string{}, map[string]string{}
	for _, entry := range entries {
		if match := fileName.FindStringSubmatch(entry.Name()); match != nil && match[2] > times[match[1]] {
			files[match[1]], times[match[1]] = filepath.Join(dir, entry.Name()), match[2]
		}
	}
	if len(files) == 0 {
		return nil, fault.BadInput("%s has no file from backup --all; to restore another backup, name its file", dir)
	}
	return slices.Sorted(maps.Values(files)), nil
}
