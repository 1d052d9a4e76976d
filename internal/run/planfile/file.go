// Package planfile keeps a plan on disk, beside the directory of its runs, and finds the chosen part of one.
//
// It may import plan, op, audit and the base packages.
package planfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/audit"
)

// Save writes a plan file. An earlier plan of that name that has a journal is
// still needed, to resume, roll back or audit, so it is renamed to kept.
func Save(p plan.Plan, file string) (kept string, err error) {
	if err := mayReplace(file); err != nil {
		return "", err
	}
	pending, err := renameio.NewPendingFile(file, renameio.WithTempDir(filepath.Dir(file)),
		renameio.WithPermissions(0o640))
	if err != nil {
		return "", fault.BadInput("cannot write %s: %w", file, errors.Unwrap(err))
	}
	defer pending.Cleanup()
	if err := Write(pending, p); err != nil {
		return "", err
	}
	if _, err := os.Stat(RunDir(file)); err == nil {
		if kept, err = setAside(file, p); err != nil {
			return "", err
		}
	}
	return kept, pending.CloseAtomicallyReplace()
}

// mayReplace keeps a slip in -o from costing a file that is no plan.
func mayReplace(file string) error {
	switch info, err := os.Lstat(file); {
	case err == nil && !info.Mode().IsRegular():
		return fault.BadInput("%s is not a regular file; choose another name for -o", file)
	case err == nil && info.Size() > 0 && !holdsPlan(file):
		return fault.BadInput("%s exists and is not a plan; choose another name for -o, or remove it", file)
	}
	return nil
}

func holdsPlan(file string) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	return looksLikePlan(f)
}

func setAside(file string, replacement plan.Plan) (string, error) {
	old, err := Load(file)
	inUse := err != nil
	_, _ = audit.Read(RunDir(file), old.Hash, func(e audit.Entry) { inUse = err != nil || e.Event != audit.RunEnded })
	dir, _ := filepath.Abs(RunDir(file))
	if inUse || slices.ContainsFunc(replacement.Jobs, func(j plan.Job) bool {
		return j.Backup != nil && filepath.Dir(j.Backup.File) == dir
	}) {
		return "", fault.BadInput("%s holds the journal and backups of an earlier plan, and may be in use; "+
			"choose another name for -o", RunDir(file))
	}
	extension := filepath.Ext(file)
	kept := strings.TrimSuffix(file, extension) + "." + old.ID[:8] + extension
	if err := os.Rename(RunDir(file), RunDir(kept)); err != nil {
		return "", err
	}
	return kept, os.Rename(file, kept)
}

// Load reads a plan file.
func Load(file string) (plan.Plan, error) {
	if file == "" {
		return plan.Plan{}, fault.BadInput("the plan's name is empty; give the file that it was saved in with -o")
	}
	f, err := os.Open(file)
	if err != nil {
		return plan.Plan{}, fault.BadInput("%w; to make a plan, see %s", err, text.Keepermig("plan --help"))
	}
	defer f.Close()
	p, err := Read(f)
	if err != nil {
		return p, fault.BadInput("%s: %w", file, err)
	}
	return p, nil
}

// RunDir is where a plan's journal and backups live.
func RunDir(file string) string { return file + ".run" }
