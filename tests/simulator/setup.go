package simulator

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/keepermig/keepermig/s3queue"
)

// Job is what the plan of a history does.
type Job string

// The jobs.
const (
	Move     Job = "move"
	Convert  Job = "convert"
	Alter    Job = "alter"
	Join     Job = "join"
	Retry    Job = "retry"
	Replay   Job = "replay"
	Skip     Job = "skip"
	Repair   Job = "repair"
	Claims   Job = "abandoned-claim"
	Stale    Job = "stale-unordered"
	Ghost    Job = "ghost-registration"
	Departed Job = "departed-files"
	Orphan   Job = "orphan-tree"
	Markers  Job = "stale-retry-marker"
	Passed   Job = "passed-unread"
	Remnant  Job = "missing-metadata"
	Skeleton Job = "fenced"
	Restore  Job = "restore"
	Reopen   Job = "reopen"
	Pause    Job = "pause"
	Resume   Job = "resume"
	Rebuild  Job = "rebuild"
	Unorder  Job = "unordered"
	Outside  Job = "outside-glob"
)

// Macro says whether keeper_path holds one.
type Macro string

// The macros. NameMacro is {database}/{table}.
const (
	NoMacro    Macro = ""
	PlainMacro Macro = "macro"
	NameMacro  Macro = "macro-with-name"
)

// Setup is the cluster that a history starts from.
type Setup struct {
	Job      Job
	Seed     uint64
	Replicas int
	Macro    Macro
	Change   Change
	// Replicated is the database's engine. TwoShards adds a queue of the same name with servers and a tree of
	// its own: in a Replicated database the two move as one, and otherwise they are jobs that can run side by side.
	Replicated, TwoShards bool
	// NoPause is a server before 26.7.
	NoPause, DeduplicationOff, Ordered, HashRing bool
	// OldServer is 25.5, which also has no deduplication_v2, and takes a table out of the registry as it detaches.
	OldServer bool
	// Large is a tree of over 10,000 nodes, and Limit one that is at its tracked_files_limit.
	Large, Limit bool
	// Retries has files fail half inserted, into a target that deduplicates.
	Retries bool
	// LeaveBehind adds a replica that is down. WrongRoot has the servers mean another aux than we do.
	LeaveBehind, WrongRoot bool
	// OtherPath has an alter's file name a path on aux, so that there is no second cutover.
	OtherPath bool
	// NoSeeding is a server that ignores last_processed_path.
	NoSeeding bool
	// Paused has another plan pause the queue before the first command.
	Paused bool

	// DetachedDatabase and DetachedTable hide an owner. NoLog is a server with no query_log to show the first.
	DetachedDatabase, DetachedTable, NoLog, Ordinary bool
	KeepFence, KeeperFull                            bool
	// NoLookUp is an address in a named collection, and Deletes is after_processing = 'delete'.
	NoLookUp, Deletes, EmptyObject bool
	// Disorder is a writer with two prefixes, and Lagging a queue that has read both as one backlog.
	Disorder, Lagging, Vouched bool
}

func (w *world) macros() map[string]string {
	switch w.setup.Macro {
	case PlainMacro:
		return map[string]string{"place": w.place}
	case NameMacro:
		return map[string]string{"place": "{database}/{table}"}
	}
	return nil
}

func (s Setup) keeperPath(t *tree) string {
	switch {
	case t.ensemble != s3queue.DefaultKeeper:
		return "aux:" + t.path
	case s.Macro != NoMacro && strings.HasSuffix(t.path, temporarySuffix):
		return "/q/{place}" + temporarySuffix
	case s.Macro != NoMacro:
		return "/q/{place}"
	}
	return t.path
}

// newWorld returns the first world of a new cluster.
func newWorld(setup Setup, guards Guards, tally *Tally, story *story) *world {
	// These jobs need an earlier plan to have left a skeleton.
	setup.NoLog, setup.KeepFence = setup.NoLog || setup.Job == Reopen, setup.KeepFence || setup.Job == Skeleton
	places := []string{"d/q"}
	if setup.TwoShards {
		setup.Macro, places = PlainMacro, append(places, "d/r")
	}
	c := &cluster{
		setup: setup, guards: guards, tally: tally, story: story, now: epoch, finished: map[int]bool{},
		random:  rand.New(rand.NewPCG(setup.Seed, 1)),
		keepers: map[string]*outage{s3queue.DefaultKeeper: {}, "aux": {}, elsewhere: {}, otherRoot: {}},
	}
	for _, place := range places {
		w := &world{cluster: c, place: place, path: "/q/" + place}
		c.worlds = append(c.worlds, w)
		w.populate()
	}
	return c.worlds[0]
}

func (w *world) populate() {
	setup := w.setup
	w.current = w.source()
	for range setup.Replicas {
		w.addReplica(true)
	}
	if (setup.LeaveBehind && w == w.worlds[0]) || setup.Job == Join || (setup.hidesOwner() && setup.Job != Reopen) {
		w.addReplica(false)
	}
	for _, r := range w.replicas {
		t := w.create(r, queueName, setup.keeperPath(w.source()))
		if setup.Replicated {
			t.uuid = "u1"
		}
		w.attach(t)
	}
	w.log.share(w.replicas[0])
	for i := range 5 {
		w.upload().empty = setup.EmptyObject && i == 2
	}
	if !setup.Lagging {
		w.catchUp()
	}
}

func (w *world) addReplica(inPlan bool) *replica {
	w.hosts++
	host := fmt.Sprint("ch-", w.hosts)
	r := &replica{
		world: w, host: host, address: host + ":9000", up: true, started: epoch.Add(-time.Hour),
		macros: w.macros(), aux: "aux", hasView: true, inPlan: inPlan,
	}
	if w.setup.WrongRoot {
		r.aux = elsewhere
	}
	w.replicas = append(w.replicas, r)
	return r
}

// catchUp lets the queue read all that there is.
func (w *world) catchUp() {
	for w.step(false) {
	}
}
