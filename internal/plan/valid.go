package plan

import (
	"path"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Flaw says why a plan file may not hold the job, or is empty. It judges what holds for every operation.
func (j Job) Flaw() string {
	switch {
	case !isTree(j.Source), j.Migrates() && (!isTree(j.Target) || j.Target == j.Source):
		return "it has no usable path"
	case len(j.Tables) == 0 && (j.Migrates() || j.Replication != nil):
		return "it has no table"
	case j.Replication != nil && !j.Stops():
		return "it names a Replicated database and stops nothing"
	case slices.ContainsFunc(j.Tables, j.cannotUse), j.Redefines() && !parses(j.Alteration.DDL):
		return "a table's statement, spare name or UUID is unusable"
	}
	return ""
}

func isTree(l s3queue.Location) bool {
	return l.Keeper != "" && path.IsAbs(l.Path) && l.Path == path.Clean(l.Path) && l.Path != "/"
}

func parses(statement string) bool {
	_, err := ddl.Parse(statement)
	return err == nil
}

func (j Job) cannotUse(t Table) bool {
	lacksSpare := j.Migrates() && (t.Spare == "" || t.Spare == t.Name)
	lacksUUIDs := t.Return != nil && (t.Return.UUID == "" || t.SuccessorUUID == "")
	return !parses(t.DDL) || lacksSpare || lacksUUIDs || (t.Return != nil) != j.HasSecondCutover()
}
