package clickhouse

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// Focus is the part of a server that one job is about.
type Focus struct {
	Databases, Names []string
	// Trees adds the tables that the last full Describe found on these trees, or on a tree around or inside one of
	// them.
	Trees []s3queue.Location
	// Macros says that the job's paths may contain macros, so the server's macros must be read again.
	Macros bool
}

// ErrUnclear means that DescribePart cannot give a sure answer, and the caller must use Describe.
var ErrUnclear = errors.New("a part of the server does not show enough")

// memory holds the server's earlier answers, so that DescribePart need not ask again.
type memory struct {
	sync.Mutex
	whole *s3queue.Replica
	// tables holds, by UUID, the tables whose settings came from the server and were not inferred from the DDL.
	tables map[string]s3queue.Table
}

func (m *memory) keepWhole(whole s3queue.Replica) {
	m.keepTables(whole.Tables)
	whole.Tables = slices.Clone(whole.Tables)
	m.Lock()
	defer m.Unlock()
	m.whole = &whole
}

func (m *memory) keepTables(tables []s3queue.Table) {
	m.Lock()
	defer m.Unlock()
	if m.tables == nil {
		m.tables = map[string]s3queue.Table{}
	}
	for _, t := range tables {
		if t.Inferred == nil {
			m.tables[t.UUID] = t
		}
	}
}

// recall gives a table the settings that the server last gave, if neither its DDL nor the meaning of its path has
// changed.
func (m *memory) recall(on s3queue.Replica, listed s3queue.Table) (s3queue.Table, bool) {
	m.Lock()
	t, known := m.tables[listed.UUID]
	m.Unlock()
	if !known {
		return t, false
	}
	before, errBefore := ddl.Parse(t.DDL)
	now, errNow := masked(listed.DDL)
	if errBefore != nil || errNow != nil || len(before.Differences(now)) > 0 {
		return t, false
	}
	t.Database, t.Name = listed.Database, listed.Name
	t.Views, t.DDL, t.NotLoaded = listed.Views, now.Masked(), listed.NotLoaded
	return t, on.Resolve(now.Setting(ddl.PathSetting), identityOf(t)) == t.Location
}

// DescribePart is Describe for some tables. It usually takes one query, however many tables the server has. It misses a
// table that has another name, or that is being attached or detached. So the caller must look for such tables in the
// trees' registries, and call Describe if it finds one.
func (r *Replica) DescribePart(ctx context.Context, f Focus) (s3queue.Replica, error) {
	r.memory.Lock()
	whole := r.memory.whole
	r.memory.Unlock()
	if whole == nil || whole.Blind != "" || len(whole.Unseen) > 0 {
		return s3queue.Replica{}, ErrUnclear
	}
	if slices.ContainsFunc(whole.Dormant, func(t s3queue.DormantTable) bool {
		return t.View != "" && slices.Contains(f.Names, t.Name)
	}) {
		return s3queue.Replica{}, ErrUnclear
	}
	out := *whole
	out.Tables, out.Dormant, out.Placeholders = nil, nil, nil
	f = f.widened(*whole)
	var err error
	if f.Macros || strings.Contains(whole.QueuePrefix, "{") {
		err = r.readMacros(ctx, &out)
	}
	if err == nil {
		err = r.readPart(ctx, f, &out)
	}
	inBothStates := slices.ContainsFunc(out.Tables, func(t s3queue.Table) bool {
		return slices.ContainsFunc(out.Dormant, func(other s3queue.DormantTable) bool { return other.UUID == t.UUID })
	})
	if Code(err) != 0 || inBothStates {
		err = ErrUnclear
	}
	return out, err
}

func (f Focus) widened(whole s3queue.Replica) Focus {
	f.Databases, f.Names = slices.Clone(f.Databases), slices.Clone(f.Names)
	for _, t := range whole.Tables {
		if slices.ContainsFunc(f.Trees, t.Location.Overlaps) {
			f.Databases, f.Names = append(f.Databases, t.Database), append(f.Names, t.Name)
		}
	}
	return f
}

func (r *Replica) readPart(ctx context.Context, f Focus, out *s3queue.Replica) error {
	databases, names := ddl.Strings(f.Databases), ddl.Strings(f.Names)
	listed, err := r.listTables(ctx, out, selectTables+` AND database IN `+databases+` AND (name IN `+names+
		` OR startsWith(name, 'keepermig_'))
		UNION ALL SELECT database, table, toString(uuid), '', '', [] FROM system.detached_tables WHERE database IN `+
		databases)
	if err != nil {
		return err
	}
	var unknown []s3queue.Table
	for _, t := range listed {
		if recalled, holds := r.memory.recall(*out, t); holds {
			out.Tables = append(out.Tables, recalled)
		} else {
			unknown = append(unknown, t)
		}
	}
	recalled := len(out.Tables)
	err = r.addQueues(ctx, out, unknown)
	r.memory.keepTables(out.Tables[recalled:])
	return err
}
