package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/keepermig/keepermig/internal/base/wait"
)

// Client is a connection to one ensemble. It is safe for concurrent use.
type Client struct {
	config Config

	mu      sync.Mutex
	session *session
	// member is the index of the member in use. After a failure it advances to the next member.
	member atomic.Int64
	// epoch rises with every write and Sync. A read connection that last synced in an earlier epoch syncs again.
	epoch atomic.Int64
	// syncsAsked counts the calls of syncSoon, and syncsMade those that the session has caught up with.
	syncsAsked, syncsMade atomic.Int64

	readers readerPool
	relay   relayReader
	pacer   pacer
	// listing lets one large directory be listed at a time.
	listing sync.Mutex
}

// New returns a client that connects when it is first used.
func New(config Config) *Client {
	config.Patience = cmp.Or(config.Patience, DefaultPatience)
	config.MaxListing = cmp.Or(config.MaxListing, DefaultMaxListing)
	c := &Client{config: config}
	c.readers.client, c.relay.client, c.pacer.client = c, c, c
	return c
}

// Config returns the client's configuration.
func (c *Client) Config() Config { return c.config }

// Connect tries each member once and checks that the chroot can be read, so
// that a wrong address or password fails within seconds.
func (c *Client) Connect(ctx context.Context) error {
	if c.IsRelayed() {
		_, err := c.Tree("/").Get(ctx, "")
		return err
	}
	err := errors.New("no members are configured")
	for range c.config.Members {
		if _, err = c.current(ctx); !errors.Is(err, ErrUnreachable) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.config, err)
	}
	_, err = c.Tree("/").Get(ctx, "")
	if errors.Is(err, ErrNoNode) {
		return fmt.Errorf("%s: the root %s does not exist", c.config, c.config.Root)
	}
	if err == nil {
		// A wrong password passes authentication and fails only on a node, so try one that servers create.
		if _, err = c.Tree("/").Get(ctx, "clickhouse/sessions"); errors.Is(err, ErrNoNode) {
			return nil
		}
	}
	return err
}

// Close ends the client's sessions, and with them its ephemeral nodes.
func (c *Client) Close() {
	c.readers.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		c.session.close()
		c.session = nil
	}
}

// Sync makes later reads see every write that any client has finished.
func (c *Client) Sync(ctx context.Context) error {
	c.syncSoon()
	return c.syncIfDue(ctx)
}

// syncSoon is Sync, but leaves the work to the next read on each connection. A read connection sends the sync along
// with that read, and so needs no extra round trip.
func (c *Client) syncSoon() {
	c.epoch.Add(1)
	c.syncsAsked.Add(1)
}

// syncIfDue makes the sync that syncSoon has asked for, if any. It is called before each read on the session.
func (c *Client) syncIfDue(ctx context.Context) error {
	asked := c.syncsAsked.Load()
	if c.IsRelayed() || c.syncsMade.Load() >= asked { // a server offers no sync, and is as current as its queues are
		return nil
	}
	_, err := retry(ctx, c, func() (string, error) {
		return call(ctx, c, PurposeSync, func(conn *zk.Conn) (string, error) { return conn.Sync("/") })
	})
	if err != nil {
		return fmt.Errorf("%s: %w", c.config, err)
	}
	c.syncsMade.Store(asked) // an earlier count that overtakes this one only costs another sync
	return nil
}

// Ping makes one small request, and does not try again if that fails.
func (c *Client) Ping(ctx context.Context) error {
	_, err := call(ctx, c, PurposeStat, func(conn *zk.Conn) (bool, error) {
		exists, _, err := conn.Exists("/")
		return exists, err
	})
	return err
}

// Tree returns the subtree at root, which need not exist.
func (c *Client) Tree(root string) Tree {
	return Tree{client: c, base: path.Join("/", c.config.Root, root)}
}

func (c *Client) current(ctx context.Context) (*session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	if c.IsRelayed() {
		return nil, ErrRelayed
	}
	s, err := c.config.openSession(ctx, c.currentMember())
	if err != nil {
		c.member.Add(1)
		return nil, err
	}
	c.session = s
	return s, nil
}

func (c *Client) currentMember() Member {
	return c.config.Members[int(c.member.Load())%len(c.config.Members)]
}

func (c *Client) giveUp(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == s {
		c.session = nil
		c.member.Add(1)
		go s.close()
	}
}

func (c *Client) observe(purpose Purpose, err error) {
	if c.config.Observe == nil {
		return
	}
	if errors.Is(err, ErrNoNode) {
		err = nil
	}
	c.config.Observe(purpose, err)
}

// callTimeout leaves room for one more try within the client's patience.
func (c *Client) callTimeout() time.Duration { return c.config.Patience / 2 }

// call makes one request on the current session.
func call[T any](
	ctx context.Context, c *Client, purpose Purpose, request func(*zk.Conn) (T, error),
) (value T, err error) {
	if ctx.Err() != nil {
		return value, context.Cause(ctx)
	}
	defer func() { c.observe(purpose, err) }()
	s, err := c.current(ctx)
	if err != nil {
		return value, err
	}
	value, err = within(ctx, s, c.callTimeout(), request)
	if errors.Is(err, ErrUnreachable) {
		c.giveUp(s)
	}
	return value, err
}

// retry repeats attempt while the ensemble is unreachable, up to the client's patience.
func retry[T any](ctx context.Context, c *Client, attempt func() (T, error)) (T, error) {
	start := time.Now()
	for {
		value, err := attempt()
		if !errors.Is(err, ErrUnreachable) || time.Since(start) > c.config.Patience {
			return value, err
		}
		if err := wait.Sleep(ctx, retryPause); err != nil {
			return value, err
		}
	}
}
