// Package statement builds the SQL for a planned table. A dry run prints what
// apply sends, because both take it from here.
//
// It may import plan, s3queue, keeper and the base, cluster and planning packages, and runs no plan.
package statement

import (
	"strconv"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// Table builds the statements of one table of a job.
type Table struct {
	// Name and Spare are quoted.
	Name, Spare string
	// Create is the planned DDL, and Successor what that is made from. Both have their secrets hidden.
	Create, Successor *ddl.Create

	job   plan.Job
	table plan.Table
}

// For returns the builder for a table of a job.
func For(job plan.Job, t plan.Table) (Table, error) {
	create, err := ddl.Parse(t.DDL)
	successor := create
	if job.Redefines() && err == nil {
		successor, err = ddl.Parse(job.Alteration.DDL)
	}
	return Table{
		Name: ddl.Name(t.Database, t.Name), Spare: ddl.Name(t.Database, t.Spare),
		Create: create, Successor: successor, job: job, table: t,
	}, err
}

// Placeholder is the unquoted name of an empty view of ours beside the table.
func (t Table) Placeholder(purpose string) string {
	return Placeholder(t.job.PlanID, t.table.UUID, purpose)
}

// Placeholder is Table.Placeholder for the planned table with that UUID.
func Placeholder(planID, uuid, purpose string) string {
	return "keepermig_" + planID[:8] + "_" + uuid + "_" + purpose
}

// Clone creates the successor on the server, hidden secrets included.
func (t Table) Clone() string { return t.Create.Clone(t.spareWithUUID(), t.Name, t.settings("")) }

// Rewrite creates the successor from the text of a statement.
func (t Table) Rewrite(from *ddl.Create, watermark string) string {
	return from.Rewrite(t.spareWithUUID(), t.settings(watermark))
}

// FixesUUID reports whether the successor is created with a UUID of the plan's choosing.
func (t Table) FixesUUID() bool { return t.table.SuccessorUUID != "" }

func (t Table) spareWithUUID() string {
	if t.FixesUUID() {
		return t.Spare + " UUID " + ddl.String(t.table.SuccessorUUID)
	}
	return t.Spare
}

func (t Table) settings(watermark string) []ddl.Setting {
	settings := []ddl.Setting{{Name: ddl.PathSetting, Value: ddl.String(t.table.KeeperPath)}}
	switch c := t.job.Conversion; {
	case c == nil:
	case t.job.Mode == s3queue.Ordered:
		settings = append(settings, t.unordered(c.Limit)...)
	default:
		settings = append(settings,
			ddl.Setting{Name: "mode", Value: "'ordered'"},
			ddl.Setting{Name: "buckets", Value: strconv.Itoa(c.Buckets)},
			ddl.Setting{Name: ddl.WatermarkSetting, Value: ddl.String(watermark)})
	}
	return settings
}

// unordered also unsets what only an ordered queue heeds, and a TTL that the ordered queue has not heeded: with it,
// kept objects would be read again.
func (t Table) unordered(limit int64) []ddl.Setting {
	settings := []ddl.Setting{
		{Name: "mode", Value: "'unordered'"}, {Name: "tracked_files_limit", Value: strconv.FormatInt(limit, 10)},
	}
	unset := []ddl.Setting{{Name: "buckets", Value: "0"}, {Name: ddl.WatermarkSetting, Value: "''"}}
	if s3queue.Declared(t.Create.Setting).KeepsObjects() {
		unset = append(unset, ddl.Setting{Name: "tracked_file_ttl_sec", Value: "0"})
	}
	for _, setting := range unset {
		if t.Create.Setting(setting.Name) != "" {
			settings = append(settings, setting)
		}
	}
	return settings
}
