package simulator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/s3queue"
)

var errNoAnswer = errors.New("no answer")

// Look implements apply.Cluster.
func (p *process) Look(_ context.Context, jobs []plan.Job, look apply.Look) protocol.Snapshot {
	p.pass(tick)
	snapshot := protocol.Snapshot{Away: slices.Clip(look.Skip)}
	snapshot.Survey.Taken, snapshot.Survey.Replicas = p.now, look.Replicas
	for _, r := range p.allReplicas() {
		switch {
		case look.Replicas != nil:
		case !p.isGiven(r) || slices.ContainsFunc(look.Skip, func(a protocol.Away) bool {
			return a.Address == r.address
		}):
		case r.away(p.now) || !r.up:
			snapshot.Away = append(snapshot.Away,
				protocol.Away{Address: r.address, Err: fmt.Errorf("%s: %w", r.host, errNoAnswer)})
		default:
			snapshot.Survey.Replicas = append(snapshot.Survey.Replicas, p.describe(r))
		}
	}
	snapshot.Survey.Queues = make([]s3queue.Queue, 0, 2)
	for i := range jobs {
		for _, at := range [2]s3queue.Location{jobs[i].Source, jobs[i].Target} {
			if at.Keeper != "" {
				snapshot.Survey.Queues = append(snapshot.Survey.Queues, p.of(&jobs[i]).lookAtTree(&snapshot, at))
			}
		}
	}
	for i := range jobs {
		own := p.of(&jobs[i])
		own.sawAll, own.overtaken = len(snapshot.Away) == 0, own.overtaken && look.Replicas != nil
		own.lostSightOfMoved = own.current.ensemble == "aux" && p.keepers["aux"].down(p.now) &&
			p.command.Flags == RightFlags && len(snapshot.Away) == 1 && snapshot.Away[0].Keeper == "aux" &&
			own.setup.Job == Move && !slices.ContainsFunc(own.replicas, func(r *replica) bool {
			return own.whyNotReading(r) != ""
		})
	}
	if p.guards.Blind != nil {
		p.guards.Blind(&snapshot.Survey)
	}
	return snapshot
}

func (p *process) lookAtTree(snapshot *protocol.Snapshot, at s3queue.Location) s3queue.Queue {
	for _, away := range snapshot.Away {
		if away.Keeper == at.Keeper {
			return s3queue.Queue{Location: at, Unread: away.Err.Error()}
		}
	}
	t, err := p.reach(at)
	if err != nil {
		snapshot.Away = append(snapshot.Away, protocol.Away{Keeper: at.Keeper, Err: err})
		return s3queue.Queue{Location: at, Unread: err.Error()}
	}
	q := p.read(t, at)
	for _, r := range snapshot.Survey.Replicas {
		for i := range r.Tables {
			if r.Tables[i].Location == at {
				q.Tables = append(q.Tables, r.Tables[i])
			}
		}
	}
	return q
}

var queueView, strayView = []string{"d.view"}, []string{"d.stray"}

var (
	noDatabases        = map[string]string{}
	atomicDatabase     = map[string]string{database: "Atomic"}
	replicatedDatabase = map[string]string{database: s3queue.ReplicatedEngine}
	ordinaryDatabase   = map[string]string{database: "Ordinary"}
)

func (p *process) describe(r *replica) s3queue.Replica {
	out := s3queue.Replica{
		Address: r.address, Host: r.host, ServerUUID: r.address, Version: "26.7.1", CanPause: !p.setup.NoPause,
		Macros: r.macros, QueuePrefix: "/", DetachedDatabase: p.queryLog(r), DatabaseEngines: noDatabases,
	}
	out.Traits = s3queue.Traits{
		NoPause: p.setup.NoPause, RingCrashes: p.setup.NoPause, FinishesFiles: p.setup.OldServer,
		HidesOwners: p.setup.OldServer,
	}
	if r.databaseDetached {
		return out
	}
	out.Placeholders, out.DatabaseEngines = r.placeholders, atomicDatabase
	if p.setup.Ordinary {
		out.DatabaseEngines = ordinaryDatabase
	}
	if p.setup.Replicated {
		out.DatabaseEngines, out.Memberships = replicatedDatabase, p.memberships(r)
	}
	for _, t := range r.tables {
		if !t.attached {
			dormant := s3queue.DormantTable{Database: database, Name: t.name, UUID: t.uuid}
			if t.name == r.strayView {
				dormant.View = strayView[0]
			}
			out.Dormant = append(out.Dormant, dormant)
			continue
		}
		seen := s3queue.Table{
			Host: r.host, Address: r.address, ServerUUID: r.address, Database: database,
			DatabaseEngine: out.DatabaseEngines[database],
			Name:           t.name, UUID: t.uuid, Engine: "S3Queue", Location: t.location, DDL: p.ddlOf(t),
			Traits: out.Traits, Deduplicates: t.deduplicates, HashRing: t.hashRing && !t.ordered,
			Declared: s3queue.Metadata{
				Mode: s3queue.Unordered, AfterProcessing: string(t.definition().after),
				Limit: int64(t.definition().limit),
			},
		}
		if t.ordered {
			seen.Declared.Mode = s3queue.Ordered
		}
		if t.name == r.strayView {
			seen.Views = strayView
		} else if t.hasView() {
			seen.Views = queueView
		}
		out.Tables = append(out.Tables, seen)
	}
	return out
}

func (w *world) ddlOf(t *table) string {
	if t.ddl == "" {
		t.ddl = fmt.Sprintf("CREATE TABLE q (a String) ENGINE = S3Queue('http://s/b/%s', "+
			"'CSV') SETTINGS keeper_path = '%s'",
			t.definition().glob, t.keeperPath)
		if t.widened {
			t.ddl = strings.Replace(t.ddl, "a String", "a String, b String", 1)
		}
		if w.setup.Job != Convert {
			t.ddl += t.definition().settings() + ", buckets = 2, mode = '" + string(metadataOf[t.wants()].Mode) + "'"
		}
		switch {
		case t.hashRing:
			t.ddl += ", enable_hash_ring_filtering = 1"
		case w.setup.HashRing:
			t.ddl += ", enable_hash_ring_filtering = 0"
		}
		if !t.deduplicates && !w.setup.OldServer {
			t.ddl += ", deduplication_v2 = 0"
		}
		if t.altered {
			t.ddl += ", polling_backoff_ms = 7"
		}
	}
	return t.ddl
}

var metadataOf = map[string]s3queue.Metadata{}

var rawMetadataOf = map[string][]byte{}

func init() {
	for _, pair := range changes {
		for i, d := range pair {
			for _, ordered := range []bool{false, true} {
				text := metadataFor(ordered, i == 1, d)
				rawMetadataOf[text] = []byte(text)
				metadataOf[text], _ = s3queue.ParseMetadata([]byte(text))
			}
		}
	}
}

func (p *process) read(t *tree, at s3queue.Location) s3queue.Queue {
	q := s3queue.Queue{Location: at, Exists: t.exists}
	if !t.exists {
		return q
	}
	q.Open, q.Hold, q.HasRegistry, q.Registry, q.Polls = t.hasQueue(), t.hold, t.hasRegistry, t.registry, t.polls
	q.Pause, q.Paused = t.pause, t.hasStandIn && !t.open
	if t.adjustedBy != "" {
		q.AdjustedBy = []string{t.adjustedBy}
	}
	q.RawMetadata, q.Metadata = rawMetadataOf[t.metadata], metadataOf[t.metadata]
	q.Mode, q.Processed, q.Failed, q.Stale.Nodes = q.Metadata.Mode, t.tracked().len(), t.failed.len(), t.stale
	q.Created, q.Changed, q.Znodes = epoch.AddDate(0, 0, -9), epoch.AddDate(0, 0, -9), q.Processed+5
	passed := p.passedUnread(t)
	for key := 0; passed != 0 && key < keyCount; key++ {
		if passed.has(key) {
			q.Passed = append(q.Passed, keyName(key))
		}
	}
	if p.setup.Job == Markers {
		q.StaleRetries.Nodes = (t.retrying &^ passed).len()
	}
	if p.setup.Large {
		q.Znodes += 20_000
	}
	q.Tombstone = t.tombstone
	for _, has := range []bool{t.hold != nil, t.metadata != "", t.hasRegistry, t.progress != progress{}} {
		if has {
			q.Children++
		}
	}
	for _, c := range t.claims {
		q.Claims = append(q.Claims, s3queue.Claim{Node: c.node(), Host: c.owner.on.host, Since: c.since})
	}
	for _, r := range p.replicas {
		for _, table := range r.tables {
			if table.polling && table.tree == t {
				q.Polling = append(q.Polling, table.entry())
			}
		}
	}
	return q
}
