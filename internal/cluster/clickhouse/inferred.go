package clickhouse

import (
	"cmp"
	"path"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// addInferred adds tables whose settings are worked out from their DDL, where the server's table of queue settings
// cannot be used. It resolves paths as the server does. A plan trusts such a path enough to stop the table only if the
// table is in that tree's registry. An older server may also use a path exactly as written, so the survey looks there
// too.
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
