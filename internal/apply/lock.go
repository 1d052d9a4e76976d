package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/plan"
	"github.com/keepermig/keepermig/s3queue"
)

// A run's lock is a persistent node with a name of its own, which every write
// checks. An ephemeral would vanish unannounced on a reconnect, and would make
// a resume wait out the session of a killed run. A living run rewrites its node
// on every beat; one that misses them is replaced, and can then write no more.
const (
	lockPrefix   = s3queue.HoldNode + "/run-"
	beatEvery    = 300 * time.Millisecond
	silenceLimit = 5 * beatEvery
	unlockLimit  = 3 * time.Second
)

// owner is the payload of a lock.
type owner struct {
	User string `json:"user"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
}

func (r *run) owner() []byte {
	user, host := r.journal.Operator()
	data, _ := json.Marshal(owner{user, host, os.Getpid()})
	return data
}

func (r *run) side(at s3queue.Location) *side {
	client := r.Cluster.Keepers[at.Keeper]
	if client == nil {
		return nil
	}
	node := lockPrefix + r.runID
	return &side{Location: at, lockNode: node, Tree: client.Tree(at.Path).Guarded(keeper.Check(node, keeper.AnyVersion))}
}

// lock takes the trees that the job holds or is about to. A tree that does not
// exist yet is locked by the step that creates it.
func (r *run) lock(ctx context.Context) error {
	r.source, r.target = r.side(r.job.Source), r.side(r.job.Target)
	if err := r.bindTables(); err != nil {
		return err
	}
	for _, s := range []*side{r.source, r.target} {
		if s == nil {
			continue
		}
		hold, _, err := s.hold(ctx)
		if err != nil && !errors.Is(err, keeper.ErrNoNode) {
			return err
		}
		fresh := s == r.source && r.st.Source.Exists && (!r.st.Stage.Committed() || r.job.Kind == plan.KindJoin)
		if hold.Plan == r.job.PlanID || fresh {
			if err := r.acquire(ctx, s, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// acquire locks one tree. If it has no hold, first returns the writes to make
// before the hold is created, and may fill the hold in.
func (r *run) acquire(ctx context.Context, s *side, first func(*s3queue.Hold) ([]keeper.Op, error)) error {
	if s.locked() {
		return nil
	}
	open := s.Client().Tree(s.Path)
	err := open.Update(ctx, func() (ops []keeper.Op, err error) {
		mine := keeper.Create(s.lockNode, r.owner())
		hold, version, err := s.hold(ctx)
		if errors.Is(err, keeper.ErrNoNode) {
			if hold, err = (s3queue.Hold{Plan: r.job.PlanID}), nil; first != nil {
				ops, err = first(&hold)
			}
			return append(ops, keeper.Create(s3queue.HoldNode, hold.Bytes()), mine), err
		}
		if err != nil {
			return nil, err
		}
		if held, err := s.Exists(ctx, s.lockNode); held || err != nil {
			return nil, err
		}
		if !hold.Binding() {
			hold.Plan = r.job.PlanID
		} else if hold.Plan != r.job.PlanID && hold.Stage != s3queue.HoldSkeleton {
			return nil, plan.Refuse("Finish that plan or roll it back", "%s is held by keepermig plan %s", s.Location, hold.Plan)
		}
		ops, err = r.evictions(ctx, s)
		return append(ops, mine, keeper.Set(s3queue.HoldNode, hold.Bytes(), version)), err
	})
	if err == nil {
		s.stopBeat = beat(s, r.owner())
	}
	return err
}

// evictions returns the writes that remove dead runs' locks, and refuses if a run is alive.
func (r *run) evictions(ctx context.Context, s *side) ([]keeper.Op, error) {
	names, _, err := s.List(ctx, s3queue.HoldNode)
	var ops []keeper.Op
	for i := 0; err == nil && i < names.Len(); i++ {
		if node := s3queue.HoldNode + "/" + names.At(i); strings.HasPrefix(node, lockPrefix) {
			var version int32
			if version, err = r.awaitSilence(ctx, s, node); errors.Is(err, keeper.ErrNoNode) {
				err = nil
			} else {
				ops = append(ops, keeper.Delete(node, version))
			}
		}
	}
	return ops, err
}

func (r *run) awaitSilence(ctx context.Context, s *side, node string) (int32, error) {
	lock, err := s.Get(ctx, node)
	var other owner
	_ = json.Unmarshal(lock.Data, &other)
	_, host := r.journal.Operator()
	dead := other.Host == host && other.PID > 0 && errors.Is(syscall.Kill(other.PID, 0), syscall.ESRCH)
	for start := time.Now(); err == nil && !dead && time.Since(start) < silenceLimit; {
		var now keeper.Stat
		if err = sleep(ctx, beatEvery/2); err == nil {
			now, err = s.Stat(ctx, node)
		}
		if err == nil && now.Version != lock.Stat.Version {
			return 0, fmt.Errorf("%w: %w", errBusy, plan.Refuse("Let it finish, or stop it and run this again",
				"%s on %s (process %d) is running keepermig on %s", other.User, other.Host, other.PID, s.Location))
		}
	}
	return lock.Stat.Version, err
}

func beat(s *side, payload []byte) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		for sleep(ctx, beatEvery) == nil {
			if err := s.Update(ctx, func() ([]keeper.Op, error) {
				return []keeper.Op{keeper.Set(s.lockNode, payload, keeper.AnyVersion)}, nil
			}); errors.Is(err, keeper.ErrGuard) {
				return
			}
		}
	}()
	return cancel
}

// checkLock comes before every SQL statement, which Keeper cannot guard. A run
// that takes over locks the source first, so that is where to look.
func (r *run) checkLock(ctx context.Context) error {
	for _, s := range []*side{r.source, r.target} {
		if !s.locked() {
			continue
		}
		if err := s.Client().Sync(ctx); err != nil {
			return err
		}
		held, err := s.Exists(ctx, s.lockNode)
		if err == nil && !held {
			err = errLockLost
		}
		return err
	}
	return nil
}

// unlock is best effort: the next run replaces a lock that is left.
func (r *run) unlock() {
	for _, s := range []*side{r.target, r.source} {
		if !s.locked() {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), unlockLimit)
		_ = s.release(ctx, func(hold s3queue.Hold) (bool, []keeper.Op, error) { return !hold.Binding(), nil, nil })
		cancel()
	}
}

// release gives the lock up. last says whether the hold goes too, and what
// other writes follow in the same transaction.
func (s *side) release(ctx context.Context, last func(s3queue.Hold) (bool, []keeper.Op, error)) error {
	sent := false
	err := s.Update(ctx, func() ([]keeper.Op, error) {
		held, err := s.Exists(ctx, s.lockNode)
		if err == nil && !held && !sent {
			err = errLockLost
		}
		if err != nil || !held {
			return nil, err
		}
		hold, version, err := s.hold(ctx)
		if err != nil {
			return nil, err
		}
		ops := []keeper.Op{keeper.Delete(s.lockNode, keeper.AnyVersion)}
		whole, after, err := last(hold)
		if err == nil && whole {
			var marks []keeper.Op
			marks, err = s.deletions(ctx, marksNode)
			ops = append(append(ops, marks...), keeper.Delete(s3queue.HoldNode, version))
		}
		sent = true
		return append(ops, after...), err
	})
	s.stopBeat()
	if err == nil {
		s.stopBeat = nil
	}
	return err
}
