package clickhouse

import (
	"cmp"
	"path"
	"regexp"
	"slices"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/s3queue"
)

// statementsSuffice reports whether the tables' DDL says all that the server's table of queue settings would say.
func statementsSuffice(traits s3queue.Traits, tables []s3queue.Table) bool {
	// Only that table shows whether a vendor has added deduplication_v2 to an older release.
	return !traits.FinishesFiles && !slices.ContainsFunc(tables, dependsOnItsServer)
}

// dependsOnItsServer reports whether a table's DDL leaves the place of its tree, or its number of buckets, to the
// server that attached it.
func dependsOnItsServer(t s3queue.Table) bool {
	create, err := ddl.Parse(t.DDL)
	if err != nil {
		return true
	}
	declared := s3queue.Declared(create.Setting)
	hasBucketForEachCore := declared.Mode == s3queue.Ordered && declared.Buckets == 0 && declared.Threads == 0
	return hasBucketForEachCore || !fixedPath.MatchString(create.Setting(ddl.PathSetting))
}

// fixedPath matches an absolute keeper_path without macros, which may begin with a Keeper's name.
var fixedPath = regexp.MustCompile(`^([^/:{]+:)?/[^{]*$`)

// addInferred adds tables whose settings are worked out from their DDL, where the server's table of queue settings
// is not used. It resolves paths as the server does. A plan trusts such a path enough to stop the table only if the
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
		if out.Traits.ShortClaims {
			settings[claimTTLSetting] = cmp.Or(create.Setting(claimTTLSetting), "3600")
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
