// Package why tells what has become of single files. It looks each file up by name in the tree, in the servers' logs
// and caches and in the bucket, so its cost does not depend on how large those are. It only reads.
//
// It may import s3queue, keeper and the base, cluster and diagnosis packages.
package why

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/choice"
	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/internal/diagnosis/lag"
	"github.com/keepermig/keepermig/s3queue"
)

// State is where a file stands. If several states apply, the file gets the first in the list below.
type State string

// The states, in that order.
const (
	Processed      State = "processed"
	OutsideGlob    State = "outside-glob"
	UnderWatermark State = "under-watermark"
	Failed         State = "failed"
	Processing     State = "processing"
	Unread         State = "unread"
	NotInBucket    State = "not-in-bucket"
	Unknown        State = "unknown"
)

// The limits of one call of Ask. No object storage accepts a key longer than longestKey bytes.
const (
	MostKeys   = 1000
	longestKey = 1024
)

// Report is each file's story, in the order asked.
type Report struct {
	Files []File      `json:"files"`
	Notes []text.Hint `json:"notes,omitempty"`
}

// File is one key in one queue.
type File struct {
	Key   string `json:"key"`
	State State  `json:"state"`
	// Detail is Story in one line.
	Detail string    `json:"detail"`
	Remedy text.Hint `json:"remedy,omitzero"`
	Table  string    `json:"table"`
	s3queue.Location
	// Time and Host are those of the read, the failure or the claim.
	Time time.Time `json:"time,omitzero"`
	Host string    `json:"host,omitempty"`
	Rows *int64    `json:"rows,omitempty"`
	// SkippedBy is the plan that marked it as processed without reading it.
	SkippedBy string `json:"skipped_by,omitempty"`

	Story []string `json:"-"`
}

// CheckKeys rejects an argument that cannot be a key, before any server is asked. Its errors do not quote the argument,
// since a signed URL contains a secret.
func CheckKeys(pasted []string) error {
	if len(pasted) > MostKeys {
		return fault.BadInput("why takes at most %d keys; for more, see %s", MostKeys, text.Keepermig("files --help"))
	}
	for i, one := range pasted {
		switch key := ddl.ParseObject(one, "").Key; {
		case key == "":
			return fault.BadInput("argument %d names no object; give a key such as in/a.csv, or an object's URL", i+1)
		case len(key) > 2*longestKey: // it may still have its bucket and an endpoint's path in front
			return fault.BadInput("argument %d is too long; a key has at most %d bytes", i+1, longestKey)
		}
	}
	return nil
}

// Ask finds out about keys or URLs, as people paste them, in each chosen queue.
func Ask(ctx context.Context, cluster *survey.Cluster, queues choice.Choice, pasted []string) (Report, error) {
	s, subjects, err := (&lag.Finder{Cluster: cluster, Choice: queues}).Find(ctx)
	if err != nil {
		return Report{}, err
	}
	report := Report{Files: []File{}, Notes: s.Notes}
	for _, subject := range subjects {
		cases := casesOf(subject, addressOf(ctx, cluster, subject), pasted, s.Taken)
		if err := investigate(ctx, cluster, subject, cases); err != nil {
			return Report{}, err
		}
		for _, c := range cases {
			report.Files = append(report.Files, c.tell())
		}
	}
	return report, context.Cause(ctx)
}

// address is where a queue's objects are. A field that is not known is empty.
type address struct {
	bucket, glob string
	isAzure      bool
}

// addressOf returns the queue's bucket and glob. If a named collection hides the bucket's name, addressOf lists one
// object and takes the name from there.
func addressOf(ctx context.Context, cluster *survey.Cluster, s lag.Subject) (a address) {
	if len(s.Listers()) == 0 {
		return a
	}
	t := s.Listers()[0]
	if create, err := ddl.Parse(t.DDL); err == nil {
		a.bucket, a.isAzure = create.Bucket(), t.Engine == "AzureQueue"
		a.glob, _ = create.KeyGlob()
	}
	if a.bucket != "" {
		return a
	}
	if objects, err := cluster.Objects(ctx, t, s.Tree.Metadata.Format); err == nil {
		// An error is ignored here, because the later search for the keys meets it too and reports it.
		_ = objects.Peek(ctx, 1, func(o bucket.Object) { a.bucket = o.Bucket })
	}
	return a
}

// casesOf works out which key each argument means to a queue.
func casesOf(s lag.Subject, own address, pasted []string, now time.Time) (cases []*facts) {
	pattern, invalid := ddl.CompileWideGlob(own.glob)
	hidden := own.glob == "" || invalid != nil
	covers := func(key string) bool { return hidden || pattern.MatchString(key) }
	for _, one := range pasted {
		o := ddl.ParseObject(one, own.bucket)
		// A table function's _path starts with the bucket's name, and an emulator of Azure puts the account before
		// that.
		rest, below := strings.CutPrefix(o.Key, own.bucket+"/")
		isPath := o.Bucket == "" && (hidden || (!covers(o.Key) && covers(rest)))
		if below && (isPath || (own.isAzure && o.Bucket != "" && o.Bucket != own.bucket)) {
			o = ddl.Object{Bucket: own.bucket, Key: rest}
		}
		c := &facts{
			Subject: s, Record: tree.Record{Key: o.Key}, now: now, address: own, covered: covers(o.Key),
			named: o.Bucket,
		}
		cases = append(cases, c)
	}
	return cases
}

func investigate(ctx context.Context, cluster *survey.Cluster, s lag.Subject, cases []*facts) error {
	cases = slices.DeleteFunc(slices.Clone(cases), func(c *facts) bool { return c.isElsewhere() })
	var keys []string
	for _, c := range cases {
		keys = append(keys, c.Key)
	}
	// The bucket is asked before the tree. An object that the queue reads and removes in between then shows as read.
	objects, unlisted := find(ctx, cluster, s, cases)
	records, unread := recordsOf(ctx, cluster, s.Tree, keys)
	for i, c := range cases {
		c.unlisted, c.unread = unlisted, unread
		if unread == nil {
			c.Record = records[i]
		}
		if o, found := objects[c.Key]; found {
			c.object = &o
		}
	}
	for _, t := range s.Listers() {
		if err := recall(ctx, cluster, t, keys, cases); err != nil {
			return err
		}
	}
	return nil
}

func find(
	ctx context.Context, cluster *survey.Cluster, s lag.Subject, cases []*facts,
) (found map[string]bucket.Object, err error) {
	var keys []string
	for _, c := range cases {
		if c.covered {
			keys = append(keys, c.Key)
		}
	}
	switch {
	case len(keys) == 0:
		return nil, nil
	case len(s.Listers()) == 0 || s.Tree.Mode == "":
		return nil, errors.New("the table's statement or its tree cannot be read")
	}
	var first error
	for _, t := range s.Listers() {
		objects, err := cluster.Objects(ctx, t, s.Tree.Metadata.Format)
		if err == nil {
			found, err = objects.Find(ctx, keys)
		}
		if err == nil {
			return found, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func recordsOf(ctx context.Context, cluster *survey.Cluster, q s3queue.Queue, keys []string) ([]tree.Record, error) {
	switch {
	case q.Unread != "":
		return nil, errors.New(q.Unread)
	case q.Mode == s3queue.Exclusive:
		return nil, errors.New("in exclusive mode the progress is in the server's memory")
	case q.Location == s3queue.Location{}:
		return nil, errors.New("the table is detached, and its tree was not found")
	}
	t, err := cluster.Tree(ctx, q)
	if err != nil {
		return nil, err
	}
	return t.Records(ctx, keys)
}

func recall(ctx context.Context, cluster *survey.Cluster, t s3queue.Table, keys []string, cases []*facts) error {
	replica := cluster.Replica(t.Address)
	tries, err := replica.Tries(ctx, t, keys)
	if err != nil {
		return err
	}
	cached, err := replica.CachedAmong(ctx, t, keys)
	if err != nil {
		return err
	}
	since, err := replica.RemembersSince(ctx, t)
	for _, c := range cases {
		for _, try := range tries {
			if try.Key == c.Key {
				c.tries = append(c.tries, try)
			}
		}
		if slices.Contains(cached, c.Key) {
			c.cachedOn = append(c.cachedOn, t.Host)
		}
		if since.After(c.remembered) {
			c.remembered = since
		}
	}
	return err
}
