package survey

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/keepermig/keepermig/internal/cluster/bucket"
)

// A listing gives each object's _path, and a queue tracks its key. The path is as a rule the bucket's name, a slash and
// the key. But an Azure table may have its container in its address, and the path is then the key alone.

// lister runs a table function.
type lister func(function string, visit func(bucket.Object)) error

// containerName is what stands before the key in each path of an Azure table.
type containerName struct {
	once sync.Once
	name string
	err  error
}

// byKey turns a lister of paths into one of buckets and keys.
func (o Objects) byKey(ctx context.Context, paths lister) lister {
	return func(function string, visit func(bucket.Object)) error {
		var splitErr error
		err := paths(function, func(object bucket.Object) {
			if splitErr == nil {
				object.Bucket, splitErr = o.bucketOf(ctx, object.Key)
			}
			if splitErr == nil {
				object.Key = strings.TrimPrefix(object.Key, object.Bucket+"/")
				visit(object)
			}
		})
		return cmp.Or(splitErr, err)
	}
}

func (o Objects) bucketOf(ctx context.Context, path string) (string, error) {
	first, rest, hasFolder := strings.Cut(path, "/")
	name, shown := o.revealed.Container()
	switch {
	case !hasFolder:
		return "", nil
	case o.revealed.Engine != "AzureQueue":
		return first, nil
	case shown:
		return name, nil
	}
	// A named collection hides the container's name. To learn whether the path's first folder is the container, we ask
	// for the rest of the path as a key. If that object has the same path, the folder is the container.
	c := o.container
	c.once.Do(func() {
		function := o.revealed.BlobListing(o.format, rest)
		if function == "" {
			c.name = first
			return
		}
		c.err = o.replica.ListObjects(ctx, o.revealed, function, func(found bucket.Object) {
			if found.Key == path {
				c.name = first
			}
		})
	})
	return c.name, c.err
}
