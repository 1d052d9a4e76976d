package lag

import (
	"context"
	"hash/maphash"
	"slices"
	"time"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/survey"
	"github.com/keepermig/keepermig/s3queue"
)

const (
	// clockSlack is how far the storage's clock may run ahead of a server's.
	clockSlack = 5 * time.Second
	// logDelay is how long a server may take to write its log. The default is 7.5 s.
	logDelay     = 10 * time.Second
	mostSuspects = 1000
)

// lateKeys finds the objects that sort under an ordered queue's watermark and were never read. The tree keeps no record
// of single files, so lateKeys uses the servers' logs and caches, as far back as those reach.
type lateKeys struct {
	cluster *survey.Cluster
	subject Subject

	seed maphash.Seed
	// read holds the Unix time of each key's last read, by the key's hash. It has every read from the time since on.
	read  map[uint64]int64
	since time.Time

	// sure holds the keys that arrived after their watermark last moved, and so cannot have been read. suspects holds
	// the keys for which there is merely no record of a read.
	sure     s3queue.Keys
	suspects []string
	more     int64
	moved    time.Time
	// overwritten holds the keys that were read, and whose objects have been written again since.
	overwritten s3queue.Keys
}

func (l *lateKeys) recall(ctx context.Context) error {
	l.seed, l.read = maphash.MakeSeed(), map[uint64]int64{}
	for _, t := range l.subject.Listers() {
		since, err := l.cluster.Replica(t.Address).ReadKeys(ctx, t, func(key string, at time.Time) {
			hash := maphash.String(l.seed, key)
			l.read[hash] = max(l.read[hash], at.Unix())
		})
		if err != nil {
			return err
		}
		if since.After(l.since) {
			l.since = since
		}
	}
	return nil
}

// passed sorts an object that lies under a watermark into read, overwritten, surely late or possibly late.
func (l *lateKeys) passed(ctx context.Context, o bucket.Object, mark s3queue.File) error {
	if l.read == nil {
		if err := l.recall(ctx); err != nil {
			return err
		}
	}
	readAt, wasRead := l.read[maphash.String(l.seed, o.Key)]
	allAsked := len(l.subject.Unasked) == 0 && len(l.subject.Listers()) == len(l.subject.Members)
	switch {
	case wasRead && o.IsWrittenAfter(time.Unix(readAt, 0)):
		l.overwritten.Add(o.Key)
	case wasRead:
	case o.Modified.After(mark.Time.Add(clockSlack)):
		l.sure.Add(o.Key)
	case !allAsked || o.Modified.Before(l.since):
	case len(l.suspects) == mostSuspects:
		l.more++
	default:
		l.suspects = append(l.suspects, o.Key)
		if mark.Time.After(l.moved) {
			l.moved = mark.Time
		}
	}
	return nil
}

// confirm returns the late keys. It first waits until a recent read of a suspect would have reached the servers' logs,
// and then asks again. A server's cache shows a read at once, but loses it when the table is attached again.
func (l *lateKeys) confirm(ctx context.Context) (s3queue.Keys, error) {
	if len(l.suspects) == 0 {
		return l.sure, nil
	}
	if err := wait.Sleep(ctx, min(logDelay, time.Until(l.moved.Add(logDelay)))); err != nil {
		return l.sure, err
	}
	readAt, err := l.cluster.LastReads(l.subject.Listers())(ctx, l.suspects)
	unread := slices.DeleteFunc(slices.Clone(l.suspects), func(key string) bool { return !readAt[key].IsZero() })
	for _, key := range unread {
		l.sure.Add(key)
	}
	l.sure.Partial = l.more > 0
	return l.sure, err
}

// earlier returns this queue's entry in the request's Earlier report, or the zero value.
func (e *evidence) earlier() Queue {
	for _, q := range e.request.Earlier.Queues {
		if q.Table == e.Name && q.Location == e.Tree.Location {
			return q
		}
	}
	return Queue{}
}

func (e *evidence) wantsLateKeys() bool {
	every := e.request.LateKeysEvery
	return e.request.LateKeys || (every > 0 && time.Since(e.earlier().LateKeysSearched) >= every)
}

// addSearchForLateKeys records when an ordered queue's whole bucket was last listed. If that was for an earlier report,
// it carries over the late and overwritten keys that were found then.
func (e *evidence) addSearchForLateKeys(q *Queue) {
	if e.Tree.Mode != s3queue.Ordered {
		return
	}
	if e.count != nil && e.count.gap == (survey.Gap{}) {
		q.LateKeysSearched = e.count.at.UTC().Truncate(time.Second)
		return
	}
	q.LateKeysSearched = e.earlier().LateKeysSearched
	for _, f := range e.earlier().Findings {
		isFound := slices.ContainsFunc(q.Findings, func(now s3queue.Finding) bool { return now.Code == f.Code })
		if !isFound && (f.Code == s3queue.LateKeys || f.Code == s3queue.Overwritten) {
			q.Findings = append(q.Findings, f)
		}
	}
	if e.count != nil && q.LateKeysSearched.IsZero() {
		q.Notes = append(q.Notes, text.Hintf("its bucket is large, so the keys from %s to %s were not searched for "+
			"late or overwritten objects. To search them too: %s", e.count.gap.From, e.count.gap.To,
			text.Keepermig("lag "+e.Flag()+" --late-keys")))
	}
}
