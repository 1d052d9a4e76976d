package planner

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/keepermig/keepermig/plan"
)

// Save writes a plan file. It does not replace a plan that has a journal, whose
// run could then be neither resumed nor rolled back.
func Save(p plan.Plan, file string) error {
	if _, err := os.Stat(RunDir(file)); err == nil {
		return plan.BadInput("%s has been applied before, and its journal and backups are in %s; choose another name for -o", file, RunDir(file))
	}
	temp, err := os.CreateTemp(filepath.Dir(file), ".keepermig-*")
	if err != nil {
		return plan.BadInput("cannot write %s: %w", file, errors.Unwrap(err))
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(p.Write(temp), temp.Chmod(0o640), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return plan.BadInput("%s is not a regular file; choose another name for -o", file)
	}
	return os.Rename(temp.Name(), file)
}

// Load reads a plan file.
func Load(file string) (plan.Plan, error) {
	f, err := os.Open(file)
	if err != nil {
		return plan.Plan{}, plan.BadInput("%w; make a plan with keepermig plan", err)
	}
	defer f.Close()
	p, err := plan.Read(f)
	if err != nil {
		return p, plan.BadInput("%s: %w", file, err)
	}
	return p, nil
}

// RunDir is where a plan's journal and backups live.
func RunDir(file string) string { return file + ".run" }
