package live

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keepermig/keepermig/internal/base/fault"
	"github.com/keepermig/keepermig/internal/base/wait"
	"github.com/keepermig/keepermig/internal/run/apply"
	"github.com/keepermig/keepermig/internal/run/protocol"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// A run's lock is a persistent node with a name of its own, which every write
// checks. An ephemeral would vanish unannounced on a reconnect, and would make
// a resume wait out the session of a killed run. A living run rewrites its node
// on every beat; one that misses them is replaced, and can then write no more.
const (
	lockPrefix     = s3queue.HoldNode + "/run-"
	heartbeatEvery = 300 * time.Millisecond
	silenceLimit   = 5 * heartbeatEvery
	unlockLimit    = 3 * time.Second
)

// owner is the payload of a lock.
type owner struct {
	User string `json:"user"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// PIDSpace names the processes among which PID counts. It is empty where that cannot be told.
	PIDSpace string `json:"pid_space,omitempty"`
	// Lease is set while a statement of the run may be on its way.
	Lease time.Duration `json:"lease_ns,omitempty"`
}

// pidSpace tells apart two containers, or two machines, that have the same host name. Only Linux can say.
func pidSpace() string {
	boot, errBoot := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, errNamespace := os.Readlink("/proc/self/ns/pid")
	if errBoot != nil || errNamespace != nil {
		return ""
	}
	return strings.TrimSpace(string(boot)) + " " + namespace
}

// hasSeenDie reports whether another run's process is one that we could see, and is gone.
func (o owner) hasSeenDie(other owner) bool {
	return o.PIDSpace != "" && other.PIDSpace == o.PIDSpace && other.PID > 0 &&
		errors.Is(syscall.Kill(other.PID, 0), syscall.ESRCH)
}

// lockedTree is one of a job's trees. All its writes fail once the run's lock is gone.
type lockedTree struct {
	s3queue.Location
	keeper.Tree
	planID, lockNode string
	owner            owner
	lease            atomic.Int64

	// replaced is shared by the job's trees. It is set once another run has taken any of their locks.
	replaced *atomic.Bool
	// touching lets one touch run at a time, and guards lastTouch.
	touching  *semaphore.Weighted
	lastTouch lockWrite
	// tried says that the lock may exist; stopHeartbeat is set while it is known to.
	tried         bool
	stopHeartbeat func()
	// rootAtLock is the root as it was when the tree was locked WithoutWriting.
	rootAtLock *keeper.Stat
	// evictionStopped says that we may have the cleanup lock.
	evictionStopped bool
}

// lockWrite is a write to the lock that is known to have been made.
type lockWrite struct {
	// version is the one that it has left, and lease the one that it has announced.
	version int32
	lease   int64
	// sent is when it was begun. It is zero if the lock's version is not known.
	sent time.Time
}

func newLockedTree(client *keeper.Client, at s3queue.Location, planID, runID string, o owner) *lockedTree {
	t := &lockedTree{Location: at, Tree: client.Tree(at.Path), planID: planID, lockNode: lockPrefix + runID, owner: o}
	t.touching = semaphore.NewWeighted(1)
	t.guardBy(keeper.Check(t.lockNode, keeper.AnyVersion))
	return t
}

func (t *lockedTree) guardBy(check keeper.Op) { t.Tree = t.Client().Tree(t.Path).Guarded(check) }

func (t *lockedTree) payload() []byte {
	o := t.owner
	o.Lease = time.Duration(t.lease.Load())
	data, _ := json.Marshal(o)
	return data
}

func (t *lockedTree) hold(ctx context.Context) (s3queue.Hold, int32, error) {
	now, err := t.ReadAhead(ctx, keeper.HabitOf(s3queue.HoldNode))
	if err != nil {
		return s3queue.Hold{}, 0, err
	}
	return holdIn(ctx, now)
}

func holdIn(ctx context.Context, t keeper.Tree) (s3queue.Hold, int32, error) {
	n, err := t.Get(ctx, s3queue.HoldNode)
	if err != nil {
		return s3queue.Hold{}, 0, err
	}
	hold, err := s3queue.ParseHold(n.Data)
	return hold, n.Stat.Version, err
}

// lock raises the hold's version, which every transaction checks.
func (t *lockedTree) lock(ctx context.Context, effect protocol.Lock) error {
	if effect.WithoutWriting {
		return t.lockWithoutWriting(ctx)
	}
	if t.stopHeartbeat != nil {
		_, err := t.change(ctx, protocol.Change{}, "")
		return err
	}
	t.tried = true
	sent := false
	err := t.Client().Tree(t.Path).Update(ctx, func() ([]keeper.Op, error) {
		held, err := t.Exists(ctx, t.lockNode)
		if err != nil || (held && sent) {
			return nil, err
		}
		sent = true
		ops, err := t.locking(ctx, effect, held)
		if err != nil {
			return nil, err
		}
		return t.touchingRoot(ctx, ops)
	})
	if err == nil {
		t.startHeartbeat()
	}
	return err
}

func (t *lockedTree) locking(ctx context.Context, effect protocol.Lock, held bool) ([]keeper.Op, error) {
	mine := keeper.Create(t.lockNode, t.payload())
	hold, version, err := t.hold(ctx)
	if errors.Is(err, keeper.ErrNoNode) {
		hold = effect.Hold
		hold.Plan = t.planID
		ops, err := t.firstWrites(ctx, effect)
		return append(ops, keeper.Create(s3queue.HoldNode, hold.Bytes()), mine), err
	}
	if err := cmp.Or(err, t.refuseRival(hold, effect.AsGuest)); err != nil {
		return nil, err
	}
	bump := keeper.Set(s3queue.HoldNode, hold.LockedBy(t.planID).Bytes(), version)
	if held {
		return []keeper.Op{bump}, nil
	}
	ops, err := t.deadLockDeletes(ctx)
	return append(ops, mine, bump), err
}

func (t *lockedTree) refuseRival(hold s3queue.Hold, asGuest bool) error {
	if rival := hold.Rival(t.planID, asGuest); rival != "" {
		return fault.Refuse("Finish that plan or roll it back", "%s is held by plan %s", t.Location, rival)
	}
	return nil
}

// letGo is the write that takes the plan's own part out of a hold.
func (t *lockedTree) letGo(hold s3queue.Hold, version int32) keeper.Op {
	if host := hold.Without(t.planID); host != nil {
		return keeper.Set(s3queue.HoldNode, host.Bytes(), version)
	}
	return keeper.Delete(s3queue.HoldNode, version)
}

// firstWrites are those that go with the creation of a hold.
func (t *lockedTree) firstWrites(ctx context.Context, effect protocol.Lock) ([]keeper.Op, error) {
	w := &writes{ctx: ctx, tree: t}
	if effect.Founds {
		root, err := t.Stat(ctx, "")
		switch {
		case errors.Is(err, keeper.ErrNoNode):
			w.add(keeper.Create("", nil))
			w.err = t.CreateParents(ctx)
		case err == nil && root.Children > 0 && (root.Children > 1 || !w.tombstone()):
			return nil, fault.Refuse("Make a new plan", "%s is not empty any more", t.Location)
		default:
			w.err = cmp.Or(w.err, err)
		}
	}
	if effect.Fences {
		w.fence(protocol.Fence)
	}
	change := protocol.Change{SameRegistry: effect.SameRegistry}
	if effect.Pins {
		change.Register = []s3queue.Registration{s3queue.Pin(t.planID)}
	}
	w.registry(change)
	return w.ops, w.err
}

// deadLockDeletes returns the writes that remove dead runs' locks, and refuses if a run is alive.
func (t *lockedTree) deadLockDeletes(ctx context.Context) ([]keeper.Op, error) {
	names, _, err := t.List(ctx, s3queue.HoldNode)
	if err != nil {
		return nil, err
	}
	var ops []keeper.Op
	for i := range names.Len() {
		switch node := s3queue.HoldNode + "/" + names.At(i); {
		case node == t.lockNode:
			ops = append(ops, keeper.Delete(node, keeper.AnyVersion))
		case strings.HasPrefix(node, lockPrefix):
			version, err := t.awaitSilence(ctx, node)
			if errors.Is(err, keeper.ErrNoNode) {
				continue
			}
			if err != nil {
				return nil, err
			}
			ops = append(ops, keeper.Delete(node, version))
		}
	}
	return ops, nil
}

// awaitSilence waits until a run must be dead or frozen, and its last statement can no longer arrive.
func (t *lockedTree) awaitSilence(ctx context.Context, node string) (int32, error) {
	const longestBelievedLease = time.Minute // the other run may be of another release
	lock, err := t.Get(ctx, node)
	var other owner
	_ = json.Unmarshal(lock.Data, &other)
	silence := silenceLimit
	switch {
	case err != nil:
		return 0, err
	case other.Lease > 0:
		silence = min(other.Lease, longestBelievedLease) + apply.LeaseSlack
	case t.owner.hasSeenDie(other):
		return lock.Stat.Version, nil
	}
	err = wait.Poll{Every: heartbeatEvery / 2, Limit: silence}.Until(ctx, func() (bool, error) {
		now, err := t.Stat(ctx, node)
		return now.Version != lock.Stat.Version, err
	})
	if errors.Is(err, wait.ErrLimit) {
		return lock.Stat.Version, nil
	}
	if err != nil {
		return 0, err
	}
	return 0, fmt.Errorf("%w: %w", apply.ErrBusy, fault.Refuse("Let it finish, or stop it and run this again",
		"%s on %s (process %d) is running keepermig on %s", other.User, other.Host, other.PID, t.Location))
}

func (t *lockedTree) startHeartbeat() {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	t.stopHeartbeat = func() {
		cancel()
		<-ended
	}
	go func() {
		defer close(ended)
		// A run that was replaced lets its other locks fall silent, so that its successor can take those too.
		for wait.Sleep(ctx, heartbeatEvery) == nil && !t.replaced.Load() {
			if errors.Is(t.touch(ctx), apply.ErrLockLost) {
				t.replaced.Store(true)
			}
		}
	}()
}

// touch names the version that it replaces, so that a beat which is late cannot hide a lease that was taken since.
// It writes nothing if another touch, begun after this call, has announced the same lease.
func (t *lockedTree) touch(ctx context.Context) error {
	if t.rootAtLock != nil {
		return t.sameRoot(ctx)
	}
	called := time.Now()
	if t.touching.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer t.touching.Release(1)
	if t.lastTouch.sent.After(called) && t.lastTouch.lease == t.lease.Load() {
		return nil
	}
	var next lockWrite
	err := t.Update(ctx, func() ([]keeper.Op, error) {
		last := t.lastTouch
		if t.lastTouch = (lockWrite{}); last.sent.IsZero() {
			lock, err := t.Stat(ctx, t.lockNode)
			if err != nil {
				return nil, err
			}
			last.version = lock.Version
		}
		next = lockWrite{version: last.version + 1, lease: t.lease.Load(), sent: time.Now()}
		return []keeper.Op{keeper.Set(t.lockNode, t.payload(), last.version)}, nil
	})
	if err == nil {
		t.lastTouch = next
	}
	if errors.Is(err, keeper.ErrGuard) || errors.Is(err, keeper.ErrNoNode) {
		return apply.ErrLockLost
	}
	return err
}

// explainGuard says which of a write's guards has failed.
func (t *lockedTree) explainGuard(ctx context.Context, err, otherwise error) error {
	if !errors.Is(err, keeper.ErrGuard) {
		return err
	}
	if err := t.touch(ctx); err != nil {
		return err
	}
	return otherwise
}

// forget notes that the lock may have gone by our own hand.
func (t *lockedTree) forget() {
	if t.stopHeartbeat != nil {
		t.stopHeartbeat()
	}
	t.stopHeartbeat = nil
}

// unlock deletes this run's lock. If the tree's hold records nothing but that lock, it deletes the hold too.
func (t *lockedTree) unlock() {
	if t != nil && t.rootAtLock != nil {
		t.rootAtLock = nil
		t.guardBy(keeper.Check(t.lockNode, keeper.AnyVersion))
	}
	if t == nil || !t.tried {
		return
	}
	t.forget()
	t.tried = false
	ctx, cancel := context.WithTimeout(context.Background(), unlockLimit)
	defer cancel()
	t.resumeEviction(ctx)
	_ = t.Update(ctx, func() ([]keeper.Op, error) {
		hold, version, err := t.hold(ctx)
		ops := []keeper.Op{keeper.Delete(t.lockNode, keeper.AnyVersion)}
		if !hold.Binding() || (hold.IsGuest(t.planID) && !hold.Guest.Binding()) {
			ops = append(ops, t.letGo(hold, version))
		}
		return ops, err
	})
}
