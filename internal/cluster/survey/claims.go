package survey

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/keepermig/keepermig/internal/base/text"
	"github.com/keepermig/keepermig/internal/cluster/bucket"
	"github.com/keepermig/keepermig/internal/cluster/clickhouse"
	"github.com/keepermig/keepermig/internal/cluster/tree"
	"github.com/keepermig/keepermig/keeper"
	"github.com/keepermig/keepermig/s3queue"
)

// claimNames finds the object keys of some claims. A claim itself has only a hash of its key.
type claimNames struct {
	// keys holds the object keys by node name. A key is "" until it is found.
	keys    map[string]string
	unnamed int
	// obstacle is the error that kept us from looking further. If it is nil, the objects of the unnamed claims are
	// gone.
	obstacle error
}

func (n *claimNames) learn(key string) {
	if known, claimed := n.keys[s3queue.NodeName(key)]; claimed && known == "" {
		n.keys[s3queue.NodeName(key)] = key
		n.unnamed--
	}
}

// nameClaims finds the keys of claims in the servers' caches. If a key is not there, as when the claim's owner has
// died, it lists the bucket.
func (c *Cluster) nameClaims(ctx context.Context, q s3queue.Queue, claims []s3queue.Claim) (*claimNames, error) {
	names := &claimNames{keys: map[string]string{}}
	for _, claim := range claims {
		if claim.IsOnFile() {
			names.keys[path.Base(claim.Node)] = ""
		}
	}
	names.unnamed = len(names.keys)
	var uncached error
	for i := 0; names.unnamed > 0 && i < len(q.Tables); i++ {
		t := q.Tables[i]
		if err := c.Replica(t.Address).InFlight(ctx, t.Engine, names.learn); clickhouse.Rejected(err) {
			uncached = err
		} else if err != nil {
			return nil, err
		}
	}
	if names.unnamed == 0 {
		return names, nil
	}
	sources, err := c.Sources(ctx, q)
	if err == nil {
		err = sources[0].List(ctx, func(o bucket.Object) { names.learn(o.Key) })
	}
	if names.unnamed > 0 && err != nil {
		names.obstacle = errors.Join(uncached, err)
	}
	return names, nil
}

func (c *Cluster) claimed(
	ctx context.Context, q s3queue.Queue, t tree.Queue, emit func(keeper.Node, File) error,
) error {
	nodes, err := t.Claims(ctx)
	if err != nil {
		return err
	}
	var claims []s3queue.Claim
	for _, n := range nodes {
		claims = append(claims, s3queue.ParseClaim(n.Path, n.Data, n.Stat.Modified))
	}
	s3queue.NameOwners(claims)
	names, err := c.nameClaims(ctx, q, claims)
	if err != nil {
		return err
	}
	if names.obstacle != nil {
		c.Log.Warnf("the files of %s could not be named (a claim is the znode of a file in flight, and has only a "+
			"hash of its name): %v", text.Count(names.unnamed, "claim"), names.obstacle)
	}
	for i, claim := range claims {
		f := File{
			File: s3queue.File{Key: names.keys[nodes[i].Name()], Time: claim.Since}, State: Processing,
			Host: claim.Host,
		}
		if !claim.IsOnFile() {
			f.State = Locked
		}
		if !claim.Blocks() {
			continue
		}
		if err := emit(nodes[i], f); err != nil {
			return err
		}
	}
	return nil
}

// FindPassedClaims fills in PassedClaims and UnnamedClaims. In an ordered queue a
// claim can be the only trace of a file that the watermark has passed.
func (c *Cluster) FindPassedClaims(ctx context.Context, s *s3queue.Survey) error {
	for i := range s.Queues {
		q := &s.Queues[i]
		if q.Mode != s3queue.Ordered || len(q.Tables) == 0 || q.Processing == 0 {
			continue
		}
		if err := c.findPassedClaims(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) findPassedClaims(ctx context.Context, q *s3queue.Queue) error {
	t, err := c.Tree(ctx, *q)
	if err != nil {
		return err
	}
	// The watermarks are read before the claims, since a commit raises a watermark and deletes the claim together.
	watermarks, err := t.WatermarkIndex(ctx)
	if err != nil {
		return err
	}
	nodes, err := t.Claims(ctx)
	if err != nil {
		return err
	}
	lasting := slices.DeleteFunc(slices.Clone(q.Claims), func(claim s3queue.Claim) bool {
		return !slices.ContainsFunc(nodes, func(n keeper.Node) bool { return n.Path == claim.Node })
	})
	names, err := c.nameClaims(ctx, *q, lasting)
	if err != nil {
		return err
	}
	for _, key := range names.keys {
		if key != "" && watermarks.Over(key) != s3queue.Absent {
			q.PassedClaims = append(q.PassedClaims, key)
		}
	}
	slices.Sort(q.PassedClaims)
	if names.obstacle != nil {
		q.UnnamedClaims = names.obstacle.Error()
	}
	return nil
}
