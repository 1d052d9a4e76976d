package survey

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/s3queue"
)

// Objects is a bucket.Source that goes through a table's own server.
type Objects struct {
	replica  *clickhouse.Replica
	revealed *ddl.Create
	format   string
	// glob is nil if it cannot be told.
	glob *regexp.Regexp
	// container is learnt from the first listing, if the statement does not show it.
	container *containerName
}

// Source returns the means to list a revealed table's objects.
func (c *Cluster) Source(address string, revealed *ddl.Create, format string) Objects {
	o := Objects{replica: c.Replica(address), revealed: revealed, format: format, container: &containerName{}}
	if glob, err := revealed.KeyGlob(); err == nil {
		o.glob, _ = ddl.CompileGlob(glob)
	}
	return o
}

// Objects is Source for a surveyed table.
func (c *Cluster) Objects(ctx context.Context, t s3queue.Table, format string) (Objects, error) {
	revealed, err := c.Reveal(ctx, t.Address, t.UUID, t.DDL)
	if err != nil {
		return Objects{}, err
	}
	return c.Source(t.Address, revealed, format), nil
}

// Sources returns one source for a queue. If the address is in a named collection, it returns a source for each table,
// because each server defines the collection for itself.
func (c *Cluster) Sources(ctx context.Context, q s3queue.Queue) (sources []bucket.Source, err error) {
	for _, t := range q.Tables {
		objects, err := c.Objects(ctx, t, q.Metadata.Format)
		if err != nil {
			return nil, err
		}
		sources = append(sources, objects)
		if objects.revealed.Collection() == "" {
			break
		}
	}
	return sources, nil
}

// Statement returns the table's CREATE statement with its secrets, which must never be shown.
func (o Objects) Statement() *ddl.Create { return o.revealed }

// Covers implements bucket.Source.
func (o Objects) Covers(key string) bool { return o.glob == nil || o.glob.MatchString(key) }

// List implements bucket.Source.
func (o Objects) List(ctx context.Context, visit func(bucket.Object)) error {
	return o.list(ctx, visit, o.whole(ctx))
}

// ListFolder is List for all that lies in a folder of the bucket. It lists nothing where that cannot be asked for.
func (o Objects) ListFolder(ctx context.Context, folder string, visit func(bucket.Object)) error {
	function := o.revealed.LookupGlob(o.format, folder+"/", "**")
	if function == "" {
		return nil
	}
	return o.byKey(ctx, o.whole(ctx))(function, visit)
}

func (o Objects) whole(ctx context.Context) lister {
	return func(function string, visit func(bucket.Object)) error {
		return o.replica.ListObjects(ctx, o.revealed, function, visit)
	}
}

// Peek is List for the first so many objects.
func (o Objects) Peek(ctx context.Context, most int, visit func(bucket.Object)) error {
	return o.list(ctx, visit, func(function string, visit func(bucket.Object)) error {
		return o.replica.PeekObjects(ctx, o.revealed, function, most, visit)
	})
}

// list runs a listing. If the first object is a folder's marker, list holds it back until another object comes. When a
// named collection lists nothing else, its address may be a directory, and list then lists that directory.
func (o Objects) list(ctx context.Context, visit func(bucket.Object), paths lister) error {
	run := o.byKey(ctx, paths)
	var marker bucket.Object
	listed := false
	release := func() {
		if marker.Key != "" && !listed {
			visit(marker)
		}
		listed = true
	}
	err := run(o.revealed.Listing(o.format), func(object bucket.Object) {
		if !listed && marker.Key == "" && object.Size == 0 && strings.HasSuffix(object.Key, "/") {
			marker = object
			return
		}
		release()
		visit(object)
	})
	if directory := o.revealed.DirectoryListing(o.format, marker.Key); err == nil && !listed && directory != "" {
		return run(directory, visit)
	}
	release()
	return err
}

// Find returns the objects that the table would list, among those with the given keys. It asks for each key by name,
// and lists the bucket only if some key cannot be asked for in that way.
func (o Objects) Find(ctx context.Context, keys []string) (map[string]bucket.Object, error) {
	if o.glob == nil || slices.ContainsFunc(keys, func(key string) bool {
		return o.revealed.Lookup(o.format, key) == "" || !o.Covers(key)
	}) {
		return o.findInListing(ctx, keys)
	}
	found := map[string]bucket.Object{}
	for _, key := range keys {
		err := o.byKey(ctx, o.whole(ctx))(o.revealed.Lookup(o.format, key), func(object bucket.Object) {
			found[key] = object
		})
		// An older server has only an error for a key that is missing, so a listing must tell.
		// And ClickHouse 24.8 gives an object that is asked for by name no size and no time.
		if object, exists := found[key]; clickhouse.FromStorage(err) || (exists && object.Size == 0) {
			return o.findInListing(ctx, keys)
		} else if err != nil {
			return nil, err
		}
	}
	// A store gives the same answer for a missing bucket as for a missing key. A short listing fails if the bucket is
	// missing.
	if len(found) == 0 {
		return found, o.replica.PeekObjects(ctx, o.revealed, o.revealed.LookupGlob(o.format, keys[0], "*"), 1,
			func(bucket.Object) {})
	}
	return found, nil
}

func (o Objects) findInListing(ctx context.Context, keys []string) (map[string]bucket.Object, error) {
	found, sorted := map[string]bucket.Object{}, slices.Sorted(slices.Values(keys))
	keep := func(object bucket.Object) {
		if _, wanted := slices.BinarySearch(sorted, object.Key); wanted {
			found[object.Key] = object
		}
	}
	return found, o.list(ctx, keep, func(function string, visit func(bucket.Object)) error {
		return o.replica.SiftObjects(ctx, o.revealed, function, keys, visit)
	})
}

// LookUp implements bucket.Source.
func (o Objects) LookUp(ctx context.Context, key string) (s3queue.Presence, error) {
	function := o.revealed.Lookup(o.format, key)
	if function == "" || o.glob == nil {
		return s3queue.Unknown, nil
	}
	presence := s3queue.Absent
	err := o.replica.ListObjects(ctx, o.revealed, function, func(bucket.Object) { presence = s3queue.Present })
	// An older server has only an error for a key that is missing.
	if clickhouse.Rejected(err) {
		return s3queue.Unknown, nil
	}
	return presence, err
}
