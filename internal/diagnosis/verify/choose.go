package verify

import (
	"cmp"
	"context"
	"hash/maphash"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/keepermig/keepermig/internal/base/ddl"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/rows"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// file is one of a queue's files, with what the tree, the logs and the listing say of it.
type file struct {
	rows.File
	standing tree.Standing
	// isGone says that the file's object was not found. isSkipped says that a plan has marked the file as read without
	// reading it.
	isGone, isSkipped bool
	// isLogged says that a server's log or cache has a read of it.
	isLogged bool
	// read is when the queue read the file, as closely as that is known.
	read readTime
	// past is fetched only for a file that needs explaining.
	past *past
}

// readTime is the span of Unix times in which a file was read. If isKnown is false, no record of the read exists, and
// the span runs from the object's arrival to the last move of the watermark over it.
type readTime struct {
	from, to int64
	isKnown  bool
}

func newFile(key string) *file { return &file{File: rows.File{Key: key}} }

func (f *file) isPending() bool {
	return (f.standing.IsUnread() && !f.isGone) || (f.past != nil && f.past.Claim != nil)
}

// isCompared reports whether the file's rows are looked for in the targets. That includes a file that a log has as read
// but the tree has forgotten, since its rows may already have arrived twice.
func (f *file) isCompared() bool {
	return !f.isGone && !f.isSkipped && (!f.standing.IsUnread() || f.isLogged)
}

// catalog is the queue's files.
type catalog struct {
	objects survey.Objects
	tree    tree.Queue
	// ledger is the queue's progress, read before any target. So every file that the ledger has as read had all its
	// rows inserted before the comparison.
	ledger *tree.Ledger

	files  []*file
	others others
	// names holds a hash of each key's file name, which is the part after the last slash.
	names              []uint64
	fileNamesAreUnique bool
	hasReadFiles       bool
	// hasLostObjects says that some file that the queue has read is gone.
	hasLostObjects bool
}

// others are the newest of the files that were not chosen.
type others struct {
	newest []*file
	count  int
}

const mostOthers = 5000

func (o *others) add(f *file) {
	if o.count, o.newest = o.count+1, append(o.newest, f); len(o.newest) == 2*mostOthers {
		o.trim()
	}
}

// trim keeps the files that are most likely to have rows in a target: first those that the queue has read, newest
// first, and then the unread files, oldest first.
func (o *others) trim() {
	rank := func(f *file) int64 {
		if f.standing == tree.Waiting {
			return 1<<40 + f.Object.Modified.Unix() // of those, the queue takes the oldest first
		}
		return -f.Object.Modified.Unix()
	}
	slices.SortStableFunc(o.newest, func(a, b *file) int { return cmp.Compare(rank(a), rank(b)) })
	o.newest = slices.Delete(o.newest, min(len(o.newest), mostOthers), len(o.newest))
}

// chooser gathers a catalog.
type chooser struct {
	*check
	match func(string) bool
	keys  map[string]bool
	// known holds the files that the tree or a log names, and that may be chosen. A file is removed from known when a
	// listing shows its object.
	known map[string]*file
	seed  maphash.Seed
}

func (c *check) chooseFiles(ctx context.Context) (err error) {
	s := chooser{check: c, known: map[string]*file{}, seed: maphash.MakeSeed()}
	if s.match, err = tree.Matcher(c.Files.Match); err != nil {
		return err
	}
	if c.tree, err = c.cluster.Tree(ctx, c.Subject.Tree); err != nil {
		return err
	}
	c.scanner.Bucket = c.scanner.Access.Bucket()
	s.readKeys()
	for _, step := range []func(context.Context) error{s.readTree, s.readLogs, s.list, s.listArchive} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	s.addGone()
	c.endCatalog()
	slices.SortFunc(c.files, inReadingOrder)
	return nil
}

// endCatalog finishes the catalog. It must be called after every file has been added.
func (c *catalog) endCatalog() {
	c.others.trim()
	slices.Sort(c.names)
	all := len(c.names)
	c.fileNamesAreUnique, c.names = len(slices.Compact(c.names)) == all, nil
}

// inReadingOrder sorts files by key. It keeps together the objects that the queue has moved after reading them, since
// they are read from another place.
func inReadingOrder(a, b *file) int {
	switch {
	case a.IsMoved == b.IsMoved:
		return strings.Compare(a.Key, b.Key)
	case a.IsMoved:
		return -1
	}
	return 1
}

// readKeys parses the keys that the user gave. It also accepts a key that starts with the bucket's name, as the _path
// of a table function does.
func (s *chooser) readKeys() {
	if s.Files.Keys == nil {
		return
	}
	s.keys = map[string]bool{}
	for _, pasted := range s.Files.Keys {
		o := ddl.ParseObject(pasted, s.scanner.Bucket)
		rest, isPath := strings.CutPrefix(o.Key, s.scanner.Bucket+"/")
		switch {
		case isPath && !s.objects.Covers(o.Key):
			o.Key = rest
		case o.Bucket != "" && s.scanner.Bucket != "" && o.Bucket != s.scanner.Bucket:
			o.Key = o.Bucket + "/" + o.Key
		}
		if s.match(o.Key) && (!s.isOneOfSeveral || s.objects.Covers(o.Key)) {
			s.keys[o.Key], s.known[o.Key] = true, newFile(o.Key)
		}
	}
}

func (s *chooser) isNamed(key string) bool { return s.match(key) && (s.keys == nil || s.keys[key]) }

// since is the start of the earliest window.
func (s *chooser) since() (since time.Time) {
	for i, w := range s.Files.Windows {
		if i == 0 || w.Since.Before(since) {
			since = w.Since.Truncate(time.Second)
		}
	}
	return since
}

// noteRead records that the queue read a key at some time. It returns nil for a file that cannot be chosen. A file that
// was read before the earliest window was also written before it, so no window can take that file.
func (s *chooser) noteRead(key string, at time.Time) *file {
	s.hasReadFiles = true
	if at.Before(s.since()) || !s.isNamed(key) {
		return nil
	}
	f := s.known[key]
	if f == nil {
		f = newFile(key)
		s.known[key] = f
	}
	if !f.read.isKnown {
		f.read = readTime{at.Unix(), at.Unix(), true}
	}
	f.read.from, f.read.to = min(f.read.from, at.Unix()), max(f.read.to, at.Unix())
	return f
}

func (s *chooser) readTree(ctx context.Context) error {
	note := func(record s3queue.File) {
		if f := s.noteRead(record.Key, record.Time); f != nil {
			f.isSkipped = record.SkippedBy != ""
		}
	}
	node := func(n keeper.Node) error {
		if record, tracked := s3queue.FileOf(n.Name(), n.Data); tracked {
			note(record)
		}
		return nil
	}
	if err := s.tree.Children(ctx, s3queue.FailedNode, node); err != nil {
		return err
	}
	if s.tree.Mode != s3queue.Ordered {
		return s.tree.Children(ctx, s3queue.ProcessedNode, node)
	}
	return s.tree.EachWatermark(ctx, func(_ keeper.Node, watermark s3queue.File) error {
		if watermark.Key != "" && watermark.Key != s.tree.FirstWatermark {
			note(watermark)
		}
		return nil
	})
}

// readLogs notes the reads that the servers have logged under the queue's name. It leaves out a key outside the glob,
// which an earlier table of the same name must have read.
func (s *chooser) readLogs(ctx context.Context) error {
	for _, t := range s.Listers() {
		if err := s.cluster.Replica(t.Address).ReadsSince(ctx, t, s.since(), func(key string, at time.Time) {
			if !s.objects.Covers(key) {
				return
			}
			if f := s.noteRead(key, at); f != nil {
				f.isLogged = true
			}
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *chooser) list(ctx context.Context) error {
	err := s.tree.Standings(ctx, s.objects, func(o bucket.Object, ledger *tree.Ledger) error {
		if s.ledger == nil {
			s.ledger, s.scanner.Bucket = ledger, o.Bucket
		}
		// The object may have been moved since it was listed.
		if s.scanner.Archive != nil && s.known[o.Key] != nil {
			s.known[o.Key].Object = o
		} else {
			s.add(o.Key, o, false)
		}
		return nil
	})
	if err != nil || s.ledger != nil {
		return err
	}
	ledger, err := s.tree.Ledger(ctx)
	s.ledger = &ledger
	return err
}

// listArchive finds the objects that the queue has moved after reading them. A move may drop a key's folders, and then
// only the tree or a log shows the original key. If two keys were moved to the same name, neither is matched with the
// moved object, since one has replaced the other.
func (s *chooser) listArchive(ctx context.Context) error {
	if s.scanner.Archive == nil {
		return nil
	}
	queue, keyOf := s.scanner.Access, map[string]string{}
	for key := range s.known {
		moved := queue.MovedKey(key)
		if _, isTaken := keyOf[moved]; isTaken {
			key = ""
		}
		keyOf[moved] = key
	}
	err := s.archive().List(ctx, func(o bucket.Object) {
		key := cmp.Or(keyOf[o.Key], queue.KeyBeforeMove(o.Key))
		switch f := s.known[key]; {
		case o.Size == 0:
		case key == "" || !s.objects.Covers(key):
			s.others.add(&file{File: rows.File{Key: o.Key, Object: o, IsMoved: true}})
		case f != nil && f.Object.Modified.After(o.Modified): // a later object waits under the same key
		case f != nil || !s.ledger.Standing(key).IsUnread():
			s.add(key, o, true)
		}
	})
	for key, f := range s.known {
		if f.Object.Size > 0 {
			s.add(key, f.Object, false)
		}
	}
	return err
}

func (c *check) archive() survey.Objects {
	return c.cluster.Source(c.scanner.Replica.Address, c.scanner.Archive, c.scanner.Format)
}

// describe fills in what the listing and the ledger say of a file.
func (c *check) describe(f *file, o bucket.Object, isMoved bool) {
	f.Object, f.IsMoved = o, isMoved
	f.standing = c.ledger.Standing(f.Key)
	if c.isKnownRead != nil && c.isKnownRead(o) {
		f.standing = tree.Done
	}
	if (isMoved || f.isGone) && f.standing == tree.Waiting && f.read.isKnown { // the tree has forgotten it
		f.standing = tree.Done
	}
	o.Key = f.Key
	f.isSkipped = f.isSkipped || (c.ledger.WasSkipped(o) && !f.isLogged && !f.standing.IsUnread())
	if watermark, _ := c.ledger.Watermark(f.Key); !f.read.isKnown {
		f.read = readTime{from: o.Modified.Unix(), to: max(o.Modified.Unix(), watermark.Time.Unix())}
	}
}

func (s *chooser) add(key string, o bucket.Object, isMoved bool) {
	f := s.known[key]
	delete(s.known, key)
	if f == nil {
		f = newFile(key)
	}
	if !isMoved {
		o.Key, o.Bucket = f.Key, s.scanner.Bucket // the same texts, kept once
	}
	s.describe(f, o, isMoved)
	s.names = append(s.names, maphash.String(s.seed, path.Base(key)))
	s.hasReadFiles = s.hasReadFiles || !f.standing.IsUnread()
	if s.isNamed(key) && s.isInWindow(f) && (s.Files.Versions == nil || s.Files.Versions.Has(Version(o))) {
		s.files = append(s.files, f)
	} else {
		s.others.add(f)
	}
}

func (s *chooser) isInWindow(f *file) bool {
	return len(s.Files.Windows) == 0 || slices.ContainsFunc(s.Files.Windows, func(w Window) bool {
		return w.has(f.Object.Modified) || (f.Object.Size > 0 && f.Object.Modified.IsZero()) ||
			(f.read.isKnown && (w.has(time.Unix(f.read.from, 0)) || w.has(time.Unix(f.read.to, 0))))
	})
}

// addGone adds the files that the tree, a log or the operator has named, but that no listing has shown.
func (s *chooser) addGone() {
	for key, f := range s.known {
		f.isGone = true
		s.describe(f, bucket.Object{}, false)
		s.names = append(s.names, maphash.String(s.seed, path.Base(key)))
		s.hasLostObjects = s.hasLostObjects || f.read.isKnown
		if s.Files.Versions == nil && (s.isInWindow(f) || !f.read.isKnown) {
			s.files = append(s.files, f)
		}
	}
}

// toRead sums up the objects that will be read.
func (c *check) toRead() (objects, bytes int64) {
	for _, f := range c.files {
		if f.isCompared() {
			objects, bytes = objects+1, bytes+f.Object.Size
		}
	}
	return objects, bytes
}

// listOthers returns the objects that were not compared. It lists the bucket again, so that it also finds the objects
// whose rows have arrived since the first listing.
func (c *check) listOthers(ctx context.Context, isCompared func(bucket.Object) bool) (others, error) {
	var found others
	visit := func(isMoved bool) func(bucket.Object) {
		return func(o bucket.Object) {
			if o.Size == 0 || isCompared(o) {
				return
			}
			f := newFile(o.Key)
			if isMoved {
				f.Key = cmp.Or(c.scanner.Access.KeyBeforeMove(o.Key), o.Key)
			}
			c.describe(f, o, isMoved)
			found.add(f)
		}
	}
	err := c.objects.List(ctx, visit(false))
	if err == nil && c.scanner.Archive != nil {
		err = c.archive().List(ctx, visit(true))
	}
	found.trim()
	return found, err
}
