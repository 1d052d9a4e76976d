package clickhouse

import (
	"cmp"
	"path"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// addInferred stands in for the settings table. It resolves paths as the server
// does; no plan stops a table on that word unless it is in the tree's registry.
// An older server may also take a path literally, which the survey then looks for.
func addInferred(out *s3queue.Replica, tables []s3queue.Table) {
	for _, t := range tables {
		create, err := ddl.Parse(t.DDL)
		if err != nil {
			continue
		}
		id := identityOf(t)
		written := create.Setting(ddl.PathSetting)
		resolved := out.Resolve(written, id)
		t.Inferred = &s3queue.Inference{Literal: resolved}
		if out.Traits.NoAuxiliary && written != "" {
			t.Inferred.Literal = s3queue.Location{Keeper: s3queue.DefaultKeeper, Path: under(out.QueuePrefix, written)}
		}
		if _, expanded := out.Expand(written, id); !path.IsAbs(expanded) {
			t.Inferred.Relative = path.Clean(expanded)
		}
		settings := map[string]string{ddl.PathSetting: resolved.Keeper + ":" + resolved.Path}
		for name, unset := range readSettings {
			settings[name] = cmp.Or(create.Setting(name), unset)
		}
		if t.Traits = out.Traits; t.Traits.FinishesFiles {
			delete(settings, ddl.DeduplicationSetting)
		}
		out.Tables = append(out.Tables, withSettings(t, settings))
	}
}

func under(prefix, p string) string {
	if path.IsAbs(p) {
		return path.Clean(p)
	}
	return path.Join(prefix, p)
}
