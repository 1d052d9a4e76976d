package apply

import (
	"slices"

	"github.com/keepermig/keepermig/internal/plan"
	"github.com/keepermig/keepermig/internal/run/protocol"
)

// shard is one of a driver's jobs. There are several only for the trees of a table in a Replicated database.
type shard struct {
	// job is the planned one, or the second cutover that has taken its place.
	job, planned *plan.Job
	// number counts from one, as the journal does.
	number    int
	performer *performer
	memory    protocol.Memory
	// status is from the last observation that the driver has let go of.
	status JobStatus
}

type shards []*shard

func (s shards) jobs() (jobs []plan.Job) {
	for _, one := range s {
		jobs = append(jobs, *one.job)
	}
	return jobs
}

func (s shards) observe(snapshot protocol.Snapshot) protocol.Shards {
	observed := make(protocol.Shards, len(s))
	for i, one := range s {
		observed[i] = protocol.Observe(one.job, snapshot, &one.memory)
	}
	return observed
}

// stopping reports whether this run has set out to stop ingestion, and has not yet seen it run again.
func (s shards) stopping() bool {
	return slices.ContainsFunc(s, func(one *shard) bool { return one.memory.Began() })
}

func (s shards) holdLock() bool {
	return slices.ContainsFunc(s, func(one *shard) bool { return one.memory.HoldsLock() })
}

func (s shards) finished() bool {
	return !slices.ContainsFunc(s, func(one *shard) bool { return !one.memory.Finished })
}

func (s shards) needDetail() bool {
	return slices.ContainsFunc(s, func(one *shard) bool { return protocol.NeedsDetail(one.job, &one.memory) })
}

func (s shards) worked() bool {
	return slices.ContainsFunc(s, func(one *shard) bool { return one.performer.worked })
}

// changedNodes reports whether a clean-up has deleted any, or a restore written any.
func (s shards) changedNodes() bool {
	return slices.ContainsFunc(s, func(one *shard) bool { return one.performer.nodes > 0 })
}

func (s shards) finish(end protocol.Done) {
	for _, one := range s {
		if end.Finished && !end.NotFound && !one.memory.Finished {
			one.performer.recorder.finish()
		}
		one.memory.Finished = one.memory.Finished || end.Finished
	}
}

// setLenient says whether a journal that fails is only reported.
func (s shards) setLenient(lenient bool) {
	for _, one := range s {
		one.performer.recorder.lenient = lenient
	}
}

// unlock closes the steps that are open, and gives up the locks.
func (s shards) unlock(err error) error {
	for _, one := range s {
		err = one.performer.end(err)
	}
	return err
}

func (s shards) forgetLocked() {
	for _, one := range s {
		one.memory.Unlocked()
	}
}

func (s shards) shareTree(others shards) bool {
	for _, one := range s {
		for _, other := range others {
			if mine, theirs := one.planned, other.planned; mine.Touches(theirs.Source) ||
				(theirs.Migrates() && mine.Touches(theirs.Target)) {
				return true
			}
		}
	}
	return false
}
