package survey

import (
	"context"
	"slices"
	"sync"

	"github.com/keepermig/keepermig/s3queue"
)

// AskMembers adds to a survey what each replica knows of the members of the given Replicated databases. If a replica
// cannot answer, its membership is left out, and so counts as unknown.
func (c *Cluster) AskMembers(ctx context.Context, s *s3queue.Survey, databases []string) {
	databases = slices.Compact(slices.Sorted(slices.Values(databases)))
	var asking sync.WaitGroup
	for i := 0; len(databases) > 0 && i < len(s.Replicas); i++ {
		r := &s.Replicas[i]
		r.Memberships = map[string]s3queue.Membership{}
		asking.Go(func() {
			for _, database := range databases {
				if r.DatabaseEngines[database] != s3queue.ReplicatedEngine {
					continue
				}
				if membership, err := c.Replica(r.Address).Membership(ctx, database); err == nil {
					r.Memberships[database] = membership
				}
			}
		})
	}
	asking.Wait()
}

// AskMembersOfTrees is AskMembers for the databases of the tables on the survey's trees.
func (c *Cluster) AskMembersOfTrees(ctx context.Context, s *s3queue.Survey) {
	var databases []string
	for _, q := range s.Queues {
		for _, t := range q.Tables {
			databases = append(databases, t.Database)
		}
	}
	c.AskMembers(ctx, s, databases)
}
