package plan

import (
	"path"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// RuleCodes lists the codes that a job's Rule may have. A plan with another cannot be saved or read.
func RuleCodes() []s3queue.Code {
	return append(CleanCodes(), s3queue.FailedFiles, s3queue.Replay, s3queue.Skip)
}

// flaw says why a plan file may not hold the job, or is empty.
func (j Job) flaw(planID string) string {
	switch {
	case j.PlanID != planID:
		return "it belongs to another plan"
	case !j.hasItsParts():
		return "its parts are not those of its kind"
	case j.Rule != nil && !slices.Contains(RuleCodes(), j.Rule.Code):
		return "its rule " + string(j.Rule.Code) + " is not known"
	case len(j.Steps) == 0 || !slices.Equal(j.Steps, j.ownSteps()):
		return "its steps are not those of its kind"
	case !isTree(j.Source), j.Migrates() && (!isTree(j.Target) || j.Target == j.Source):
		return "it has no usable path"
	case len(j.Tables) == 0 && (j.Migrates() || j.Replication != nil):
		return "it has no table"
	case j.Replication != nil && !j.Stops():
		return "it names a Replicated database and stops nothing"
	case slices.ContainsFunc(j.Tables, j.cannotUse), !j.validAlteration():
		return "a table's statement, spare name or UUID is unusable"
	}
	return ""
}

// hasItsParts holds if each optional part is there for the kinds that need it, and for no other.
func (j Job) hasItsParts() bool {
	selects := j.Kind == KindRelease && j.Rule != nil && (j.Rule.Code == s3queue.Replay || j.Rule.Code == s3queue.Skip)
	for _, part := range []struct{ has, needs bool }{
		{j.Conversion != nil, j.Kind == KindConvert},
		{j.Alteration != nil, j.Kind == KindAlter},
		{j.Rule != nil, j.Kind == KindClean || j.Kind == KindRelease},
		{j.Selects(), selects},
		{j.Backup != nil, j.Kind == KindRestore || j.Kind == KindReopen},
	} {
		if part.has != part.needs {
			return false
		}
	}
	return true
}

func isTree(l s3queue.Location) bool {
	return l.Keeper != "" && path.IsAbs(l.Path) && l.Path == path.Clean(l.Path) && l.Path != "/"
}

func (j Job) cannotUse(t Table) bool {
	_, err := ddl.Parse(t.DDL)
	return err != nil || (j.Migrates() && (t.Spare == "" || t.Spare == t.Name))
}
